use super::*;
use crate::fields::{Scaler, scaler};

fn deployment(spec: Value, managers: &[(&str, Value)]) -> Value {
    let entry = |(name, fields): &(&str, Value)| {
        let operation = if *name == "parrel" { "Apply" } else { "Update" };
        json!({"manager": name, "operation": operation, "apiVersion": "apps/v1", "fieldsV1": {"f:spec": fields}})
    };
    let mut object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}});
    object["spec"] = spec;
    if !managers.is_empty() {
        object["metadata"]["managedFields"] = managers.iter().map(entry).collect();
    }
    object
}

fn drift(update: &Update) -> Vec<String> {
    update
        .differences
        .iter()
        .map(|difference| format!("{} {:?}", difference.path, difference.cause))
        .collect()
}

fn cleared(update: &Update) -> Vec<String> {
    update.cleared.iter().map(ToString::to_string).collect()
}

#[test]
fn defaults_and_dropped_zero_values_are_no_difference() {
    let declared =
        deployment(json!({"paused": false, "env": [], "ports": [{"port": 80}], "cpu": "1000m"}), &[]);
    let ours = json!({"f:paused": {}, "f:cpu": {}, "f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}}});
    let live = deployment(
        json!({"ports": [{"port": 80, "protocol": "TCP"}], "cpu": "1", "more": 1}),
        &[("parrel", ours)],
    );
    assert!(!Update::new(&declared, &live, &Rules::default()).is_needed(None));
}

#[test]
fn what_a_webhook_rewrites_is_learnt_from_the_server() {
    let declared = deployment(json!({"image": "a"}), &[]);
    let live = |image: &str| deployment(json!({"image": image}), &[("parrel", json!({"f:image": {}}))]);
    let residue = Update::new(&declared, &live("mirror/a"), &Rules::default()).residue();
    assert!(!Update::new(&declared, &live("mirror/a"), &Rules::default()).is_needed(residue));
    assert!(Update::new(&declared, &live("b"), &Rules::default()).is_needed(residue));
}

#[test]
fn replicas_are_an_autoscalers_but_not_a_persons() {
    let declared = deployment(json!({"replicas": 2, "x": 1}), &[]);
    let scaled = |by: &str| {
        deployment(
            json!({"replicas": 7, "x": 1}),
            &[("parrel", json!({"f:x": {}})), (by, json!({"f:replicas": {}}))],
        )
    };
    let (by_hand, by_hpa) = (scaled("kubectl"), scaled("kube-controller-manager"));
    assert_eq!(
        drift(&Update::new(&declared, &by_hand, &Rules::default())),
        [r#"spec.replicas Taken("kubectl")"#]
    );
    assert!(matches!(
        [&by_hand, &by_hpa].map(|live| scaler(&declared, live)),
        [Scaler::Other, Scaler::Autoscaler]
    ));
    for live in [&by_hand, &by_hpa] {
        let update = Update::new(&declared, live, &Rules { autoscaled: true, ..Rules::default() });
        assert!(!update.is_needed(None));
        assert_eq!(update.body["spec"], json!({"x": 1}));
    }
}

#[test]
fn dropped_replicas_are_handed_over() {
    let live =
        deployment(json!({"replicas": 3, "x": 1}), &[("parrel", json!({"f:replicas": {}, "f:x": {}}))]);
    let update = Update::new(&deployment(json!({"x": 1}), &[]), &live, &Rules::default());
    let holders: Vec<_> =
        update.managed.others_owning(&replicas()).map(|manager| manager.name().to_owned()).collect();
    assert_eq!(holders, ["parrel-handover"]);
    assert!(!update.managed.we_own(&replicas()));
}

#[test]
fn a_renamed_container_is_cleared_and_a_sidecar_is_not() {
    let declared = deployment(json!({"containers": [{"name": "app", "image": "a"}]}), &[]);
    let theirs = json!({"f:containers": {r#"k:{"name":"side"}"#: {}, r#"k:{"name":"renamed"}"#: {}}});
    let containers =
        json!({"containers": [{"name": "side", "image": "s"}, {"name": "renamed", "image": "a"}]});
    let live = deployment(containers, &[("parrel", json!({})), ("kubectl-edit", theirs)]);
    let update = Update::new(&declared, &live, &Rules::default());
    assert_eq!(drift(&update), ["spec.containers[name=app] Removed"]);
    assert_eq!(cleared(&update), ["spec.containers[name=renamed]"]);
}

#[test]
fn an_alternative_is_cleared_only_where_the_server_refused() {
    let declared = deployment(json!({"probe": {"http": 1}, "limits": {"memory": 1}}), &[]);
    let theirs = json!({"f:probe": {"f:tcp": {}}, "f:limits": {"f:cpu": {}}});
    let live = deployment(
        json!({"probe": {"tcp": 1}, "limits": {"cpu": 1}}),
        &[("parrel", json!({})), ("kubectl", theirs)],
    );
    let mut update = Update::new(&declared, &live, &Rules::default());
    assert!(!update.moves_fields());
    assert!(update.clear_alternatives(&["spec.probe.tcp"]));
    assert_eq!(cleared(&update), ["spec.probe.tcp"]);
    assert_eq!(update.rehearsal()["spec"]["probe"], json!({"http": 1, "tcp": null}));
    assert!(!update.clear_alternatives(&["spec.probe.tcp"]));
}

#[test]
fn adoption_inherits_the_installers_fields_alone() {
    let declared = deployment(json!({"a": 1, "b": 1}), &[]);
    let managers = [
        ("helm", json!({"f:a": {}, "f:b": {}, "f:old": {}, "f:replicas": {}})),
        ("kubectl-rollout", json!({"f:restarted": {}})),
    ];
    let live = deployment(json!({"a": 1, "b": 1, "old": 1, "replicas": 5, "restarted": 1}), &managers);
    for adopting in [true, false] {
        let update = Update::new(&declared, &live, &Rules { adopting, ..Rules::default() });
        let owns = |name: &str| update.managed.we_own(&FieldPath::fields(&["spec", name]));
        assert_eq!(["a", "old", "replicas", "restarted"].map(owns), [true, adopting, false, false]);
    }
}

#[test]
fn strict_removes_what_people_added_and_not_what_controllers_did() {
    let declared = deployment(json!({"a": 1}), &[]);
    let managers = [
        ("parrel", json!({"f:a": {}})),
        ("kubectl-label", json!({"f:map": {".": {}, "f:hand": {}}})),
        ("injector", json!({"f:map": {"f:injected": {}}})),
    ];
    let live = deployment(json!({"a": 1, "map": {"hand": 1, "injected": 1}}), &managers);
    assert!(!Update::new(&declared, &live, &Rules::default()).is_needed(None));
    let update = Update::new(&declared, &live, &Rules { strict: true, ..Rules::default() });
    assert_eq!(cleared(&update), ["spec.map.hand"]);
}

#[test]
fn reordered_items_are_a_difference() {
    let declared = deployment(json!({"env": [{"name": "A"}, {"name": "B"}]}), &[]);
    let ours = json!({"f:env": {r#"k:{"name":"A"}"#: {}, r#"k:{"name":"B"}"#: {}}});
    let live = deployment(json!({"env": [{"name": "B"}, {"name": "A"}]}), &[("parrel", ours)]);
    assert_eq!(drift(&Update::new(&declared, &live, &Rules::default())), ["spec.env Changed"]);
}
