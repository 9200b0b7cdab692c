//! What would keep the server from starting, or its Pods from becoming ready.

use std::collections::HashSet;

use super::{Release, syntax::Entry};

/// A plugin, one of its options or nothing, and a release.
type Change = (&'static str, &'static str, Release);

const ADDED: [Change; 2] = [("ready", "", Release(1, 5, 0)), ("forward", "max_concurrent", Release(1, 6, 9))];
const REMOVED: [Change; 5] = [
    ("proxy", "", Release(1, 5, 0)),
    ("federation", "", Release(1, 7, 0)),
    ("kubernetes", "upstream", Release(1, 7, 0)),
    ("kubernetes", "resyncperiod", Release(1, 7, 0)),
    ("kubernetes", "transfer", Release(1, 8, 0)),
];

/// An HTTP probe of the container.
pub struct Probe<'a> {
    /// Such as `readiness`.
    pub name: &'a str,
    pub path: &'a str,
    pub port: u64,
}

fn is_snippet(block: &Entry) -> bool {
    block.name().starts_with('(') && block.name().ends_with(')')
}

pub fn is_server(block: &Entry) -> bool {
    !is_snippet(block) && block.name() != "import"
}

/// Those of the server blocks, and of the snippets that they import.
pub fn plugins(blocks: &[Entry]) -> Vec<&Entry> {
    let mut plugins: Vec<_> =
        blocks.iter().filter(|it| !is_snippet(it)).flat_map(|it| &it.children).collect();
    let (mut imported, mut index) = (HashSet::new(), 0);
    while let Some(plugin) = plugins.get(index) {
        if let Some(name) =
            plugin.argument(0).filter(|name| plugin.name() == "import" && imported.insert(*name))
        {
            plugins.extend(
                blocks.iter().filter(|it| it.name() == format!("({name})")).flat_map(|it| &it.children),
            );
        }
        index += 1;
    }
    plugins
}

/// Without a `release`, only what holds for all of them is checked.
pub fn check(blocks: &[Entry], release: Option<Release>, probes: &[Probe]) -> Result<(), String> {
    let servers: Vec<_> = blocks.iter().filter(|it| is_server(it)).collect();
    if servers.is_empty() {
        return Err("it has no server block".into());
    }
    check_zones(&servers)?;
    let plugins = plugins(blocks);
    if let Some(glued) = plugins.iter().find(|it| it.name().ends_with('{')) {
        return Err(format!("line {}: a {{ needs a space before it", glued.line()));
    }
    if let Some(release) = release {
        let unknown = ADDED.iter().filter(|it| release < it.2).map(|it| (it, "came in"));
        let gone = REMOVED.iter().filter(|it| release >= it.2).map(|it| (it, "was removed in"));
        for ((plugin, option, since), verb) in unknown.chain(gone) {
            let mut uses = plugins.iter().filter(|it| it.name() == *plugin);
            if let Some(found) =
                uses.find_map(|it| if option.is_empty() { Some(*it) } else { it.named(option).next() })
            {
                let (line, name) = (found.line(), found.name());
                return Err(format!("line {line}: {name} {verb} CoreDNS {since}, and this is {release}"));
            }
        }
    }
    probes.iter().try_for_each(|probe| check_probe(&plugins, probe))
}

fn check_zones(servers: &[&Entry]) -> Result<(), String> {
    let mut served = HashSet::new();
    for server in servers {
        for zone in &server.words {
            let key = zone.text.trim_end_matches(',').trim_start_matches("dns://").to_lowercase();
            let (name, port) =
                key.rsplit_once(':').filter(|(name, _)| !name.contains(':')).unwrap_or((&key, "53"));
            // It may also be a variable, an IPv6 network or another protocol's address.
            if port.parse::<u16>().is_err() && port.chars().all(char::is_alphanumeric) {
                return Err(format!("line {}: the zone's port is not a number up to 65535", zone.line));
            }
            // These make a zone differ from another of its name.
            let is_set_apart = ["bind", "view", "import"].iter().any(|plugin| server.has(plugin));
            if !is_set_apart && !served.insert((name.trim_end_matches('.').to_owned(), port.to_owned())) {
                return Err(format!("line {}: an earlier block has the same zone and port", zone.line));
            }
        }
    }
    Ok(())
}

fn check_probe(plugins: &[&Entry], Probe { name, path, port }: &Probe) -> Result<(), String> {
    let (plugin, usual) = match *path {
        "/health" => ("health", ":8080"),
        "/ready" => ("ready", ":8181"),
        _ => return Ok(()),
    };
    let reaches = |it: &&&Entry| {
        let address = it.argument(0).unwrap_or(usual);
        let (host, given) = address.rsplit_once(':').unwrap_or_default();
        let is_loopback = host == "localhost" || host == "[::1]" || host.starts_with("127.");
        !is_loopback
            && (given == port.to_string()
                || given.contains('{')
                || address.starts_with('{') && given.is_empty())
    };
    let mut uses = plugins.iter().filter(|it| it.name() == plugin).peekable();
    let Some(line) = uses.peek().map(|first| first.line()) else {
        return Err(format!("it lacks the {plugin} plugin, which the {name} probe needs"));
    };
    let elsewhere = || format!("line {line}: {plugin} must listen on :{port}, where the {name} probe asks");
    uses.find(reaches).map(drop).ok_or_else(elsewhere)
}
