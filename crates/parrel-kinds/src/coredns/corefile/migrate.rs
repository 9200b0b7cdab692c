//! What a Corefile needs on the way to a later release.

use super::{
    Release,
    edit::Edits,
    syntax::{Entry, parse},
};

type Rule = fn(&Entry, &mut Edits) -> Result<(), String>;

/// Each is applied to every server block on reaching its first release. A server goes on taking an old form until the
/// second, so a Corefile that comes from between the two may still have it, and the rule is applied there again.
const RULES: [(Release, Release, Rule); 10] = [
    (Release(1, 4, 0), Release(1, 4, 0), keep_one_endpoint),
    (Release(1, 4, 0), Release(1, 4, 0), move_stub_zones),
    (Release(1, 5, 0), Release(1, 5, 0), proxy_to_forward),
    (Release(1, 5, 0), Release(1, 5, 0), move_stub_zones),
    (Release(1, 5, 0), Release(1, 7, 0), |block, edits| {
        remove_options(block, "kubernetes", &["upstream"], edits)
    }),
    (Release(1, 5, 0), Release(1, 5, 0), add_ready),
    (Release(1, 6, 0), Release(1, 7, 0), |block, edits| {
        remove_options(block, "kubernetes", &["resyncperiod"], edits)
    }),
    (Release(1, 6, 5), Release(1, 6, 5), |block, edits| add_option(block, "health", "lameduck", "5s", edits)),
    (Release(1, 7, 0), Release(1, 7, 0), |block, edits| {
        add_option(block, "forward", "max_concurrent", "1000", edits)
    }),
    (Release(1, 8, 0), Release(1, 8, 0), move_transfers),
];

pub fn migrate(text: &str, from: Release, to: Release) -> Result<String, String> {
    let (mut text, is_reached) = (text.to_owned(), |release: &Release| from < *release && *release <= to);
    for (.., rule) in RULES.iter().filter(|(first, last, _)| is_reached(first) || is_reached(last)) {
        let mut edits = Edits::new(&text);
        parse(&text)?.iter().try_for_each(|block| rule(block, &mut edits))?;
        text = edits.finish();
    }
    Ok(text)
}

#[expect(clippy::unnecessary_wraps, reason = "it is a rule")]
fn remove_options(block: &Entry, plugin: &str, names: &[&str], edits: &mut Edits) -> Result<(), String> {
    for option in block.named(plugin).flat_map(|it| &it.children).filter(|it| names.contains(&it.name())) {
        edits.remove(option);
    }
    Ok(())
}

#[expect(clippy::unnecessary_wraps, reason = "it is a rule")]
fn add_option(block: &Entry, plugin: &str, name: &str, value: &str, edits: &mut Edits) -> Result<(), String> {
    for plugin in block.named(plugin).filter(|it| !it.has(name)) {
        edits.add_option(plugin, &format!("{name} {value}"));
    }
    Ok(())
}

#[expect(clippy::unnecessary_wraps, reason = "it is a rule")]
fn keep_one_endpoint(block: &Entry, edits: &mut Edits) -> Result<(), String> {
    for option in block.named("kubernetes").flat_map(|it| it.named("endpoint")) {
        if let [_, first, .., last] = &option.words[..] {
            edits.replace(first.span.end..last.span.end, "");
        }
    }
    Ok(())
}

/// A block may have had several `proxy` lines, and may have only one `forward`.
fn move_stub_zones(block: &Entry, edits: &mut Edits) -> Result<(), String> {
    let is_root =
        block.braces.is_some() && matches!(&block.words[..], [zone] if [".", ".:53"].contains(&&*zone.text));
    let count = block.named("forward").count();
    for forward in block.named("forward").filter(|it| it.argument(0).is_some_and(|zone| zone != ".")) {
        if !is_root && count > 1 {
            let line = forward.line();
            return Err(format!(
                "line {line}: a block can forward only once; give this zone a block of its own"
            ));
        }
        if is_root {
            let zone = &forward.words[1].span;
            let (zone, rest) = (edits.source(zone.clone()), edits.source(zone.end..forward.span.end));
            edits.append(&format!(
                "\n{zone} {{\n    forward .{rest}\n    loop\n    errors\n    cache 30\n}}\n"
            ));
            edits.remove(forward);
        }
    }
    Ok(())
}

fn proxy_to_forward(block: &Entry, edits: &mut Edits) -> Result<(), String> {
    for proxy in block.named("proxy") {
        edits.replace(proxy.words[0].span.clone(), "forward");
        for option in &proxy.children {
            match (option.name(), option.words.last().map(|last| last.text.as_str())) {
                ("protocol", _) if option.words.iter().any(|word| word.text == "force_tcp") => {
                    edits.replace(option.span.clone(), "force_tcp");
                }
                ("policy", Some("least_conn")) => edits.replace(option.span.clone(), "force_tcp"),
                ("policy", Some("first")) => edits.replace(option.span.clone(), "policy sequential"),
                ("protocol", _) if option.argument(0).is_some_and(|it| it != "dns") => {
                    return Err(format!(
                        "line {}: forward cannot speak this proxy's protocol",
                        option.line()
                    ));
                }
                ("protocol", _) => edits.remove(option),
                _ => {}
            }
        }
    }
    remove_options(block, "proxy", &["fail_timeout", "max_fails", "health_check", "spray"], edits)
}

#[expect(clippy::unnecessary_wraps, reason = "it is a rule")]
fn add_ready(block: &Entry, edits: &mut Edits) -> Result<(), String> {
    if let Some(kubernetes) = block.named("kubernetes").next().filter(|_| !block.has("ready")) {
        edits.add_after(block.named("health").next().unwrap_or(kubernetes), "ready");
    }
    Ok(())
}

#[expect(clippy::unnecessary_wraps, reason = "it is a rule")]
fn move_transfers(block: &Entry, edits: &mut Edits) -> Result<(), String> {
    for plugin in ["kubernetes", "file", "auto", "secondary"].iter().flat_map(|name| block.named(name)) {
        let outgoing: Vec<_> = plugin.named("transfer").filter(|it| it.argument(0) == Some("to")).collect();
        let targets = outgoing.iter().flat_map(|it| &it.words[2..]).map(|it| edits.source(it.span.clone()));
        let targets = targets.collect::<Vec<_>>().join(" ");
        if !outgoing.is_empty() {
            // `file` names its file before its zones.
            let zone = plugin.words.get(if plugin.name() == "file" { 2 } else { 1 });
            let zone = zone.map(|it| format!(" {}", edits.source(it.span.clone()))).unwrap_or_default();
            edits.add_after(plugin, &format!("transfer{zone} {{\n    to {targets}\n}}"));
        }
        for option in outgoing {
            edits.remove(option);
        }
    }
    Ok(())
}
