//! Paths. The `os` twins are the same on every system, so that a chart renders alike everywhere.

use super::{bytes::cut_last, lists::add_as};
use crate::{Library, Text};

pub fn add(library: &mut Library) {
    add_as(library, &["base", "osBase"], |path: Text| {
        let name = path.rsplit(|byte| *byte == b'/').find(|name| !name.is_empty());
        Text::from(name.unwrap_or(if path.is_empty() { b"." } else { b"/" }))
    });
    add_as(library, &["dir", "osDir"], |path: Text| clean(&path[..path.len() - last_name(&path).len()]));
    add_as(library, &["clean", "osClean"], |path: Text| clean(&path));
    add_as(library, &["ext", "osExt"], |path: Text| {
        cut_last(last_name(&path), b'.').map(|(_, extension)| [b".", extension].concat()).unwrap_or_default()
    });
    add_as(library, &["isAbs", "osIsAbs"], |path: Text| path.starts_with(b"/"));
}

fn last_name(path: &[u8]) -> &[u8] {
    cut_last(path, b'/').map_or(path, |(_, name)| name)
}

fn clean(path: &[u8]) -> Vec<u8> {
    let is_absolute = path.starts_with(b"/");
    let mut names: Vec<&[u8]> = Vec::new();
    for name in path.split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." if is_absolute || names.last().is_some_and(|last| *last != b"..") => drop(names.pop()),
            _ => names.push(name),
        }
    }
    match names.join(&b'/') {
        joined if is_absolute => [b"/", &*joined].concat(),
        joined if joined.is_empty() => b".".to_vec(),
        joined => joined,
    }
}
