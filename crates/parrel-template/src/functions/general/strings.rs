//! Trimming, cutting, quoting, splitting and joining.

use memchr::memmem;

use super::{bytes, convert};
use crate::{Failure, Library, List, Map, Render, Rest, Text, Value, format};

pub fn add(library: &mut Library) {
    library.add("hello", || "Hello!");
    library.add("trim", |text: Text| trim(&text, char::is_whitespace));
    for name in ["trimAll", "trimall"] {
        library.add(name, |set: Text, text: Text| {
            let set: std::collections::BTreeSet<_> = Text::runes(&set).map(|(rune, _)| rune).collect();
            trim(&text, |rune| set.contains(&rune))
        });
    }
    library.add("trimPrefix", |prefix: Text, text: Text| {
        text.strip_prefix(&*prefix).map(Text::from).unwrap_or(text)
    });
    library.add("trimSuffix", |suffix: Text, text: Text| {
        text.strip_suffix(&*suffix).map(Text::from).unwrap_or(text)
    });
    library.add("contains", |part: Text, text: Text| memmem::find(&text, &part).is_some());
    library.add("hasPrefix", |prefix: Text, text: Text| text.starts_with(&prefix));
    library.add("hasSuffix", |suffix: Text, text: Text| text.ends_with(&suffix));
    library.add("plural", |one: Text, many: Text, count: i64| if count == 1 { one } else { many });
    library.add("repeat", |render: &mut Render, count: i64, text: Text| {
        let count = count_of(count)?;
        render.afford_bytes(text.len().saturating_mul(count)).map(|()| text.repeat(count))
    });
    library.add("substr", |start: i64, end: i64, text: Text| {
        let end = bytes::limit(end);
        let range = usize::try_from(start).map_or(0..end, |start| start..end.min(text.len()));
        text.get(range).map(Text::from).ok_or_else(|| Failure::new("slice bounds out of range"))
    });
    library.add("trunc", |length: i64, text: Text| match usize::try_from(length.unsigned_abs()) {
        Ok(kept) if kept < text.len() && length < 0 => text[text.len() - kept..].into(),
        Ok(kept) if kept < text.len() => text[..kept].into(),
        _ => text,
    });
    library.add("replace", |render: &mut Render, old: Text, new: Text, text: Text| {
        bytes::replace(render, &text, &old, &new)
    });
    library.add("indent", |render: &mut Render, width: i64, text: Text| indent(render, b"", width, &text));
    library.add("nindent", |render: &mut Render, width: i64, text: Text| indent(render, b"\n", width, &text));
    add_joining(library);
    add_splitting(library);
}

fn add_joining(library: &mut Library) {
    library.add("quote", |render: &mut Render, Rest(values): Rest<Value>| {
        let quoted =
            convert::present(&values).map(|value| Ok(format::quote(&convert::text(value)?).into_bytes()));
        bytes::join(render, quoted, b" ")
    });
    library.add("squote", |render: &mut Render, Rest(values): Rest<Value>| {
        let quoted = convert::present(&values).map(|value| Ok([b"'", &*value.text()?, b"'"].concat()));
        bytes::join(render, quoted, b" ")
    });
    library.add("cat", |render: &mut Render, Rest(values): Rest<Value>| {
        bytes::join(render, convert::present(&values).map(Value::text), b" ")
    });
    library.add("join", |render: &mut Render, separator: Text, list: Value| {
        bytes::join(render, convert::texts(render, &list)?.into_iter().map(Ok), &separator)
    });
    library.add("sortAlpha", |render: &mut Render, list: Value| -> Result<Value, Failure> {
        let mut texts = match &list {
            Value::List(items) if items.is_nil() && items.of_type().name == List::TEXTS.name => {
                return Ok(list);
            }
            Value::List(_) | Value::Bytes(_) => convert::texts(render, &list)?,
            _ => vec![convert::text(&list)?],
        };
        texts.sort_unstable();
        Ok(texts.into())
    });
}

fn add_splitting(library: &mut Library) {
    library.add("splitList", |render: &mut Render, separator: Text, text: Text| {
        bytes::split(render, &text, &separator, -1)
            .map(|parts| parts.into_iter().map(Text::from).collect::<Vec<_>>())
    });
    library.add("split", |render: &mut Render, separator: Text, text: Text| {
        numbered(render, &text, &separator, -1)
    });
    library.add("splitn", |render: &mut Render, separator: Text, most: i64, text: Text| {
        numbered(render, &text, &separator, most)
    });
}

fn numbered(render: &mut Render, text: &[u8], separator: &[u8], most: i64) -> Result<Map, Failure> {
    let parts = bytes::split(render, text, separator, most)?;
    render.spend(text.len())?;
    render.spend_items(parts.len())?;
    let entries = parts
        .into_iter()
        .enumerate()
        .map(|(index, part)| (format!("_{index}").into(), Value::Text(part.into())));
    Ok(Map::new(Map::TEXTS, entries.collect()))
}

fn count_of(count: i64) -> Result<usize, Failure> {
    usize::try_from(count).map_err(|_| Failure::new("the count is negative"))
}

fn trim(text: &[u8], is_cut: impl Fn(char) -> bool) -> Text {
    if let Ok(text) = std::str::from_utf8(text) {
        return text.trim_matches(is_cut).into();
    }
    let (mut kept, mut at) = (None::<std::ops::Range<usize>>, 0);
    for (rune, bytes) in Text::runes(text) {
        if !is_cut(rune) {
            kept.get_or_insert(at..at).end = at + bytes.len();
        }
        at += bytes.len();
    }
    text[kept.unwrap_or_default()].into()
}

fn indent(render: &Render, lead: &[u8], width: i64, text: &[u8]) -> Result<Vec<u8>, Failure> {
    let width = count_of(width)?;
    let lines = memchr::memchr_iter(b'\n', text).count() + 1;
    let size = width.saturating_mul(lines).saturating_add(lead.len() + text.len());
    render.afford_bytes(size)?;
    let mut output = Vec::with_capacity(size);
    output.extend_from_slice(lead);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).map(|at| at + 1).chain([text.len()]) {
        output.resize(output.len() + width, b' ');
        output.extend_from_slice(&text[start..end]);
        start = end;
    }
    Ok(output)
}
