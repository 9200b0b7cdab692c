//! Which version a channel's file stands for.

use parrel_manifest::yaml::{self, Node};
use parrel_semver::Version;

/// An entry with this name beats any with none, a version beats what is not one, and the first of equals wins.
pub fn newest(file: &[u8], name: &str) -> Result<String, String> {
    // As nodes, since `version: 1.10` is not 1.1.
    let documents = yaml::nodes(&parrel_manifest::read_text(file)?).map_err(|error| error.to_string())?;
    let Some(Node::List(entries)) = documents.first().map(|(document, _)| &document["manifests"]) else {
        return Err("it must have a list called manifests".into());
    };
    if let Some(index) = entries.iter().position(|entry| entry["version"].text().trim().is_empty()) {
        return Err(format!("manifests[{index}].version is missing"));
    }
    let ours = entries.iter().filter(|entry| ["", name].contains(&entry["name"].text().trim()));
    let versions = ours.map(|entry| (!entry["name"].text().is_empty(), entry["version"].text().trim()));
    let newest = versions.rev().max_by_key(|(is_named, version)| (*is_named, Version::parse(version).ok()));
    newest.map(|(_, version)| version.into()).ok_or_else(|| format!("it lists no version of {name}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_greatest_entry_is_chosen() {
        let newest = |entries: &str| super::newest(format!("manifests: [{entries}]").as_bytes(), "dns");
        for (entries, expected) in [
            ("{version: 1.9}, {version: 1.10}, {version: 1.10.0}, {version: 1.10.0-rc.1}", "1.10"),
            ("{version: latest}, {version: v0.1.0}", "v0.1.0"),
            ("{version: 3}, {name: dns, version: 1}, {name: other, version: 9}", "1"),
            ("{version: one}, {version: two}", "one"),
        ] {
            assert_eq!(newest(entries).unwrap(), expected);
        }
        assert_eq!(newest("{name: other, version: 1}").unwrap_err(), "it lists no version of dns");
        assert_eq!(newest("{version: 1}, {versoin: 2}").unwrap_err(), "manifests[1].version is missing");
        assert_eq!(super::newest(b"<html>", "dns").unwrap_err(), "it must have a list called manifests");
    }
}
