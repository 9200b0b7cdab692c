//! What the engine remembers of a resource. It is written before the objects, so a crash leaves nothing untracked.
//!
//! These types are the stored format. A field may be added with a default; none may change its meaning.

mod blob;
mod hooks;
mod memo;
mod store;

use std::collections::{BTreeMap, HashMap};

pub use blob::{Blob, Packed};
pub use hooks::{HookRun, Step};
use jiff::Timestamp;
pub use memo::{Draft, Memos};
use parrel_manifest::ObjectId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
pub use store::Store;

use crate::{
    Problem,
    digest::Digest,
    fields::Contest,
    observe::Finish,
    owner::Listed,
    plan::{About, Staged, Target},
    status::HandledRollback,
};

/// The last healthy revision stays too, however old it is.
const REVISIONS_KEPT: usize = 5;

/// Generated values, and whatever else a kind must know again.
pub type Remembered = BTreeMap<String, String>;

/// It has no `Debug`, since it holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub resource: ObjectId,
    /// For whom it was last written. It decides only who may have `remembered`.
    #[serde(default)]
    pub holder: Holder,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub remembered: Remembered,
    /// The lasting memos of a resource that has gone, for the next of its name.
    #[serde(default, skip_serializing_if = "Memos::is_empty")]
    pub bequest: Memos,
    /// The digest of the plan that waits for approval, and how to make that plan again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposal: Option<Box<(Digest, Draft)>>,
    /// The controls that were given when they could last be read, by their field names.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub controls: Map<String, Value>,
    /// The resource has a dependent that will show whether it is deleted with `--cascade=orphan`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_witness: bool,
    /// Oldest first. The last is the one that the cluster is held to.
    pub revisions: Vec<Revision>,
    /// In stage order.
    pub inventory: Vec<Entry>,
    /// Of the current revision, of its tests and of its uninstall.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookRun>,
    /// What was rolled back, so that it is not tried again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Rejection>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<HandledRollback>,
    /// The resource is being deleted, and its objects are to stay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub orphaned: bool,
    #[serde(skip)]
    stored: Option<store::Stored>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// The resource's UID.
    pub resource: Box<str>,
    /// The UID of the operator's namespace, which changes when the records themselves are restored.
    pub home: Box<str>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    pub number: u32,
    pub digest: Digest,
    pub plan: Blob,
    /// The digest of the plan, the spec and the controls: what must change for a failure to be tried again.
    pub attempt: Digest,
    /// The digest of the spec that it was made for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<Digest>,
    pub started: Timestamp,
    pub outcome: Outcome,
    /// For a rollback, the revision that it goes back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<u32>,
    pub about: About,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Pending,
    Healthy,
    Failed(Problem),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    pub attempt: Digest,
    pub revision: u32,
    pub cause: Problem,
    /// Without it, the plan is made again as `revision` was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<Draft>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub target: Target,
    pub role: Role,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finish: Option<Finish>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conceded: Vec<Contest>,
    /// It ran before we came, and no revision with it has been healthy yet, so a rollback must not prune it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// The pending revision wrote it, so its failure is that revision's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub written: bool,
    #[serde(skip)]
    pub hint: Hint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Wanted,
    /// Wanted, but someone else's Namespace serves.
    Borrowed,
    /// To be pruned once the current revision is healthy.
    Leftover,
    /// No longer wanted, but it holds data.
    Kept,
    /// A hook may have made it. It is not repaired, and goes with the uninstall.
    Hook,
}

/// The object as our last apply left it. Any departure from this means "look closer".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub uid: Box<str>,
    pub content: Digest,
    pub generation: i64,
    pub fields: Option<Digest>,
    /// See [`crate::fields::Update::residue`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub residue: Option<Digest>,
    /// The hand additions that `drift: Strict` could not or may not remove.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerated: Option<Digest>,
    /// See [`Target::work`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Digest>,
}

impl Applied {
    fn nothing() -> Self {
        let content = Digest::of_bytes(b"");
        Self {
            uid: "".into(),
            content,
            generation: 0,
            fields: None,
            residue: None,
            tolerated: None,
            work: None,
        }
    }
}

