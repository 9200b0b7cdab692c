//! What checking, writing and removing one object have in common.

use std::sync::Arc;

use parrel_manifest::ObjectId;
use serde_json::Value;

use super::{Pass, rivals::Claim};
use crate::{
    Problem,
    cluster::{ApiError, Detail, Endpoint, Query, builtin::is_scalable},
    fields::{Rules, Scaler, Update, scaler},
    kind::Drift,
    names,
    observe::{ObjectWatch, Observation, Observer},
    owner::{Listed, Standing, names_resource, standing},
    plan::{Planned, Target, is_marked_kept},
    record::{Entry, Hint},
};

/// By what right a live object may be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Title {
    Ours,
    Adopted,
    /// Someone else's Namespace or ignored object, which is used and not written.
    Borrowed,
}

impl Pass {
    pub(super) fn watch_of(&self, id: &ObjectId) -> Option<&ObjectWatch> {
        self.memory.watches.iter().find(|watch| watch.is_of(id))
    }

    pub(super) fn observed(&self, id: &ObjectId) -> Option<Arc<Observation>> {
        Some(self.watch_of(id)?.get(id)?.0)
    }

    /// A Job cannot be changed, so a changed one is always made again. A repair never does that.
    pub(super) fn may_replace(
        &self,
        planned: &Planned,
        entry: Option<&Entry>,
        live: &Value,
        title: Title,
        refusal: &ApiError,
    ) -> bool {
        let applied = entry.and_then(|entry| entry.applied.as_ref());
        let is_repair = applied
            .is_some_and(|it| it.content == planned.target.content && live["metadata"]["uid"] == *it.uid)
            || live["metadata"]["annotations"][names::CONTENT] == planned.target.content.to_string();
        let is_allowed = planned.is_replaceable || (self.memory.controls.replace && !planned.target.keep);
        let is_expendable = is_allowed && title == Title::Ours && !is_marked_kept(live);
        refusal.is_immutable() && (is_expendable || (planned.target.is_job() && !is_repair))
    }

    pub(super) fn is_ignored(&self, live: &Value) -> bool {
        self.kind.api().honours_ignore && live["metadata"]["annotations"][names::ADDON_IGNORE].is_string()
    }

    /// As [`Self::is_ignored`], by the watch.
    pub(super) fn is_left_alone(&self, entry: &Entry) -> bool {
        self.kind.api().honours_ignore && self.observed(entry.id()).is_some_and(|seen| seen.is_ignored)
    }

    /// Starts to watch the types of these entries, and waits for their first lists.
    pub(super) async fn watch(&mut self, entries: &[usize]) -> Vec<Problem> {
        let mut unlisted: Vec<(ObjectWatch, &Target)> = Vec::new();
        for target in entries.iter().map(|index| &self.record.inventory[*index].target) {
            let watch = shared_watch(&mut self.memory.watches, &self.engine.observer, target);
            if !watch.is_listed() && !unlisted.iter().any(|(other, _)| other.is_of(&target.id)) {
                unlisted.push((watch, target));
            }
        }
        let mut problems = Vec::new();
        for (watch, target) in unlisted {
            problems.extend(
                watch.listed().await.err().map(|error| error.problem(format!("watching {}", target.plural))),
            );
        }
        problems
    }

    /// As [`Self::watch`], for one type.
    pub(super) async fn watch_type_of(&mut self, target: &Target) -> Result<ObjectWatch, Problem> {
        let watch = shared_watch(&mut self.memory.watches, &self.engine.observer, target);
        watch.listed().await.map_err(|error| error.problem(format!("watching {}", target.plural)))?;
        Ok(watch)
    }

    /// The object at a version that is served, whichever it was applied at.
    pub(super) fn endpoint(&self, target: &Target) -> Endpoint {
        let api_version = self.engine.discovery.living_version(&target.api_version, &target.id.kind);
        Endpoint::collection(&api_version, &target.plural, target.id.namespace.as_deref())
            .join(&target.id.name)
    }

    /// Reads the object, and corrects what the watch said of it.
    pub(super) async fn read(&self, target: &Target) -> Result<Option<Value>, ApiError> {
        let before = self.observed(&target.id);
        let live = self.actor.get(&self.endpoint(target), Detail::Whole).await?;
        match (self.watch_of(&target.id), &live, before) {
            (Some(watch), Some(live), _) => drop(watch.note(live, self.owner)),
            (Some(watch), None, Some(before)) => watch.forget(&target.id, &before.uid, self.owner),
            _ => {}
        }
        Ok(live)
    }

