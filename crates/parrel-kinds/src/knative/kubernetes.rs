//! The least Kubernetes that each release needs. On an older one its programs exit at once.

use parrel_sdk::{
    Problem,
    manifest::{Object, items},
};

use crate::versions::{Minor, NOT_ELIGIBLE, Version};

pub const VARIABLE: &str = "KUBERNETES_MIN_VERSION";
/// From which minor of Serving on, which minor of Kubernetes 1. Earlier ones run on every cluster that Parrel supports.
const LEAST: [(Minor, u32); 5] =
    [(Minor(1, 18), 31), (Minor(1, 19), 32), (Minor(1, 21), 33), (Minor(1, 22), 34), (Minor(1, 24), 35)];

fn least(serving: Minor) -> Minor {
    Minor(1, LEAST.iter().rfind(|(since, _)| *since <= serving).map_or(0, |(_, least)| *least))
}

/// A release's manifests do not say what it needs. One that is newer than the table may need one more for each minor.
pub fn surely_fits(serving: Minor, cluster: Minor) -> bool {
    let [.., (newest, _)] = LEAST;
    cluster >= Minor(1, least(serving).1.saturating_add(serving.1.saturating_sub(newest.1)))
}

/// Refuses a release that would not start, and returns a warning if it may not. `objects` may set the variable that
/// overrides what it needs.
pub fn check(serving: &Version, cluster: Minor, objects: &[Object]) -> Result<Option<String>, Problem> {
    let containers =
        objects.iter().flat_map(|it| items(&it.body()["spec"]["template"]["spec"]["containers"]));
    let variables =
        containers.flat_map(|container| items(&container["env"])).filter(|it| it["name"] == VARIABLE);
    // One that comes from a reference cannot be read here, and is taken to do.
    let given =
        variables.filter(|it| it["value"] != "").map(|it| it["value"].as_str().and_then(Minor::of)).max();
    let needed = given.map_or(least(serving.minor), |given| given.unwrap_or(cluster));
    if cluster < needed {
        let cure = if given.is_some() {
            format!("that is what {VARIABLE} says")
        } else {
            format!("choose an older release, upgrade the cluster, or lower the limit with {VARIABLE}")
        };
        let message = format!(
            "spec.version: Serving {serving} exits on Kubernetes before {needed}, and this cluster has {cluster}; {cure}"
        );
        return Err(Problem::new(NOT_ELIGIBLE, message).retry_slowly());
    }
    Ok((given.is_none() && !surely_fits(serving.minor, cluster)).then(|| {
        format!(
            "Serving {serving} is newer than Parrel knows, and may need a newer Kubernetes than {cluster}"
        )
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_release_that_would_exit_is_refused_unless_its_variable_says_otherwise() {
        for (serving, cluster, variable, outcome) in [
            ("1.23.0", 34, None, ""),
            ("1.23.0", 33, None, "Serving 1.23.0 exits on Kubernetes before 1.34, and this cluster has 1.33"),
            ("1.22.1", 33, Some(""), "before 1.34"),
            ("1.21.3", 32, None, "before 1.33"),
            ("1.20.3", 31, None, "before 1.32"),
            ("1.17.0", 30, None, ""),
            ("1.23.0", 30, Some("v1.30.0"), ""),
            ("1.20.3", 34, Some("1.35.0"), "that is what KUBERNETES_MIN_VERSION says"),
            ("1.26.0", 34, None, "before 1.35"),
            ("1.26.0", 36, None, "newer than Parrel knows"),
            ("1.26.0", 37, None, ""),
        ] {
            let env: Vec<_> =
                variable.iter().map(|value| json!({"name": VARIABLE, "value": value})).collect();
            let spec = json!({"template": {"spec": {"containers": [{"env": env}]}}});
            let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec});
            let checked = check(
                &Version::parse(serving).unwrap(),
                Minor(1, cluster),
                &[Object::new(workload).unwrap()],
            );
            let said = checked.map_or_else(|problem| problem.to_string(), Option::unwrap_or_default);
            assert!(
                said.contains(outcome) && said.is_empty() == outcome.is_empty(),
                "{serving} on {cluster}: {said}"
            );
        }
    }
}
