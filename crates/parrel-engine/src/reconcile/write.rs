//! Making one object as its plan declares it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Pass,
    check::Refusal,
    job,
    object::{Title, creation, declared_endpoint, update},
};
use crate::{
    cluster::{ApiError, Detail, Mode, Patch, Version},
    fields::{Contest, Difference, Rules, Update},
    observe::Observation,
    plan::{Planned, Target},
    record::{Applied, Entry, Hint},
};

/// How often the object may change under our hands before the pass gives way.
const TRIES: usize = 6;

pub enum Written {
    InPlace {
        applied: Applied,
        change: Change,
        conceded: Vec<Contest>,
    },
    Borrowed,
    LeftAlone,
    /// It is being deleted, and can be made again only when it has gone.
    Terminating,
}

pub enum Change {
    None,
    Created,
    Adopted,
    Updated(Vec<Difference>),
}

impl Pass {
    pub(super) async fn write(&self, planned: &Planned, entry: &Entry) -> Result<Written, Refusal> {
        let mut hint = entry.hint;
        let mut outcome = self.try_write(planned, entry, &mut hint).await;
        for _ in 1..TRIES {
            match &outcome {
                Err(Refusal::Server(error)) if error.is_conflict() => {
                    outcome = self.try_write(planned, entry, &mut hint).await;
                }
                _ => break,
            }
        }
        outcome
    }

    /// Every request has a precondition, so a conflict means only "look again".
    async fn try_write(&self, planned: &Planned, entry: &Entry, hint: &mut Hint) -> Result<Written, Refusal> {
        let (target, new) = (&planned.target, job::body(planned, Some(entry), None));
        let (live, is_exposed) = if *hint == Hint::Absent {
            *hint = Hint::Nothing;
            (None, true)
        } else {
            tokio::try_join!(self.read_unless_checked(target), self.is_exposed(entry, &new))?
        };
        let Some(live) = live else {
            if entry.finish.is_some() {
                return Ok(Written::LeftAlone);
            }
            if entry.applied.is_some() && self.is_home_going().await {
                return Ok(Written::Terminating);
            }
            return Ok(self.create(target, &new).await?);
        };

        let title = self.title(planned, &live, entry.listed()).await.map_err(Refusal::Ours)?;
        if title == Title::Borrowed {
            return Ok(Written::Borrowed);
        }
        if !live["metadata"]["deletionTimestamp"].is_null() {
            return Ok(Written::Terminating);
        }
        if self.is_ignored(&live) {
            return Ok(Written::LeftAlone);
        }
        if *hint == Hint::Rerun {
            *hint = Hint::Nothing;
            return Ok(self.replace(target, &new, &live).await?);
        }
        let declared = if target.is_job() { job::body(planned, Some(entry), Some(&live)) } else { new };
        let rules = self.rules(&declared, &live, target, Some(entry), title).await?;
        let mut update = update(&declared, &live, &rules, &self.resource.id);

        let conceded = update.conceded.clone();
        let residue = entry.applied.as_ref().and_then(|applied| applied.residue);
        if !update.is_needed(residue) {
            return Ok(Written::InPlace {
                applied: self.note(target, &declared, &live, &rules),
                change: Change::None,
                conceded,
            });
        }
        let version = (is_exposed || rules.autoscaled || title != Title::Ours)
            .then(|| live["metadata"]["resourceVersion"].clone());
        let sent = async {
            // Most changes to a Job are refused, and the audit log need not show that as a write.
            if target.is_job() && !entry.was_applied() && !update.moves_fields() {
                self.dry_run(target, &update.body(None)).await?;
            }
            self.send(target, &mut update, &live, version).await
        };
        let result = match sent.await {
            Err(error) if self.may_replace(planned, Some(entry), &live, title, &error) => {
                return Ok(self.replace(target, &job::body(planned, None, None), &live).await?);
            }
            sent => sent?,
        };
        let change = match title {
            Title::Adopted => Change::Adopted,
            _ if Version::of(&result) == Version::of(&live) => Change::None,
            _ => Change::Updated(update.differences_that_went(&Update::new(&declared, &result, &rules))),
        };
        Ok(Written::InPlace { applied: self.note(target, &declared, &result, &rules), change, conceded })
    }

    async fn replace(&self, target: &Target, declared: &Value, live: &Value) -> Result<Written, ApiError> {
        let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
        // The new one takes over the Pods, and with them the claims.
        let propagation = if target.id.is("apps", "StatefulSet") { "Orphan" } else { "Background" };
        match self.actor.delete_with(&self.endpoint(target), uid, Version::of(live), propagation).await? {
            Some(_) => Ok(Written::Terminating),
            None => self.create(target, declared).await,
        }
    }

    async fn create(&self, target: &Target, declared: &Value) -> Result<Written, ApiError> {
        let created = self.apply(target, &creation(declared.clone())).await?;
        let applied = self.note(target, declared, &created, &Rules::default());
        Ok(Written::InPlace { applied, change: Change::Created, conceded: Vec::new() })
    }

    /// Whether someone could take a shared field between our read and our write, so that the write must name the
    /// version that it read. An edited workload's controller writes status so often that such a write keeps losing.
    async fn is_exposed(&self, entry: &Entry, declared: &Value) -> Result<bool, ApiError> {
        let id = entry.id();
        let was_edited = self
            .observed(id)
            .zip(entry.applied.as_ref())
            .is_some_and(|(seen, applied)| seen.fields != applied.fields);
        if id.group != "apps"
            || !entry.was_applied()
            || !was_edited
            || !self.memory.controls.ignored(id).is_empty()
        {
            return Ok(true);
        }
        Ok(!declared["spec"]["replicas"].is_null() && self.is_autoscaled(id).await?)
    }

    /// Without a `version`, the apply still requires the same UID.
    pub(super) async fn send(
        &self,
        target: &Target,
        update: &mut Update<'_>,
        live: &Value,
        mut version: Option<Value>,
    ) -> Result<Value, ApiError> {
        let mut must_move = update.moves_fields();
        loop {
            if must_move {
                let patch =
                    update.ownership_patch(version.as_ref().unwrap_or(&live["metadata"]["resourceVersion"]));
                let moved = self
                    .actor
                    .patch(&self.endpoint(target), Patch::Merge(&patch), Mode::Write, Detail::Metadata)
                    .await?;
                version = Some(moved["metadata"]["resourceVersion"].clone());
            }
            match self.apply(target, &update.body(version.as_ref())).await {
                Err(error) if update.answer(&error) => must_move = true,
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn apply(&self, target: &Target, body: &Value) -> Result<Value, ApiError> {
        self.actor
            .patch(&declared_endpoint(target, body), Patch::Apply(body), Mode::Write, Detail::Whole)
            .await
    }

    /// Takes `live` as the state to hold the object to from now on.
    fn note(&self, target: &Target, declared: &Value, live: &Value, rules: &Rules) -> Applied {
        let seen = match self.watch_of(&target.id) {
            Some(watch) => watch.note(live, self.owner),
            None => Arc::new(Observation::of(&target.id.group, &target.id.kind, live).0),
        };
        Applied {
            uid: seen.uid.clone(),
            content: target.content,
            generation: seen.generation,
            fields: seen.fields,
            residue: Update::new(declared, live, rules).residue(),
            tolerated: seen.hand_additions().filter(|_| rules.strict),
            work: target.work,
        }
    }
}
