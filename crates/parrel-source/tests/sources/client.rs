//! A fetcher with a cache of its own, and what the tests ask of it.

use std::time::Duration;

use parrel_source::{Access, Credentials, Error, Fault, Fetched, Fetcher, GitRef, Limits, Location, Reach};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::servers::{AUTH, Authority, PASSWORD, Server, Trouble, USERNAME};

pub struct Client {
    pub authority: Authority,
    pub access: Access,
    pub limits: Limits,
    pub cache: TempDir,
}

impl Client {
    pub fn new() -> Self {
        let (authority, mut access, mut limits) = (Authority::new(), Access::default(), Limits::default());
        access.authorities = Some(authority.pem.clone().into_bytes());
        (limits.time, limits.pause) = (Duration::from_mins(5), Duration::from_millis(1));
        Self { authority, access, limits, cache: tempfile::tempdir().unwrap() }
    }

    pub fn with_password() -> Self {
        let mut client = Self::new();
        client.access.credentials = Some(basic(PASSWORD));
        client
    }

    pub fn allow_only(&mut self, hosts: &[&str]) {
        self.access.reach = Reach::Guarded { allowed: hosts.iter().map(ToString::to_string).collect() };
    }

    /// A new one each time, as after a restart.
    pub fn fetcher(&self) -> Fetcher {
        Fetcher::new(Some(self.cache.path().into()), self.limits.clone())
    }

    #[track_caller]
    pub fn get(&self, location: &Location) -> Fetched {
        self.fetcher().fetch(location, &self.access).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, location: &Location, fault: Fault, words: &str) {
        let fetched = self.fetcher().fetch(location, &self.access);
        let is_git = matches!(location, Location::Git { .. });
        assert_error(
            fetched.and_then(|it| if is_git { it.content.files() } else { Ok(Vec::new()) }),
            fault,
            words,
        );
    }

    /// Spoils the answers to requests that mention `text`. Nothing spoilt may stay in the cache.
    #[track_caller]
    pub fn survives(mut self, server: &Server, trouble: Trouble, text: &str, location: &Location) {
        let whole = Fetcher::new(None, self.limits.clone()).fetch(location, &self.access).unwrap();
        let ample = self.limits.time;
        server.spoil(trouble, text);
        match trouble {
            Trouble::Slow => {
                self.limits.time = Duration::from_secs(2);
                self.fails(location, Fault::Unavailable, "not downloaded within");
            }
            Trouble::Corrupt if matches!(location, Location::Git { .. }) => {
                self.fails(location, Fault::Refused, "does not match its checksum");
            }
            Trouble::Corrupt => self.fails(location, Fault::Refused, "its SHA-256 is"),
            _ => self.fails(location, Fault::Unavailable, &server.host),
        }
        server.mend();
        self.limits.time = ample;
        assert_eq!(self.get(location), whole);
    }
}

#[track_caller]
pub fn assert_error<T>(outcome: Result<T, Error>, fault: Fault, words: &str) {
    let Err(error) = outcome else { panic!("no error with {words:?}") };
    let message = error.to_string();
    assert!(error.fault() == fault && message.contains(words), "{error:?}");
    assert!(!message.contains(PASSWORD) && !message.contains(AUTH), "{message}");
}

pub fn basic(password: &str) -> Credentials {
    Credentials::Basic { username: USERNAME.into(), password: password.into() }
}

pub fn docker_config(host: &str, entry: &serde_json::Value) -> Credentials {
    Credentials::DockerConfig(serde_json::json!({"auths": {host: entry}}).to_string().into_bytes())
}

/// The chart `app`.
pub fn chart(repo: &str, version: &str) -> Location {
    Location::Chart { repo: repo.into(), name: "app".into(), version: version.into() }
}

pub fn commit(server: &str, reference: GitRef) -> Location {
    Location::Git { url: format!("{server}/repo.git"), reference, has_submodules: false }
}

pub fn text(fetched: &Fetched, name: &str) -> String {
    let file = fetched.content.files().unwrap().into_iter().find(|file| file.name == name);
    String::from_utf8(file.unwrap_or_else(|| panic!("no {name}")).bytes).unwrap()
}

pub fn sha256(bytes: &[u8]) -> String {
    base16ct::lower::encode_string(&Sha256::digest(bytes))
}

/// How many requests since the last look mention `text`.
pub fn asked(server: &Server, text: &str) -> usize {
    server.take_requests().iter().filter(|request| request.mentions(text)).count()
}

/// One test for each way in which a server fails. `$check` takes the trouble.
macro_rules! each_trouble {
    ($check:ident) => {
        $crate::client::each_trouble!($check: a_server_that_is_down_is_unavailable Down,
            a_slow_server_runs_out_of_time Slow, a_truncated_answer_is_unavailable Truncated,
            a_wrong_digest_is_refused Corrupt);
    };
    ($check:ident: $($name:ident $trouble:ident),*) => {
        $(#[test]
        fn $name() {
            $check($crate::servers::Trouble::$trouble);
        })*
    };
}
pub(crate) use each_trouble;
