//! The functions of Sprig and Helm.

mod general;
mod special;

use crate::Library;

pub fn add_all(library: &mut Library) {
    general::add_all(library);
    special::add_all(library);
}
