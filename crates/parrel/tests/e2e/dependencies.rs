//! `dependsOn`, and a whole platform.

use parrel_sandbox::{Fate, Options};
use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, deployment, podinfo, widget, widget_crd},
    harness::{Test, assert_has, message, repository, run, shared},
};

fn needs(test: &Test, names: &[&str]) -> Value {
    json!({"dependsOn": names.iter().map(|name| json!({"name": format!("{}-{name}", test.name)})).collect::<Value>()})
}

#[tokio::test]
async fn a_dependency_of_any_kind_holds_installs_and_upgrades_and_not_repairs() {
    let mut test = Test::start().await;
    let controls = json!({"dependsOn": [{"kind": "MyAppResource", "namespace": test.name, "name": "db"}]});
    let (mark, app) =
        (test.mark().await, test.addon_with("app", &config_map("a", "1"), controls.clone()).await);
    assert_has(
        &message(&test.reason(&app, "DependencyNotReady").await),
        &["MyAppResource", "/db does not exist"],
    );
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    test.assert_quiet().await;
    let db = |tag: &str| podinfo(&test.name, "db", json!({"image": {"repository": "db", "tag": tag}}));
    test.submit(db("1")).await;
    test.ready(&app).await;

    test.set_fate("db:2", Fate::Hold);
    test.reason(&test.submit(db("2")).await, "Progressing").await;
    test.ready(&app).await;
    test.addon_with("app", &config_map("a", "2"), controls).await;
    assert_has(&message(&test.reason(&app, "DependencyNotReady").await), &["/db is not ready"]);
    let at = test.at("ConfigMap", "a");
    test.edit(&at, json!({"data": {"key": "by hand"}})).await;
    test.until(&at, |it| it["data"]["key"] == "1").await;
    test.set_fate("db:2", Fate::Run);
    test.ready(&app).await;
    assert_eq!(test.get(&at).await["data"]["key"], "2");
}

#[tokio::test]
async fn a_cycle_is_named_and_does_not_block_deletion() {
    let test = Test::start().await;
    let addon =
        async |name: &str, on: &[&str]| test.addon_with(name, &config_map(name, "1"), needs(&test, on)).await;
    let (a, b, c) = (addon("a", &["b"]).await, addon("b", &["c"]).await, addon("c", &["a"]).await);
    let way = ["a", "b", "c", "a"].map(|name| format!("ClusterAddon {}-{name}", test.name)).join(" needs ");
    assert_eq!(test.stalled(&a, "DependencyCycle").await, format!("dependsOn: {way}"));
    addon("c", &[]).await;
    test.ready(&a).await;
    addon("c", &["a"]).await;
    for resource in [a, b, c] {
        test.delete(&resource).await;
    }
    test.until_gone(&test.at("ConfigMap", "c")).await;
    let unknown = test
        .addon_with("d", &config_map("d", "1"), json!({"dependsOn": [{"kind": "Pod", "name": "a"}]}))
        .await;
    assert_eq!(
        test.stalled(&unknown, "InvalidSpec").await,
        "dependsOn[0]: Pod is not a kind that this operator serves"
    );
}

#[tokio::test]
async fn a_dependant_goes_before_the_controller_that_finalizes_its_objects() {
    let mut test = Test::start().await;
    let held = widget("v1", "").replace("{name: w}", "{name: w, finalizers: [example.com/cleanup]}");
    let user = test.addon_with("user", &held, needs(&test, &["controller"])).await;
    let manifests = widget_crd(&["v1"], "") + &deployment("controller", "c:1", "");
    let controller = test.addon_with("controller", &manifests, json!({})).await;
    test.ready(&user).await;

    test.delete(&controller).await;
    test.delete(&user).await;
    let at = crate::harness::Ref::new(&format!("{}.example.com/v1", test.name), "Widget", &test.name, "w");
    test.until(&at, |it| it["metadata"]["deletionTimestamp"].is_string()).await;
    test.restart().await;
    assert_has(
        &message(&test.reason(&controller, "Uninstalling").await),
        &["-user: depends on this, and must go first"],
    );
    test.operator().idle().await;
    test.get(&test.at("Deployment", "controller")).await;
    test.edit(&at, json!({"metadata": {"finalizers": null}})).await;
    test.until_gone(&controller).await;
    assert_eq!((test.find(&user).await, test.names("Deployment").await), (None, vec![]));
}

#[tokio::test]
async fn the_example_platform_comes_up_from_one_apply_and_goes_down_in_reverse() {
    let Some(mirror) = shared("upstream") else { return };
    let test = Test::alone(Options::default().without_admission_webhooks()).await;
    let test = test.with_flags(&["--mirror", mirror.to_str().unwrap()]).started().await;
    let mut command = test.cli(&["apply", "-f", "examples/platform", "-o", "json"]);
    let ended: Value = serde_json::from_str(&run(command.current_dir(repository()), "").unwrap()).unwrap();
    let ended = ended["items"].as_array().unwrap();
    assert!(
        ended.len() == 5 && ended.iter().all(|it| crate::harness::condition(it, "Ready")["status"] == "True")
    );

    let mark = test.mark().await;
    for resource in ended {
        test.delete(&test.ref_of(resource)).await;
    }
    for resource in ended {
        test.until_gone(&test.ref_of(resource)).await;
    }
    // Each part is known by its namespace.
    let (requests, chains) = (
        test.requests_since(0).await,
        ["kube-system istio-system knative-serving hello", "istio-system default"],
    );
    for (verb, requests) in [("patch", &requests[..mark]), ("delete", &requests[mark..])] {
        let times = |namespace: &str| {
            let is_of_it = |it: &parrel_sandbox::Request| {
                it.is_write()
                    && it.verb == verb
                    && it.namespace == namespace
                    && it.resource == if namespace == "hello" { "services" } else { "deployments" }
            };
            (requests.iter().position(is_of_it).unwrap(), requests.iter().rposition(is_of_it).unwrap())
        };
        for pair in chains.iter().flat_map(|it| it.split(' ').zip(it.split(' ').skip(1))) {
            let (earlier, later) = if verb == "patch" { pair } else { (pair.1, pair.0) };
            assert!(times(earlier).1 < times(later).0, "{verb}: {earlier} before {later}");
        }
    }
    assert_eq!(test.list("/apis/apps/v1/deployments").await, [] as [Value; 0]);
}
