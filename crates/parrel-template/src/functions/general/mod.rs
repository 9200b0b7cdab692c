//! Strings, numbers, lists, dictionaries, types, paths and patterns.

use crate::Library;

pub fn add_all(_: &mut Library) {}
