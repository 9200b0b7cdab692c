//! Time, randomness, cryptography, data formats, versions, and Helm's own functions.

mod encoding;
mod formats;
mod json;
mod json_reader;
mod nesting;
mod random;
mod versions;

use crate::Library;

pub fn add_all(library: &mut Library) {
    encoding::add(library);
    formats::add(library);
    nesting::add(library);
    random::add(library);
    versions::add(library);
}