    pub(super) async fn title(
        &self,
        planned: &Planned,
        live: &Value,
        listed: Listed<'_>,
    ) -> Result<Title, Problem> {
        let (id, adopt) = (&planned.target.id, self.memory.controls.adopt || planned.may_adopt(live));
        let how_to_adopt = if self.kind.api().controls_in_spec {
            "spec.adopt: true"
        } else {
            "the annotation parrel.dev/adopt: \"true\""
        };
        let cause = match standing(live, &self.resource.id, listed) {
            Standing::Ours => return Ok(Title::Ours),
            _ if planned.target.if_absent || self.is_ignored(live) => return Ok(Title::Borrowed),
            Standing::Inherited => return Ok(Title::Adopted),
            Standing::Foreign if adopt => return Ok(Title::Adopted),
            Standing::Foreign => {
                format!("exists and was not made for this resource; set {how_to_adopt} to take it over")
            }
            Standing::Rival { owner, name } => match self.claim_of(owner, &name, id).await? {
                // The kind would have liked to label it, but can live in it as it is.
                Claim::Wanted | Claim::Unknown if id.is("", "Namespace") && planned.may_adopt(live) => {
                    return Ok(Title::Borrowed);
                }
                Claim::Wanted => format!("belongs to {name}"),
                Claim::Unknown => format!(
                    "belongs to {name}, and this operator cannot tell whether that still wants it; if it does not, \
                     remove the label and the annotation {}",
                    names::OWNER
                ),
                Claim::Existence => return Ok(Title::Adopted),
                Claim::None if adopt => return Ok(Title::Adopted),
                Claim::None => {
                    format!("belongs to {name}, which no longer wants it; set {how_to_adopt} to take it over")
                }
            },
        };
        Err(Problem::new("OwnershipConflict", format!("{} {cause}", planned.subject())).retry_slowly())
    }

    pub(super) async fn rules(
        &self,
        declared: &Value,
        live: &Value,
        target: &Target,
        entry: Option<&Entry>,
        title: Title,
    ) -> Result<Rules<'_>, ApiError> {
        let mut conceded = entry.map(|entry| entry.conceded.clone()).unwrap_or_default();
        conceded.extend(self.memory.tallies.lost(&target.id));
        let autoscaled = match scaler(declared, live) {
            Scaler::Parrel => false,
            Scaler::Autoscaler if entry.is_none_or(|entry| entry.hint != Hint::AutoscalerInDoubt) => true,
            Scaler::Autoscaler | Scaler::Other => self.is_autoscaled(&target.id).await?,
        };
        Ok(Rules {
            adopting: title == Title::Adopted,
            ignored: self.memory.controls.ignored(&target.id),
            conceded,
            autoscaled,
            strict: self.memory.controls.drift == Drift::Strict,
        })
    }

    /// Has each workload looked at again, and its replicas taken back unless an autoscaler still targets it.
    pub(super) fn doubt_autoscalers(&mut self) {
        for entry in
            self.record.inventory.iter_mut().filter(|entry| is_scalable(&entry.id().group, &entry.id().kind))
        {
            entry.applied.iter_mut().for_each(|applied| applied.fields = None);
            entry.hint = Hint::AutoscalerInDoubt;
        }
    }

    pub(super) async fn is_autoscaled(&self, id: &ObjectId) -> Result<bool, ApiError> {
        let autoscalers =
            Endpoint::collection("autoscaling/v2", "horizontalpodautoscalers", id.namespace.as_deref());
        let mut found = false;
        let note = |autoscaler: Value| {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            found |= target["kind"] == id.kind && target["name"] == id.name;
        };
        match self.actor.list(&autoscalers, &Query::default(), Detail::Whole, note).await {
            Err(error) if !error.is_forbidden() => Err(error),
            _ => Ok(found),
        }
    }
}

/// The watch of the target's type, started if it is not yet among `watches`.
fn shared_watch(watches: &mut Vec<ObjectWatch>, observer: &Observer, target: &Target) -> ObjectWatch {
    if let Some(watch) = watches.iter().find(|watch| watch.is_of(&target.id)) {
        return watch.clone();
    }
    let watch = observer.objects(target);
    watches.push(watch.clone());
    watch
}

/// The update of an object, which on adoption also cuts it loose from its former owner.
pub fn update<'a>(declared: &Value, live: &'a Value, rules: &Rules, resource: &ObjectId) -> Update<'a> {
    let mut update = Update::new(declared, live, rules);
    update.disown(|owner| {
        names_resource(owner, live, resource) || (rules.adopting && owner["controller"] == true)
    });
    update
}

/// The server names only `spec` for a `StatefulSet`.
pub fn fixed_fields(refusal: &ApiError, update: &Update) -> String {
    let mut fields: Vec<String> = refusal.fields().map(Into::into).collect();
    if fields == ["spec"] {
        let changed =
            update.differences.iter().filter_map(|it| it.path.names().get(..2).map(|it| it.join(".")));
        let is_fixed = |field: &String| {
            field
                .strip_prefix("spec.")
                .is_some_and(|name| !refusal.to_string().contains(&format!("'{name}'")))
        };
        fields.extend(changed.filter(is_fixed));
        fields.dedup();
        fields.drain(..usize::from(fields.len() > 1));
    }
    fields.join(", ")
}

/// A body that creates the object, and is refused with a conflict if there is one. No object is at version 1.
pub fn creation(mut declared: Value) -> Value {
    declared["metadata"]["resourceVersion"] = "1".into();
    declared
}

/// Where to send the plan's own body, which is of one version.
pub fn declared_endpoint(target: &Target, body: &Value) -> Endpoint {
    let metadata = &body["metadata"];
    Endpoint::collection(&target.api_version, &target.plural, metadata["namespace"].as_str())
        .join(metadata["name"].as_str().unwrap_or_default())
}
