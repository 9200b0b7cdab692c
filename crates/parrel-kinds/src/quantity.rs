//! A quantity in a spec.

use std::borrow::Cow;

use parrel_engine::Problem;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A quantity as it was written: text, or a number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Quantity(Value);

impl Quantity {
    pub fn text(&self) -> String {
        self.0.as_str().map_or_else(|| self.0.to_string(), Into::into)
    }

    /// Its size in base units, near enough to compare. `field` is named if it is no quantity, or is negative.
    pub fn amount(&self, field: &str) -> Result<f64, Problem> {
        match parrel_manifest::quantity(&self.0) {
            Some(amount) if amount >= 0.0 => Ok(amount),
            Some(_) => Err(Problem::invalid(field, "must not be negative")),
            None => Err(Problem::invalid(
                field,
                format!("{} is not a quantity such as 100m, 64Mi or 2Gi", self.0),
            )),
        }
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}
