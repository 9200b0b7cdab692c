//! What the API server says of a write that it takes, such as that its API is deprecated.

use std::collections::{BTreeMap, BTreeSet};

use parrel_manifest::ObjectId;
use serde_json::Value;

use crate::problem::first_few;

pub struct Warning {
    pub text: String,
    /// The server's text seldom names it.
    pub object: String,
}

pub(super) fn subject(body: &Value) -> String {
    let (kind, metadata) = (body["kind"].as_str().unwrap_or_default(), &body["metadata"]);
    ObjectId::new("", kind, metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default())
        .to_string()
}

/// Each text once, after the objects that it is about. One that has any of `expected` in it is left out.
pub fn summarise(warnings: Vec<Warning>, expected: &[String]) -> Option<String> {
    let mut objects = BTreeMap::<_, BTreeSet<_>>::new();
    for Warning { text, object } in warnings {
        if !expected.iter().any(|words| text.contains(words)) {
            objects.entry(text).or_default().insert(object);
        }
    }
    let lines = objects.iter().map(|(text, objects)| format!("{}: {text}", first_few(objects, 3, ", ")));
    (!objects.is_empty()).then(|| first_few(lines, 5, "; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_names_its_objects_unless_it_is_expected() {
        let summary = |expected: &[&str]| {
            let sent =
                [("old API", "Job b"), ("has dots", "Job a"), ("old API", "Job a"), ("old API", "Job a")];
            let sent = sent.map(|(text, object)| Warning { text: text.into(), object: object.into() });
            summarise(sent.into(), &expected.iter().map(ToString::to_string).collect::<Vec<_>>())
        };
        assert_eq!(summary(&[]).unwrap(), "Job a: has dots; Job a, Job b: old API");
        assert_eq!(summary(&["dots"]).unwrap(), "Job a, Job b: old API");
        assert_eq!(summary(&["dots", "API"]), None);
    }
}
