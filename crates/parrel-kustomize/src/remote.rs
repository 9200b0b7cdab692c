//! The paths in a kustomization that are URLs.

use std::fmt;

use crate::error::{Result, fail};

/// What a kustomization refers to on another machine. It is displayed without credentials or a query.
#[derive(Clone, PartialEq, Eq)]
pub enum RemoteSource {
    /// One file, by its URL.
    File(String),
    /// All the files of a git repository.
    Git {
        /// As given to `git clone`.
        url: String,
        /// A branch, tag or commit. With none, the tip of the default branch.
        reference: Option<String>,
    },
    /// A Helm chart.
    Chart {
        /// The URL of its repository or registry.
        repo: String,
        /// The chart's name.
        name: String,
        /// A version, a range, or nothing for the newest.
        version: String,
    },
}

impl fmt::Display for RemoteSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(url) | Self::Git { url, .. } => f.write_str(&shown(url)),
            Self::Chart { repo, name, .. } => write!(f, "chart {name} in {}", shown(repo)),
        }
    }
}

/// Gives the files at a location: one file, or all those of an archive or a repository. The error is a message.
pub type Download<'a> = dyn Fn(&RemoteSource) -> std::result::Result<crate::Package<'static>, String> + 'a;

#[derive(PartialEq)]
pub enum Remote {
    File(RemoteSource),
    /// With the path in it.
    Repository(RemoteSource, String),
}

/// A URL may hold a token.
pub fn shown(path: &str) -> String {
    let Some((scheme, rest)) = path.split_once("://") else { return path.into() };
    let rest = rest.split('?').next().unwrap_or_default();
    format!("{scheme}://{}", rest.rsplit_once('@').map_or(rest, |(_, after_user)| after_user))
}

impl Remote {
    /// Nothing for a path on the disk.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let text = text.strip_prefix("git::").unwrap_or(text);
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme @ ("http" | "https"), rest)) => (scheme, rest),
            None if text.starts_with("github.com/") => ("https", text),
            None if !text.starts_with("git@") => return Ok(None),
            _ => return fail("only https:// can be read"),
        };
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let reference =
            query.split('&').find_map(|it| it.strip_prefix("ref=").or_else(|| it.strip_prefix("version=")));
        let after = |mark: &str| address.find(mark).map(|at| at + mark.len());
        let marked = address.find("//").or_else(|| after(".git/").map(|end| end - 1)).or_else(|| {
            let name = after("/_git/")?;
            Some(address[name..].find('/').map_or(address.len(), |length| name + length))
        });
        let ending = address.split('#').next().unwrap_or_default().rsplit('.').next();
        if marked.is_none() && reference.is_none() && matches!(ending, Some("yaml" | "yml" | "json")) {
            return Ok(Some(Self::File(RemoteSource::File(format!("{scheme}://{rest}")))));
        }
        // With nothing to mark its end, it is the host, an owner and a name.
        let usual = || address.match_indices('/').nth(2).map(|(at, _)| at).filter(|_| ending != Some("git"));
        let (repository, path) = address.split_at(marked.or_else(usual).unwrap_or(address.len()));
        let reference = reference.map(|it| it.replace("%2F", "/"));
        let location = RemoteSource::Git { url: format!("{scheme}://{repository}"), reference };
        Ok(Some(Self::Repository(location, path.trim_matches('/').into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_as_kustomize_splits_it() {
        for (text, url, reference, path) in [
            ("github.com/o/r/a/b?ref=v1", "https://github.com/o/r", Some("v1"), "a/b"),
            ("https://h/group/sub/r//a?timeout=9&version=x%2Fy", "https://h/group/sub/r", Some("x/y"), "a"),
            ("git::https://h/r.git/a/b.yaml", "https://h/r.git", None, "a/b.yaml"),
            ("https://h/g/s/r.git", "https://h/g/s/r.git", None, ""),
            ("https://h/o/p/_git/r/a", "https://h/o/p/_git/r", None, "a"),
        ] {
            let reference = reference.map(String::from);
            let expected = Remote::Repository(RemoteSource::Git { url: url.into(), reference }, path.into());
            assert!(Remote::parse(text).unwrap() == Some(expected), "{text}");
        }
        let file = "https://h/o/r/releases/a.yaml?token=1";
        assert!(Remote::parse(file).unwrap() == Some(Remote::File(RemoteSource::File(file.into()))));
        assert!(Remote::parse("../base").unwrap().is_none() && Remote::parse("git@h:o/r").is_err());
    }
}