/// What this process learnt of an object in the current revision. Losing it costs a request or a wait, no more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hint {
    #[default]
    Nothing,
    /// The check found no such object.
    Absent,
    /// It could not be checked until earlier stages exist.
    Unchecked,
    /// The autoscaler that last set its replicas may be gone.
    AutoscalerInDoubt,
    /// A Job that failed in an earlier attempt.
    Rerun,
    /// `Purge` spares it, because it holds another resource's objects.
    InUse,
}

impl Revision {
    pub fn draft(&self) -> Draft {
        self.about.draft()
    }

    /// Whether a plan with these digests needs no new revision.
    pub fn stands_for(&self, plan: Digest, attempt: Digest) -> bool {
        self.digest == plan && (self.attempt == attempt || !matches!(self.outcome, Outcome::Failed(_)))
    }
}

impl Entry {
    pub fn new(target: Target, role: Role) -> Self {
        Self {
            target,
            role,
            applied: None,
            finish: None,
            conceded: Vec::new(),
            adopted: false,
            written: false,
            hint: Hint::Nothing,
        }
    }

    pub fn id(&self) -> &ObjectId {
        &self.target.id
    }

    pub fn uid(&self) -> Option<&str> {
        self.applied.as_ref().map(|applied| &*applied.uid)
    }

    pub fn listed(&self) -> Listed<'_> {
        Listed::Yes { uid: self.uid() }
    }

    /// Whether the declared content has been on the cluster, so that writing it again is a repair.
    pub fn was_applied(&self) -> bool {
        self.applied.as_ref().is_some_and(|applied| applied.content == self.target.content)
    }
}

impl Record {
    pub fn new(resource: ObjectId) -> Self {
        Self {
            resource,
            holder: Holder::default(),
            remembered: Remembered::new(),
            bequest: Memos::default(),
            proposal: None,
            controls: Map::new(),
            has_witness: false,
            revisions: Vec::new(),
            inventory: Vec::new(),
            hooks: Vec::new(),
            rejected: None,
            rollback: None,
            orphaned: false,
            stored: None,
        }
    }

    pub fn current(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn last_healthy(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|revision| revision.outcome == Outcome::Healthy)
    }

