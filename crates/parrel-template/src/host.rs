//! All that a template can know of the world.

use jiff::Timestamp;

use crate::Failure;

/// The clock, the cluster, and the memory of generated values. The defaults are those of `helm template`.
pub trait Host {
    /// The time.
    fn now(&mut self) -> Timestamp {
        Timestamp::now()
    }

    /// Every function whose result is not fixed by its arguments comes through here, so that a host can record the
    /// result and give it again. `call` is the function's name and the arguments that shape the result; `place`
    /// names the templates that led to it. `fits` says whether a value from elsewhere would do for these arguments,
    /// such as whether a hash is one of this password.
    fn generated(
        &mut self,
        call: &str,
        place: &str,
        fits: &dyn Fn(&serde_json::Value) -> bool,
        generate: &mut dyn FnMut() -> Result<serde_json::Value, Failure>,
    ) -> Result<serde_json::Value, Failure> {
        let _ = (call, place, fits);
        generate()
    }

    /// A live object, or with an empty `name` a list of them.
    fn lookup(
        &mut self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<serde_json::Value>, Failure> {
        let _ = (api_version, kind, namespace, name);
        Ok(None)
    }

    /// Whether `group/version` or `group/version/Kind` is served. Each `.Capabilities.APIVersions.Has` calls it.
    fn has_api(&mut self, api: &str) -> Result<bool, Failure> {
        let _ = api;
        Ok(false)
    }

    /// What `.Capabilities.APIVersions` lists. A render calls it at most once, and not for `Has`.
    fn listed_apis(&mut self) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }
}
