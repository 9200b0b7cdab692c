//! Builds JSON values from events, expanding aliases and merges within a budget.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::MAX_DEPTH;
use super::error::Problem;
use super::event::{Event, Properties, Scalar, Sink, Tag};
use super::resolve::Typed;

/// The memory that the copies for anchors and aliases may take: this much, plus a multiple of the text.
const COPY_ALLOWANCE: usize = 32 << 20;
const COPY_ALLOWANCE_PER_BYTE: usize = 8;

pub(super) struct TreeBuilder<'a> {
    open: Vec<Open<'a>>,
    anchors: HashMap<&'a str, Anchored<'a>>,
    /// Shared by all the documents of a text, so that many small ones cannot add up to a bomb.
    copy_budget: usize,
    /// How many levels of collections the caller needs filled.
    levels: usize,
    root: Value,
}

/// A collection that has not ended yet.
struct Open<'a> {
    content: Content,
    anchor: Option<&'a str>,
    /// How many levels are filled, starting with this one. With none, its content is only checked.
    levels: usize,
}

enum Content {
    Sequence(Vec<Value>),
    Mapping(Map<String, Value>, Expecting),
}

enum Expecting {
    Key,
    ValueOf(String),
    Merge,
}

enum Anchored<'a> {
    /// The collection that is open at this depth.
    Unfinished(usize),
    Scalar(Typed<'a>),
    Collection(Value, Extent),
}

/// What a copy of a value costs.
#[derive(Clone, Copy)]
struct Extent {
    bytes: usize,
    depth: usize,
}

impl<'a> Sink<'a> for TreeBuilder<'a> {
    fn event(&mut self, event: Event<'a>, _line: usize) -> Result<(), Problem> {
        match event {
            Event::Scalar(scalar, properties) => self.scalar(scalar, properties),
            Event::Alias(name) => self.alias(name),
            Event::SequenceStart(properties) => self.start(Content::Sequence(Vec::new()), properties.anchor),
            Event::MappingStart(properties) => {
                self.start(Content::Mapping(Map::new(), Expecting::Key), properties.anchor)
            }
            Event::End => self.end(),
        }
    }
}

impl<'a> TreeBuilder<'a> {
    pub fn new(text_length: usize, levels: usize) -> Self {
        let copy_budget = copy_budget(text_length);
        Self { open: Vec::new(), anchors: HashMap::new(), copy_budget, levels, root: Value::Null }
    }

    /// Hands over the document just parsed. Its anchors end with it.
    pub fn take_document(&mut self) -> Value {
        self.anchors = HashMap::new();
        self.root.take()
    }

    fn scalar(
        &mut self,
        scalar: Scalar<'a>,
        Properties { anchor, tag }: Properties<'a>,
    ) -> Result<(), Problem> {
        let merges = scalar.text == "<<" && tag.map_or(scalar.plain, |tag| tag == Tag::Merge);
        let typed = Typed::new(scalar, tag)?;
        if let Some(name) = anchor {
            self.anchors.insert(name, Anchored::Scalar(typed.clone()));
        }
        match self.expecting() {
            Some(expecting @ Expecting::Key) if merges => *expecting = Expecting::Merge,
            _ => self.add_scalar(typed)?,
        }
        Ok(())
    }

    fn alias(&mut self, name: &str) -> Result<(), Problem> {
        let merging = matches!(self.expecting(), Some(Expecting::Merge));
        match self.anchors.get(name).ok_or(Problem::UnknownAnchor)? {
            Anchored::Unfinished(_) => Err(Problem::CircularAlias),
            Anchored::Scalar(typed) => {
                if let Typed::Text(text) = typed {
                    spend(&mut self.copy_budget, text.len())?;
                }
                self.add_scalar(typed.clone())
            }
            // go-yaml merges a list only when it is written out.
            Anchored::Collection(Value::Array(_), _) if merging => Err(Problem::BadMerge),
            Anchored::Collection(_, extent) if self.open.len() + extent.depth > MAX_DEPTH => {
                Err(Problem::TooDeep)
            }
            Anchored::Collection(value, extent) => {
                spend(&mut self.copy_budget, extent.bytes)?;
                self.add(value.clone())
            }
        }
    }

