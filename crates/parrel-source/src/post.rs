//! A message to someone's server, under the same guard and limits as a download.

use std::io;

use reqwest::{
    StatusCode, Url,
    header::{HeaderName, HeaderValue},
};

use crate::{
    Address, Error, Fault,
    address::is_loopback,
    http::{Failure, Reply, Request},
    session::Session,
};

const LARGEST_ANSWER: u64 = 1 << 20;

/// JSON for a URL. It has no `Debug`, and errors name only the host, since such a URL is often itself the secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Post {
    /// Plain HTTP will do unless there is a token.
    pub url: String,
    /// Sent as a bearer token.
    pub token: Option<String>,
    /// Further headers, whose names are in lower case.
    pub headers: Vec<(&'static str, String)>,
    /// The JSON.
    pub body: String,
}

impl Post {
    /// Fails with the reason why nothing can be sent there.
    pub fn check(url: &str, has_token: bool) -> Result<Url, &'static str> {
        let url = Url::parse(url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("it must be a URL that starts with https:// or http://")?;
        let is_exposed = has_token && url.scheme() == "http" && !is_loopback(&url);
        if is_exposed { Err("a token is not sent over plain HTTP") } else { Ok(url) }
    }

    pub(crate) fn send(&self, session: &Session) -> Result<(), Error> {
        let invalid = |cause| Error::new(Fault::Invalid, "the address", cause);
        let url = Self::check(&self.url, self.token.is_some()).map_err(invalid)?;
        let (host, is_plain) = (url.host_str().unwrap_or_default().to_owned(), url.scheme() == "http");
        let address = Address { url, sha256: None, is_release: false, is_plain };
        let mut request =
            Request::get(address, LARGEST_ANSWER).posting("application/json", self.body.clone().into());
        (request.takes_any_success, request.tolerated) = (true, Some(StatusCode::CONFLICT));
        request.authorization =
            self.token.clone().map(|it| crate::login::Login::Bearer(it).header()).transpose()?.flatten();
        for (name, value) in &self.headers {
            let value =
                HeaderValue::try_from(value).map_err(|_| invalid("a header holds a control character"))?;
            request.headers.insert(HeaderName::from_static(name), value);
        }
        session.http.send(&request, judge).map_err(|error| {
            let message = error.to_string();
            Error::new(
                error.fault(),
                host,
                message.strip_prefix(&format!("{}: ", request.address)).unwrap_or("it failed"),
            )
        })
    }
}

/// Slack's API refuses with status 200, and GitLab answers 409 while it is busy with another status of the commit.
fn judge(reply: &mut Reply) -> io::Result<()> {
    let answer: serde_json::Value =
        serde_json::from_slice(&reply.bytes().unwrap_or_default()).unwrap_or_default();
    // Any other text may repeat a credential.
    let code = answer["error"]
        .as_str()
        .filter(|it| it.len() <= 40 && it.bytes().all(|it| it.is_ascii_lowercase() || it == b'_'));
    match reply.status {
        StatusCode::CONFLICT => Err(Failure::passing("the server answered 409 Conflict").into()),
        _ if answer["ok"] == false => {
            Err(Failure::refused(format!("the server says {}", code.unwrap_or("no"))).into())
        }
        _ => Ok(()),
    }
}
