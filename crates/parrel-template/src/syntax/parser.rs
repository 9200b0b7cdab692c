//! Tokens to trees. It refuses what Go refuses, so that a chart that renders here also does in Helm.

use std::sync::Arc;

use super::{
    Branch, Command, Node, Offset, Operand, Pipeline, Source, Term, Tree, Variable,
    lexer::{Fault, Kind, Token, tokens},
    literal,
};
use crate::{Error, Library, Text, render::with_stack};

/// A chain of `else if` nests too, and real charts have long ones.
const DEEPEST: usize = 500;

/// The templates that the source defines, then its own.
pub fn parse(library: &Library, source: Source) -> Result<Vec<Tree>, Error> {
    let source = Arc::new(source);
    let parse = || {
        let mut parser = Parser {
            library,
            source: &source,
            tokens: tokens(&source.text)?,
            next: 0,
            names: vec![b"$"],
            in_scope: vec![Variable(0)],
            depth: 0,
            loops: 0,
            trees: Vec::new(),
            nodes: Vec::new(),
            commands: Vec::new(),
            arguments: Vec::new(),
        };
        let (body, ending) = parser.list()?;
        if ending != Ending::File {
            return Err(parser.fault("there is nothing for this to end"));
        }
        parser.define(source.name.as_str().into(), body, 0)?;
        Ok(parser.trees)
    };
    parse().map_err(|(offset, cause)| Error::new(cause).at(|| source.place(offset)))
}

struct Parser<'a> {
    library: &'a Library,
    source: &'a Arc<Source>,
    tokens: Vec<Token>,
    next: usize,
    /// Indexed by [`Variable`].
    names: Vec<&'a [u8]>,
    in_scope: Vec<Variable>,
    depth: usize,
    loops: usize,
    trees: Vec<Tree>,
    /// The unfinished lists of each kind, innermost last. A finished one is moved to memory of its exact size.
    nodes: Vec<Node>,
    commands: Vec<Command>,
    arguments: Vec<Operand>,
}

