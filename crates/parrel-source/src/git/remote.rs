//! The conversation with `git-upload-pack`: protocol version 2, or version 0 where the server knows no other.

use std::io::{self, Write};

use reqwest::{Url, header::HeaderValue};

use super::packet::{self, DELIMITER, FLUSH, line};
use crate::{
    Address, Credentials, Error, Fault,
    digest::is_hex,
    http::{Reply, Request},
    login::Login,
    session::Session,
    stored::Stored,
};

const CAPABILITIES: [&str; 5] =
    ["multi_ack_detailed", "side-band-64k", "ofs-delta", "shallow", "no-progress"];
/// Some hosts speak git only to an agent whose name starts so.
const AGENT: &str = concat!("git/2.0 (parrel ", env!("CARGO_PKG_VERSION"), ")");

pub struct Remote<'a> {
    session: &'a Session<'a>,
    home: &'a Address,
    /// Where the first request was redirected to.
    service: Address,
    /// The server's first answer: capabilities, and in version 0 also the refs.
    greeting: String,
    /// The one that the server took.
    authorization: Option<HeaderValue>,
}

/// What a ref names, and the commit that this leads to. They differ for an annotated tag.
pub struct Tip {
    pub object: String,
    pub commit: String,
}

#[derive(Clone, Copy)]
pub enum Want<'a> {
    /// Without its history, and if it is filtered, without its files.
    Commit { object: &'a str, is_filtered: bool },
    /// Only of a server that [has filters](Remote::has_filters).
    Files(&'a [String]),
}

impl<'a> Remote<'a> {
    pub fn open(session: &'a Session<'a>, home: &'a Address) -> Result<Self, Error> {
        let mut address = home.below("info/refs");
        address.url.query_pairs_mut().append_pair("service", "git-upload-pack");
        let request = session.request(home, address, session.http.limits.bytes)?.with("user-agent", AGENT);
        let mut request = request.with("git-protocol", "version=2");
        let mut logins = match &session.access.credentials {
            Some(Credentials::Token(token)) => Login::of_git_token(token, &home.url).into_iter(),
            _ => Vec::new().into_iter(),
        };
        let (greeting, mut url) = loop {
            if let Some(login) = logins.next() {
                request.authorization = login.header()?;
            }
            match session.http.send(&request, greeting) {
                Err(error)
                    if matches!(error.status(), Some(401 | 403))
                        && error.fault() == Fault::Refused
                        && logins.len() > 0 => {}
                outcome => break outcome?,
            }
        };
        if greeting.contains("object-format=sha256") {
            return Err(Error::new(Fault::Invalid, home, "a repository with SHA-256 ids cannot be read"));
        }
        let path = url.path().trim_end_matches("info/refs").to_string();
        url.set_path(&path);
        url.set_query(home.url.query().filter(|_| url.origin() == home.url.origin()));
        let service = Address { url, ..home.clone() }.below("git-upload-pack");
        Ok(Self { session, home, service, greeting, authorization: request.authorization })
    }

    /// The first of `names` that the server has.
    pub fn find(&self, names: &[String]) -> Result<Option<Tip>, Error> {
        let listed;
        let refs = if self.is_version_2() {
            let prefixes: String = names.iter().map(|name| line(&format!("ref-prefix {name}"))).collect();
            let body = [&line("command=ls-refs"), DELIMITER, &line("peel"), &prefixes, FLUSH].concat();
            listed = self.session.http.send(&self.post(body, self.session.http.limits.bytes)?, text)?;
            &listed
        } else {
            &self.greeting
        };
        Ok(names.iter().find_map(|name| tip(refs, name)))
    }

    /// Version 0 has them too, but a server then gives single files only if it is specially set up to.
    pub fn has_filters(&self) -> bool {
        self.is_version_2() && self.offers("filter")
    }

    /// Nothing if the server will not give what is wanted.
    pub fn pack(&self, want: Want) -> Result<Option<Stored>, Error> {
        // A server that cannot leave the history out refuses a request to.
        let depth = if self.offers("shallow") { line("deepen 1") } else { String::new() };
        let fetch = |wants: &str| {
            let options = ["ofs-delta", "no-progress", "done"].map(line).concat();
            [&line("command=fetch"), DELIMITER, wants, &options, FLUSH].concat()
        };
        let body = match want {
            Want::Files(ids) => fetch(&ids.iter().map(|id| line(&format!("want {id}"))).collect::<String>()),
            Want::Commit { object, is_filtered } if self.is_version_2() => {
                let filter = if is_filtered { line("filter blob:none") } else { String::new() };
                fetch(&[line(&format!("want {object}")), depth, filter].concat())
            }
            Want::Commit { object, .. } => {
                let capabilities: Vec<_> =
                    CAPABILITIES.into_iter().filter(|name| self.offers(name)).collect();
                [&line(&format!("want {object} {}", capabilities.join(" "))), &depth, FLUSH, &line("done")]
                    .concat()
            }
        };
        let request = Request { is_long: true, ..self.post(body, self.session.http.limits.pack_bytes)? };
        self.session.http.send(&request, |reply| {
            let (mut pack, mut is_there) = (self.session.cache.spool()?, true);
            packet::read_all(&mut reply.body, |content| {
                self.session.http.has_time()?;
                match content {
                    [1, data @ ..] => pack.write_all(data)?,
                    _ if content.starts_with(b"ERR upload-pack: not our ref") => is_there = false,
                    [b'E', b'R', b'R', b' ', ..] if matches!(want, Want::Files(_)) => is_there = false,
                    [3, message @ ..] | [b'E', b'R', b'R', b' ', message @ ..] => {
                        return Err(packet::complaint(message).into());
                    }
                    _ => {}
                }
                Ok(())
            })?;
            is_there.then(|| pack.finish()).transpose()
        })
    }

    /// Version 2 lists a command's features after `=`.
    fn offers(&self, capability: &str) -> bool {
        self.greeting.split([' ', '\0', '\n', '=']).any(|word| word == capability)
    }

    fn is_version_2(&self) -> bool {
        self.greeting.lines().take(2).any(|line| line == "version 2")
    }

    fn post(&self, body: String, most_bytes: u64) -> Result<Request, Error> {
        let mut request = self.session.request(self.home, self.service.clone(), most_bytes)?;
        if request.authorization.is_some() && self.service.url.origin() == self.home.url.origin() {
            request.authorization.clone_from(&self.authorization);
        }
        let request = request
            .posting("application/x-git-upload-pack-request", body.into_bytes())
            .with("accept", "application/x-git-upload-pack-result")
            .with("user-agent", AGENT);
        Ok(if self.is_version_2() { request.with("git-protocol", "version=2") } else { request })
    }
}

/// With the URL that gave it.
fn greeting(reply: &mut Reply) -> io::Result<(String, Url)> {
    if !reply.header("content-type").is_some_and(|kind| kind.starts_with("application/x-git-upload-pack")) {
        return Err(packet::not_git().into());
    }
    Ok((text(reply)?, reply.url.clone()))
}

fn text(reply: &mut Reply) -> io::Result<String> {
    let mut text = String::new();
    packet::read_lines(&mut reply.body, |line| text.extend([line, "\n"]))?;
    Ok(text)
}

/// Version 2 gives a tag's commit as `peeled:` on its line; version 0 on a line of its own, as `name^{}`.
fn tip(refs: &str, name: &str) -> Option<Tip> {
    let find = |name: &str| {
        refs.lines().find_map(|line| {
            let mut words = line.split([' ', '\0']);
            let id = words.next().filter(|id| is_hex(id, 40))?;
            (words.next()? == name).then(|| (id, words.find_map(|word| word.strip_prefix("peeled:"))))
        })
    };
    let (object, peeled) = find(name)?;
    let peeled = peeled.filter(|id| is_hex(id, 40)).or_else(|| Some(find(&format!("{name}^{{}}"))?.0));
    Some(Tip { object: object.into(), commit: peeled.unwrap_or(object).to_ascii_lowercase() })
}
