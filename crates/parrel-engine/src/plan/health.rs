//! The controls `health` and `healthChecks`, as they bear on a plan.

use parrel_manifest::{Object, ObjectId, split_api_version};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Catalog, Plan, Staged};
use crate::{
    Problem,
    health::{self, Health},
    names,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HealthRule {
    /// Only objects of this API group.
    group: Option<String>,
    /// The objects' kind.
    kind: String,
    /// Only objects of this name.
    name: Option<String>,
    /// A CEL expression over `metadata`, `spec` and `status` that is true when the object is healthy.
    pub ready: String,
    /// A CEL expression that is true when the object has failed, so that an upgrade need not wait for its timeout.
    pub failed: Option<String>,
}

impl HealthRule {
    pub fn is_for(&self, object: &Object) -> bool {
        self.kind == object.kind()
            && self.group.as_ref().is_none_or(|group| group == object.group())
            && self.name.as_ref().is_none_or(|name| name == object.name())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    /// Such as `apps/v1`.
    api_version: String,
    /// The object's kind.
    kind: String,
    /// The object's name.
    name: String,
    /// The default is the namespace of this resource's objects.
    namespace: Option<String>,
}

impl HealthCheck {
    pub fn is_for(&self, id: &ObjectId) -> bool {
        id.is(split_api_version(&self.api_version).0, &self.kind)
            && id.name == self.name
            && (self.namespace.is_none() || id.namespace.is_none() || self.namespace == id.namespace)
    }

    /// Why someone else's object keeps the resource from being ready.
    fn objection(&self, namespace: &str, world: &dyn Catalog) -> Result<Option<Problem>, Problem> {
        let (Self { api_version, kind, name, .. }, group) = (self, split_api_version(&self.api_version).0);
        let is_namespaced = world.needed(api_version, kind)?.is_none_or(|served| served.namespaced);
        let namespace = is_namespaced.then(|| self.namespace.as_deref().unwrap_or(namespace));
        let id = ObjectId::new(group, kind, namespace, name);
        let failed = |cause: &str| Problem::new("HealthCheckFailed", format!("{id}: {cause}"));
        Ok(match world.object(api_version, &id)?.map(|live| health::health(group, kind, live.body())) {
            None => Some(failed("it does not exist").retry_soon()),
            Some(Health::Waiting(cause)) => Some(failed(&cause).retry_soon()),
            Some(Health::Failed(cause)) => Some(failed(&cause)),
            Some(Health::Healthy) => None,
        })
    }
}

impl Staged {
    /// The checks on the plan's own objects are left to the rollout, which knows whether they are up to date.
    pub fn hold_for(
        &mut self,
        checks: &[HealthCheck],
        namespace: &str,
        world: &dyn Catalog,
    ) -> Result<(), Problem> {
        let mut objections = Vec::new();
        for (index, check) in checks.iter().enumerate() {
            if !self.objects.iter().any(|planned| check.is_for(&planned.target.id)) {
                let named = |it: Problem| it.reworded(|cause| format!("healthChecks[{index}]: {cause}"));
                objections.extend(check.objection(namespace, world).map_err(named)?);
            }
        }
        self.about.hold = self.about.hold.take().or_else(|| Problem::gravest(&objections));
        Ok(())
    }
}

impl Plan {
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(crate) fn add_health_rules(&mut self, rules: &[HealthRule]) -> Result<(), Problem> {
        for (index, rule) in rules.iter().enumerate() {
            let mut chosen =
                self.objects.iter_mut().map(|(_, object)| object).filter(|it| rule.is_for(it)).peekable();
            if chosen.peek().is_none() {
                self.about.warnings.push(format!("health[{index}]: there is no such object"));
            }
            for object in chosen {
                object.set_annotation(names::READY_WHEN, &rule.ready);
                rule.failed.iter().for_each(|failed| object.set_annotation(names::FAILED_WHEN, failed));
            }
        }
        for (_, object) in &self.objects {
            for key in [names::READY_WHEN, names::FAILED_WHEN] {
                let Some(source) = object.annotation(key) else { continue };
                let refused = |cause| Problem::invalid_manifest(format!("{}: {key}: {cause}", object.id()));
                health::compile(source).map_err(refused)?;
                if !health::needs_status(object.group(), object.kind()) {
                    return Err(refused("health rules are for custom objects and workloads".into()));
                }
            }
        }
        Ok(())
    }
}
