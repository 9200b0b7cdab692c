//! Bounds on a build. A base used twice at each level, or a copy of a copy, doubles the work each time.

use std::cell::Cell;

use parrel_manifest::yaml::{MAX_DEPTH, Node};

use crate::error::{Result, fail};

const MOST_FILES: usize = 20_000;
const MOST_BYTES: usize = 64 << 20;
/// The memory that objects may take.
const MOST_HELD: usize = 256 << 20;

#[derive(Default)]
pub struct Budget {
    files: Cell<usize>,
    read: Cell<usize>,
    held: Cell<usize>,
}

fn is_within(spent: &Cell<usize>, more: usize, limit: usize) -> bool {
    spent.set(spent.get().saturating_add(more));
    spent.get() <= limit
}

impl Budget {
    pub fn left_to_read(&self) -> usize {
        MOST_BYTES.saturating_sub(self.read.get())
    }

    pub fn read(&self, bytes: usize) -> Result<()> {
        if is_within(&self.files, 1, MOST_FILES) && is_within(&self.read, bytes, MOST_BYTES) {
            return Ok(());
        }
        fail(format_args!("the build reads more than {MOST_FILES} files or {} MiB", MOST_BYTES >> 20))
    }

    pub fn grow(&self, bytes: usize) -> Result<()> {
        parrel_memory::expect(bytes);
        if is_within(&self.held, bytes, MOST_HELD) {
            return Ok(());
        }
        fail(format_args!("the objects of the build take more than {} MiB", MOST_HELD >> 20))
    }

    /// For a copy of `node` that is put `depth` levels down.
    pub fn copy(&self, node: &Node, depth: usize) -> Result<()> {
        let (bytes, own_depth) = node.extent();
        if depth + own_depth > MAX_DEPTH {
            return fail(format_args!("the result would nest deeper than {MAX_DEPTH} levels"));
        }
        self.grow(bytes)
    }
}
