//! What a pass would do, and how things stand, found with reads and dry runs alone.

use std::{collections::HashMap, sync::Arc};

use parrel_manifest::Object;
use serde_json::{Value, json};

use super::{
    Engine, Memory, Pass, Snapshot,
    check::{Finding, Findings, Refusal},
    claims::ClaimOwners,
    concurrently, job,
    object::{Title, declared_endpoint, update},
};
use crate::{
    AnyKind, Problem,
    cluster::{ApiError, Client, Detail, Endpoint, Mode, Patch},
    fields::Update,
    health::{Health, health},
    inspect::{Action, Change, ObjectStatus, Preview, State},
    names,
    observe::Finish,
    plan::{Planned, Secrets, Staged},
    record::{Entry, Role},
};

/// A pass that writes nothing.
pub struct Reader {
    pass: Pass,
    warnings: Vec<String>,
}

impl Reader {
    pub async fn open(
        engine: Arc<Engine>,
        client: Client,
        kind: AnyKind,
        resource: &Value,
    ) -> Result<Self, Problem> {
        let resource = Arc::new(Snapshot::of(kind.api(), resource));
        let mut pass = Pass::new(engine, client, kind, resource, Box::<Memory>::default());
        (pass.actor, pass.is_preview) = (pass.client.clone(), true);
        let mut warnings = Vec::new();
        match pass.open_record().await {
            Err(problem) if problem.reason() == "Refused" => {
                pass.record.inventory = pass.rebuild_inventory().await?;
                pass.record
                    .inventory
                    .iter_mut()
                    .filter(|it| it.role == Role::Leftover)
                    .for_each(|it| it.role = Role::Wanted);
                let namespace = &pass.engine.namespace;
                warnings.push(format!(
                    "the record in {namespace} cannot be read, so generated values show as changed"
                ));
            }
            opened => opened?,
        }
        Ok(Self { pass, warnings })
    }

    pub async fn objects(&self) -> Result<Vec<ObjectStatus>, Problem> {
        let shown =
            self.pass.record.inventory.iter().filter(|it| !matches!(it.role, Role::Borrowed | Role::Hook));
        concurrently(shown.map(|entry| self.status_of(entry))).await.into_iter().collect()
    }

    async fn status_of(&self, entry: &Entry) -> Result<ObjectStatus, Problem> {
        let id = entry.id();
        let live = self.pass.read(&entry.target).await.map_err(|error| error.problem(id))?;
        let is_current = |live: &Value| {
            live["metadata"]["annotations"][names::CONTENT] == entry.target.content.to_string()
        };
        let (state, message) = match (entry.role, &live) {
            (Role::Kept, _) => (State::Kept, String::new()),
            (Role::Leftover, _) => (State::Obsolete, String::new()),
            (_, None) if entry.finish.is_some() => (State::Healthy, "it ran, and has expired".into()),
            (_, Some(live)) if is_current(live) => match health(&id.group, &id.kind, live) {
                Health::Healthy => (State::Healthy, String::new()),
                Health::Waiting(message) => (State::Waiting, message),
                Health::Failed(message) => (State::Failed, message),
            },
            _ => (State::Unapplied, String::new()),
        };
        Ok(ObjectStatus { id: id.clone(), state, message })
    }

    pub async fn preview(self, given: &[Object]) -> Result<Preview, Problem> {
        let Self { mut pass, mut warnings } = self;
        pass.given = given.into();
        if let Some(account) = &pass.resource.account {
            let actor = pass.client.impersonating(account);
            let accounts =
                Endpoint::collection("v1", "serviceaccounts", pass.resource.id.namespace.as_deref());
            match actor.probe(&accounts, "default").await {
                Err(error) if error.problem(account).message().contains("cannot impersonate") => {
                    warnings
                        .push(format!("it is planned with your rights, since you may not act as {account}"));
                }
                _ => pass.actor = actor,
            }
        }
        let input = pass.resource.input();
        pass.memory.controls = pass.kind.controls(&input)?;
        if pass.memory.controls.suspend {
            warnings.push("it is suspended, so nothing changes until it is resumed".into());
        }
        let mut attempt = pass.attempt(&pass.kind.own_spec(input.spec)).await?;
        let staged = &attempt.staged;
        let is_rejected = pass.record.rejected.as_ref().is_some_and(|it| it.attempt == attempt.digest);
        if is_rejected {
            warnings.push("this spec was rolled back, and is not applied again until it changes".into());
        }
        warnings.extend(staged.about.warnings.iter().cloned());
        warnings.extend(staged.about.step.then(|| "this is the first of several steps".into()));
        let mut preview = Preview { changes: Vec::new(), warnings, refusal: None };
        if is_rejected
            || pass
                .record
                .current()
                .is_some_and(|current| current.stands_for(staged.digest(), attempt.digest))
        {
            return Ok(preview);
        }
        let findings =
            pass.check_attempt(&mut attempt).await.map_err(|problem| preview.refusal = Some(problem));
        let (staged, remembered) = (attempt.staged, attempt.remembered);

        let earlier = if pass.record.current().is_some() { pass.current_plan().await.ok() } else { None };
        let mut secrets = staged.secrets();
        if let Some(earlier) = &earlier {
            secrets.join(&earlier.secrets());
        }
        for value in remembered.values().chain(pass.record.remembered.values()) {
            match serde_json::from_str(value) {
                Ok(Value::String(text)) => secrets.add(&text),
                Ok(_) => {}
                Err(_) => secrets.add(value),
            }
        }
        preview.changes = pass.changes(staged, earlier.as_deref(), &findings.unwrap_or_default()).await?;
        mask(&mut preview.changes, secrets);
        Ok(preview)
    }
}

