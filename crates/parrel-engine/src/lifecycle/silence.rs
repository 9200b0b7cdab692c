//! One of the resource's own webhooks does not answer, so the objects that it guards cannot be written.
//!
//! Parrel does not weaken a webhook. It tries one object now and then, and says what a person can do once the webhook's
//! server is not going to come up by itself.

use std::time::{Duration, Instant};

use parrel_manifest::ObjectId;

use super::{Observed, patience};
use crate::{
    Problem,
    observation::Unhealthy,
    problem::first_few,
    record::{Entry, Record},
    retry::Backoff,
};

#[derive(Debug)]
pub struct Silence {
    registration: ObjectId,
    pub webhook: String,
    servers: Vec<ObjectId>,
    /// The API server's last refusal.
    refusal: Problem,
    objects: Vec<ObjectId>,
    /// Objects have been let go, and none has been refused again.
    is_in_doubt: bool,
    since: Instant,
    retry: Backoff,
    /// Whether the registration was there at the last try, and how many servers were down.
    circumstances: (bool, usize),
}

impl Silence {
    pub fn new(
        registration: ObjectId,
        webhook: &str,
        servers: Vec<ObjectId>,
        refusal: Problem,
        now: Instant,
    ) -> Self {
        let (objects, retry, circumstances) = Default::default();
        Self {
            registration,
            webhook: webhook.into(),
            servers,
            refusal,
            objects,
            is_in_doubt: false,
            since: now,
            retry,
            circumstances,
        }
    }

    pub fn add(&mut self, id: &ObjectId, refusal: Problem) {
        (self.refusal, self.is_in_doubt) = (refusal, false);
        if !self.holds(id) {
            self.objects.insert(0, id.clone());
        }
    }

    /// Whether the object is not worth a try in this pass.
    pub fn holds(&self, id: &ObjectId) -> bool {
        self.objects.contains(id)
    }

    /// Lets go of all the objects if something has changed, or of one if its time has come. Those that are refused
    /// again are added again. Returns whether it let go of any.
    pub fn release(&mut self, record: &Record, observed: Observed, now: Instant) -> bool {
        let has_changed = self.circumstances != self.circumstances(record, observed);
        if has_changed {
            (self.objects, self.retry) = Default::default();
        }
        self.is_in_doubt = has_changed || (self.retry.is_due(now) && self.objects.pop().is_some());
        self.is_in_doubt
    }

    /// Whether the webhook is still silent, as far as this pass has shown.
    pub fn lasts(&self) -> bool {
        !self.is_in_doubt
    }

    /// What to say at the end of a pass, and when to try again.
    pub fn conclude(
        &mut self,
        record: &Record,
        observed: Observed,
        timeout: Duration,
        now: Instant,
    ) -> (Problem, Option<Instant>) {
        let problem = self.problem(record, observed, now - self.since >= patience::long(timeout));
        self.circumstances = self.circumstances(record, observed);
        self.retry.after(Some(problem.retry()), now);
        (problem, self.retry.due())
    }

    fn down<'r>(&self, record: &'r Record, observed: Observed) -> Vec<(&'r Entry, Unhealthy)> {
        observed.unhealthy(record).filter(|(entry, _)| self.servers.contains(entry.id())).collect()
    }

    fn circumstances(&self, record: &Record, observed: Observed) -> (bool, usize) {
        (!observed.is_gone(&self.registration), self.down(record, observed).len())
    }

    fn problem(&self, record: &Record, observed: Observed, has_lasted: bool) -> Problem {
        let (down, Self { registration, webhook, .. }) = (self.down(record, observed), self);
        let is_stuck = |(entry, unhealthy): &(&Entry, Unhealthy)| {
            let pods = observed.pods(entry.id(), unhealthy).unwrap_or_default();
            // While a rollout replaces a Pod that crashed, the new one may well start.
            unhealthy.failed || (!pods.is_empty() && pods.iter().all(|pod| !pod.is_alive()))
        };
        let mut objects: Vec<_> = self.objects.iter().collect();
        objects.sort();
        let (objects, servers) =
            (first_few(objects, 3, ", "), first_few(down.iter().map(|it| it.0.id()), 3, ", "));
        if down.is_empty() {
            self.refusal.clone()
        } else if has_lasted || down.iter().any(is_stuck) {
            let message = format!(
                "{objects} cannot be written while this resource's own webhook {webhook} is down, and {servers} may need \
                 it in order to start. If so, delete {registration}: it is put back once its server is healthy"
            );
            Problem::new("WebhookDeadlock", message).retry_slowly()
        } else {
            let message = format!("{objects} will be written when {servers} serves the webhook {webhook}");
            Problem::new("Progressing", message).retry_soon()
        }
    }
}
