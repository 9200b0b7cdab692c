//! Strings, numbers, lists, dictionaries, types, paths and patterns.

mod arithmetic;
mod bytes;
mod case;
mod convert;
mod decimal;
mod dialect;
mod dictionaries;
mod lists;
mod merge;
mod paths;
mod patterns;
mod prose;
mod reflection;
mod strings;
mod urls;

use crate::Library;

pub fn add_all(library: &mut Library) {
    arithmetic::add(library);
    case::add(library);
    convert::add(library);
    decimal::add(library);
    dictionaries::add(library);
    lists::add(library);
    merge::add(library);
    paths::add(library);
    patterns::add(library);
    prose::add(library);
    reflection::add(library);
    strings::add(library);
    urls::add(library);
}
