//! Downloads, within limits on time and size.

use std::{
    collections::HashMap,
    error::Error as StdError,
    io::Read,
    path::PathBuf,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{Certificate, StatusCode, blocking::Client, header, redirect};

use crate::{
    Address, Error, Fault, File,
    address::is_loopback,
    cache::{Cache, sha256},
};

const MOST_REDIRECTS: usize = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What one download may cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Of the body.
    pub bytes: u64,
    /// For one try, from connecting to the last byte.
    pub time: Duration,
    /// While the server is down, busy or cut off. A try that runs out of time is the last.
    pub tries: u32,
    /// Before the second try. It doubles, and yields to `Retry-After`.
    pub pause: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 32 << 20, time: Duration::from_mins(1), tries: 3, pause: Duration::from_millis(250) }
    }
}

/// Downloads files. It trusts the system's certificates, and honours `HTTPS_PROXY` and `NO_PROXY`.
#[derive(Default)]
pub struct Downloader {
    cache: Option<Cache>,
    limits: Limits,
    authorities: Vec<Certificate>,
    /// So that many who want one file at once cause one download.
    turns: Mutex<HashMap<String, Weak<Mutex<()>>>>,
}

struct Failure {
    error: Error,
    /// Whether to try again, and how long the server asked us to wait.
    again: Option<Duration>,
}

impl Downloader {
    /// With a `cache` directory, a release or a pinned file is downloaded once.
    pub fn new(cache: Option<PathBuf>, limits: Limits) -> Self {
        Self { cache: cache.map(Cache), limits, ..Self::default() }
    }

    /// Also trusts the certificates in `pem`.
    pub fn trusting(mut self, pem: &[u8]) -> Result<Self, Error> {
        let authorities = Certificate::from_pem_bundle(pem);
        self.authorities
            .extend(authorities.map_err(|error| Error::new(Fault::Invalid, "the CA bundle", cause(&error)))?);
        Ok(self)
    }

    /// Downloads the file and gives it to `read`. It is cached only if that succeeds, so that an error page sent
    /// with status 200 is not kept for ever.
    pub fn get<T, E>(
        &self,
        address: &Address,
        read: impl Fn(&File) -> Result<T, E>,
    ) -> Result<Result<T, E>, Error> {
        let file = |bytes| File { name: address.to_string(), bytes };
        let Some(cache) = self.cache.as_ref().filter(|_| address.is_release || address.sha256.is_some())
        else {
            return Ok(read(&file(self.download(address)?)));
        };
        let turn = self.turn(address);
        let _ours = turn.lock();
        if let Some(bytes) = cache.get(address) {
            return Ok(read(&file(bytes)));
        }
        let file = file(self.download(address)?);
        Ok(read(&file).inspect(|_| {
            if let Err(error) = cache.put(address, &file.bytes) {
                tracing::warn!(%address, %error, "a download could not be cached");
            }
        }))
    }

    fn turn(&self, address: &Address) -> Arc<Mutex<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(address.url.as_str()).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(address.url.to_string(), Arc::downgrade(&turn));
        turn
    }

    fn download(&self, address: &Address) -> Result<Vec<u8>, Error> {
        let client =
            self.client(address).map_err(|error| Error::new(Fault::Refused, address, cause(&error)))?;
        let (mut pause, mut tries) = (self.limits.pause, 1);
        let bytes = loop {
            match self.try_once(&client, address) {
                Ok(bytes) => break bytes,
                Err(Failure { again: Some(asked), .. })
                    if tries < self.limits.tries && asked <= LONGEST_PAUSE =>
                {
                    thread::sleep(asked.max(pause.mul_f64(1.0 + fastrand::f64() / 2.0)));
                }
                Err(failure) => return Err(failure.error),
            }
            (pause, tries) = (pause * 2, tries + 1);
        };
        match (&address.sha256, sha256(&bytes)) {
            (Some(wanted), found) if *wanted != found => {
                Err(Error::new(Fault::Refused, address, format!("its SHA-256 is {found}, not {wanted}")))
            }
            _ => Ok(bytes),
        }
    }

    /// Made for each download and dropped after it, so that an idle operator holds no thread and no certificates.
    fn client(&self, address: &Address) -> reqwest::Result<Client> {
        // It fails only if a provider is already installed.
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum algorithms, but the alternative is a large C build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let start = address.clone();
        let redirects = redirect::Policy::custom(move |attempt| {
            if attempt.previous().len() > MOST_REDIRECTS {
                attempt.error("too many redirects")
            } else if start.allows(attempt.url()) {
                attempt.follow()
            } else {
                attempt.error("it redirects to plain HTTP")
            }
        });
        let client = Client::builder()
            .user_agent(concat!("parrel/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            .referer(false)
            .connect_timeout(self.limits.time / 4)
            .tls_certs_merge(self.authorities.clone());
        if is_loopback(&address.url) { client.no_proxy() } else { client }.build()
    }

    fn try_once(&self, client: &Client, address: &Address) -> Result<Vec<u8>, Failure> {
        let failure =
            |fault, cause: String, again| Failure { error: Error::new(fault, address, cause), again };
        let broken = |error: &(dyn StdError + 'static)| {
            let is = |test: fn(&reqwest::Error) -> bool| {
                chain(error).any(|cause| cause.downcast_ref().is_some_and(test))
            };
            match () {
                () if is(reqwest::Error::is_timeout) => {
                    failure(Fault::Unavailable, format!("not downloaded within {:?}", self.limits.time), None)
                }
                () if is(reqwest::Error::is_redirect) => failure(Fault::Refused, cause(error), None),
                () => failure(Fault::Unavailable, cause(error), Some(Duration::ZERO)),
            }
        };
        // Set on the request, the limit covers the whole body. Set on the client, it would cover each read.
        let response = client
            .get(address.url.clone())
            .timeout(self.limits.time)
            .send()
            .map_err(|error| broken(&error.without_url()))?;
        let status = response.status();
        if status != StatusCode::OK {
            let asked = response
                .headers()
                .get(header::RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            let (fault, again) = match status.as_u16() {
                404 | 410 => (Fault::Missing, None),
                408 | 429 | 500.. => (Fault::Unavailable, Some(Duration::from_secs(asked.unwrap_or(0)))),
                _ => (Fault::Refused, None),
            };
            return Err(failure(fault, format!("the server answered {status}"), again));
        }
        let (most, mut bytes) = (self.limits.bytes, Vec::new());
        let announced = response.content_length().unwrap_or(0);
        if announced > most
            || response.take(most + 1).read_to_end(&mut bytes).map_err(|error| broken(&error))? as u64 > most
        {
            return Err(failure(
                Fault::Refused,
                format!("it is larger than the limit of {most} bytes"),
                None,
            ));
        }
        Ok(bytes)
    }
}

fn chain<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    // An I/O error hides what it wraps from `source`.
    let below = |error: &&'a (dyn StdError + 'static)| match error
        .downcast_ref::<std::io::Error>()
        .and_then(std::io::Error::get_ref)
    {
        Some(inner) => Some(inner as &(dyn StdError + 'static)),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), below)
}

/// The innermost error, which says most and holds no URL.
fn cause(error: &(dyn StdError + 'static)) -> String {
    chain(error).last().map(ToString::to_string).unwrap_or_default()
}
