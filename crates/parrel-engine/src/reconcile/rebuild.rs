//! Finds a resource's objects again when its record has been lost.

use parrel_manifest::ObjectId;
use serde_json::Value;

use super::{Pass, concurrently};
use crate::{
    Problem,
    cluster::{ApiError, Detail, Endpoint, Query, join_api_version},
    digest::Digest,
    fields::applied_digest,
    names,
    plan::{Target, Tier, holds_data},
    record::{Entry, Role},
};

impl Pass {
    /// Each is left over until a plan wants it. The label alone would also find copies, so it takes our Apply entry.
    pub(super) async fn rebuild_inventory(&self) -> Result<Vec<Entry>, Problem> {
        tracing::warn!(resource = %self.resource.id, "the record is missing; looking for the resource's objects");
        let apis = self.engine.discovery.current().await.map_err(|error| error.problem("discovery"))?;
        let types = apis.all().filter(|(group, _, served)| served.listable && !apis.is_unreachable(group));
        let searches = types.filter_map(|(group, kind, served)| {
            Some(self.find(group, kind, join_api_version(group, served.versions.first()?), &served.plural))
        });
        let mut inventory = Vec::new();
        for found in concurrently(searches).await {
            match found {
                Ok(entries) => inventory.extend(entries),
                Err(error) if error.is_overload() => return Err(error.problem("rebuilding the record")),
                // A type that we may not list, or that is broken, must not block every resource. What it holds
                // stays on the cluster.
                Err(error) => tracing::debug!(%error, "a type could not be searched"),
            }
        }
        inventory.sort_by(|a, b| (a.target.stage, a.id()).cmp(&(b.target.stage, b.id())));
        Ok(inventory)
    }

    async fn find(
        &self,
        group: &str,
        kind: &str,
        api_version: String,
        plural: &str,
    ) -> Result<Vec<Entry>, ApiError> {
        let mut entries = Vec::new();
        let mut note = |object: Value| {
            let metadata = &object["metadata"];
            let id = ObjectId::new(
                group,
                kind,
                metadata["namespace"].as_str(),
                metadata["name"].as_str().unwrap_or_default(),
            );
            let content = metadata["annotations"][names::CONTENT].as_str().and_then(|text| text.parse().ok());
            let target = Target {
                api_version: api_version.clone(),
                plural: plural.into(),
                stage: Tier::of(group, kind, &object).stage(0),
                needed_by: u16::MAX,
                content: content.unwrap_or_else(|| Digest::of(&())),
                keep: holds_data(&id, &object),
                if_absent: false,
                work: None,
                id,
            };
            let role =
                if metadata["annotations"][names::HOOK].is_string() { Role::Hook } else { Role::Leftover };
            entries.extend(applied_digest(&object).map(|_| Entry::new(target, role)));
        };
        let ours = Query::labels(format!("{}={}", names::OWNER, self.owner));
        let everywhere = Endpoint::collection(&api_version, plural, None);
        match (
            self.client.list(&everywhere, &ours, Detail::Metadata, &mut note).await,
            &self.resource.id.namespace,
        ) {
            (Err(error), Some(home)) if error.is_forbidden() => {
                self.client
                    .list(
                        &Endpoint::collection(&api_version, plural, Some(home)),
                        &ours,
                        Detail::Metadata,
                        note,
                    )
                    .await
            }
            (listed, _) => listed,
        }?;
        Ok(entries)
    }
}
