//! How far the hooks of one moment have come.

use serde::{Deserialize, Serialize};

use crate::{Moment, Problem, digest::Digest, plan::Target};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookRun {
    pub moment: Moment,
    /// Tells this run's objects from those that an earlier one left.
    pub seed: u64,
    /// The revision whose hooks these are.
    pub revision: u32,
    #[serde(rename = "step")]
    pub phase: HookPhase,
    /// How many hooks have succeeded, in their order.
    pub passed: usize,
    /// Why the next hook failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Problem>,
    /// The digest of the hooks, where a later revision with the same ones may take the run over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Digest>,
    /// The annotation's value that asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookPhase {
    Due,
    Running,
    /// The outcome is stored, so the objects that show it may go.
    Clearing,
    Over,
}

impl HookRun {
    /// A run that has not begun. It gets its seed when it does.
    pub fn due(moment: Moment, revision: u32, request: Option<String>) -> Self {
        Self {
            moment,
            seed: 0,
            revision,
            phase: HookPhase::Due,
            passed: 0,
            failure: None,
            hooks: None,
            request,
        }
    }

    /// What the content annotation of a hook's object says in this run.
    pub fn content(&self, hook: &Target) -> Digest {
        Digest::of(&(hook.content, self.seed))
    }

    pub fn is_over(&self) -> bool {
        self.phase == HookPhase::Over
    }

    pub fn holds_up_revision(&self) -> bool {
        self.moment != Moment::Test && !self.has_succeeded()
    }

    pub fn has_succeeded(&self) -> bool {
        self.is_over() && self.failure.is_none()
    }
}
