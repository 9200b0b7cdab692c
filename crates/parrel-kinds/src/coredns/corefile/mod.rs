//! Reading, checking and migrating Corefiles. An error names a line and a plugin, and never an argument.

mod check;
mod edit;
mod migrate;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;

pub use check::Probe;
use edit::Edits;
pub use migrate::migrate;
use parrel_sdk::semver::Version;
use serde::{Deserialize, Serialize};
use syntax::{Entry, Word, parse};

/// A release of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release(pub u64, pub u64, pub u64);

impl Release {
    /// Also reads a tag such as `v1.11.4-eksbuild.2`.
    pub fn parse(text: &str) -> Option<Self> {
        Version::parse(text).ok().map(|it| Self(it.major, it.minor, it.patch))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// The form in which it is hashed and stored: no outer white space, three spaces for a tab, and one last newline.
pub fn tidy(text: &str) -> Result<String, String> {
    let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\t', "   ");
    let is_refused =
        |it: char| (it.is_control() && it != '\n') || matches!(it, '\u{2028}' | '\u{2029}' | '\u{FEFF}');
    if let Some(at) = text.find(is_refused) {
        return Err(format!("line {}: it has a control character", 1 + text[..at].matches('\n').count()));
    }
    // Before it is trimmed, so that the lines are those that were written.
    parse(&text)?;
    Ok(format!("{}\n", text.trim()))
}

/// Returns a warning.
pub fn check(text: &str, release: Option<Release>, probes: &[Probe]) -> Result<Option<&'static str>, String> {
    let blocks = parse(text)?;
    check::check(&blocks, release, probes)?;
    let may_serve_the_cluster = |it: &&Entry| ["kubernetes", "kubernetai", "import"].contains(&it.name());
    let warning = "the Corefile has no kubernetes plugin, so the names of Services will not resolve";
    Ok((!check::plugins(&blocks).iter().any(may_serve_the_cluster)).then_some(warning))
}

fn cluster_zone(blocks: &[Entry]) -> Option<&Word> {
    let plugin = check::plugins(blocks).into_iter().find(|it| it.name() == "kubernetes")?;
    let is_forward = |zone: &&Word| {
        let name = zone.text.trim_end_matches('.');
        !name.is_empty() && !matches!(name.rsplit_once('.'), Some((_, "arpa"))) && !name.contains('/')
    };
    plugin.words[1..].iter().find(is_forward)
}

/// The domain of the cluster's names.
pub fn cluster_domain(text: &str) -> Option<String> {
    Some(cluster_zone(&parse(text).ok()?)?.text.trim_end_matches('.').into())
}

/// Changes the cluster's domain, in the `kubernetes` plugin and wherever else it is a zone.
pub fn with_cluster_domain(text: &str, domain: &str) -> Result<String, String> {
    let (blocks, mut edits) = (parse(text)?, Edits::new(text));
    let Some(old) = cluster_zone(&blocks).map(|zone| zone.text.trim_end_matches('.')) else {
        return Ok(text.into());
    };
    let is_old = |word: &&Word| {
        word.text.strip_prefix(old).is_some_and(|it| matches!(it.split([':', ',']).next(), Some("" | ".")))
    };
    let mut zones: Vec<_> =
        blocks.iter().filter(|it| check::is_server(it)).flat_map(|it| &it.words).collect();
    let mut entries: Vec<_> = blocks.iter().flat_map(|block| &block.children).collect();
    while let Some(entry) = entries.pop() {
        entries.extend(&entry.children);
        zones.extend(possible_zones(entry));
    }
    for word in zones.into_iter().filter(is_old) {
        edits.replace(word.span.clone(), text[word.span.clone()].replacen(old, domain, 1));
    }
    Ok(edits.finish())
}

/// The arguments of a plugin or an option, but for those that name a file or a snippet, often after its zone.
fn possible_zones(entry: &Entry) -> &[Word] {
    match entry.name() {
        "import" | "root" | "tls" | "directory" | "key" => &[],
        "file" | "hosts" | "sign" => entry.words.get(2..).unwrap_or_default(),
        _ => &entry.words[1..],
    }
}