impl Pass {
    async fn changes(
        &mut self,
        staged: Staged,
        earlier: Option<&Staged>,
        findings: &Findings,
    ) -> Result<Vec<Change>, Problem> {
        let listed: HashMap<_, _> = self.record.inventory.iter().map(|entry| (entry.id(), entry)).collect();
        let has_run = self.changes_nothing(&staged, findings);
        let has_expired = |it: &Planned| {
            let was_done = |entry: &&Entry| {
                entry.finish == Some(Finish::Succeeded) && entry.target.work == it.target.work
            };
            it.target.is_job()
                && findings.get(&it.target.id) == Some(&Finding::Absent)
                && (has_run || listed.get(&it.target.id).is_some_and(was_done))
        };
        let each: Vec<_> = (staged.objects.iter().filter(|it| !has_expired(it)))
            .map(|it| self.change_of(it, listed.get(&it.target.id).copied(), earlier))
            .collect();
        let objects = concurrently(each.into_iter()).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let moments = self.moments_around(&staged, findings);
        let hooks = |index: usize| {
            let due = moments
                .get(index)
                .into_iter()
                .flat_map(|moment| staged.hooks_at(*moment).map(move |it| (moment, it)));
            due.map(|(moment, it)| {
                Change::new(it.target.id.clone(), Action::RunHook).noting(moment.to_string())
            })
        };
        let mut changes: Vec<_> = hooks(0).chain(objects.into_iter().flatten()).chain(hooks(1)).collect();

        let attempt = staged.digest();
        self.begin(staged, attempt, None, &[]);
        let mut owners = ClaimOwners::default();
        self.find_claim_owners(&mut owners, self.record.with_role(Role::Leftover).map(Entry::id).collect())
            .await?;
        for entry in self.record.with_role(Role::Leftover) {
            let Some(live) = self.read(&entry.target).await.map_err(|error| error.problem(entry.id()))?
            else {
                continue;
            };
            changes.push(if self.stays(entry).await? || self.is_spared(entry.id(), &live, &owners) {
                Change::new(entry.id().clone(), Action::Keep)
            } else {
                Change { before: Some(live), ..Change::new(entry.id().clone(), Action::Delete) }
            });
        }
        Ok(changes)
    }

