//! Which of a chart's versions is meant.

use parrel_semver::{Range, Version};

/// A version, a range, or the newest stable version.
pub struct Wanted<'a> {
    text: &'a str,
    range: Range,
}

/// `1.2` is a range, as in Helm.
pub fn is_exact(text: &str) -> bool {
    let numbers = text.split(['-', '+']).next().unwrap_or_default();
    numbers.split('.').count() == 3 && Version::parse(text.trim()).is_ok()
}

impl<'a> Wanted<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let text = text.trim();
        let range = Range::parse(if text.is_empty() { "*" } else { text });
        let cause = |error: parrel_semver::Error| {
            if error.is_limit() {
                error.to_string()
            } else {
                "the version is neither a version nor a range".into()
            }
        };
        Ok(Self { text, range: range.map_err(cause)? })
    }

    pub fn exact(&self) -> Option<&str> {
        is_exact(self.text).then_some(self.text)
    }

    /// The one that is spelt the same, else the newest in the range; or why there is none.
    pub fn choose<'t, T>(&self, all: &'t [T], version: impl Fn(&T) -> &str) -> Result<&'t T, String> {
        let parsed = || all.iter().rev().filter_map(|one| Some((Version::parse(version(one)).ok()?, one)));
        let newest = |is_fit: &dyn Fn(&Version) -> bool| {
            parsed().filter(|(version, _)| is_fit(version)).max_by(|a, b| a.0.cmp(&b.0)).map(|(_, one)| one)
        };
        let same = all.iter().find(|one| !self.text.is_empty() && version(one) == self.text);
        same.or_else(|| newest(&|version| self.range.contains(version))).ok_or_else(|| {
            match newest(&|_| true) {
                Some(one) => format!("no version matches; the newest is {}", version(one)),
                None => "there is no such chart".into(),
            }
        })
    }
}
