//! Regular expressions.

use std::{
    borrow::Cow,
    collections::HashMap,
    ops::Range,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use regex::{Captures, Regex, RegexBuilder};

use super::{bytes, dialect, lists::add_as};
use crate::{Failure, Library, List, Render, Text, Value};

const MOST_CACHED: usize = 128;
const LONGEST: usize = 64 << 10;
const COMPILED_BYTES: usize = 4 << 20;
/// What each use counts as. It does not depend on the cache, so that a render's outcome does not either.
const STEPS: u64 = 20;

pub fn add(library: &mut Library) {
    let is_match = |render: &mut Render, pattern: Text, text: Text| {
        compile(render, &pattern).map(|pattern| pattern.regex.is_match(&Subject::new(&text).text))
    };
    library.add("mustRegexMatch", is_match);
    library.add("regexMatch", move |render: &mut Render, pattern: Text, text: Text| {
        is_match(render, pattern, text).or_else(|error| if error.is_limit() { Err(error) } else { Ok(false) })
    });
    add_as(library, &["regexFind", "mustRegexFind"], |render: &mut Render, pattern: Text, text: Text| {
        let (pattern, subject) = (compile(render, &pattern)?, Subject::new(&text));
        Ok::<Text, Failure>(
            subject.part(pattern.regex.find(&subject.text).map_or(0..0, |found| found.range())).into(),
        )
    });
    add_as(
        library,
        &["regexFindAll", "mustRegexFindAll"],
        |render: &mut Render, pattern: Text, text: Text, most: i64| {
            let (pattern, subject) = (compile(render, &pattern)?, Subject::new(&text));
            let mut parts: Vec<Text> = Vec::new();
            for found in pattern.regex.find_iter(&subject.text).take(bytes::limit(most)) {
                render.afford_items(parts.len())?;
                parts.push(subject.part(found.range()).into());
            }
            Ok::<Value, Failure>(if parts.is_empty() { List::nil(List::TEXTS).into() } else { parts.into() })
        },
    );
    for (names, expands) in [
        (["regexReplaceAll", "mustRegexReplaceAll"], true),
        (["regexReplaceAllLiteral", "mustRegexReplaceAllLiteral"], false),
    ] {
        add_as(library, &names, move |render: &mut Render, pattern: Text, text: Text, new: Text| {
            let pattern = compile(render, &pattern)?;
            let pieces = if expands { pattern.pieces(&new) } else { vec![Piece::Text(&new)] };
            replace(render, &pattern.regex, &Subject::new(&text), &pieces)
        });
    }
    add_as(
        library,
        &["regexSplit", "mustRegexSplit"],
        |render: &mut Render, pattern: Text, text: Text, most: i64| {
            split(render, &pattern, &Subject::new(&text), bytes::limit(most))
        },
    );
    library.add("regexQuoteMeta", |text: Text| {
        let escaped =
            |byte: &u8| br"\.+*?()|[]{}^$".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
        text.iter().flat_map(escaped).collect::<Vec<_>>()
    });
}

struct Pattern {
    regex: Regex,
    names: Vec<String>,
}

fn compile(render: &mut Render, source: &Text) -> Result<Arc<Pattern>, Failure> {
    static CACHE: LazyLock<Mutex<HashMap<Text, Arc<Pattern>>>> = LazyLock::new(Mutex::default);
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    render.work(STEPS)?;
    if let Some(pattern) = cache().get(source) {
        return Ok(pattern.clone());
    }
    let too_large = || Failure::limit("the regular expression is too large");
    let invalid = || Failure::new("the regular expression is not valid");
    if source.len() > LONGEST {
        return Err(too_large());
    }
    let translation = std::str::from_utf8(source).ok().and_then(dialect::translate).ok_or_else(invalid)?;
    let regex =
        RegexBuilder::new(&translation.pattern).size_limit(COMPILED_BYTES).build().map_err(|error| {
            if matches!(error, regex::Error::CompiledTooBig(_)) { too_large() } else { invalid() }
        })?;
    let pattern = Arc::new(Pattern { regex, names: translation.names });
    let mut cache = cache();
    if cache.len() >= MOST_CACHED {
        cache.clear();
    }
    cache.insert(source.clone(), pattern.clone());
    Ok(pattern)
}

/// A text as Go matches it, with U+FFFD for each byte that is not UTF-8.
struct Subject<'a> {
    bytes: &'a [u8],
    text: Cow<'a, str>,
    /// Where those replacements are in `text`. Each is two bytes longer than what it stands for.
    replaced: Vec<usize>,
}

