//! JSON or YAML that an object holds as text, for a replacement's path to lead into.

use parrel_manifest::yaml::{self, Node};
use serde_json::Value;

use crate::{
    error::{Result, fail},
    go_json,
};

/// More places than this are not tried for an edit in place, since each means parsing the text again.
const MOST_TRIES: usize = 64;

fn parse(text: &str) -> Option<Node> {
    yaml::nodes(text).ok()?.into_iter().next().map(|(node, _)| node).filter(|node| node.scalar().is_none())
}

/// Returns what `edit` does.
pub fn edit(text: &mut String, edit: impl FnOnce(&mut Node) -> Result<usize>) -> Result<usize> {
    let Some(before) = parse(text) else { return fail("a string on its way holds neither JSON nor YAML") };
    let mut after = before.clone();
    let count = edit(&mut after)?;
    let trimmed = text.trim();
    parrel_memory::expect_json(trimmed.as_bytes());
    *text = if trimmed.starts_with(['{', '[']) && serde_json::from_str::<Value>(trimmed).is_ok() {
        go_json::write(&after.into(), trimmed.contains('\n'))
    } else {
        let rewritten = in_place(text, &before, &after);
        rewritten.unwrap_or_else(|| yaml::to_string(&after.into())).trim().into()
    };
    Ok(count)
}

/// Where one scalar changed, the text keeps its comments and its order.
fn in_place(text: &str, before: &Node, after: &Node) -> Option<String> {
    let Some((old, new)) = first_change(before, after) else { return (before == after).then(|| text.into()) };
    let spellings = [new.to_owned(), Value::from(new).to_string()];
    let places = text.match_indices(old).take(MOST_TRIES);
    let mut candidates = places.flat_map(|(at, _)| {
        spellings.iter().map(move |new| [&text[..at], new, &text[at + old.len()..]].concat())
    });
    candidates.find(|candidate| parse(candidate).as_ref() == Some(after))
}

fn first_change<'a>(before: &'a Node, after: &'a Node) -> Option<(&'a str, &'a str)> {
    match (before, after) {
        (Node::Map(old), Node::Map(_)) => {
            old.iter().find_map(|(key, old)| first_change(old, after.get(key)?))
        }
        (Node::List(old), Node::List(new)) => {
            old.iter().zip(new).find_map(|(old, new)| first_change(old, new))
        }
        _ => before.scalar().zip(after.scalar()).filter(|(old, new)| old != new),
    }
}
