//! The keys that a `known_hosts` file has for one server.

use ring::hmac;
use russh::keys::{
    PublicKey,
    ssh_key::known_hosts::{Entry, HostPatterns, Marker},
};

/// `name` is `host`, or `[host]:port`. A line that cannot be read is passed over, as by OpenSSH.
pub fn keys_of(text: &str, name: &str) -> Vec<PublicKey> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let entries: Vec<Entry> =
        lines.filter_map(|line| line.trim_start_matches('\u{feff}').parse().ok()).collect();
    let is_revoked = |key: &PublicKey| {
        entries
            .iter()
            .any(|it| it.marker() == Some(&Marker::Revoked) && it.public_key().key_data() == key.key_data())
    };
    let own = entries.iter().filter(|it| it.marker().is_none() && is_for(it.host_patterns(), name));
    own.map(|it| it.public_key().clone()).filter(|key| !is_revoked(key)).collect()
}

fn is_for(hosts: &HostPatterns, name: &str) -> bool {
    match hosts {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash)
                .is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let fits = |pattern: &str| {
                let pattern = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
                regex::Regex::new(&format!("(?i)^{pattern}$")).is_ok_and(|it| it.is_match(name))
            };
            patterns.iter().any(|it| fits(it))
                && !patterns.iter().filter_map(|it| it.strip_prefix('!')).any(fits)
        }
    }
}
