//! Time, randomness, cryptography, data formats, versions, and Helm's own functions.

mod dates;
mod encoding;
mod formats;
mod json;
mod json_reader;
mod nesting;
mod pretty_yaml;
mod random;
mod toml;
mod versions;

use crate::Library;

pub fn add_all(library: &mut Library) {
    dates::add(library);
    encoding::add(library);
    formats::add(library);
    nesting::add(library);
    random::add(library);
    versions::add(library);
}
