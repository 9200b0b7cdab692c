//! `git-upload-pack` over smart HTTP.

use std::io::{self, Read};

use reqwest::{Url, header::HeaderValue};

use super::{github_app, packet};
use crate::{
    Address, Credentials, Error, Fault,
    http::{Reply, Request},
    login::Login,
    session::Session,
};

/// Some hosts speak git only to an agent whose name starts so.
const AGENT: &str = concat!("git/2.0 (parrel ", env!("CARGO_PKG_VERSION"), ")");

pub struct Service<'a> {
    home: &'a Address,
    /// Where the first request was redirected to.
    address: Address,
    /// The one that the server took.
    authorization: Option<HeaderValue>,
}

impl<'a> Service<'a> {
    /// With the server's greeting.
    pub fn open(session: &Session, home: &'a Address) -> Result<(Self, String), Error> {
        let mut address = home.below("info/refs");
        address.url.query_pairs_mut().append_pair("service", "git-upload-pack");
        let request = session.request(home, address, session.http.limits.bytes)?.with("user-agent", AGENT);
        let mut request = request.with("git-protocol", "version=2");
        let mut logins = match &session.access.credentials {
            Some(Credentials::Token(token)) => Login::of_git_token(token, &home.url).into_iter(),
            Some(Credentials::GitHubApp(app)) => vec![github_app::log_in(session, app)?].into_iter(),
            _ => Vec::new().into_iter(),
        };
        let (greeting, mut url) = loop {
            if let Some(login) = logins.next() {
                request.authorization = login.header()?;
            }
            match session.http.send(&request, greeting) {
                Err(error)
                    if matches!(error.status(), Some(401 | 403)) && error.fault() == Fault::Refused =>
                {
                    if logins.len() == 0 {
                        github_app::forget_token(session);
                        return Err(error);
                    }
                }
                outcome => break outcome?,
            }
        };
        let path = url.path().trim_end_matches("info/refs").to_string();
        url.set_path(&path);
        url.set_query(home.url.query().filter(|_| url.origin() == home.url.origin()));
        let address = Address { url, ..home.clone() }.below("git-upload-pack");
        Ok((Self { home, address, authorization: request.authorization }, greeting))
    }

    pub fn request(
        &self,
        session: &Session,
        body: String,
        most_bytes: u64,
        is_version_2: bool,
    ) -> Result<Request, Error> {
        let mut request = session.request(self.home, self.address.clone(), most_bytes)?;
        if self.address.url.origin() == self.home.url.origin() {
            request.authorization.clone_from(&self.authorization);
        }
        let request = request
            .posting("application/x-git-upload-pack-request", body.into_bytes())
            .with("accept", "application/x-git-upload-pack-result")
            .with("user-agent", AGENT);
        Ok(if is_version_2 { request.with("git-protocol", "version=2") } else { request })
    }
}

/// With the URL that gave it.
fn greeting(reply: &mut Reply) -> io::Result<(String, Url)> {
    if !reply.header("content-type").is_some_and(|kind| kind.starts_with("application/x-git-upload-pack")) {
        return Err(packet::not_git().into());
    }
    Ok((text(&mut reply.body)?, reply.url.clone()))
}

pub fn text(body: &mut dyn Read) -> io::Result<String> {
    let mut text = String::new();
    packet::read_lines(body, |line| text.extend([line, "\n"]))?;
    Ok(text)
}
