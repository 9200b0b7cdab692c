//! A record goes by its resource's name, so a later resource of that name finds it. This decides what it gets.

use super::Pass;
use crate::{Moment, Problem, names, record::Holder};

impl Pass {
    /// Remembered values pass to a resource that can reach what they open anyway, and to one restored with the
    /// records. A namespace that is made again under an old name gets none.
    pub(super) async fn inherit_record(&mut self) -> Result<(), Problem> {
        let holder = Holder { resource: self.resource.uid.clone(), home: self.engine.namespace_uid.clone() };
        let earlier = std::mem::replace(&mut self.record.holder, holder.clone());
        if earlier.resource == holder.resource {
            return Ok(());
        }
        (self.record.orphaned, self.record.has_witness) = (false, false);
        self.record.controls.clear();
        if self.record.hook_run(Moment::is_of_uninstall).is_some() {
            // It was cut off half uninstalled, so its revision no longer says what is there.
            self.record.forget_revisions();
        }
        let is_restored = earlier.home != holder.home && !earlier.home.is_empty() && !holder.home.is_empty();
        if !self.record.holds_secrets() {
            return Ok(());
        }
        if !is_restored && !self.data_survives().await? {
            // Its plans hold the same secrets, and a rollback would apply one.
            self.record.forget_revisions();
            self.record.remembered.clear();
            (self.record.bequest, self.record.proposal, self.record.rejected) = Default::default();
        }
        self.record_changed();
        Ok(())
    }

    /// Labels can be forged. A UID cannot, nor the digest of a Secret by someone who never saw it.
    async fn data_survives(&self) -> Result<bool, Problem> {
        for entry in
            self.record.inventory.iter().filter(|entry| entry.target.keep || entry.id().is("", "Secret"))
        {
            let Some(live) = self.read(&entry.target).await.map_err(|error| error.problem(entry.id()))?
            else {
                continue;
            };
            let metadata = &live["metadata"];
            let is_same =
                entry.id().namespace.is_some() && entry.uid().is_some_and(|uid| metadata["uid"] == uid);
            let is_copy = entry.id().is("", "Secret")
                && metadata["annotations"][names::CONTENT] == entry.target.content.to_string();
            if is_same || is_copy {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