/// What ended a list. The keyword has been taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    End,
    Else,
    File,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &Token {
        parrel_memory::check();
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    fn written(&self) -> &'a [u8] {
        &self.source.text[self.peek(0).span.clone()]
    }

    fn at(&self) -> Offset {
        self.peek(0).span.start
    }

    fn fault(&self, cause: impl Into<String>) -> Fault {
        (self.at(), cause.into())
    }

    fn take(&mut self, kind: Kind) -> bool {
        let found = self.peek(0).kind == kind;
        self.next += usize::from(found);
        found
    }

    fn take_word(&mut self, word: &[u8]) -> bool {
        self.written() == word && self.take(Kind::Word)
    }

    fn close(&mut self) -> Result<(), Fault> {
        if self.take(Kind::Close) { Ok(()) } else { Err(self.fault("expected }}")) }
    }

    fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.depth == DEEPEST {
            return Err(self.fault(format!("this is nested more than {DEEPEST} deep")));
        }
        self.depth += 1;
        let parsed = with_stack(|| inside(self));
        self.depth -= 1;
        parsed
    }

    fn list(&mut self) -> Result<(Box<[Node]>, Ending), Fault> {
        let first = self.nodes.len();
        let ending = loop {
            let span = self.peek(0).span.clone();
            if self.take(Kind::Text) {
                self.nodes.push(Node::Text(span));
            } else if !self.take(Kind::Open) {
                break Ending::File;
            } else if self.take_word(b"end") {
                break Ending::End;
            } else if self.take_word(b"else") {
                break Ending::Else;
            } else if self.depth == 0 && self.take_word(b"define") {
                let name = self.name()?;
                self.close()?;
                self.definition(name, span.start)?;
            } else {
                let node = self.action()?;
                self.nodes.push(node);
            }
        };
        Ok((self.nodes.drain(first..).collect(), ending))
    }

    fn action(&mut self) -> Result<Node, Fault> {
        let (at, word) = (self.at(), self.written());
        let is_keyword =
            matches!(word, b"if" | b"with" | b"range" | b"template" | b"block" | b"break" | b"continue");
        if !is_keyword || !self.take(Kind::Word) {
            return self.pipeline(Kind::Close, 1).map(Node::Action);
        }
        match word {
            b"break" | b"continue" if self.loops == 0 => Err((at, "this is outside any range".into())),
            b"break" => self.close().map(|()| Node::Break),
            b"continue" => self.close().map(|()| Node::Continue),
            b"template" => {
                let name = self.name()?;
                let data =
                    if self.take(Kind::Close) { None } else { Some(self.pipeline(Kind::Close, 1)?.into()) };
                Ok(Node::Template { at, name, data })
            }
            b"block" => {
                let (name, data) = (self.name()?, Some(self.pipeline(Kind::Close, 1)?.into()));
                self.definition(name.clone(), at)?;
                Ok(Node::Template { at, name, data })
            }
            _ => self.nested(|parser| parser.control(word, at)),
        }
    }

    fn control(&mut self, keyword: &[u8], at: Offset) -> Result<Node, Fault> {
        let (scope, is_range) = (self.in_scope.len(), keyword == b"range");
        let pipeline = self.pipeline(Kind::Close, if is_range { 2 } else { 1 })?;
        self.loops += usize::from(is_range);
        let (body, ending) = self.list()?;
        self.loops -= usize::from(is_range);
        let otherwise = match ending {
            Ending::Else if !is_range && self.take_word(keyword) => {
                [self.nested(|parser| parser.control(keyword, at))?].into()
            }
            Ending::Else => {
                self.close()?;
                self.body_to_end(at)?
            }
            Ending::End => self.close().map(|()| Box::default())?,
            Ending::File => return Err((at, "this has no {{ end }}".into())),
        };
        self.in_scope.truncate(scope);
        let branch = Box::new(Branch { pipeline, body, otherwise });
        Ok(match keyword {
            b"if" => Node::If(branch),
            b"with" => Node::With(branch),
            _ => Node::Range(branch),
        })
    }

    fn body_to_end(&mut self, at: Offset) -> Result<Box<[Node]>, Fault> {
        match self.list()? {
            (body, Ending::End) => self.close().map(|()| body),
            (_, Ending::Else) => Err(self.fault("expected {{ end }}, not {{ else }}")),
            (_, Ending::File) => Err((at, "this has no {{ end }}".into())),
        }
    }

    fn name(&mut self) -> Result<Text, Fault> {
        let name = matches!(self.peek(0).kind, Kind::Quoted | Kind::Raw)
            .then(|| literal::string(self.written()))
            .flatten();
        name.ok_or_else(|| self.fault("expected a template's name in quotes")).inspect(|_| self.next += 1)
    }

    /// It sees none of the variables around it.
    fn definition(&mut self, name: Text, at: Offset) -> Result<(), Fault> {
        let outer =
            (std::mem::replace(&mut self.in_scope, vec![Variable(0)]), std::mem::take(&mut self.loops));
        let body = self.nested(|parser| parser.body_to_end(at))?;
        (self.in_scope, self.loops) = outer;
        self.define(name, body, at)
    }

    fn define(&mut self, name: Text, body: Box<[Node]>, at: Offset) -> Result<(), Fault> {
        let tree = Tree { name, source: self.source.clone(), body };
        if !tree.is_blank() && self.trees.iter().any(|other| other.name == tree.name && !other.is_blank()) {
            return Err((at, format!("the template {:?} is defined twice in this file", tree.name)));
        }
        self.trees.push(tree);
        Ok(())
    }

    fn variable(&mut self) -> Variable {
        let name = self.written();
        self.next += 1;
        Variable(self.names.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.names.push(name);
            self.names.len() - 1
        }))
    }

    fn pipeline(&mut self, end: Kind, most_variables: usize) -> Result<Pipeline, Fault> {
        let (at, mut variables, mut assigns) = (self.at(), Vec::new(), false);
        while self.peek(0).kind == Kind::Variable
            && matches!(self.peek(1).kind, Kind::Declare | Kind::Assign | Kind::Comma)
        {
            variables.push(self.variable());
            let separator = self.peek(0).kind;
            if separator == Kind::Comma
                && (variables.len() == most_variables || self.peek(1).kind != Kind::Variable)
            {
                return Err(self.fault("only a range declares two variables, and none declares more"));
            }
            (self.next, assigns) = (self.next + 1, separator == Kind::Assign);
            if separator != Kind::Comma {
                break;
            }
        }
        self.in_scope.extend(&variables);
        let first = self.commands.len();
        while !self.take(end) {
            let command = self.command()?;
            let is_constant = matches!(
                command.head.term,
                Term::Dot | Term::Nil | Term::Bool(_) | Term::Int(_) | Term::Float(_) | Term::Text(_)
            );
            if is_constant && command.head.fields.is_empty() && self.commands.len() > first {
                return Err((
                    command.head.at,
                    "a value cannot be piped into this, which is no function".into(),
                ));
            }
            self.commands.push(command);
        }
        if self.commands.len() == first {
            return Err((at, "a value is missing here".into()));
        }
        Ok(Pipeline {
            at,
            variables: variables.into(),
            assigns,
            commands: self.commands.drain(first..).collect(),
        })
    }

    fn command(&mut self) -> Result<Command, Fault> {
        let (head, first) = (self.operand()?, self.arguments.len());
        while !self.take(Kind::Pipe) && !matches!(self.peek(0).kind, Kind::Close | Kind::CloseParenthesis) {
            if !self.peek(0).after_space {
                return Err(self.fault("expected a space before this"));
            }
            let argument = self.operand()?;
            self.arguments.push(argument);
        }
        Ok(Command { head, arguments: self.arguments.drain(first..).collect() })
    }

    fn operand(&mut self) -> Result<Operand, Fault> {
        let (at, starts_with_field) = (self.at(), self.peek(0).kind == Kind::Field);
        let term = if starts_with_field { Term::Dot } else { self.term()? };
        let mut fields = self.at()..self.at();
        while self.peek(0).kind == Kind::Field && (!self.peek(0).after_space || self.at() == at) {
            fields.end = self.peek(0).span.end;
            self.next += 1;
        }
        if !fields.is_empty()
            && !starts_with_field
            && !matches!(term, Term::Variable(_) | Term::Pipeline(_) | Term::Function(..))
        {
            return Err((at, "a constant has no fields".into()));
        }
        Ok(Operand { at, term, fields })
    }

    fn term(&mut self) -> Result<Term, Fault> {
        let (at, written) = (self.at(), self.written());
        let is_secret = self.source.is_secret;
        let shown =
            || if is_secret { String::new() } else { format!(" {}", String::from_utf8_lossy(written)) };
        let term = match (self.peek(0).kind, written) {
            (Kind::OpenParenthesis, _) => {
                self.next += 1;
                return self
                    .nested(|parser| parser.pipeline(Kind::CloseParenthesis, 1))
                    .map(|inner| Term::Pipeline(inner.into()));
            }
            (Kind::Variable, _) => {
                let variable = self.variable();
                return self
                    .in_scope
                    .contains(&variable)
                    .then_some(Term::Variable(variable))
                    .ok_or_else(|| (at, format!("undefined variable{}", shown())));
            }
            (Kind::Dot, _) => Term::Dot,
            (Kind::Word, b"nil") => Term::Nil,
            (Kind::Word, b"true" | b"false") => Term::Bool(written == b"true"),
            (Kind::Word, b"and") => Term::And,
            (Kind::Word, b"or") => Term::Or,
            (Kind::Word, _) => {
                let function = self
                    .library
                    .get(written)
                    .ok_or_else(|| self.fault(format!("there is no function{}", shown())))?;
                Term::Function(function.clone())
            }
            (Kind::Number, _) => literal::number(&String::from_utf8_lossy(written))
                .ok_or_else(|| self.fault("bad number syntax"))?,
            (Kind::Character, _) => {
                Term::Int(literal::character(written).ok_or_else(|| self.fault("bad character constant"))?)
            }
            (Kind::Quoted | Kind::Raw, _) => {
                Term::Text(literal::string(written).ok_or_else(|| self.fault("bad escape in this string"))?)
            }
            (Kind::Close, _) => return Err(self.fault("a parenthesis or a value is missing before this")),
            _ => return Err(self.fault("expected a value here")),
        };
        self.next += 1;
        Ok(term)
    }
}
