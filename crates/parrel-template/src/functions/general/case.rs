//! Letter case. Go maps one character to one, where Rust may give several.

use std::sync::LazyLock;

use regex::RegexSet;

use crate::{Library, Text};

pub fn add(library: &mut Library) {
    library.add("upper", |text: Text| runes(&text).map(upper).collect::<String>());
    library.add("lower", |text: Text| runes(&text).map(lower).collect::<String>());
    library.add("title", |text: Text| {
        map_in_context(&text, |before, rune| {
            let in_word = if before.is_ascii() {
                before.is_alphanumeric() || before == '_'
            } else {
                !before.is_whitespace()
            };
            if in_word { rune } else { title(rune) }
        })
    });
    library.add("untitle", |text: Text| {
        map_in_context(&text, |before, rune| if before.is_whitespace() { lower(rune) } else { rune })
    });
    library.add("swapcase", |text: Text| {
        map_in_context(&text, |before, rune| match class(rune) {
            Class::Upper | Class::Letter if lower(rune) != rune => lower(rune),
            Class::Letter if before.is_whitespace() => title(rune),
            Class::Letter => upper(rune),
            _ => rune,
        })
    });
    library.add("camelcase", |text: Text| pascal(&runes(&text).collect::<Vec<_>>()));
    library.add("snakecase", |text: Text| separated(&text, '_'));
    library.add("kebabcase", |text: Text| separated(&text, '-'));
}

fn runes(text: &[u8]) -> impl Iterator<Item = char> {
    Text::runes(text).map(|(rune, _)| rune)
}

/// `change` is also given the character before, which at the start is a space.
fn map_in_context(text: &[u8], change: impl Fn(char, char) -> char) -> String {
    let mut before = ' ';
    runes(text).map(|rune| change(std::mem::replace(&mut before, rune), rune)).collect()
}

fn lower(rune: char) -> char {
    rune.to_lowercase().next().unwrap_or(rune)
}

fn upper(rune: char) -> char {
    let shifted = |by| char::from_u32(u32::from(rune) + by);
    let mut full = rune.to_uppercase();
    match rune {
        _ if full.len() == 1 => full.next(),
        // Greek letters with an iota below.
        '\u{1f80}'..='\u{1f87}' | '\u{1f90}'..='\u{1f97}' | '\u{1fa0}'..='\u{1fa7}' => shifted(8),
        '\u{1fb3}' | '\u{1fc3}' | '\u{1ff3}' => shifted(9),
        _ => None,
    }
    .unwrap_or(rune)
}

/// Only the Latin digraphs and Georgian have a title case that is not their upper case.
fn title(rune: char) -> char {
    match rune {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        '\u{10d0}'..='\u{10ff}' => rune,
        _ => upper(rune),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Connector,
    Punctuation,
    Upper,
    /// Any other letter but an ideograph.
    Letter,
    Number,
    Other,
}

fn is_connector(rune: char) -> bool {
    matches!(rune, '-' | '_') || rune.is_whitespace()
}

fn class(rune: char) -> Class {
    static CATEGORIES: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new([r"\pP", r"\p{Lu}", r"[\pL--[\x{3400}-\x{4D85}\x{4E00}-\x{9FCC}\x{20000}-\x{2B81D}]]"])
            .unwrap_or_default()
    });
    match rune {
        'a'..='z' => Class::Letter,
        'A'..='Z' => Class::Upper,
        _ if is_connector(rune) => Class::Connector,
        _ if rune.is_numeric() => Class::Number,
        _ => {
            let first = CATEGORIES.matches(rune.encode_utf8(&mut [0; 4])).into_iter().next();
            first.map_or(Class::Other, |index| [Class::Punctuation, Class::Upper, Class::Letter][index])
        }
    }
}

/// The last connector before each word goes, and capitals that follow a word's first capital are lowered.
fn pascal(runes: &[char]) -> String {
    let Some(start) = runes.iter().position(|rune| !is_connector(*rune)) else {
        // Sprig doubles the last of a text that has only connectors.
        return runes.iter().chain(runes.last()).collect();
    };
    let mut output: String = runes[..start].iter().collect();
    let (mut starts_word, mut in_capitals) = (true, false);
    for (index, &rune) in runes[start..].iter().enumerate() {
        let is_upper = class(rune) == Class::Upper;
        if starts_word && !is_connector(rune) {
            if index > 0 {
                output.pop();
            }
            output.push(upper(rune));
            in_capitals = is_upper;
        } else {
            in_capitals &= is_upper;
            output.push(if in_capitals { lower(rune) } else { rune });
        }
        starts_word = is_connector(rune);
    }
    output
}

/// Runs of one class. A capital takes the small letters after it.
fn words(mut runes: &[(char, Class)]) -> Vec<(Class, &[(char, Class)])> {
    let mut words = Vec::new();
    while let [(_, first), rest @ ..] = runes {
        let run = |of: Class| {
            let belongs = |(rune, class): &&(char, Class)| {
                *class == of || (of == Class::Punctuation && matches!(rune, '-' | '_'))
            };
            1 + rest.iter().take_while(belongs).count()
        };
        let length = match (first, run(*first)) {
            (Class::Upper, 1) => run(Class::Letter),
            (Class::Upper, capitals) if matches!(runes.get(capitals), Some((_, Class::Letter))) => {
                capitals - 1
            }
            (_, length) => length,
        };
        words.push((*first, &runes[..length]));
        runes = &runes[length..];
    }
    words
}

/// A number belongs to the small letters after it (`http_2xx`), or else to the word before it (`bld4_floor`).
fn separated(text: &[u8], connector: char) -> String {
    let runes: Vec<_> = runes(text).map(|rune| (rune, class(rune))).collect();
    let words = words(&runes);
    let divides = |class| matches!(class, Class::Connector | Class::Punctuation);
    let (mut output, mut before, mut after_number) = (String::new(), Class::Connector, false);
    for (index, &(class, word)) in words.iter().enumerate() {
        let continues = after_number && matches!(class, Class::Letter | Class::Number);
        let is_suffix = class == Class::Number && !matches!(words.get(index + 1), Some((Class::Letter, _)));
        if !(divides(before) || divides(class) || continues || is_suffix) {
            output.push(connector);
        }
        output.extend(word.iter().map(|&(rune, own)| match own {
            Class::Connector if class == own => connector,
            Class::Upper => lower(rune),
            _ => rune,
        }));
        (before, after_number) = (class, continues || class == Class::Number);
    }
    output
}
