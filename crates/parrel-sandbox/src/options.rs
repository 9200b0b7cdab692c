//! How a sandbox differs from the default.

use crate::Binaries;

/// Choices for [`Sandbox::start_with`](crate::Sandbox::start_with).
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) binaries: Option<Binaries>,
    pub(crate) api_server_flags: Vec<String>,
    pub(crate) idle_controllers: Vec<String>,
}

impl Options {
    /// Runs these programs rather than those that [`Binaries::resolve`] finds.
    pub fn binaries(mut self, binaries: Binaries) -> Self {
        self.binaries = Some(binaries);
        self
    }

    /// Adds a flag, written `--name=value`, after the sandbox's own.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.api_server_flags.push(flag.into());
        self
    }

    /// Stores webhook configurations but never calls them, since no simulated Pod can answer.
    pub fn without_admission_webhooks(self) -> Self {
        self.api_server_flag(
            "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
        )
    }

    /// Serves watches straight from etcd, so that [`compact`](crate::Sandbox::compact) needs no restart.
    pub fn without_watch_cache(self) -> Self {
        self.api_server_flag("--watch-cache=false")
    }

    /// Leaves out one of the controller manager's controllers, such as `deployment`.
    pub fn without_controller(mut self, name: impl Into<String>) -> Self {
        self.idle_controllers.push(name.into());
        self
    }

    pub(crate) fn has_watch_cache(&self) -> bool {
        let mut values = self.api_server_flags.iter().filter_map(|flag| flag.strip_prefix("--watch-cache="));
        values.next_back() != Some("false")
    }
}
