//! Files on a web server, downloaded again only when they have changed.

use std::io;

use reqwest::{StatusCode, header};
use serde::{Deserialize, Serialize};

use crate::{
    Address, Error,
    address::shown,
    digest::sha256,
    http::{Reply, Request},
    session::{Package, Session},
    stored::Stored,
};

/// What tells whether a copy is current. A tag or a time says so only of the URL that gave it.
#[derive(Serialize, Deserialize)]
struct Validator {
    tag: Option<String>,
    time: Option<String>,
    /// The digest of the URL, after redirects.
    place: String,
}

/// To a conditional request.
enum Answer {
    Same,
    Changed(Stored),
    OfAnotherFile,
}

impl Validator {
    fn of(reply: &Reply) -> Option<Self> {
        let tag = reply.header("etag");
        // A file that was written in this very second may be written again and keep its time.
        let time =
            reply.header("last-modified").filter(|time| tag.is_none() && Some(*time) != reply.header("date"));
        let place = place(reply, tag.is_some());
        tag.or(time).map(|_| Self { tag: tag.map(String::from), time: time.map(String::from), place })
    }

    /// A server may also answer 304 for a file that is older than the copy, as after a rollback.
    fn is_confirmed_by(&self, reply: &Reply) -> bool {
        let times = self.time.as_deref().zip(reply.header("last-modified"));
        self.place == place(reply, self.tag.is_some()) && times.is_none_or(|(kept, stated)| kept == stated)
    }
}

/// Stores that sign each URL anew give tags, so with a tag the query does not count.
fn place(reply: &Reply, has_tag: bool) -> String {
    let query = reply.url.query().filter(|_| !has_tag).unwrap_or_default();
    sha256(format!("{}?{query}", shown(&reply.url)).as_bytes())
}

pub fn fetch(session: &Session, url: &str) -> Result<Package, Error> {
    download(session, &Address::parse(url)?).map(package)
}

pub fn package(stored: Stored) -> Package {
    Package { revision: format!("sha256:{}", stored.sha256), stored }
}

pub fn download(session: &Session, address: &Address) -> Result<Stored, Error> {
    let request = session.request(address, address.clone(), session.http.limits.bytes)?;
    if address.sha256.is_some() || address.is_release {
        return session.http.save(&request, session.cache);
    }
    let key = session.key(&["file", address.url.as_str()]);
    current(session, &key, &request, |reply| reply.save(session.cache))
}

/// What `read` makes of the file. That is kept under `key`, and used while the server says that nothing changed.
pub fn current(
    session: &Session,
    key: &str,
    request: &Request,
    read: impl Fn(&mut Reply) -> io::Result<Stored>,
) -> Result<Stored, Error> {
    let read_and_keep = |reply: &mut Reply| {
        let (stored, note) =
            (read(reply)?, Validator::of(reply).as_ref().map(serde_json::to_string).transpose()?);
        Ok(session.cache.put(stored, note.as_deref().map(|note| (key, note))))
    };
    let copy = session
        .cached(key)
        .and_then(|(stored, note)| Some((stored, serde_json::from_str::<Validator>(&note).ok()?)));
    if let Some((known, validator)) = copy {
        let mut request = Request { tolerated: Some(StatusCode::NOT_MODIFIED), ..request.clone() };
        for (name, value) in
            [(header::IF_NONE_MATCH, &validator.tag), (header::IF_MODIFIED_SINCE, &validator.time)]
        {
            request.headers.extend(value.as_ref().and_then(|value| Some((name, value.parse().ok()?))));
        }
        let answer = session.http.send(&request, |reply| match reply.status {
            StatusCode::NOT_MODIFIED if validator.is_confirmed_by(reply) => Ok(Answer::Same),
            StatusCode::NOT_MODIFIED => Ok(Answer::OfAnotherFile),
            _ => read_and_keep(reply).map(Answer::Changed),
        });
        match answer? {
            Answer::Same => return Ok(known),
            Answer::Changed(stored) => return Ok(stored),
            Answer::OfAnotherFile => {}
        }
    }
    session.http.send(request, read_and_keep)
}
