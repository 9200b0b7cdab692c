//! Time, randomness, cryptography, data formats, versions, and Helm's own functions.

mod nesting;

use crate::Library;

pub fn add_all(library: &mut Library) {
    nesting::add(library);
}