impl<'a> Subject<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let mut replaced = Vec::new();
        let text = if let Ok(text) = std::str::from_utf8(bytes) {
            Cow::from(text)
        } else {
            let mut text = String::new();
            for (rune, own) in Text::runes(bytes) {
                if own.len() != rune.len_utf8() {
                    replaced.push(text.len());
                }
                text.push(rune);
            }
            text.into()
        };
        Self { bytes, text, replaced }
    }

    fn part(&self, range: Range<usize>) -> &'a [u8] {
        let original = |at: usize| at - 2 * self.replaced.partition_point(|start| *start < at);
        &self.bytes[original(range.start)..original(range.end)]
    }
}

enum Piece<'a> {
    Text(&'a [u8]),
    /// The first of these groups that took part in the match.
    Group(Vec<usize>),
}

impl Pattern {
    /// `$1x` is the group named `1x`, and a `$` before no name is itself.
    fn pieces<'a>(&self, mut template: &'a [u8]) -> Vec<Piece<'a>> {
        let mut pieces = Vec::new();
        while let Some((before, after)) = bytes::cut(template, b'$') {
            let inner = after.strip_prefix(b"{");
            let start = inner.unwrap_or(after);
            let name = name_at(start);
            let rest = &start[name.len()..];
            let rest = if inner.is_some() { rest.strip_prefix(b"}") } else { Some(rest) }
                .filter(|_| !name.is_empty());
            pieces.extend([
                Piece::Text(before),
                rest.map_or(Piece::Text(b"$"), |_| Piece::Group(self.groups(&name))),
            ]);
            template = rest.or(after.strip_prefix(b"$")).unwrap_or(after);
        }
        pieces.push(Piece::Text(template));
        pieces
    }

    fn groups(&self, name: &str) -> Vec<usize> {
        match name.parse() {
            Ok(number) if name == "0" || !name.starts_with('0') => vec![number],
            _ => (1..).zip(&self.names).filter_map(|(number, own)| (own == name).then_some(number)).collect(),
        }
    }
}

fn name_at(text: &[u8]) -> String {
    let end = text.iter().position(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric() && *byte != b'_');
    let runes = Text::runes(&text[..end.unwrap_or(text.len())]).map(|(rune, _)| rune);
    runes.take_while(|rune| rune.is_alphanumeric() || *rune == '_').collect()
}

fn replace(
    render: &mut Render,
    regex: &Regex,
    subject: &Subject,
    pieces: &[Piece],
) -> Result<Vec<u8>, Failure> {
    let group = |captures: &Captures, numbers: &[usize]| {
        subject
            .part(numbers.iter().find_map(|number| captures.get(*number)).map_or(0..0, |found| found.range()))
    };
    let (mut output, mut start) = (Vec::new(), 0);
    for captures in regex.captures_iter(&subject.text) {
        render.work(pieces.len() as u64)?;
        let whole = captures.get_match();
        output.extend_from_slice(subject.part(start..whole.start()));
        for piece in pieces {
            let text = match piece {
                Piece::Text(text) => text,
                Piece::Group(numbers) => group(&captures, numbers),
            };
            bytes::append(render, &mut output, &[text])?;
        }
        start = whole.end();
    }
    output.extend_from_slice(subject.part(start..subject.text.len()));
    Ok(output)
}

/// An empty match at either end cuts nothing off.
fn split(render: &mut Render, source: &Text, subject: &Subject, most: usize) -> Result<Value, Failure> {
    let (pattern, length) = (compile(render, source)?, subject.text.len());
    if most == 0 {
        return Ok(List::nil(List::TEXTS).into());
    }
    if length == 0 && !source.is_empty() {
        return Ok(vec![Text::default()].into());
    }
    let (mut parts, mut start, mut last_cut) = (Vec::<Text>::new(), 0, 0);
    for found in pattern.regex.find_iter(&subject.text).filter(|found| found.end() > 0).take(most - 1) {
        render.afford_items(parts.len())?;
        parts.push(subject.part(start..found.start()).into());
        (last_cut, start) = (found.start(), found.end());
    }
    if last_cut != length {
        parts.push(subject.part(start..length).into());
    }
    Ok(parts.into())
}
