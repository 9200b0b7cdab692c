//! What others have set on an object of ours. It is read from `managedFields` alone, so a watch can tell.

use serde::Serialize;
use serde_json::Value;

use super::{FieldPath, ManagedFields, managed::entries, managers::is_bookkeeper, set::FieldSet};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Addition {
    pub manager: String,
    pub fields: Vec<String>,
}

pub fn additions(object: &Value) -> Vec<Addition> {
    let of_interest = |manager: &str, status: bool| !status && !is_bookkeeper(manager);
    let any = |entry: &Value| {
        of_interest(entry["manager"].as_str().unwrap_or_default(), entry["subresource"] == "status")
    };
    if !entries(object).iter().any(any) {
        return Vec::new();
    }
    let managed = ManagedFields::of(object);
    let ours = managed.ours.as_ref().map(|ours| &ours.fields);
    let mut additions = Vec::new();
    for manager in
        managed.others.iter().filter(|manager| of_interest(manager.name(), manager.writes_status()))
    {
        let mut fields = Vec::new();
        collect(&manager.fields, ours, &FieldPath::default(), &mut fields);
        if !fields.is_empty() {
            additions.push(Addition { manager: manager.name().into(), fields });
        }
    }
    additions.sort_by(|a, b| a.manager.cmp(&b.manager));
    additions
}

/// Stops at an added list item, so that a sidecar is one addition and not thirty.
fn collect(theirs: &FieldSet, ours: Option<&FieldSet>, path: &FieldPath, fields: &mut Vec<String>) {
    for (step, child) in theirs.children() {
        let (ours, path) = (ours.and_then(|ours| ours.child(step)), path.child(step.clone()));
        if ours.is_none() && (child.is_leaf() || step.field_name().is_none()) {
            fields.push(path.to_string());
        } else {
            collect(child, ours, &path, fields);
        }
    }
}
