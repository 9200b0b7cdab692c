//! Random strings and numbers. Each goes through the host, which may give a recorded one instead.

use base64::Engine;

use super::encoding::{BASE64, hex, sha256};
use crate::{Failure, Library, Render, Text, Value};

pub fn add(library: &mut Library) {
    for (name, is_allowed) in [
        ("randAlpha", u8::is_ascii_alphabetic as fn(&u8) -> bool),
        ("randAlphaNum", u8::is_ascii_alphanumeric),
        ("randNumeric", u8::is_ascii_digit),
        ("randAscii", |byte| (b' '..=b'~').contains(byte)),
    ] {
        library.add(name, move |render: &mut Render, count: i64| {
            let count = usize::try_from(count).unwrap_or(0);
            afford(render, count)?;
            generated_text(
                render,
                &format!("{name} {count}"),
                |text| is_made_of(text, is_allowed),
                || {
                    let mut text = String::new();
                    while text.len() < count {
                        let drawn = bytes::<256>()?.into_iter().map(|byte| byte & 127).filter(is_allowed);
                        text.extend(drawn.take(count - text.len()).map(char::from));
                    }
                    Ok(text)
                },
            )
        });
    }
    library.add("randBytes", |render: &mut Render, count: i64| {
        let count = usize::try_from(count).map_err(|_| Failure::new("the length is negative"))?;
        afford(render, count)?;
        generated_text(
            render,
            &format!("randBytes {count}"),
            |text| BASE64.decode(text).is_ok(),
            || {
                let mut bytes = vec![0; count];
                getrandom::fill(&mut bytes).map_err(no_randomness)?;
                Ok(BASE64.encode(bytes))
            },
        )
    });
    library.add("randInt", |render: &mut Render, least: i64, end: i64| {
        let span = end
            .checked_sub(least)
            .filter(|span| *span > 0)
            .ok_or_else(|| Failure::new("the range is empty"))?;
        let fits = |number: &serde_json::Value| number.as_i64().is_some_and(|it| (least..end).contains(&it));
        let number = render.generated(&format!("randInt {least} {end}"), fits, || {
            Ok(least.wrapping_add_unsigned(below(span.unsigned_abs())?).into())
        })?;
        number.as_i64().map(Value::Int).ok_or_else(damaged_record)
    });
    library.add("shuffle", |render: &mut Render, text: Text| {
        render.work(text.len() as u64)?;
        // What is shuffled is usually random itself, so other letters and digits will do.
        let fits = |other: &str| is_made_of(other, |byte| text.contains(byte));
        generated_text(render, &format!("shuffle {}", sha256(&text)), fits, || {
            let mut runes: Vec<_> = Text::runes(&text).map(|(rune, _)| rune).collect();
            for last in 1..runes.len() {
                runes.swap(last, usize::try_from(below(last as u64 + 1)?).unwrap_or(last));
            }
            Ok(runes.into_iter().collect())
        })
    });
    library.add("uuidv4", |render: &mut Render| {
        generated_text(
            render,
            "uuidv4",
            |text| is_made_of(text, |byte| *byte == b'-'),
            || {
                let mut id = bytes::<16>()?;
                (id[6], id[8]) = (id[6] & 0x0f | 0x40, id[8] & 0x3f | 0x80);
                Ok([&id[..4], &id[4..6], &id[6..8], &id[8..10], &id[10..]].map(hex).join("-"))
            },
        )
    });
    // As in Helm without `--enable-dns`: a chart must not reach the network.
    library.add("getHostByName", |_: Text| "");
}

fn afford(render: &mut Render, count: usize) -> Result<(), Failure> {
    render.afford_bytes(count)?;
    render.work(count as u64 / 8)
}

/// Letters and digits are always allowed. Any other character could end a string that the template has not quoted.
fn is_made_of(text: &str, is_allowed: impl Fn(&u8) -> bool) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || is_allowed(&byte))
}

pub fn generated_text(
    render: &mut Render,
    call: &str,
    fits: impl Fn(&str) -> bool,
    mut generate: impl FnMut() -> Result<String, Failure>,
) -> Result<Text, Failure> {
    let fits = |value: &serde_json::Value| value.as_str().is_some_and(&fits);
    let value = render.generated(call, fits, || generate().map(Into::into))?;
    value.as_str().map(Text::from).ok_or_else(damaged_record)
}

pub fn damaged_record() -> Failure {
    Failure::new("the recorded result is of the wrong type")
}

fn no_randomness(error: getrandom::Error) -> Failure {
    Failure::new(format!("the system gives no randomness: {error}"))
}

pub fn bytes<const COUNT: usize>() -> Result<[u8; COUNT], Failure> {
    let mut bytes = [0; COUNT];
    getrandom::fill(&mut bytes).map_err(no_randomness)?;
    Ok(bytes)
}

/// With twice the bits, the bias of the remainder is too small to find.
fn below(end: u64) -> Result<u64, Failure> {
    Ok(u64::try_from(u128::from_ne_bytes(bytes()?) % u128::from(end)).unwrap_or(0))
}
