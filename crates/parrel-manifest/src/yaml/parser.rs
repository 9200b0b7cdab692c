//! Turns text into events by recursive descent, at most [`MAX_DEPTH`] collections deep.
//!
//! A key in Kubernetes is always a scalar. So holding back one scalar until it is clear whether a colon
//! follows is all the look-ahead that the grammar needs.

mod block;
mod flow;

use super::MAX_DEPTH;
use super::error::{Error, Problem};
use super::event::{Event, Properties, Scalar, Sink};
use super::scanner::{self, Mark, Scanner, TagHandles, Token};

/// YAML's limit on a key that has no `? `, in characters.
const MAX_KEY_LENGTH: usize = 1024;
/// The memory that the values of one text may take. A value of two bytes takes a hundred times that.
pub(super) const MOST_HELD: usize = 256 << 20;
const SEQUENCE_OVERHEAD: usize = 192;
const SCALAR_OVERHEAD: usize = 64;

/// Feeds a text to a [`Sink`], one document at a time.
pub(crate) struct Parser<'a, S> {
    scanner: Scanner<'a>,
    handles: TagHandles<'a>,
    depth: usize,
    /// An estimate of the memory of all values so far.
    held: usize,
    pub sink: S,
}

/// What [`Parser::document`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    /// A document whose content starts on this line. Its events have been sent.
    Content {
        line: usize,
    },
    /// A document of nothing but comments. It has no events.
    Empty,
    EndOfText,
}

impl<'a, S: Sink<'a>> Parser<'a, S> {
    pub fn new(text: &'a str, sink: S) -> Result<Self, Error> {
        let scanner = Scanner::new(text.strip_prefix('\u{FEFF}').unwrap_or(text))?;
        Ok(Self { scanner, handles: TagHandles::new(), depth: 0, held: 0, sink })
    }

    /// Parses the next document, up to the end of its outermost value.
    pub fn document(&mut self) -> Result<Found, Error> {
        self.directives()?;
        match self.scanner.peek()? {
            Token::EndOfText => return Ok(Found::EndOfText),
            Token::DocumentStart => self.scanner.take_document_marker(),
            _ => {}
        }
        if self.scanner.peek()?.ends_document() {
            return Ok(Found::Empty);
        }
        let line = self.scanner.mark().line;
        self.block_node(block::Parent::Document)?;
        Ok(Found::Content { line })
    }

    /// Checks that nothing is left of the document, and moves on to the next.
    pub fn end_document(&mut self) -> Result<(), Error> {
        match self.scanner.peek()? {
            Token::DocumentEnd => self.scanner.take_document_marker(),
            token if token.ends_document() => {}
            _ if self.scanner.in_indentation => return Err(self.scanner.error(Problem::TextAfterDocument)),
            _ => return Err(self.scanner.error(Problem::TextAfterValue)),
        }
        Ok(())
    }

    /// Leaves the rest of the text unread, as go-yaml does when asked for one document. Like it, this still
    /// refuses a malformed next token.
    pub fn stop(&mut self) -> Result<(), Error> {
        let token = self.scanner.peek()?;
        let (start, on_new_line) = (self.scanner.mark(), self.scanner.in_indentation);
        match token {
            Token::Directive => scanner::directive(&mut self.scanner, &mut TagHandles::new())?,
            Token::BlockScalar => drop(scanner::block_scalar(&mut self.scanner, 0)?),
            _ => {
                let (properties, token) = self.properties(token)?;
                self.leaf(token, properties, 0)?;
                if !on_new_line && (matches!(token, Token::Dash | Token::Question) || self.ends_key(start)?) {
                    return Err(self.scanner.error_at(start, Problem::TextAfterValue));
                }
            }
        }
        Ok(())
    }

    fn directives(&mut self) -> Result<(), Error> {
        self.handles = TagHandles::new();
        while self.scanner.peek()? == Token::Directive {
            let start = self.scanner.mark();
            scanner::directive(&mut self.scanner, &mut self.handles)?;
            if !matches!(self.scanner.peek()?, Token::Directive | Token::DocumentStart) {
                return Err(self.scanner.error_at(start, Problem::BadDirective));
            }
        }
        Ok(())
    }

    /// Reads an anchor and a tag, in either order. Outside brackets it stops at the end of the line,
    /// since those on a later line may belong to the first key of a mapping.
    fn properties(&mut self, mut token: Token) -> Result<(Properties<'a>, Token), Error> {
        let mut properties = Properties::default();
        let line = self.scanner.mark().line;
        while self.scanner.in_flow || self.scanner.mark().line == line {
            match token {
                Token::Anchor if properties.anchor.is_none() => {
                    properties.anchor = Some(scanner::anchor_name(&mut self.scanner)?);
                }
                Token::Tag if properties.tag.is_none() => {
                    properties.tag = Some(scanner::tag(&mut self.scanner, &self.handles)?);
                }
                Token::Anchor | Token::Tag => return Err(self.scanner.error(Problem::ExtraProperty)),
                _ => break,
            }
            token = self.scanner.peek()?;
        }
        Ok((properties, token))
    }

    /// Reads the scalar or alias at `token`. Any other token is left alone and gives an empty scalar.
    fn leaf(&mut self, token: Token, properties: Properties<'a>, indent: usize) -> Result<Event<'a>, Error> {
        let scalar = match token {
            Token::Plain => scanner::plain_scalar(&mut self.scanner, indent)?,
            Token::Quoted => scanner::quoted_scalar(&mut self.scanner)?,
            Token::Alias if properties.is_empty() => {
                return scanner::anchor_name(&mut self.scanner).map(Event::Alias);
            }
            Token::Alias => return Err(self.scanner.error(Problem::ExtraProperty)),
            _ => Scalar::EMPTY,
        };
        Ok(Event::Scalar(scalar, properties))
    }

    /// Whether a colon on the same line makes a key of what was read since `start`.
    fn ends_key(&mut self, start: Mark) -> Result<bool, Error> {
        if self.scanner.peek()? != Token::Colon || self.scanner.mark().line != start.line {
            return Ok(false);
        }
        let key = self.scanner.text_since(start);
        if key.len() > MAX_KEY_LENGTH && key.chars().count() > MAX_KEY_LENGTH {
            return Err(self.scanner.error_at(start, Problem::LongKey));
        }
        Ok(true)
    }

    fn emit(&mut self, event: Event<'a>, start: Mark) -> Result<(), Error> {
        self.held += match event {
            Event::MappingStart(_) => parrel_memory::MAPPING_WEIGHT,
            Event::SequenceStart(_) => SEQUENCE_OVERHEAD,
            Event::Scalar(..) | Event::Alias(_) => SCALAR_OVERHEAD,
            Event::End => 0,
        };
        if self.held > MOST_HELD {
            return Err(self.scanner.error_at(start, Problem::TooManyValues));
        }
        parrel_memory::check();
        self.sink.event(event, start.line).map_err(|problem| self.scanner.error_at(start, problem))
    }

    fn emit_empty(&mut self, properties: Properties<'a>, start: Mark) -> Result<(), Error> {
        self.emit(Event::Scalar(Scalar::EMPTY, properties), start)
    }

    fn open(&mut self, event: Event<'a>, start: Mark) -> Result<(), Error> {
        if self.depth == MAX_DEPTH {
            return Err(self.scanner.error_at(start, Problem::TooDeep));
        }
        self.depth += 1;
        self.emit(event, start)
    }

    /// Ends the collection that began at `start`.
    fn close(&mut self, start: Mark) -> Result<(), Error> {
        self.depth -= 1;
        self.emit(Event::End, start)
    }
}
