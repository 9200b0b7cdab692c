//! Kubernetes quantities, such as `100m` or `64Mi`.

use std::borrow::Cow;

use parrel_engine::Problem;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const SUFFIXES: [(&str, f64); 16] = [
    ("", 1.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
    ("Ki", 1024.0),
    ("Mi", 1024.0 * 1024.0),
    ("Gi", 1024.0 * 1024.0 * 1024.0),
    ("Ti", 1024.0 * 1024.0 * 1024.0 * 1024.0),
    ("Pi", 1024.0 * 1024.0 * 1024.0 * 1024.0 * 1024.0),
    ("Ei", 1024.0 * 1024.0 * 1024.0 * 1024.0 * 1024.0 * 1024.0),
];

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
        let text = self.text();
        let (number, suffix) = text
            .split_at(text.find(|c: char| !c.is_ascii_digit() && !"+-.".contains(c)).unwrap_or(text.len()));
        let exponent = || Some(10f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?));
        let scale =
            SUFFIXES.iter().find(|(name, _)| *name == suffix).map(|(_, scale)| *scale).or_else(exponent);
        match (number.parse::<f64>(), scale) {
            (Ok(number), Some(scale)) if number >= 0.0 => Ok(number * scale),
            (Ok(_), Some(_)) => Err(Problem::invalid(field, "must not be negative")),
            _ => {
                Err(Problem::invalid(field, format!("{text:?} is not a quantity such as 100m, 64Mi or 2Gi")))
            }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn amounts_follow_the_suffix() {
        for (written, amount) in [
            (json!("1.5Ki"), 1536.0),
            (json!("250m"), 0.25),
            (json!(2), 2.0),
            (json!("1e3"), 1e3),
            (json!("1E"), 1e18),
        ] {
            assert!(
                (Quantity(written.clone()).amount("f").unwrap() / amount - 1.0).abs() < 1e-9,
                "{written}"
            );
        }
        for written in [json!("2GB"), json!("Gi"), json!("-1"), json!("2 Gi"), json!(true), json!("")] {
            assert!(
                Quantity(written.clone())
                    .amount("spec.size")
                    .unwrap_err()
                    .message()
                    .starts_with("spec.size: "),
                "{written}"
            );
        }
    }
}
