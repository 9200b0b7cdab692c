//! Puts the `health` control's rules on the objects that they are for.

use parrel_manifest::Object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::{Problem, health, names};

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

impl Plan {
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
