//! Anchors, aliases, tags and the directives that declare tags.

use std::borrow::Cow;
use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use super::Scanner;
use crate::yaml::error::{Error, Problem};
use crate::yaml::event::Tag;

/// The prefix that each `%TAG` handle of a document stands for.
pub(in crate::yaml) type TagHandles<'a> = HashMap<&'a str, Cow<'a, str>>;

/// Longer than every tag that has a meaning.
const LONGEST_KNOWN_TAG: usize = 32;

/// Reads `&name` or `*name`.
pub fn anchor_name<'a>(scanner: &mut Scanner<'a>) -> Result<&'a str, Error> {
    let start = scanner.mark();
    scanner.take_indicator();
    let name = scanner.take_while(is_name_byte);
    if name.is_empty() || !(scanner.ends_word(0) || b"?:,]}%@`".contains(&scanner.byte(0))) {
        return Err(scanner.error_at(start, Problem::BadAnchorName));
    }
    Ok(name)
}

pub fn tag(scanner: &mut Scanner<'_>, handles: &TagHandles) -> Result<Tag, Error> {
    let start = scanner.mark();
    scanner.in_indentation = false;
    let tag = if scanner.byte(1) == b'<' { verbatim_tag(scanner) } else { shorthand_tag(scanner, handles) };
    tag.filter(|_| scanner.ends_word(0)).ok_or_else(|| scanner.error_at(start, Problem::BadTag))
}

/// Reads a line that starts with `%`.
pub fn directive<'a>(scanner: &mut Scanner<'a>, handles: &mut TagHandles<'a>) -> Result<(), Error> {
    let start = scanner.mark();
    scanner.take_indicator();
    let name = scanner.take_while(is_name_byte);
    let understood = match (name, scanner.take_while(super::is_blank)) {
        (_, "") => false,
        ("YAML", _) => scanner.take_while(|byte| byte == b'.' || byte.is_ascii_digit()) == "1.1",
        ("TAG", _) => {
            tag_declaration(scanner).is_some_and(|(handle, prefix)| handles.insert(handle, prefix).is_none())
        }
        _ => false,
    };
    if understood && scanner.finish_line() {
        Ok(())
    } else {
        Err(scanner.error_at(start, Problem::BadDirective))
    }
}

fn tag_declaration<'a>(scanner: &mut Scanner<'a>) -> Option<(&'a str, Cow<'a, str>)> {
    let handle = (scanner.byte(0) == b'!').then(|| tag_handle(scanner))?;
    let separated = !scanner.take_while(super::is_blank).is_empty();
    let prefix = uri(scanner)?;
    (separated && !prefix.is_empty()).then_some((handle, prefix))
}

fn verbatim_tag(scanner: &mut Scanner<'_>) -> Option<Tag> {
    scanner.offset += 2;
    let uri = uri(scanner).filter(|uri| !uri.is_empty() && scanner.byte(0) == b'>')?;
    scanner.offset += 1;
    Some(Tag::from_uri(&uri))
}

fn shorthand_tag(scanner: &mut Scanner<'_>, handles: &TagHandles) -> Option<Tag> {
    let handle = tag_handle(scanner);
    let suffix = uri(scanner)?;
    if suffix.is_empty() {
        return (handle == "!").then(|| Tag::from_uri(handle));
    }
    let prefix = match (handles.get(handle), handle) {
        (Some(prefix), _) if prefix.len() > LONGEST_KNOWN_TAG => return Some(Tag::Text),
        (Some(prefix), _) => prefix,
        (None, "!") => "!",
        (None, "!!") => "tag:yaml.org,2002:",
        (None, _) => return None,
    };
    Some(Tag::from_uri(&format!("{prefix}{suffix}")))
}

/// Takes `!name!` or `!!`, or else the one `!`.
fn tag_handle<'a>(scanner: &mut Scanner<'a>) -> &'a str {
    let start = scanner.mark();
    scanner.offset += 1;
    scanner.skip_while(is_name_byte);
    scanner.offset = 1 + if scanner.byte(0) == b'!' { scanner.offset } else { start.offset };
    scanner.text_since(start)
}

fn uri<'a>(scanner: &mut Scanner<'a>) -> Option<Cow<'a, str>> {
    let uri = scanner.take_while(|byte| is_name_byte(byte) || b";/?:@&=+$,.!~*'()[]%".contains(&byte));
    let is_hex_pair = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    uri.split('%').skip(1).all(is_hex_pair).then(|| percent_decode_str(uri).decode_utf8().ok())?
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}
