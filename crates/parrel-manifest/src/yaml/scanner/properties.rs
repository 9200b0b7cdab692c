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

impl<'a> Scanner<'a> {
    /// Reads `&name` or `*name`.
    pub fn anchor_name(&mut self) -> Result<&'a str, Error> {
        let start = self.mark();
        self.take_indicator();
        let name = self.take_while(is_name_byte);
        if name.is_empty() || !(self.ends_word(0) || b"?:,]}%@`".contains(&self.byte(0))) {
            return Err(self.error_at(start, Problem::BadAnchorName));
        }
        Ok(name)
    }

    pub fn tag(&mut self, handles: &TagHandles) -> Result<Tag, Error> {
        let start = self.mark();
        self.in_indentation = false;
        let tag = if self.byte(1) == b'<' { self.verbatim_tag() } else { self.shorthand_tag(handles) };
        tag.filter(|_| self.ends_word(0)).ok_or_else(|| self.error_at(start, Problem::BadTag))
    }

    /// Reads a line that starts with `%`.
    pub fn directive(&mut self, handles: &mut TagHandles<'a>) -> Result<(), Error> {
        let start = self.mark();
        self.take_indicator();
        let name = self.take_while(is_name_byte);
        let understood = match (name, self.take_while(super::is_blank)) {
            (_, "") => false,
            ("YAML", _) => self.take_while(|byte| byte == b'.' || byte.is_ascii_digit()) == "1.1",
            ("TAG", _) => self
                .tag_declaration()
                .is_some_and(|(handle, prefix)| handles.insert(handle, prefix).is_none()),
            _ => false,
        };
        if understood && self.finish_line() {
            Ok(())
        } else {
            Err(self.error_at(start, Problem::BadDirective))
        }
    }

    fn tag_declaration(&mut self) -> Option<(&'a str, Cow<'a, str>)> {
        let handle = (self.byte(0) == b'!').then(|| self.tag_handle())?;
        let separated = !self.take_while(super::is_blank).is_empty();
        let prefix = self.uri()?;
        (separated && !prefix.is_empty()).then_some((handle, prefix))
    }

    fn verbatim_tag(&mut self) -> Option<Tag> {
        self.offset += 2;
        let uri = self.uri().filter(|uri| !uri.is_empty() && self.byte(0) == b'>')?;
        self.offset += 1;
        Some(Tag::from_uri(&uri))
    }

    fn shorthand_tag(&mut self, handles: &TagHandles) -> Option<Tag> {
        let handle = self.tag_handle();
        let suffix = self.uri()?;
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
    fn tag_handle(&mut self) -> &'a str {
        let start = self.mark();
        self.offset += 1;
        self.skip_while(is_name_byte);
        self.offset = 1 + if self.byte(0) == b'!' { self.offset } else { start.offset };
        self.text_since(start)
    }

    fn uri(&mut self) -> Option<Cow<'a, str>> {
        let uri = self.take_while(|byte| is_name_byte(byte) || b";/?:@&=+$,.!~*'()[]%".contains(&byte));
        let is_hex_pair = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        uri.split('%').skip(1).all(is_hex_pair).then(|| percent_decode_str(uri).decode_utf8().ok())?
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}
