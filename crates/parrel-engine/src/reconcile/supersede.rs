//! Ends another tool's hold on what a resource has taken over.

use serde_json::Value;

use super::{Pass, events::Event};
use crate::{
    Problem,
    cluster::{Detail, Endpoint, Query, Version},
    plan::FormerRecords,
    problem::first_few,
};

impl Pass {
    /// Until this is done, the other tool can still go back, and can still uninstall.
    pub(super) async fn delete_former_records(&self) -> Result<(), Problem> {
        let mut deleted = Vec::new();
        for FormerRecords { plural, namespace, selector } in
            self.record.current().iter().flat_map(|current| &current.about.supersedes)
        {
            let failed = |error: crate::cluster::ApiError| {
                error.problem(format!("deleting the {plural} with {selector} in {namespace}")).retry_slowly()
            };
            let (collection, mut records) = (Endpoint::collection("v1", plural, Some(namespace)), Vec::new());
            let note = |record: Value| records.push(record);
            self.actor
                .list(&collection, &Query::labels(selector), Detail::Metadata, note)
                .await
                .map_err(failed)?;
            for record in records {
                let [name, uid] =
                    ["name", "uid"].map(|key| record["metadata"][key].as_str().unwrap_or_default());
                self.actor.delete(&collection.join(name), uid, Version::of(&record)).await.map_err(failed)?;
                deleted.push(format!("{namespace}/{name}"));
            }
        }
        if !deleted.is_empty() {
            let message = format!("deleted the former installer's records {}", first_few(deleted, 5, ", "));
            self.emit(vec![Event::normal("Superseded", message)]).await;
        }
        Ok(())
    }
}
