//! What the stored instances of a CRD mean for a change to it, and for its removal.

use parrel_manifest::{ObjectId, items};
use serde_json::Value;

use super::Access;
use crate::{
    api::ApiError,
    cluster::{Client, Detail, Endpoint, Name, Query, join_api_version},
    keep::holds,
    problem::first_few,
    schema::dropped_in_field,
};

/// A CRD that stops declaring a field makes the API server drop that field from every stored object. This says what
/// would be lost if the CRD `live` became `declared`, among the stored objects that `counts` picks.
pub async fn stored_loss(
    client: &Client,
    declared: &Value,
    live: &Value,
    counts: impl Fn(&Value) -> bool,
) -> Result<Option<String>, ApiError> {
    let is_stored = |version: &&Value| version["storage"] == true && version["served"] == true;
    let Some(before) = items(&live["spec"]["versions"]).iter().find(is_stored) else { return Ok(None) };
    let after = items(&declared["spec"]["versions"]).iter().find(|version| version["name"] == before["name"]);
    let Some(after) = after.filter(|after| after["schema"] != before["schema"]) else { return Ok(None) };
    let (schema, mut loss) = (&after["schema"]["openAPIV3Schema"], None);
    let look = |object: Value| {
        if loss.is_none() && counts(&object) {
            // A controller writes status again.
            let is_data = |name: &str| !["apiVersion", "kind", "metadata", "status"].contains(&name);
            let mut fields = object.as_object().into_iter().flatten().filter(|(name, _)| is_data(name));
            loss = fields
                .find_map(|(name, value)| dropped_in_field(name, value, schema))
                .map(|it| (Name::of(&object), it));
        }
    };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let api_version = format!("{}/{}", text(&live["spec"]["group"]), text(&before["name"]));
    let collection = Endpoint::collection(&api_version, &text(&live["spec"]["names"]["plural"]), None);
    client.list(&collection, &Query::default(), Detail::Whole, look).await?;
    Ok(loss.map(|(name, field)| {
        let (namespace, name) = name.parts();
        let holder = namespace.map_or(name.into(), |namespace| format!("{namespace}/{name}"));
        format!("the new schema lacks {}, which {holder} has; remove it there", field.trim_start_matches('.'))
    }))
}

/// The instances of a CRD that have finalizers, as a message lists them. Nothing if there is none, or if they may
/// not be listed.
pub async fn finalized_instances(access: &Access, crd: &ObjectId) -> Option<String> {
    let apis = access.engine.discovery.last();
    let (group, kind, served) = apis.all().find(|(group, _, it)| holds(crd, group, &it.plural, None))?;
    let collection =
        Endpoint::collection(&join_api_version(group, served.versions.first()?), &served.plural, None);
    let mut instances = Vec::new();
    let note = |instance: Value| {
        let finalizers: Vec<_> =
            items(&instance["metadata"]["finalizers"]).iter().filter_map(Value::as_str).collect();
        if !finalizers.is_empty() {
            let name = Name::of(&instance);
            let (namespace, name) = name.parts();
            instances.push(format!(
                "{} ({})",
                ObjectId::new(group, kind, namespace, name),
                finalizers.join(", ")
            ));
        }
    };
    access.actor.list(&collection, &Query::default(), Detail::Metadata, note).await.ok()?;
    (!instances.is_empty()).then(|| first_few(instances, 5, ", "))
}
