//! How long a server asks to be left alone.

use std::time::{Duration, SystemTime};

use reqwest::header::{self, HeaderMap};

/// `Retry-After` is seconds or a date. A date is measured by the server's clock, since ours may differ.
pub fn asked(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let until_date = || {
        let now = date(header::DATE).unwrap_or_else(SystemTime::now);
        Some(date(header::RETRY_AFTER)?.duration_since(now).unwrap_or_default())
    };
    text(header::RETRY_AFTER)?.parse().ok().map(Duration::from_secs).or_else(until_date)
}
