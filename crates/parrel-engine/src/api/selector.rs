//! Label selectors.

use parrel_manifest::items;
use serde_json::Value;

pub fn selects(selector: &Value, labels: &Value) -> bool {
    let satisfies = |requirement: &Value| {
        let value = &labels[requirement["key"].as_str().unwrap_or_default()];
        match requirement["operator"].as_str() {
            Some("In") => items(&requirement["values"]).contains(value),
            Some("NotIn") => !items(&requirement["values"]).contains(value),
            Some("Exists") => !value.is_null(),
            _ => value.is_null(),
        }
    };
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(satisfies)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectors_have_labels_and_expressions() {
        let selector = json!({"matchLabels": {"app": "a"}, "matchExpressions": [
            {"key": "tier", "operator": "In", "values": ["web"]},
            {"key": "canary", "operator": "DoesNotExist"},
        ]});
        assert!(selects(&selector, &json!({"app": "a", "tier": "web"})));
        for labels in [
            json!({"app": "b", "tier": "web"}),
            json!({"app": "a"}),
            json!({"app": "a", "tier": "web", "canary": ""}),
        ] {
            assert!(!selects(&selector, &labels), "{labels}");
        }
    }
}
