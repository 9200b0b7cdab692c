//! The fields that one manager owns: a `FieldsV1` tree.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{FieldPath, path::Step};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSet {
    /// The field itself is owned, whatever is below it.
    member: bool,
    children: BTreeMap<Step, FieldSet>,
}

impl FieldSet {
    pub fn parse(tree: &Value) -> Self {
        let mut set = Self::default();
        for (key, child) in tree.as_object().into_iter().flatten() {
            if key == "." {
                set.member = true;
                continue;
            }
            let mut child = Self::parse(child);
            child.member |= child.is_leaf();
            // Go escapes characters in keys that we do not, so each is written afresh.
            let step = Step::raw(key);
            set.children.insert(step.key().map_or(step, Step::keyed), child);
        }
        set
    }

    pub fn to_value(&self) -> Value {
        let mut tree: Map<_, _> =
            self.children.iter().map(|(step, child)| (step.as_str().into(), child.to_value())).collect();
        if self.member && !self.is_leaf() {
            tree.insert(".".into(), Map::new().into());
        }
        tree.into()
    }

    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    pub fn child(&self, step: &Step) -> Option<&Self> {
        self.children.get(step)
    }

    pub fn children(&self) -> impl Iterator<Item = (&Step, &Self)> {
        self.children.iter()
    }

    pub fn at(&self, path: &FieldPath) -> Option<&Self> {
        path.steps().iter().try_fold(self, |set, step| set.child(step))
    }

    pub fn insert(&mut self, path: &FieldPath) {
        path.steps().iter().fold(self, |set, step| set.children.entry(step.clone()).or_default()).member =
            true;
    }

    /// Removes the field and all below it.
    pub fn remove(&mut self, path: &FieldPath) {
        self.remove_steps(path.steps());
    }

    fn remove_steps(&mut self, steps: &[Step]) {
        let Some((step, rest)) = steps.split_first() else { return };
        let Some(child) = self.children.get_mut(step) else { return };
        child.remove_steps(rest);
        // Left in place, an emptied parent would be read as owned whole.
        if rest.is_empty() || (child.is_leaf() && !child.member) {
            self.children.remove(step);
        }
    }

    /// Every field that is owned, parents before their children.
    pub fn members(&self) -> Vec<FieldPath> {
        let mut members = Vec::new();
        self.collect(&FieldPath::default(), &mut members);
        members
    }

    /// The single fields and list items that are not declared, of those that `picks` picks. Mappings and lists are
    /// not among them, since others may have entries there too.
    pub fn undeclared(&self, declared: &Value, picks: impl Fn(&FieldPath) -> bool) -> Vec<FieldPath> {
        let is_item = |path: &FieldPath| path.steps().last().is_some_and(|step| step.field_name().is_none());
        let mut found = self.members();
        found.retain(|path| {
            path.find(declared).is_none()
                && picks(path)
                && (is_item(path) || self.at(path).is_some_and(Self::is_leaf))
        });
        found.dedup_by(|later, earlier| later.steps().starts_with(earlier.steps()));
        found
    }

    fn collect(&self, path: &FieldPath, members: &mut Vec<FieldPath>) {
        for (step, child) in &self.children {
            let path = path.child(step.clone());
            if child.member {
                members.push(path.clone());
            }
            child.collect(&path, members);
        }
    }
}
