//! The credentials that one server may be shown.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use reqwest::{Url, header::HeaderValue};
use serde_json::Value;

use crate::{Credentials, Error, Fault};

pub const DOCKER_HUB: &str = "registry-1.docker.io";

pub enum Login {
    /// `user:password`
    Basic(Vec<u8>),
    Bearer(String),
    /// A Docker config's `identitytoken`, which a registry's token service exchanges.
    Refresh(String),
}

impl Login {
    /// `path` is the repository's, which a Docker config's entries may also name.
    pub fn of(credentials: &Credentials, url: &Url, path: &str) -> Result<Option<Self>, Error> {
        match credentials {
            Credentials::Basic { username, password } => Ok(Some(Self::basic(username, password))),
            Credentials::Token(token) | Credentials::Bearer(token) => Ok(Some(Self::Bearer(token.clone()))),
            Credentials::Ssh { .. } | Credentials::GitHubApp(_) => Ok(None),
            Credentials::DockerConfig(bytes) => from_docker_config(bytes, url, path)
                .map_err(|cause| Error::new(Fault::Invalid, "the Docker config", cause)),
        }
    }

    /// The ways to show a token to a git host, the likeliest first. They are few, since a host may count each refusal.
    pub fn of_git_token(token: &str, url: &Url) -> Vec<Self> {
        let as_password = |username| Self::basic(username, token.trim());
        match host(url) {
            "github.com" => vec![as_password("x-access-token")],
            "gitlab.com" => vec![as_password("oauth2")],
            "bitbucket.org" => vec![as_password("x-token-auth"), as_password("x-bitbucket-api-token-auth")],
            // Any name will do for most. GitLab wants this one, and Bitbucket Data Center a bearer token.
            _ => vec![as_password("oauth2"), Self::Bearer(token.into())],
        }
    }

    pub fn basic(username: &str, password: &str) -> Self {
        Self::Basic(format!("{username}:{password}").into_bytes())
    }

    pub fn header(&self) -> Result<Option<HeaderValue>, Error> {
        let text = match self {
            Self::Basic(pair) => format!("Basic {}", BASE64_STANDARD.encode(pair)),
            Self::Bearer(token) => format!("Bearer {}", token.trim()),
            Self::Refresh(_) => return Ok(None),
        };
        let mut value = HeaderValue::try_from(text)
            .map_err(|_| Error::new(Fault::Invalid, "the bearer token", "it holds a control character"))?;
        value.set_sensitive(true);
        Ok(Some(value))
    }
}

fn from_docker_config(bytes: &[u8], url: &Url, path: &str) -> Result<Option<Login>, String> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let config: Value =
        serde_json::from_slice(bytes).map_err(|error| format!("it is not JSON at line {}", error.line()))?;
    let entries = config.get("auths").unwrap_or(&config).as_object().ok_or("it has no auths object")?;
    let mut matches: Vec<_> =
        entries.iter().filter_map(|(key, entry)| Some((closeness(key, url, path)?, entry))).collect();
    matches.sort_by_key(|(closeness, _)| *closeness);
    // Docker leaves an empty entry for a login that a credential program keeps.
    matches.iter().rev().find_map(|(_, entry)| from_entry(entry, url).transpose()).transpose()
}

fn from_entry(entry: &Value, url: &Url) -> Result<Option<Login>, String> {
    let field = |name: &str| entry[name].as_str().filter(|text| !text.is_empty());
    Ok(if let Some(token) = field("registrytoken") {
        Some(Login::Bearer(token.into()))
    } else if let Some(token) = field("identitytoken") {
        Some(Login::Refresh(token.into()))
    } else if let Some(pair) = field("auth") {
        // The kubelet takes it without padding, and in the lines that `base64` cuts it into.
        let pair: String = pair.split_whitespace().collect();
        let pair = BASE64_STANDARD_NO_PAD.decode(pair.trim_end_matches('='));
        Some(Login::Basic(pair.map_err(|_| format!("the auth for {} is not base64", host(url)))?))
    } else {
        field("username").zip(field("password")).map(|(username, password)| Login::basic(username, password))
    })
}

/// How well an entry's key names the repository: an exact host beats a pattern, then the longer path wins.
fn closeness(key: &str, url: &Url, path: &str) -> Option<(bool, usize)> {
    let key = Url::parse(&format!("https://{}", key.split_once("://").map_or(key, |(_, rest)| rest))).ok()?;
    let is_exact = host(&key) == host(url);
    let is_same_port = [url.port(), url.port_or_known_default()].contains(&key.port());
    let prefix = Some(key.path().trim_matches('/')).filter(|path| !["v1", "v2"].contains(path)).unwrap_or("");
    let is_within =
        prefix.is_empty() || format!("{}/", path.trim_matches('/')).starts_with(&format!("{prefix}/"));
    (fits(host(&key), host(url)) && is_same_port && is_within).then_some((is_exact, prefix.len()))
}

/// As for the kubelet, a `*` stands for any part of one label.
fn fits(pattern: &str, host: &str) -> bool {
    let is_fit = |(pattern, label): (&str, &str)| match pattern.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    };
    pattern.split('.').count() == host.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(is_fit)
}

/// With Docker Hub's names made one.
pub fn host(url: &Url) -> &str {
    match url.host_str().unwrap_or_default() {
        "docker.io" | "index.docker.io" => DOCKER_HUB,
        host => host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_token_is_the_password_of_the_user_that_the_host_documents() {
        for (host, first) in [
            ("github.com", "x-access-token:t"),
            ("gitlab.com", "oauth2:t"),
            ("bitbucket.org", "x-token-auth:t"),
            ("git.example.com", "oauth2:t"),
        ] {
            let logins = Login::of_git_token("t\n", &Url::parse(&format!("https://{host}/a.git")).unwrap());
            assert!(matches!(&logins[0], Login::Basic(pair) if pair == first.as_bytes()), "{host}");
        }
    }

    #[test]
    fn a_docker_config_entry_is_chosen_by_host_port_and_path() {
        let keys = [
            "https://index.docker.io/v1/",
            "a.test",
            "a.test/team",
            "a.test:5000",
            "*.b.test",
            "*.ecr.eu-*.test",
        ];
        let entries = keys.map(|key| (key.to_string(), serde_json::json!({"registrytoken": key})));
        let config = serde_json::json!({"auths": Value::from_iter(entries)}).to_string();
        for (host, path, wanted) in [
            (DOCKER_HUB, "library/x", Some(keys[0])),
            ("a.test", "teams/x", Some("a.test")),
            ("a.test", "team/x", Some("a.test/team")),
            ("a.test:5000", "team/x", Some("a.test:5000")),
            ("eu.b.test", "x", Some("*.b.test")),
            ("1.ecr.eu-west.test", "x", Some("*.ecr.eu-*.test")),
            ("1.ecr.us-west.test", "x", None),
            ("a.eu.b.test", "x", None),
            ("b.test", "x", None),
            ("a.test.evil.test", "x", None),
            ("a.test:5001", "x", None),
        ] {
            let url = Url::parse(&format!("https://{host}")).unwrap();
            let found = match from_docker_config(config.as_bytes(), &url, path).unwrap() {
                Some(Login::Bearer(key)) => Some(key),
                _ => None,
            };
            assert_eq!(found.as_deref(), wanted, "{host}/{path}");
        }
    }
}