    fn start(&mut self, content: Content, anchor: Option<&'a str>) -> Result<(), Problem> {
        if matches!(self.expecting(), Some(Expecting::Key)) {
            return Err(Problem::CollectionKey);
        }
        if let Some(name) = anchor {
            self.anchors.insert(name, Anchored::Unfinished(self.open.len()));
        }
        // An alias or a merge can bring what is deep nearer the top.
        let levels = if anchor.is_some() || matches!(self.expecting(), Some(Expecting::Merge)) {
            MAX_DEPTH
        } else {
            self.open.last().map_or(self.levels, |parent| parent.levels.saturating_sub(1))
        };
        self.open.push(Open { content, anchor, levels });
        Ok(())
    }

    fn end(&mut self) -> Result<(), Problem> {
        let Some(Open { content, anchor, .. }) = self.open.pop() else { return Ok(()) };
        let value = match content {
            Content::Sequence(items) => Value::Array(items),
            Content::Mapping(entries, _) => Value::Object(entries),
        };
        // If the name was used again inside the collection, that later use stands.
        if let Some(anchored) = anchor.and_then(|name| self.anchors.get_mut(name))
            && matches!(anchored, Anchored::Unfinished(depth) if *depth == self.open.len())
        {
            let extent = Extent::of(&value);
            spend(&mut self.copy_budget, extent.bytes)?;
            *anchored = Anchored::Collection(value.clone(), extent);
        }
        self.add(value)
    }

    fn expecting(&mut self) -> Option<&mut Expecting> {
        match &mut self.open.last_mut()?.content {
            Content::Mapping(_, expecting) => Some(expecting),
            Content::Sequence(_) => None,
        }
    }

    fn add_scalar(&mut self, mut typed: Typed) -> Result<(), Problem> {
        if let (Typed::Text(text), Some(Open { levels: 0, .. })) = (&mut typed, self.open.last()) {
            *text = "".into();
        }
        match self.expecting() {
            Some(expecting @ Expecting::Key) => *expecting = Expecting::ValueOf(typed.into_key()?),
            _ => self.add(typed.into_value()?)?,
        }
        Ok(())
    }

    fn add(&mut self, value: Value) -> Result<(), Problem> {
        let Some(Open { content, levels, .. }) = self.open.last_mut() else {
            self.root = value;
            return Ok(());
        };
        match content {
            Content::Sequence(_) if *levels == 0 => {}
            Content::Sequence(items) => items.push(value),
            Content::Mapping(entries, expecting) => match std::mem::replace(expecting, Expecting::Key) {
                Expecting::Key => return Err(Problem::CollectionKey),
                Expecting::ValueOf(_) if *levels == 0 => {}
                Expecting::ValueOf(key) => drop(entries.insert(key, value)),
                Expecting::Merge => merge(entries, value)?,
            },
        }
        Ok(())
    }
}

/// As in go-yaml v2, and against the specification, a merge overwrites the keys written before it.
/// Among several sources the first wins.
fn merge(entries: &mut Map<String, Value>, value: Value) -> Result<(), Problem> {
    let sources = match value {
        Value::Array(sources) => sources,
        source => vec![source],
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return Err(Problem::BadMerge) };
        entries.extend(source);
    }
    Ok(())
}

pub(super) fn copy_budget(text_length: usize) -> usize {
    text_length.saturating_mul(COPY_ALLOWANCE_PER_BYTE).saturating_add(COPY_ALLOWANCE)
}

pub(super) fn spend(budget: &mut usize, bytes: usize) -> Result<(), Problem> {
    *budget = budget.checked_sub(bytes).ok_or(Problem::AliasGrowth)?;
    parrel_memory::expect(bytes);
    Ok(())
}

impl Extent {
    fn of(value: &Value) -> Self {
        let own = size_of::<Value>();
        match value {
            Value::Array(items) => {
                items.iter().fold(Self { bytes: own, depth: 1 }, |sum, item| sum.with(item, 0))
            }
            Value::Object(entries) => {
                let empty = Self { bytes: own + parrel_memory::MAPPING_WEIGHT, depth: 1 };
                entries.iter().fold(empty, |sum, (key, item)| sum.with(item, size_of::<String>() + key.len()))
            }
            Value::String(text) => Self { bytes: own + text.len(), depth: 0 },
            _ => Self { bytes: own, depth: 0 },
        }
    }

    fn with(self, child: &Value, key_bytes: usize) -> Self {
        let child = Self::of(child);
        Self { bytes: self.bytes + key_bytes + child.bytes, depth: self.depth.max(child.depth + 1) }
    }
}
