//! Live fields that we do not declare, but that cannot stay beside those that we do. An apply only merges, so it
//! would be refused, or leave two of what should be one.

use parrel_manifest::items;
use serde_json::Value;

use super::{Cause, Difference, FieldPath, ManagedFields, compare::is_empty, path::Step, set::FieldSet};

/// The parameters of a rolling update, which the server filled in, forbid any other strategy.
pub fn stale_strategy(declared: &Value, live: &Value) -> Option<FieldPath> {
    ["strategy", "updateStrategy"].into_iter().find_map(|field| {
        let (declared, live) = (&declared["spec"][field], &live["spec"][field]);
        let stale = declared["type"].is_string()
            && declared["type"] != "RollingUpdate"
            && declared["type"] != live["type"]
            && declared["rollingUpdate"].is_null()
            && live["rollingUpdate"].is_object();
        stale.then(|| FieldPath::fields(&["spec", field, "rollingUpdate"]))
    })
}

/// A CRD that needs no conversion may not name a webhook for it, and an injector has usually added to that.
/// A conversion that was never ours, because the operator sets it up itself, stays.
pub fn stale_conversion(declared: &Value, live: &Value, managed: &ManagedFields) -> Option<FieldPath> {
    let conversion = FieldPath::fields(&["spec", "conversion"]);
    let [strategy, webhook] = ["strategy", "webhook"].map(|name| conversion.child(Step::field(name)));
    if declared["kind"] != "CustomResourceDefinition" || webhook.find(live).is_none() {
        return None;
    }
    match strategy.find(declared) {
        Some(strategy) => (strategy == "None").then_some(webhook),
        None => managed.is_only_ours(&strategy).then_some(conversion),
    }
}

/// The server copies `serviceAccountName` to the deprecated `serviceAccount`, and back again once it is dropped. The
/// Pods would go on naming an account that may be about to be pruned.
pub fn stale_account(declared: &Value, live: &Value, managed: &ManagedFields) -> Vec<FieldPath> {
    let pod: &[&str] = match declared["kind"].as_str() {
        Some("Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") => &["spec", "template", "spec"],
        Some("CronJob") => &["spec", "jobTemplate", "spec", "template", "spec"],
        _ => return Vec::new(),
    };
    let both =
        ["serviceAccountName", "serviceAccount"].map(|it| FieldPath::fields(pod).child(Step::field(it)));
    let is_dropped = both.iter().all(|path| path.find(declared).is_none_or(is_empty))
        && both.iter().any(|path| managed.is_only_ours(path) && path.find(live).is_some());
    both.into_iter().filter(|_| is_dropped).collect()
}

/// Items of ours whose key was edited: a renamed container, a renumbered port, a moved mount.
pub fn stand_ins(
    declared: &Value,
    live: &Value,
    managed: &ManagedFields,
    found: &[Difference],
) -> Vec<FieldPath> {
    let mut stand_ins = Vec::new();
    for (missing, list) in removed(found).filter(|(path, _)| is_item(path)) {
        let witness = match list.names().last() {
            Some(&("containers" | "initContainers")) => "image",
            Some(&("ports" | "volumeMounts")) => "name",
            _ => continue,
        };
        let Some(ours) = missing.find(declared) else { continue };
        let declared_items = list.find(declared).map_or(0, |list| items(list).len());
        let all_gone = removed(found).filter(|(_, parent)| *parent == list).count() == declared_items;
        let candidates = foreign_children(&list, declared, managed);
        let alike =
            candidates.iter().find(|path| path.find(live).is_some_and(|item| item[witness] == ours[witness]));
        // A Pod cannot be without containers, so whatever took the place of the last one is its stand-in.
        let sole = candidates
            .first()
            .filter(|_| all_gone && candidates.len() == 1 && list.names().ends_with(&["containers"]));
        stand_ins.extend(alike.or(sole).cloned());
    }
    stand_ins
}

/// After a refusal that names `refused` fields: what others put in the place of fields of ours there, such as
/// `valueFrom` for `value`, or another kind of probe or volume.
pub fn alternatives(
    declared: &Value,
    managed: &ManagedFields,
    found: &[Difference],
    refused: &[&str],
) -> Vec<FieldPath> {
    let refused: Vec<Vec<_>> = refused
        .iter()
        .map(|field| {
            field
                .split('.')
                .map(|part| part.split('[').next().unwrap_or_default())
                .filter(|name| !["", "<nil>"].contains(name))
                .collect()
        })
        .collect();
    // The server writes a few names with a capital.
    let agree =
        |refused: &[&str], names: &[&str]| refused.iter().zip(names).all(|(a, b)| a.eq_ignore_ascii_case(b));
    let replacements: Vec<_> = removed(found)
        .filter(|(path, parent)| !is_item(path) || parent.names().ends_with(&["ports"]))
        .filter(|(_, parent)| parent.names().first().is_some_and(|top| *top != "metadata"))
        .filter(|(_, parent)| refused.iter().any(|refused| agree(refused, &parent.names())))
        .flat_map(|(_, parent)| foreign_children(&parent, declared, managed))
        .collect();
    if !replacements.is_empty() {
        return replacements;
    }
    // Otherwise, what the editor added to suit its own value of our field, such as a request above our limit.
    let is_refused = |path: &FieldPath| {
        refused
            .iter()
            .any(|refused| (2..=path.names().len()).contains(&refused.len()) && agree(refused, &path.names()))
    };
    let editors = managed
        .others
        .iter()
        .filter(|manager| found.iter().any(|it| it.cause == Cause::Taken(manager.name().into())));
    editors.flat_map(|editor| editor.fields.undeclared(declared, is_refused)).collect()
}

/// Each removed field with its parent.
fn removed(found: &[Difference]) -> impl Iterator<Item = (&FieldPath, FieldPath)> {
    let removed = found.iter().filter(|difference| difference.cause == Cause::Removed);
    removed.filter_map(|difference| Some((&difference.path, difference.path.parent()?)))
}

fn is_item(path: &FieldPath) -> bool {
    path.steps().last().and_then(Step::key).is_some()
}

fn foreign_children(parent: &FieldPath, declared: &Value, managed: &ManagedFields) -> Vec<FieldPath> {
    let sets = managed.others.iter().filter_map(|manager| manager.fields.at(parent));
    let mut children: Vec<_> =
        sets.flat_map(FieldSet::children).map(|(step, _)| parent.child(step.clone())).collect();
    children.retain(|path| path.find(declared).is_none());
    children.sort();
    children.dedup();
    children
}