    pub fn reached(&self) -> Option<&str> {
        self.last_healthy()?.about.version.as_deref()
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Entry> {
        self.inventory.iter().filter(move |entry| entry.role == role)
    }

    /// What stays of a record when its resource goes: what holds data, and the values that open it.
    pub fn retire(&mut self) {
        self.inventory.retain(|entry| entry.target.keep && entry.role != Role::Borrowed);
        self.inventory.iter_mut().for_each(|entry| entry.role = Role::Kept);
        (self.rejected, self.proposal) = (None, None);
        self.forget_revisions();
    }

    /// The memos that a new plan starts from.
    pub fn memos(&self) -> &Memos {
        self.current().map_or(&self.bequest, |current| &current.about.memos)
    }

    /// Only the current revision, and the one that a failure would go back to, are ever planned again.
    pub fn drop_unused_memos(&mut self) {
        let used = [self.current(), self.last_healthy()].map(|it| it.map(|revision| revision.number));
        for revision in self.revisions.iter_mut().filter(|it| !used.contains(&Some(it.number))) {
            revision.about.memos = Memos::default();
        }
    }

    /// Whether what ran before the resource came is still another tool's, since no revision has been healthy.
    pub fn is_adopting(&self) -> bool {
        self.last_healthy().is_none()
            && (self.inventory.iter().any(|entry| entry.adopted && !entry.target.keep)
                || self.revisions.iter().any(|revision| revision.about.takeover.is_some()))
    }

    /// Takes from a plan that equals the current revision what its digest does not cover. Returns whether a restart
    /// must know of it.
    pub fn refresh(&mut self, staged: Staged, attempt: Digest) -> bool {
        let mut has_changed = false;
        let targets: HashMap<_, _> =
            staged.stored().into_iter().map(|it| (&it.target.id, &it.target)).collect();
        for entry in &mut self.inventory {
            let Some(target) = targets.get(entry.id()).filter(|it| it.content == entry.target.content) else {
                continue;
            };
            has_changed |= (target.keep && !entry.target.keep) || target.work != entry.target.work;
            entry.target.keep |= target.keep;
            entry.target.work = target.work;
            if let Some(applied) = entry.applied.as_mut().filter(|it| it.content == target.content) {
                applied.work = target.work;
            }
        }
        if let Some(current) = self.revisions.last_mut() {
            has_changed |= (&current.about.memos, current.about.occasion)
                != (&staged.about.memos, staged.about.occasion);
            (current.attempt, current.about) = (attempt, staged.about);
        }
        has_changed
    }

    /// The hooks go too, since each belongs to a revision.
    pub fn forget_revisions(&mut self) {
        if let Some(last) = self.revisions.pop() {
            self.bequest = last.about.memos.lasting();
        }
        (self.revisions, self.hooks) = (Vec::new(), Vec::new());
    }

    pub fn holds_secrets(&self) -> bool {
        !self.remembered.is_empty() || self.memos().any_lasts()
    }

    pub fn is_worth_keeping(&self) -> bool {
        self.holds_secrets() && !self.inventory.is_empty()
    }

    /// Makes `revision`, whose plan is `staged`, the current one. What it drops stays in the inventory as left over.
    pub fn begin(&mut self, revision: Revision, staged: &Staged) {
        (self.orphaned, self.proposal, self.bequest) = (false, None, Memos::default());
        for (target, uid) in &staged.inherited {
            if self.inventory.iter().all(|entry| *entry.id() != target.id) {
                let applied = Applied { uid: uid.clone(), ..Applied::nothing() };
                self.inventory
                    .push(Entry { applied: Some(applied), ..Entry::new(target.clone(), Role::Leftover) });
            }
        }
        let mut earlier: HashMap<_, _> =
            self.inventory.drain(..).map(|entry| (entry.id().clone(), entry)).collect();
        for mut target in staged.objects.iter().map(|planned| planned.target.clone()) {
            let Some(before) = earlier.remove(&target.id) else {
                self.inventory.push(Entry::new(target, Role::Wanted));
                continue;
            };
            // A stored plan may be older than our knowledge that this Secret opens a volume.
            target.keep |= revision.restores.is_some() && before.target.keep && target.id.is("", "Secret");
            let is_same = before.target.content == target.content
                || (target.work.is_some() && before.target.work == target.work);
            let ran = is_same && before.finish == Some(Finish::Succeeded);
            let role =
                if before.role == Role::Borrowed && target.if_absent { Role::Borrowed } else { Role::Wanted };
            self.inventory.push(Entry {
                target,
                role,
                finish: before.finish.filter(|_| ran),
                written: false,
                hint: Hint::Nothing,
                ..before
            });
        }
        for hook in staged.hooks.iter().map(|planned| &planned.target) {
            earlier.remove(&hook.id);
            if self.inventory.iter().all(|entry| *entry.id() != hook.id) {
                self.inventory.push(Entry::new(hook.clone(), Role::Hook));
            }
        }
        let mut dropped: Vec<_> =
            earlier.into_values().filter(|entry| entry.role != Role::Borrowed).collect();
        dropped.sort_by(|a, b| a.id().cmp(b.id()));
        for entry in dropped {
            let role = match entry.role {
                Role::Kept => Role::Kept,
                // A chart may render a hook on install alone, and go on using what it made.
                Role::Hook if !entry.target.runs_to_an_end() => Role::Hook,
                _ => Role::Leftover,
            };
            self.inventory.push(Entry { role, written: false, ..entry });
        }
        self.inventory.sort_by_key(|entry| entry.target.stage);

        let healthy = self.last_healthy().map(|revision| revision.number);
        self.revisions.push(revision);
        let oldest = self.revisions[self.revisions.len().saturating_sub(REVISIONS_KEPT)].number;
        self.revisions.retain(|revision| revision.number >= oldest || Some(revision.number) == healthy);
        self.drop_unused_memos();
        self.shrink();
    }

    /// Each resource's record stays in memory.
    fn shrink(&mut self) {
        self.inventory.shrink_to_fit();
        self.revisions.shrink_to_fit();
    }
}
