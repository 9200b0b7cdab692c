//! `spec.config`

use super::{Release, merge, no_such};
use crate::knative::spec::Spec;

pub fn merge_config(release: &mut Release, spec: &Spec) {
    let names: Vec<_> = release.of_kind("ConfigMap").map(|map| map.name().to_owned()).collect();
    for (key, entries) in &spec.config {
        let (field, long) = (format!("spec.config.{key}"), format!("config-{key}"));
        let name = if names.contains(key) { key } else { &long };
        if name == &long && spec.config.contains_key(&long) {
            release.warnings.push(format!("{field} has no effect, because spec.config.{long} is given too"));
        } else if let Some(map) = release.named("ConfigMap", name) {
            merge(map.body_mut(), &["data"], entries);
        } else {
            let meant = if key.starts_with("config-") { key } else { &long };
            release.warnings.push(no_such(&field, "ConfigMap", meant, &names));
        }
    }
    if let Some(features) = release.named("ConfigMap", "config-features").filter(|_| spec.has_guard()) {
        features.set(&["data", "queueproxy.mount-podinfo"], "allowed".into());
    }
}
