//! The way to each origin: through the proxy, or straight to the addresses that the guard has passed.

use std::{cell::RefCell, collections::HashMap, future, net::SocketAddr, sync::Arc, time::Duration};

use hyper_util::client::proxy::matcher::Matcher;
use parrel_net::{Trust, explain};
use reqwest::{
    Url,
    blocking::Client,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use x509_parser::parse_x509_certificate;

use crate::{Error, Fault, Reach, address::is_loopback, guard, http::Failure};

/// Each has a thread, and a server chooses how many origins it redirects to.
const MOST_CLIENTS: usize = 4;

/// Made for each fetch and dropped after it, so that an idle operator holds no thread and no certificates.
pub struct Routes<'a> {
    authorities: Vec<CertificateDer<'static>>,
    reach: &'a Reach,
    clients: RefCell<HashMap<String, Client>>,
}

/// Answers with the addresses that were judged, so that a second look-up cannot give others.
struct Judged(Vec<SocketAddr>);

impl Resolve for Judged {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(future::ready(Ok(Box::new(self.0.clone().into_iter()) as Addrs)))
    }
}

pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let invalid = |cause: &str| Error::new(Fault::Invalid, "the CA bundle", cause);
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    match found.ok().filter(|found| found.iter().all(|der| parse_x509_certificate(der).is_ok())) {
        None => Err(invalid("a certificate in it is damaged")),
        Some(found) if found.is_empty() => Err(invalid("it holds no PEM certificate")),
        Some(found) => Ok(found),
    }
}

impl<'a> Routes<'a> {
    pub fn new(authorities: Vec<CertificateDer<'static>>, reach: &'a Reach) -> Self {
        Self { authorities, reach, clients: RefCell::default() }
    }

    /// A client for the origin of `url` alone. It follows no redirect.
    pub fn client(&self, url: &Url, patience: Duration) -> Result<Client, Failure> {
        let origin = url.origin().ascii_serialization();
        if let Some(client) = self.clients.borrow().get(&origin) {
            return Ok(client.clone());
        }
        let tls =
            Trust::of(self.authorities.clone()).and_system().client_config().map_err(Failure::refused)?;
        let builder = Client::builder()
            .user_agent(concat!("parrel/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(patience / 4)
            .timeout(patience)
            .tls_backend_preconfigured(tls);
        let builder = match (is_proxied(&Matcher::from_env(), url), self.reach) {
            (true, Reach::Anywhere) => builder,
            (false, Reach::Anywhere) => builder.no_proxy(),
            (true, Reach::Guarded { allowed }) => {
                // The proxy chooses the address, and may know names that we do not.
                judge(
                    allowed,
                    url.host_str().unwrap_or_default(),
                    &url.socket_addrs(|| None).unwrap_or_default(),
                )?;
                builder
            }
            (false, Reach::Guarded { allowed }) => {
                let addresses = url.socket_addrs(|| None).map_err(Failure::passing)?;
                builder.no_proxy().dns_resolver(Arc::new(Judged(judge(
                    allowed,
                    url.host_str().unwrap_or_default(),
                    &addresses,
                )?)))
            }
        };
        let client = builder.build().map_err(|error| Failure::refused(explain(&error)))?;
        let mut clients = self.clients.borrow_mut();
        if clients.len() >= MOST_CLIENTS {
            clients.clear();
        }
        clients.insert(origin, client.clone());
        Ok(client)
    }
}

fn is_proxied(proxies: &Matcher, url: &Url) -> bool {
    let origin = url.origin().ascii_serialization();
    !is_loopback(url) && origin.parse().is_ok_and(|origin| proxies.intercept(&origin).is_some())
}

/// The addresses that may be dialled. It is an error if the guard denies them all.
pub fn judge(allowed: &[String], host: &str, addresses: &[SocketAddr]) -> Result<Vec<SocketAddr>, Failure> {
    let objection = |address: &SocketAddr| guard::objection(allowed, host, *address);
    let passed: Vec<_> = addresses.iter().copied().filter(|address| objection(address).is_none()).collect();
    match addresses.iter().find_map(objection) {
        Some(class) if passed.is_empty() => Err(Failure::refused(format!(
            "{host} is {class} address, which the administrator has not allowed"
        ))),
        _ => Ok(passed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_names_and_cidrs() {
        let proxies = Matcher::builder().https("http://proxy:3128").no(".svc, corp.test,10.0.0.0/8").build();
        let is_sent_round =
            |host| is_proxied(&proxies, &Url::parse(&format!("https://u:p@{host}/a")).unwrap());
        assert_eq!(["example.test", "notcorp.test", "192.0.2.1"].map(is_sent_round), [true; 3]);
        assert_eq!(["a.b.svc:5000", "git.corp.test", "10.1.2.3", "localhost"].map(is_sent_round), [false; 4]);
    }
}
