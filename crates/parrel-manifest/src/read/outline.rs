//! The lines on which the items of a list start, which a JSON value does not remember.

use crate::yaml::event::{Event, Sink};
use crate::yaml::{self, Problem};

/// Where a node starts, and the same for each node under its `items`.
#[derive(Debug, Default)]
pub(super) struct Outline {
    pub line: usize,
    pub items: Vec<Outline>,
}

impl Outline {
    pub fn at(line: usize) -> Self {
        Self { line, items: Vec::new() }
    }
}

/// One outline for each of [`yaml::documents`].
pub(super) fn of_documents(text: &str) -> Result<Vec<Outline>, yaml::Error> {
    yaml::each_document(text, Outliner::default(), |outliner, line| Outline {
        line,
        items: std::mem::take(&mut outliner.root.items),
    })
}

#[derive(Default)]
struct Outliner {
    open: Vec<(Outline, Place)>,
    root: Outline,
}

/// What the next node of an open collection is.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Item,
    Key,
    ValueOfItems,
    OtherValue,
}

impl Sink<'_> for Outliner {
    fn event(&mut self, event: Event, line: usize) -> Result<(), Problem> {
        match event {
            Event::SequenceStart(_) => self.open.push((Outline::at(line), Place::Item)),
            Event::MappingStart(_) => self.open.push((Outline::at(line), Place::Key)),
            Event::Scalar(scalar, _) => self.add(Outline::at(line), &scalar.text),
            Event::Alias(_) => self.add(Outline::at(line), ""),
            Event::End => {
                if let Some((outline, _)) = self.open.pop() {
                    self.add(outline, "");
                }
            }
        }
        Ok(())
    }
}

impl Outliner {
    fn add(&mut self, node: Outline, text: &str) {
        let Some((parent, place)) = self.open.last_mut() else {
            self.root = node;
            return;
        };
        match place {
            Place::Item => parent.items.push(node),
            Place::Key if text == "items" => *place = Place::ValueOfItems,
            Place::Key => *place = Place::OtherValue,
            Place::ValueOfItems => (parent.items, *place) = (node.items, Place::Key),
            Place::OtherValue => *place = Place::Key,
        }
    }
}