    async fn change_of(
        &self,
        planned: &Planned,
        entry: Option<&Entry>,
        earlier: Option<&Staged>,
    ) -> Result<Option<Change>, Problem> {
        let (target, declared) = (&planned.target, planned.body());
        let is_settled = |it: &Entry| {
            it.role == Role::Wanted
                && it.target.content == target.content
                && (it.was_applied() || it.finish.is_some())
        };
        if entry.is_some_and(is_settled) {
            return Ok(None);
        }
        let (change, failed) =
            (|action| Change::new(target.id.clone(), action), |it| Refusal::Server(it).problem(planned));
        let Some(live) = self.read(target).await.map_err(failed)? else {
            return Ok(Some(Change { after: Some(declared), ..change(Action::Create) }));
        };
        let title =
            match self.title(planned, &live, entry.map_or(crate::owner::Listed::No, Entry::listed)).await {
                Ok(Title::Borrowed) => return Ok(None),
                Ok(_) if self.is_ignored(&live) => return Ok(None),
                Ok(title) => title,
                Err(problem) => return Ok(Some(change(Action::Refuse).noting(problem.reason()))),
            };
        let declared = job::body(planned, entry, Some(&live));
        let rules = self.rules(&declared, &live, target, entry, title).await.map_err(failed)?;
        let update = update(&declared, &live, &rules, &self.resource.id);
        if !update.is_needed(None) {
            return Ok(None);
        }
        let action = if title == Title::Adopted { Action::Adopt } else { Action::Update };
        let mut change = match self.outcome_of_update(&declared_endpoint(target, &declared), &update).await {
            Ok(after) => Change { before: Some(live.clone()), after: Some(after), ..change(action) },
            Err(error) if error.is_immutable() => {
                let action = if self.may_replace(planned, entry, &live, title, &error) {
                    Action::Replace
                } else {
                    Action::Refuse
                };
                change(action).noting(format!("immutable: {}", super::object::fixed_fields(&error, &update)))
            }
            // The check says whether it is refused. It may need only what an earlier stage brings.
            Err(_) => change(action),
        };
        if change.after.is_none() {
            // With no answer from the server, what was declared before is the fairer match.
            let before = earlier
                .and_then(|it| it.objects.iter().find(|it| it.target.id == target.id))
                .map(Planned::body);
            (change.before, change.after) = (before.or(Some(live)), Some(declared));
        }
        let template = |side: &Option<Value>| side.as_ref().map(|it| it["spec"]["template"].clone());
        change.restarts = target.id.group == "apps" && template(&change.before) != template(&change.after);
        Ok(Some(change))
    }

    /// The object as the server would store it.
    async fn outcome_of_update(&self, endpoint: &Endpoint, update: &Update<'_>) -> Result<Value, ApiError> {
        let dry_run =
            async |patch: Patch<'_>| self.actor.patch(endpoint, patch, Mode::DryRun, Detail::Whole).await;
        let mut outcome = match dry_run(Patch::Apply(&update.body(None))).await {
            Err(error) if error.is_unprocessable() && update.moves_fields() => {
                dry_run(Patch::Merge(&update.rehearsal())).await?
            }
            outcome => outcome?,
        };
        if !update.moves_fields() {
            return Ok(outcome);
        }
        update.remove_inherited(&mut outcome);
        // Some of what was removed only held a default, which the server fills in again.
        outcome["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        dry_run(Patch::Json(&json!([{"op": "replace", "path": "", "value": outcome}]))).await
    }
}

fn mask(changes: &mut [Change], mut secrets: Secrets) {
    for change in changes.iter().filter(|change| change.id.is("", "Secret")) {
        change.before.iter().for_each(|live| secrets.add_data(live));
    }
    for change in changes {
        let mut sides = [change.before.take(), change.after.take()].map(Option::unwrap_or_default);
        sides.iter_mut().for_each(drop_bookkeeping);
        let is_secret = change.id.is("", "Secret");
        let [before, after] = &sides;
        let hide = |side: &Value, other: Option<&Value>| {
            let fields = side.as_object()?.iter().map(|(name, field)| {
                let hide_all = is_secret && name == "data";
                let hide = |text: &str| if hide_all { "[redacted]".into() } else { secrets.redact(text) };
                (name.clone(), hidden(field, other.map(|it| &it[name]), &hide))
            });
            Some(fields.collect::<Value>())
        };
        (change.before, change.after) = (hide(before, None), hide(after, Some(before)));
    }
}

/// A text that differs from `before` only in what is hidden says so.
fn hidden(value: &Value, before: Option<&Value>, hide: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => {
            let (shown, old) = (hide(text), before.and_then(Value::as_str));
            let is_changed = old.is_some_and(|old| old != text && hide(old) == shown);
            if is_changed { shown + " (changed)" } else { shown }.into()
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, it)| hidden(it, before.map(|old| &old[index]), hide))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| (key.clone(), hidden(it, before.map(|old| &old[key]), hide)))
            .collect(),
        other => other.clone(),
    }
}

fn drop_bookkeeping(object: &mut Value) {
    let Some(fields) = object.as_object_mut() else { return };
    fields.remove("status");
    let Some(Value::Object(metadata)) = fields.get_mut("metadata") else { return };
    for marks in metadata.values_mut().filter_map(Value::as_object_mut) {
        marks.retain(|key, _| ![names::OWNER, names::CONTENT, names::LAST_APPLIED].contains(&key.as_str()));
    }
    let own = ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"];
    metadata.retain(|key, field| {
        !own.contains(&key.as_str()) && field.as_object().is_none_or(|it| !it.is_empty())
    });
}
