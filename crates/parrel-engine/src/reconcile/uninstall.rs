//! What happens when the resource is deleted. It needs only the record: not the source, nor a valid spec.

use super::{Pass, RecordSync, events::Event, hooks::Uninstalling, remove::kept_events, resource::Finalizer};
use crate::{
    Moment, Problem,
    cluster::{Detail, Endpoint},
    kind::{DeletionPolicy, Hooks},
    problem::first_few,
    record::{Entry, Role},
};

impl Pass {
    pub(super) async fn uninstall(&mut self) -> Result<(), Problem> {
        (self.memory.refusal, self.memory.pending) = (None, None);
        self.memory.decide_again.after(None);
        if !self.resource.has_finalizer() {
            return self.set_finalizer(Finalizer::Release).await;
        }
        self.release_defined().await?;
        // A deletion policy that cannot be read may have meant `Orphan`, so this waits for it to be put right.
        self.memory.controls = self.kind.controls(&self.resource.input())?;
        if self.is_kind_going().await? {
            // The record stays whole, so that the same resource goes on where it stopped when Parrel is back.
            self.emit(vec![Event::normal("Orphaned", "left every object running")]).await;
            return self.set_finalizer(Finalizer::Release).await;
        }
        if self.record.orphaned || self.is_orphaning().await? {
            return self.orphan().await;
        }

        self.lingering = self.installed_dependants();
        if !self.lingering.is_empty() {
            return Ok(());
        }
        let is_home_going = self.is_home_going().await;
        if is_home_going {
            self.memory.controls.hooks = Hooks::Skip;
        }

        // The hooks that follow need their namespace, and may need what earlier hooks left.
        let is_over = self.hooks_of_uninstall(Moment::PreDelete).await? == Uninstalling::GoOn
            && self.remove_all(Role::Wanted, |entry| !entry.id().is("", "Namespace")).await?
            && self.hooks_of_uninstall(Moment::PostDelete).await? == Uninstalling::GoOn
            && self.remove_all(Role::Hook, |_| true).await?;
        let is_forbidden = self.problems.iter().any(|problem| problem.reason() == "Refused");
        if is_home_going && is_forbidden {
            self.abandon_leftovers().await;
        } else if !is_over {
            return Ok(());
        }
        let kept: Vec<_> = self.record.with_role(Role::Kept).map(|entry| entry.id().clone()).collect();
        let but = if kept.is_empty() { String::new() } else { format!(" but {}", first_few(&kept, 3, ", ")) };
        let mut events = kept_events(&kept);
        events.push(Event::normal("Uninstalled", format!("removed every object{but}")));
        self.emit(events).await;
        self.record.retire();
        self.sync = RecordSync::Saved;
        if self.record.is_worth_keeping() {
            self.save(None).await?;
        } else {
            self.engine.store.delete(&self.client, self.owner).await?;
        }
        self.set_finalizer(Finalizer::Release).await
    }

    /// Gives up the objects with this role, and removes the leftovers that `picks` picks. Returns whether they are gone.
    async fn remove_all(&mut self, role: Role, picks: fn(&Entry) -> bool) -> Result<bool, Problem> {
        let sync = self.sync;
        self.record.inventory.retain(|entry| entry.role != Role::Borrowed);
        for entry in self.record.inventory.iter_mut().filter(|entry| entry.role == role) {
            entry.role = Role::Leftover;
        }
        let sorted = self.set_aside().await;
        if sorted.is_ok() {
            self.remove_leftovers(picks).await;
        }
        // The stored inventory is a superset of what is left, which is all that a restart needs.
        self.sync = sync;
        sorted.map(|_| !self.record.with_role(Role::Leftover).any(picks))
    }

    async fn is_orphaning(&self) -> Result<bool, Problem> {
        let policy = self.memory.controls.deletion_policy;
        // What a failed adoption touched ran before Parrel came, and the other tool still counts on it.
        let is_not_ours = policy == DeletionPolicy::Delete && self.record.is_adopting();
        Ok(self.resource.orphaning
            || policy == DeletionPolicy::Orphan
            || is_not_ours
            || self.is_witness_orphaned().await?)
    }

    /// Deleting a CRD deletes its resources, and whoever does that is removing Parrel, not their software.
    async fn is_kind_going(&self) -> Result<bool, Problem> {
        let name = self.kind.api().crd_name();
        let crd = self.client.get(&Endpoint::crds().join(&name), Detail::Metadata).await;
        let crd = crd.map_err(|error| error.problem(format!("CustomResourceDefinition {name}")))?;
        Ok(crd.is_none_or(|crd| crd["metadata"]["deletionTimestamp"].is_string()))
    }

    /// The decision is recorded first and the record goes last, because the sign of `--cascade=orphan` does not last.
    async fn orphan(&mut self) -> Result<(), Problem> {
        if !self.record.orphaned {
            self.record.orphaned = true;
            self.record.retire();
            self.save(None).await?;
        }
        self.emit(vec![Event::normal("Orphaned", "left every object running")]).await;
        if let Err(error) = self.delete_witness().await {
            tracing::debug!(resource = %self.resource.id, %error, "its Lease could not be deleted");
        }
        self.set_finalizer(Finalizer::Release).await?;
        if self.record.is_worth_keeping() {
            return Ok(());
        }
        self.engine.store.delete(&self.client, self.owner).await
    }
}
