//! Whose an object is. Every overwrite and every delete asks here first.

use parrel_manifest::{ObjectId, items, split_api_version};
use serde_json::Value;

use crate::{
    digest::Digest,
    fields::{FieldPath, ManagedFields},
    names,
};

/// A resource, as its objects' label and its record name it. It comes from the resource's name and not its UID,
/// so it survives a restore.
pub type Owner = Digest<16>;

pub fn owner_of(resource: &ObjectId) -> Owner {
    Owner::of(&[
        &resource.group,
        &resource.kind,
        resource.namespace.as_deref().unwrap_or_default(),
        &resource.name,
    ])
}

/// The owner that an object's label names, whoever wrote it.
pub fn labelled_owner(object: &Value) -> Option<Owner> {
    object["metadata"]["labels"][names::OWNER].as_str()?.parse().ok()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    /// The operator that Parrel replaces made the object for this very resource.
    Inherited,
    /// The object has another resource's marks: this label and this annotation.
    Rival {
        owner: Option<Owner>,
        name: String,
    },
    Foreign,
}

/// What a resource's inventory says of an object.
#[derive(Clone, Copy, Debug)]
pub enum Listed<'a> {
    No,
    Yes { uid: Option<&'a str> },
}

pub fn ownership(live: &Value, resource: &ObjectId, listed: Listed<'_>) -> Ownership {
    let metadata = &live["metadata"];
    let managed = ManagedFields::of(live);
    let label = labelled_owner(live);
    let annotation = metadata["annotations"][names::OWNER].as_str();
    let labelled_ours = label == Some(owner_of(resource));
    let annotated_ours = annotation == Some(&resource.to_string());
    let rival = || Ownership::Rival { owner: label, name: annotation.unwrap_or("another resource").into() };

    // A label that Parrel itself wrote outranks our inventory: the object was handed over.
    if !labelled_ours && managed.we_own(&FieldPath::fields(&["metadata", "labels", names::OWNER])) {
        return rival();
    }
    if matches!(listed, Listed::Yes { uid: Some(uid) } if metadata["uid"] == uid) {
        return Ownership::Ours;
    }
    // Controllers copy labels onto objects of their own, so a label alone proves nothing.
    let proofs = [labelled_ours, annotated_ours, managed.applied_by_us()];
    match (proofs, listed) {
        ([true, _, true] | [_, true, true], _) | ([true, true, _], Listed::Yes { .. }) => Ownership::Ours,
        _ if items(&metadata["ownerReferences"])
            .iter()
            .any(|owner| names_resource(owner, live, resource)) =>
        {
            Ownership::Inherited
        }
        _ if annotation.is_some() && !annotated_ours && (label.is_some() || managed.applied_by_us()) => {
            rival()
        }
        _ => Ownership::Foreign,
    }
}

/// Compares names and not UIDs, since a resource is made again when it moves to another CRD or cluster.
pub fn names_resource(reference: &Value, live: &Value, resource: &ObjectId) -> bool {
    let (group, _) = split_api_version(reference["apiVersion"].as_str().unwrap_or_default());
    let in_reach =
        resource.namespace.as_ref().is_none_or(|namespace| live["metadata"]["namespace"] == **namespace);
    in_reach
        && group == resource.group
        && reference["kind"] == resource.kind
        && reference["name"] == resource.name
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resource(name: &str) -> ObjectId {
        ObjectId::new("example.com", "App", Some("web"), name)
    }

    fn live(label: Option<&str>, annotation: Option<&str>, applied: Option<Value>) -> Value {
        json!({"metadata": {
            "uid": "u1",
            "namespace": "web",
            "labels": {names::OWNER: label.map(|name| owner_of(&resource(name)))},
            "annotations": {names::OWNER: annotation.map(|name| resource(name).to_string())},
            "managedFields": applied.map(|set| json!([{"manager": "parrel", "operation": "Apply", "fieldsV1": set}])),
        }})
    }

    fn with_label() -> Value {
        json!({"f:metadata": {"f:labels": {"f:parrel.dev/owner": {}}}})
    }

    #[test]
    fn the_label_is_stable() {
        assert_eq!(owner_of(&resource("a")), Owner::of_bytes(br#"["example.com","App","web","a"]"#));
    }

    #[test]
    fn ours_needs_a_uid_or_two_proofs() {
        let (by_uid, by_name) = (Listed::Yes { uid: Some("u1") }, Listed::Yes { uid: Some("earlier") });
        let cases = [
            (live(None, None, None), by_uid, Ownership::Ours),
            (live(Some("b"), Some("a"), Some(json!({}))), by_uid, Ownership::Ours),
            (live(Some("a"), Some("a"), None), by_name, Ownership::Ours),
            (live(Some("a"), None, Some(with_label())), Listed::No, Ownership::Ours),
            (live(None, Some("a"), Some(json!({}))), by_name, Ownership::Ours),
            (live(Some("a"), None, None), by_name, Ownership::Foreign),
            (live(Some("a"), Some("a"), None), Listed::No, Ownership::Foreign),
            (live(None, None, None), by_name, Ownership::Foreign),
        ];
        for (index, (live, listed, expected)) in cases.into_iter().enumerate() {
            assert_eq!(ownership(&live, &resource("a"), listed), expected, "case {index}");
        }
    }

    #[test]
    fn an_object_handed_over_is_the_rivals_though_we_list_its_uid() {
        let live = live(Some("b"), Some("b"), Some(with_label()));
        assert_eq!(
            ownership(&live, &resource("a"), Listed::Yes { uid: Some("u1") }),
            Ownership::Rival { owner: Some(owner_of(&resource("b"))), name: "App web/b".into() }
        );
    }

    #[test]
    fn an_owner_reference_must_name_this_very_resource() {
        let mut live = live(None, None, None);
        live["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "example.com/v1", "kind": "App", "name": "a"}]);
        assert_eq!(ownership(&live, &resource("a"), Listed::No), Ownership::Inherited);
        assert_eq!(ownership(&live, &resource("b"), Listed::No), Ownership::Foreign);
        live["metadata"]["namespace"] = "other".into();
        assert_eq!(ownership(&live, &resource("a"), Listed::No), Ownership::Foreign);
    }
}
