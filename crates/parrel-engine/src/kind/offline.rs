//! What stands in for the cluster when there is none.

use std::time::SystemTime;

use parrel_manifest::{Object, ObjectId, split_api_version};
use serde_json::Value;

use super::World;
use crate::{
    Problem, Survey,
    api::{ApiResource, builtin},
    plan::Catalog,
};

/// Objects to treat as live when rendering with no cluster.
///
/// Kubernetes' own API groups count as served, and so does each kind whose CRD is among the facts.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    objects: Vec<Object>,
    time: Option<SystemTime>,
}

impl Facts {
    /// A cluster that holds these objects.
    pub fn new(objects: Vec<Object>) -> Self {
        Self { objects, time: None }
    }

    /// Stops its clock at `time`.
    pub fn at(self, time: SystemTime) -> Self {
        Self { time: Some(time), ..self }
    }

    fn defined(&self, group: &str, kind: &str) -> Option<ApiResource> {
        self.objects.iter().find_map(|object| ApiResource::by_crd(object, group, kind))
    }
}

impl Catalog for Facts {
    /// A kind that nothing defines may well be on the real cluster, so rendering goes on.
    fn needed(&self, api_version: &str, kind: &str) -> Result<Option<ApiResource>, Problem> {
        let (group, version) = split_api_version(api_version);
        Ok(self.defined(group, kind).or_else(|| Some(guess(group, kind, &[version]))))
    }

    fn object(&self, _: &str, id: &ObjectId) -> Result<Option<Object>, Problem> {
        Ok(self.objects.iter().find(|object| object.id() == *id).cloned())
    }
}

impl World for Facts {
    fn now(&self) -> SystemTime {
        self.time.unwrap_or_else(SystemTime::now)
    }

    fn served(&self, group: &str, kind: &str) -> Result<Option<ApiResource>, Problem> {
        let builtin = || builtin::is_builtin(group).then(|| guess(group, kind, &["v1", "v2"]));
        Ok(self.defined(group, kind).or_else(builtin))
    }

    fn objects(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Object>, Problem> {
        let of_kind = self.objects.iter().filter(|object| object.is(split_api_version(api_version).0, kind));
        Ok(of_kind.filter(|object| namespace.is_none() || object.namespace() == namespace).cloned().collect())
    }

    fn survey(&self, survey: &Survey) -> Result<Vec<Value>, Problem> {
        let objects = self.objects(survey.api_version, survey.kind, None)?;
        let mut summaries: Vec<_> =
            objects.iter().filter_map(|it| (survey.summarize)(&it.body()["metadata"])).collect();
        summaries.sort_by_cached_key(Value::to_string);
        summaries.dedup();
        Ok(summaries)
    }

    fn apis(&self, _: Option<&str>) -> Result<Option<Vec<String>>, Problem> {
        Ok(None)
    }

    fn version(&self) -> Result<Option<String>, Problem> {
        Ok(None)
    }
}

fn guess(group: &str, kind: &str, versions: &[&str]) -> ApiResource {
    ApiResource {
        plural: String::new(),
        namespaced: !builtin::is_cluster_scoped(group, kind),
        versions: versions.iter().map(|version| (*version).into()).collect(),
        listable: true,
        is_parrels: false,
    }
}
