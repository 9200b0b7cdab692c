//! The resources that wait for one lane's workers. Namespaces take turns, so that one tenant's flood delays only itself.

use std::collections::{HashMap, VecDeque};

use crate::{digest::Digest, owner::Owner};

/// The digest of a namespace. Cluster-scoped resources count as one.
pub type Tenant = Digest;

#[derive(Default)]
pub struct Turns {
    workers: usize,
    lines: HashMap<Tenant, Line>,
    /// Those for which a resource waits, the next first.
    order: VecDeque<Tenant>,
    waiting: usize,
    busy: usize,
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<Owner>,
    busy: usize,
}

impl Turns {
    pub fn new(workers: usize) -> Self {
        Self { workers, ..Self::default() }
    }

    pub fn push(&mut self, tenant: Tenant, owner: Owner) {
        let line = self.lines.entry(tenant).or_default();
        if line.waiting.is_empty() {
            self.order.push_back(tenant);
        }
        line.waiting.push_back(owner);
        self.waiting += 1;
    }

    /// The resource whose turn it is, if a worker is free for it. The worker is taken until [`Self::finish`].
    pub fn start(&mut self) -> Option<(Tenant, Owner)> {
        if self.busy == self.workers {
            return None;
        }
        // A quarter are left for the others, since one namespace's passes may all be slow.
        let place = self.order.iter().position(|tenant| self.lines[tenant].busy < self.workers * 3 / 4)?;
        let tenant = self.order.remove(place)?;
        let line = self.lines.get_mut(&tenant)?;
        let owner = line.waiting.pop_front()?;
        if !line.waiting.is_empty() {
            self.order.push_back(tenant);
        }
        line.busy += 1;
        (self.busy, self.waiting) = (self.busy + 1, self.waiting - 1);
        Some((tenant, owner))
    }

    pub fn finish(&mut self, tenant: Tenant) {
        let Some(line) = self.lines.get_mut(&tenant) else { return };
        line.busy -= 1;
        self.busy -= 1;
        if line.busy == 0 && line.waiting.is_empty() {
            self.lines.remove(&tenant);
        }
    }

    pub fn unfinished(&self) -> usize {
        self.waiting + self.busy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flooded(tenants: &[&str]) -> Turns {
        let mut turns = Turns::new(16);
        for tenant in tenants {
            (0..100).for_each(|number| turns.push(Tenant::of(tenant), Owner::of(&(tenant, number))));
        }
        turns
    }

    #[test]
    fn namespaces_take_turns_and_each_keeps_its_order() {
        let mut turns = flooded(&["a", "b"]);
        let started: Vec<_> = std::iter::from_fn(|| turns.start()).map(|(_, owner)| owner).collect();
        assert_eq!(started[..4], [("a", 0), ("b", 0), ("a", 1), ("b", 1)].map(|it| Owner::of(&it)));
        assert_eq!((started.len(), turns.unfinished()), (16, 200));
    }

    #[test]
    fn a_flood_that_never_finishes_leaves_a_worker_for_others() {
        let (mut turns, late) = (flooded(&["a"]), (Tenant::of(&"b"), Owner::of(&"late")));
        assert_eq!(std::iter::from_fn(|| turns.start()).count(), 12);
        turns.push(late.0, late.1);
        assert_eq!([turns.start(), turns.start()], [Some(late), None]);
    }

    #[test]
    fn nothing_is_kept_of_a_namespace_that_is_done() {
        let mut turns = flooded(&["a", "b", "c"]);
        while let Some((tenant, _)) = turns.start() {
            turns.finish(tenant);
        }
        assert_eq!((turns.unfinished(), turns.lines.len(), turns.order.len()), (0, 0, 0));
    }
}
