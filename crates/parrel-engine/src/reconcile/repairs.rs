//! What earlier writes have taught: who fights back, what the server has yet to take up, and which webhook is silent.

use std::time::{Duration, Instant};

use parrel_manifest::ObjectId;

use super::{Work, observed};
use crate::{
    Problem,
    api::builtin::is_builtin,
    apply::{Change, Refusal},
    fields::Difference,
    lifecycle::{Event, Silence, Tallies},
    plan::Staged,
    record::Entry,
};

/// The server's handlers take up a changed CRD a moment after the write, and nothing tells when.
const SCHEMA_LAG: Duration = Duration::from_secs(3);
/// A raised quota counts once its controller has seen it, and a webhook may go by a cache.
const POLICY_LAG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Repairs {
    pub tallies: Tallies,
    /// Until then, a custom resource may be judged by its CRD as that was before our write, and a Pod by its `LimitRange`.
    schemas_settle: Option<Instant>,
    /// Until then, a quota or a policy may go by what was there before the revision's last write.
    policies_settle: Option<Instant>,
    silences: Vec<Silence>,
}

impl Repairs {
    /// Takes in a write, of which `entry` does not know yet. Returns the Event if it undid drift.
    pub fn note(&mut self, entry: &Entry, change: &Change) -> Option<Event> {
        if !entry.is_repaired_by_a_write() {
            if (entry.target.is_crd() || entry.id().is("", "LimitRange"))
                && !matches!(change, Change::Created)
            {
                self.schemas_settle = Some(Instant::now() + SCHEMA_LAG);
            }
            self.policies_settle = Some(Instant::now() + POLICY_LAG);
            return None;
        }
        // A Job that has ended is given its lifetime, which is no repair.
        let is_lifetime = |it: &Difference| {
            entry.finish.is_some() && it.path.names() == ["spec", "ttlSecondsAfterFinished"]
        };
        let differences = match change {
            Change::Created => &[][..],
            Change::Updated(differences) if !differences.iter().all(is_lifetime) => differences,
            _ => return None,
        };
        self.tallies.count(entry.id(), differences, Instant::now());
        Some(Event::repaired(entry.id(), differences))
    }

    /// A hook may have changed CRDs and policies just now.
    pub fn expect_lag(&mut self) {
        let now = Instant::now();
        (self.schemas_settle, self.policies_settle) = (Some(now + SCHEMA_LAG), Some(now + POLICY_LAG));
    }

    /// The objects of a new revision each get a try, and may need what it is about to write.
    pub fn begin_revision(&mut self) {
        self.silences.clear();
        self.policies_settle = Some(Instant::now() + POLICY_LAG);
    }

    /// Whether the server may refuse only because it has not yet taken up an earlier write.
    pub fn may_be_early(&self, refusal: &Refusal, id: &ObjectId) -> bool {
        let lasts = |until: Option<Instant>| until.is_some_and(|until| Instant::now() < until);
        let is_stopped =
            refusal.error().is_some_and(|it| it.is_denied() || (it.is_forbidden() && !it.is_unauthorized()));
        let is_of_schema = refusal.is_invalid() && (!is_builtin(&id.group) || id.is("", "Pod"));
        (is_of_schema && lasts(self.schemas_settle)) || (is_stopped && lasts(self.policies_settle))
    }

    pub fn is_silenced(&self, id: &ObjectId) -> bool {
        self.silences.iter().any(|silence| silence.holds(id))
    }

    /// Notes that an object was refused because a webhook does not answer. False if that is not the plan's own.
    pub fn silence(&mut self, webhook: &str, id: &ObjectId, refusal: &Problem, staged: &Staged) -> bool {
        if self.silences.iter().all(|silence| silence.webhook != webhook) {
            let Some(registration) = staged.registration_of(webhook) else { return false };
            let (id, servers) = (registration.target.id.clone(), staged.servers_of(registration));
            self.silences.push(Silence::new(id, webhook, servers, refusal.clone(), Instant::now()));
        }
        self.silences
            .iter_mut()
            .filter(|it| it.webhook == webhook)
            .for_each(|it| it.add(id, refusal.clone()));
        true
    }

    /// Lets the objects that are worth another try be written in this pass. Returns whether there are any.
    pub fn release_silenced(&mut self, work: &Work) -> bool {
        let release =
            |silence: &mut Silence| silence.release(work.journal, observed(work.applier), Instant::now());
        self.silences.iter_mut().map(release).filter(|has_released| *has_released).count() > 0
    }

    /// Reports each webhook that is still silent, once. One that has let an object pass is silent no more.
    pub fn conclude_silences(&mut self, Work { journal, applier, progress }: &mut Work, is_probing: bool) {
        let before = self.silences.len();
        self.silences.retain(Silence::lasts);
        if is_probing && self.silences.len() < before {
            progress.look_again_at(Instant::now());
        }
        for silence in &mut self.silences {
            let (problem, due) =
                silence.conclude(journal, observed(*applier), applier.controls.timeout(), Instant::now());
            progress.look_again_at(due);
            // Several webhooks of one server are one matter.
            if progress.problems.iter().all(|other| other.reason() != problem.reason()) {
                progress.problems.push(problem);
            }
        }
    }
}
