//! Time, randomness, cryptography, data formats, versions, and Helm's own functions.

mod certificates;
mod dates;
mod encoding;
mod formats;
mod json;
mod json_reader;
mod keys;
mod nesting;
mod passwords;
mod pretty_yaml;
mod random;
mod toml;
mod versions;

use crate::Library;

pub fn add_all(library: &mut Library) {
    certificates::add(library);
    dates::add(library);
    encoding::add(library);
    formats::add(library);
    keys::add(library);
    nesting::add(library);
    passwords::add(library);
    random::add(library);
    versions::add(library);
}
