//! What a plan may know besides its resource.

use parrel_manifest::{Object, ObjectId, split_api_version};

use crate::{Problem, cluster::Served};

/// The cluster, or what stands in for it. The live one remembers each question and watches for a new answer.
pub trait World {
    fn served(&self, group: &str, kind: &str) -> Result<Option<Served>, Problem>;

    /// As [`Self::served`], for a kind that a plan has objects of. Only a missing one is worth watching for.
    fn needed(&self, api_version: &str, kind: &str) -> Result<Option<Served>, Problem>;

    fn object(&self, api_version: &str, id: &ObjectId) -> Result<Option<Object>, Problem>;
}

/// What the record tells a plan.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub reached: Option<String>,
}

/// The facts that a plan may ask for. The plan is made again whenever an answer changes.
pub struct Context<'a> {
    pub(super) world: &'a dyn World,
    pub(super) history: History,
}

impl Context<'_> {
    /// Whether the cluster serves this kind at this version.
    pub fn serves(&self, api_version: &str, kind: &str) -> Result<bool, Problem> {
        let (group, version) = split_api_version(api_version);
        Ok(self.world.served(group, kind)?.is_some_and(|served| served.has_version(version)))
    }

    /// A live object, if it exists.
    pub fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Object>, Problem> {
        let (group, _) = split_api_version(api_version);
        self.world.object(api_version, &ObjectId::new(group, kind, namespace, name))
    }

    /// The [version](crate::Plan::set_version) of the last revision that became healthy.
    pub fn reached(&self) -> Option<&str> {
        self.history.reached.as_deref()
    }
}
