//! Structure given by brackets. As in go-yaml, lines inside them may have any indentation.

use super::Parser;
use crate::yaml::error::{Error, Problem};
use crate::yaml::event::{Event, Properties, Sink};
use crate::yaml::scanner::{Mark, Token};

/// The innermost open bracket.
#[derive(Clone, Copy)]
struct Bracket {
    start: Mark,
    closer: Token,
    /// The indentation of the enclosing block, before which a tab is still an error.
    indent: usize,
}

impl<'a, S: Sink<'a>> Parser<'a, S> {
    pub(super) fn flow_collection(
        &mut self,
        opener: Token,
        properties: Properties<'a>,
        indent: usize,
    ) -> Result<(), Error> {
        let (event, closer, symbol) = match opener {
            Token::OpenSequence => (Event::SequenceStart(properties), Token::CloseSequence, ']'),
            _ => (Event::MappingStart(properties), Token::CloseMapping, '}'),
        };
        let bracket = Bracket { start: self.scanner.mark(), closer, indent };
        self.open(event, bracket.start)?;
        let was_in_flow = std::mem::replace(&mut self.scanner.in_flow, true);
        self.scanner.take_indicator();
        while self.peek_inside(bracket)? != closer {
            self.flow_entry(bracket)?;
            match self.peek_inside(bracket)? {
                Token::Comma => self.scanner.take_indicator(),
                token if token == closer => break,
                _ => return Err(self.scanner.error(Problem::ExpectedSeparator(symbol))),
            }
        }
        self.scanner.take_indicator();
        self.scanner.in_flow = was_in_flow;
        self.close(bracket.start)
    }

    /// Reads a node or a pair. A pair in `[]` is a mapping of its own, and a lone node in `{}` is a key.
    fn flow_entry(&mut self, bracket: Bracket) -> Result<(), Error> {
        let start = self.scanner.mark();
        let explicit = self.peek_inside(bracket)? == Token::Question;
        if explicit {
            self.scanner.take_indicator();
        }
        let Some(leaf) = self.flow_node(bracket)? else {
            let is_key = explicit || bracket.closer == Token::CloseMapping || self.ends_key(start)?;
            return if is_key { Err(self.scanner.error_at(start, Problem::CollectionKey)) } else { Ok(()) };
        };
        if self.scanner.mark().offset == start.offset {
            return Err(self.scanner.error(Problem::ExpectedValue));
        }
        let has_value =
            if explicit { self.peek_inside(bracket)? == Token::Colon } else { self.ends_key(start)? };
        if bracket.closer == Token::CloseMapping {
            self.emit(leaf, start)?;
            self.flow_value(has_value, bracket)
        } else if explicit || has_value {
            self.open(Event::MappingStart(Properties::default()), start)?;
            self.emit(leaf, start)?;
            self.flow_value(has_value, bracket)?;
            self.close(start)
        } else {
            self.emit(leaf, start)
        }
    }

    fn flow_value(&mut self, at_colon: bool, bracket: Bracket) -> Result<(), Error> {
        if !at_colon {
            return self.emit_empty(Properties::default(), self.scanner.mark());
        }
        self.scanner.take_indicator();
        self.peek_inside(bracket)?;
        let start = self.scanner.mark();
        match self.flow_node(bracket)? {
            Some(leaf) => self.emit(leaf, start),
            None => Ok(()),
        }
    }

    /// Emits a collection, but hands back a scalar or alias, which may yet turn out to be a key.
    fn flow_node(&mut self, bracket: Bracket) -> Result<Option<Event<'a>>, Error> {
        let token = self.peek_inside(bracket)?;
        let (properties, token) = self.properties(token)?;
        match token {
            Token::OpenSequence | Token::OpenMapping => {
                self.flow_collection(token, properties, bracket.indent).map(|()| None)
            }
            _ => self.leaf(token, properties, bracket.indent).map(Some),
        }
    }

    fn peek_inside(&mut self, bracket: Bracket) -> Result<Token, Error> {
        match self.scanner.peek()? {
            token if token.ends_document() => {
                Err(self.scanner.error_at(bracket.start, Problem::UnclosedBracket))
            }
            token => Ok(token),
        }
    }
}
