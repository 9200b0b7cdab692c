//! One pass over one resource.
//!
//! A pass does what can be done now and ends; it never waits for a rollout. It may be cut off after any request,
//! because each step starts from the record and the cluster, and a pass that finds nothing to do sends nothing.

mod approval;
mod arrival;
mod backoff;
mod check;
mod checked;
mod claims;
mod converge;
mod deadlock;
mod decide;
mod definition;
mod dependencies;
mod events;
mod hooks;
mod inherit;
mod job;
mod object;
mod planning;
mod preview;
mod rebuild;
mod remove;
mod report;
mod reservations;
mod resource;
mod restart;
mod retention;
mod rivals;
mod rollback;
mod settle;
mod stored_data;
mod supersede;
mod tally;
mod tenant;
mod uninstall;
mod verdict;
mod witness;
mod world;
mod write;

use std::sync::Arc;

use backoff::Backoff;
pub use dependencies::Dependencies;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use jiff::Timestamp;
use parrel_manifest::{Object, ObjectId};
pub use preview::Reader;
pub use reservations::Reservations;
pub use resource::Snapshot;
use tokio::{sync::OnceCell, time::Instant};

use crate::{
    AnyKind, Problem,
    cluster::{Client, Discovery},
    digest::Digest,
    kind::Controls,
    metrics::Counted,
    observe::{ObjectWatch, Observer, PodWatch, Unhealthy},
    owner::Owner,
    plan::Staged,
    record::{Packed, Record, Store},
};

/// How many requests one resource has in flight. The client's own bound is higher, so one resource cannot fill it.
const CONCURRENCY: usize = 8;

/// A revision with more objects shows in status before it is applied.
const QUICKLY_APPLIED: usize = 200;

/// What all passes share.
pub struct Engine {
    pub namespace: String,
    /// Empty if we may not read it.
    pub namespace_uid: Box<str>,
    pub discovery: Arc<Discovery>,
    pub observer: Observer,
    pub store: Store,
    pub reservations: Reservations,
    pub dependencies: Dependencies,
}

/// What is carried from one pass to the next. All of it can be lost.
#[derive(Default)]
pub struct Memory {
    uid: Box<str>,
    record: Option<Record>,
    controls: Controls,
    /// The witness could not be made, and is not tried again until a restart.
    lacks_witness: bool,
    /// The inputs for which `refusal` is the answer.
    decided: Option<Digest>,
    /// Why those inputs did not become a revision.
    refusal: Option<Problem>,
    /// What waits for approval, if that is the refusal.
    pending: Option<Box<crate::status::Pending>>,
    /// The current revision's plan, only while it is being applied.
    plan: Option<Arc<Staged>>,
    watches: Vec<ObjectWatch>,
    pods: Vec<PodWatch>,
    questions: world::Questions,
    tallies: tally::Tallies,
    decide_again: Backoff,
    apply_again: Backoff,
    /// When the pending revision has had its time.
    deadline: Option<Instant>,
    /// The content of the hook that is waited for, and since when.
    hook_since: Option<(Digest, Instant)>,
    /// The digest of the restarts that have been made.
    restarted: Option<Digest>,
    /// When the plan said that it would differ.
    plan_expires: Option<Timestamp>,
    /// Until then a custom resource may be judged by the schema that its CRD had before our write.
    schemas_settle: Option<Instant>,
    unready_since: Option<Instant>,
    reported: Option<(Instant, Counted)>,
}

impl Memory {
    /// What its last healthy revision defined. Nothing while the record is in doubt.
    pub fn definition(&self) -> Option<&serde_json::Value> {
        self.record.as_ref()?.last_healthy()?.about.definition.as_ref()
    }

    pub fn facts_changed(&mut self) {
        self.decided = None;
    }
}

pub struct Passed {
    pub memory: Box<Memory>,
    /// The resource as our last write to it left it.
    pub resource: Arc<Snapshot>,
    /// When to look again if nothing wakes it before.
    pub again: Option<Instant>,
}

