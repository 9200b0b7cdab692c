//! Reading much the same files several times over.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use super::{ReadError, read_objects};
use crate::{Object, Origin, body::WeakBody};

type Known = (WeakBody, Option<Origin>);

/// Reads files into a namespace. A file that it has read before costs no time and no memory for as long as its objects
/// are still held somewhere, unedited.
#[derive(Default)]
pub struct Rereader {
    /// Its keys are secret, so nobody can make two files collide.
    hasher: RandomState,
    known: HashMap<u64, Vec<Known>>,
}

impl Rereader {
    /// As [`read_objects`]. Objects that name no namespace get `namespace`, and CRDs are [folded](Object::fold).
    pub fn read(&mut self, file: &str, bytes: &[u8], namespace: &str) -> Result<Vec<Object>, ReadError> {
        let known = self.known.entry(self.hasher.hash_one((file, bytes, namespace))).or_default();
        let held =
            known.iter().map(|(body, origin)| Some(Object { body: body.upgrade()?, origin: origin.clone() }));
        if let Some(objects) = held.collect::<Option<Vec<_>>>().filter(|objects| !objects.is_empty()) {
            return Ok(objects);
        }
        let mut objects = read_objects(file, bytes)?;
        for object in &mut objects {
            if object.namespace().is_none() {
                object.set_namespace(Some(namespace));
            }
            object.fold();
        }
        *known = objects.iter().map(|object| (object.body.downgrade(), object.origin.clone())).collect();
        Ok(objects)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_shared_until_they_are_edited() {
        let mut reader = Rereader::default();
        let mut read = |namespace| {
            reader
                .read("a.yaml", b"{apiVersion: v1, kind: Pod, metadata: {name: a}}", namespace)
                .unwrap()
                .remove(0)
        };
        let (mut first, second) = (read("one"), read("one"));
        assert!(std::ptr::eq(first.body(), second.body()) && second.origin().is_some());
        assert_eq!(read("two").namespace(), Some("two"));
        drop(second);
        first.set_name("edited");
        assert_eq!(read("one").id().to_string(), "Pod one/a");
    }
}
