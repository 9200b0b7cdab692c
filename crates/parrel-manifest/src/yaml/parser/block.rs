//! Structure given by indentation.

use super::Parser;
use crate::yaml::error::{Error, Problem};
use crate::yaml::event::{Event, Properties, Sink};
use crate::yaml::scanner::{Mark, Token};

/// What holds a node, with the column of its keys or dashes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parent {
    Document,
    Sequence(usize),
    Mapping(usize),
}

impl Parent {
    /// The first column that is inside it.
    fn indent(self) -> usize {
        match self {
            Self::Document => 0,
            Self::Sequence(column) | Self::Mapping(column) => column + 1,
        }
    }

    /// Whether a token at `column` starts its child. A list may be level with its key, and go-yaml also
    /// lets `|` and `>` be level with their key or dash.
    fn holds(self, token: Token, column: usize) -> bool {
        match token {
            _ if token.ends_document() => false,
            Token::Dash if self == Self::Mapping(column) => true,
            Token::BlockScalar => column + 1 >= self.indent(),
            _ => column >= self.indent(),
        }
    }
}

impl<'a, S: Sink<'a>> Parser<'a, S> {
    pub(super) fn block_node(&mut self, parent: Parent) -> Result<(), Error> {
        // Properties on earlier lines belong to the node; those on its own line may be its first key's.
        let mut above = Properties::default();
        let mut start = self.scanner.mark();
        loop {
            let token = self.scanner.peek()?;
            let column = self.scanner.column();
            if !parent.holds(token, column) {
                return self.emit_empty(above, start);
            }
            start = self.scanner.mark();
            let may_nest = self.scanner.in_indentation;
            match token {
                Token::Dash if may_nest => return self.block_sequence(above, parent),
                Token::Question | Token::Colon if may_nest => {
                    return self.block_mapping(above, column, start, None);
                }
                _ => {}
            }
            let (own, token) = self.properties(token)?;
            if self.scanner.mark().line != start.line || token.ends_document() {
                above = self.join(above, own, start)?;
                continue;
            }
            if !matches!(token, Token::Plain | Token::Quoted | Token::Alias | Token::Colon) {
                let properties = self.join(above, own, start)?;
                return self.unkeyed_node(token, properties, parent.indent());
            }
            let leaf = self.leaf(token, own, parent.indent())?;
            if may_nest && self.ends_key(start)? {
                return self.block_mapping(above, column, start, Some(leaf));
            }
            return self.block_leaf(leaf, above, start);
        }
    }

    fn join(&self, above: Properties<'a>, own: Properties<'a>, at: Mark) -> Result<Properties<'a>, Error> {
        above.join(own).map_err(|problem| self.scanner.error_at(at, problem))
    }

    /// Reads a node that cannot be a key.
    fn unkeyed_node(&mut self, token: Token, properties: Properties<'a>, indent: usize) -> Result<(), Error> {
        let start = self.scanner.mark();
        match token {
            Token::BlockScalar => {
                let scalar = super::scanner::block_scalar(&mut self.scanner, indent)?;
                self.emit(Event::Scalar(scalar, properties), start)
            }
            Token::OpenSequence | Token::OpenMapping => {
                self.flow_collection(token, properties, indent)?;
                if self.ends_key(start)? {
                    return Err(self.scanner.error_at(start, Problem::CollectionKey));
                }
                Ok(())
            }
            Token::Dash | Token::Question => Err(self.scanner.error(Problem::MisplacedIndicator)),
            _ => Err(self.scanner.error(Problem::ReservedCharacter)),
        }
    }

    /// Emits a scalar or alias that turned out not to be a key.
    fn block_leaf(&mut self, mut leaf: Event<'a>, above: Properties<'a>, start: Mark) -> Result<(), Error> {
        if self.scanner.peek()? == Token::Colon && !self.scanner.in_indentation {
            let same_line = self.scanner.mark().line == start.line;
            let problem = if same_line { Problem::ColonInValue } else { Problem::KeyInsideValue };
            return Err(self.scanner.error(problem));
        }
        match &mut leaf {
            _ if above.is_empty() => {}
            Event::Scalar(_, own) => *own = self.join(above, *own, start)?,
            _ => return Err(self.scanner.error_at(start, Problem::ExtraProperty)),
        }
        self.emit(leaf, start)
    }

    fn block_sequence(&mut self, properties: Properties<'a>, parent: Parent) -> Result<(), Error> {
        let (start, column) = (self.scanner.mark(), self.scanner.column());
        self.open(Event::SequenceStart(properties), start)?;
        while let Some(token) = self.next_entry(column)? {
            match token {
                Token::Dash => self.scanner.take_indenting_indicator(),
                _ if parent == Parent::Mapping(column) => break,
                _ => return Err(self.scanner.error(Problem::ExpectedItem)),
            }
            self.block_node(Parent::Sequence(column))?;
        }
        self.close(start)
    }

    /// Reads a mapping, whose first key may already have been read.
    fn block_mapping(
        &mut self,
        properties: Properties<'a>,
        column: usize,
        start: Mark,
        first_key: Option<Event<'a>>,
    ) -> Result<(), Error> {
        self.open(Event::MappingStart(properties), start)?;
        if let Some(key) = first_key {
            self.emit(key, start)?;
            self.scanner.take_indicator();
            self.block_node(Parent::Mapping(column))?;
        }
        while let Some(token) = self.next_entry(column)? {
            if token == Token::Question {
                self.explicit_entry(column)?;
            } else {
                self.implicit_key(token, column)?;
                self.block_node(Parent::Mapping(column))?;
            }
        }
        self.close(start)
    }

    /// Reads `key:`.
    fn implicit_key(&mut self, token: Token, column: usize) -> Result<(), Error> {
        let start = self.scanner.mark();
        let (properties, token) = self.properties(token)?;
        if token == Token::Dash {
            return Err(self.scanner.error_at(start, Problem::ItemAmongKeys));
        }
        let key = self.leaf(token, properties, column + 1)?;
        if !self.ends_key(start)? {
            return Err(self.scanner.error_at(start, Problem::ExpectedKey));
        }
        self.scanner.take_indicator();
        self.emit(key, start)
    }

    /// Reads `? key` and the `: value` that may follow.
    fn explicit_entry(&mut self, column: usize) -> Result<(), Error> {
        self.scanner.take_indenting_indicator();
        self.block_node(Parent::Mapping(column))?;
        if self.next_entry(column)? != Some(Token::Colon) {
            return self.emit_empty(Properties::default(), self.scanner.mark());
        }
        self.scanner.take_indenting_indicator();
        self.block_node(Parent::Mapping(column))
    }

    /// What starts the next entry of the collection at `column`, unless the collection ends here.
    fn next_entry(&mut self, column: usize) -> Result<Option<Token>, Error> {
        let token = self.scanner.peek()?;
        if token.ends_document() || self.scanner.column() < column {
            Ok(None)
        } else if !self.scanner.in_indentation {
            Err(self.scanner.error(Problem::TextAfterValue))
        } else if self.scanner.column() > column {
            Err(self.scanner.error(Problem::Misaligned))
        } else {
            Ok(Some(token))
        }
    }
}