struct Pass {
    engine: Arc<Engine>,
    /// For the resource itself, its record and its Events.
    client: Client,
    /// For its objects and its facts.
    actor: Client,
    is_preview: bool,
    /// For a preview: objects that would be applied together with the resource.
    given: Arc<[Object]>,
    is_home_going: OnceCell<bool>,
    kind: AnyKind,
    resource: Arc<Snapshot>,
    owner: Owner,
    record: Record,
    memory: Box<Memory>,
    sync: RecordSync,
    checked: checked::Checked,
    /// What went wrong with objects in this pass.
    problems: Vec<Problem>,
    /// Drift that the server would not let us undo. It is not the revision's fault.
    unrepaired: Vec<Problem>,
    /// Objects that we deleted and that are still there, and why.
    lingering: Vec<crate::status::Unready>,
    running_hook: Option<(ObjectId, Unhealthy)>,
    again: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RecordSync {
    Saved,
    /// It holds something that a restart must not lose.
    Changed,
    /// A write failed, so nothing more may be done until it has been read again.
    Unknown,
}

pub async fn reconcile(
    engine: Arc<Engine>,
    client: Client,
    kind: AnyKind,
    resource: Arc<Snapshot>,
    mut memory: Box<Memory>,
) -> Passed {
    let began = Instant::now();
    if memory.uid != resource.uid {
        *memory = Memory { uid: resource.uid.clone(), ..Memory::default() };
    }
    let mut pass = Pass::new(engine, client, kind, resource, memory);
    Box::pin(pass.run()).await;
    pass.client.metrics().count_reconcile(pass.kind.api().kind(), began.elapsed());
    let Pass { mut memory, record, resource, sync, again, .. } = pass;
    memory.record = (sync != RecordSync::Unknown).then_some(record);
    Passed { memory, resource, again }
}

impl Pass {
    fn new(
        engine: Arc<Engine>,
        client: Client,
        kind: AnyKind,
        resource: Arc<Snapshot>,
        memory: Box<Memory>,
    ) -> Self {
        let actor = resource.account.as_ref().map_or_else(|| client.clone(), |it| client.impersonating(it));
        Self {
            record: Record::new(resource.id.clone()),
            owner: resource.owner,
            actor: actor.keeping_warnings(),
            is_preview: false,
            given: Arc::default(),
            is_home_going: OnceCell::new(),
            engine,
            client,
            kind,
            resource,
            memory,
            sync: RecordSync::Saved,
            checked: checked::Checked::default(),
            problems: Vec::new(),
            unrepaired: Vec::new(),
            lingering: Vec::new(),
            running_hook: None,
            again: None,
        }
    }

    async fn run(&mut self) {
        let outcome = match self.open_record().await {
            Ok(()) if self.resource.deleting => self.uninstall().await,
            Ok(()) => self.advance().await,
            Err(problem) => {
                self.sync = RecordSync::Unknown;
                Err(problem)
            }
        };
        self.problems.extend(outcome.err());
        self.problems.append(&mut self.unrepaired);
        if self.sync == RecordSync::Changed {
            let saved = self.save(None).await;
            self.problems.extend(saved.err());
        }
        if let Err(problem) = self.report().await {
            tracing::warn!(resource = %self.resource.id, %problem, "status could not be written");
            self.problems.push(problem);
        }
        let retry = self.problems.iter().map(Problem::retry).min();
        let due = [self.memory.apply_again.after(retry), self.memory.decide_again.due()];
        due.into_iter().flatten().for_each(|due| self.look_again_at(due));
    }

    async fn open_record(&mut self) -> Result<(), Problem> {
        if let Some(record) = self.memory.record.take() {
            self.record = record;
            return Ok(());
        }
        self.memory.plan = None;
        self.memory.decided = self.memory.decided.filter(|_| self.memory.refusal.is_some());
        let installed = self.resource.has_finalizer();
        self.record = self.engine.store.load(&self.client, &self.resource.id, installed).await?;
        // Objects with our label can also be an earlier namesake's orphans, so it takes a revision in status too.
        if installed && self.record.inventory.is_empty() && self.resource.status()["revision"].is_number() {
            self.record.inventory = self.rebuild_inventory().await?;
        }
        self.inherit_record().await
    }

    async fn advance(&mut self) -> Result<(), Problem> {
        loop {
            let reserved = self.decide().await;
            if self.sync == RecordSync::Unknown {
                return Ok(());
            }
            if self.record.current().is_some() && self.resource.has_finalizer() {
                let added = self.add_witness().await;
                self.unrepaired.extend(added.err());
            }
            if self.memory.controls.suspend {
                (self.memory.deadline, self.memory.hook_since) = (None, None);
                return self.watch_inventory().await;
            }
            if reserved.is_some() && self.record.inventory.len() > QUICKLY_APPLIED {
                // The report at the end of the pass makes up for one that fails.
                let _ = self.report().await;
            }
            self.converge().await?;
            if self.settle().await? == settle::Next::Wait {
                self.restart_workloads().await;
                return self.hooks_on_request().await;
            }
            self.running_hook = None;
            self.problems.clear();
            self.unrepaired.clear();
        }
    }

    async fn save(&mut self, plan: Option<&Packed>) -> Result<(), Problem> {
        let saved = self.engine.store.save(&self.client, &mut self.record, plan).await;
        self.sync = if saved.is_ok() { RecordSync::Saved } else { RecordSync::Unknown };
        saved
    }

    fn record_changed(&mut self) {
        if self.sync == RecordSync::Saved {
            self.sync = RecordSync::Changed;
        }
    }

    fn look_again_at(&mut self, when: Instant) {
        self.again = Some(self.again.map_or(when, |again| again.min(when)));
    }
}

/// The results, in order, with a bounded number under way at once. A future is large, so each is made in its turn.
fn concurrently<'a, F>(work: impl Iterator<Item = F> + Send + 'a) -> BoxFuture<'a, Vec<F::Output>>
where
    F: Future<Output: Send> + Send + 'a,
{
    let numbered = work.enumerate().map(|(index, work)| work.map(move |result| (index, result)));
    let results = stream::iter(numbered).buffer_unordered(CONCURRENCY).collect();
    Box::pin(results.map(|mut results: Vec<_>| {
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }))
}
