//! `KnativeServing` against what the Knative operator really installed.

use std::{collections::BTreeMap, path::Path};

use parrel_manifest::{field_mut, items, items_mut, yaml};
use serde_json::{Value, json};

use crate::{
    harness::{Test, condition, eventually, objects, read, shared, uid},
    knative::{install_istio_crds, with_mirror},
};

/// Takes out what differs on every cluster, as was done to the recorded objects, and Parrel's own marks.
fn comparable(mut object: Value, recorded: &Value) -> Value {
    let remove = |object: &mut Value, pointer: &str, unwanted: &dyn Fn(&str) -> bool| {
        if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
            fields.retain(|name, field| !unwanted(name) && (pointer != "/metadata" || *field != json!({})));
        }
    };
    remove(&mut object, "", &|name| name == "status");
    for marks in ["/metadata/labels", "/metadata/annotations", "/spec/template/metadata/labels"] {
        remove(&mut object, marks, &|name| {
            name.starts_with("parrel.dev/")
                || name.ends_with("controller-uid")
                || name == "deployment.kubernetes.io/revision"
        });
    }
    remove(&mut object, "/metadata", &|name| {
        ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"].contains(&name)
    });
    // Servers before 1.34 write it as null.
    remove(&mut object, "/spec/template/metadata", &|name| name == "creationTimestamp");
    match object["kind"].as_str().unwrap() {
        "Service" => remove(&mut object, "/spec", &|name| {
            name.starts_with("clusterIP") && recorded["spec"].get(name).is_none()
        }),
        "Job" => remove(&mut object, "/spec", &|name| name == "selector"),
        "ClusterRole" if object["aggregationRule"].is_object() => {
            remove(&mut object, "", &|name| name == "rules");
        }
        _ => {}
    }
    for version in items_mut(&mut object, "/spec/versions") {
        remove(version, "", &|name| name == "schema");
    }
    for (index, port) in items_mut(&mut object, "/spec/ports").iter_mut().enumerate() {
        remove(port, "", &|name| name == "nodePort" && recorded["spec"]["ports"][index].get(name).is_none());
    }
    object
}

/// The deliberate differences, which `docs/kinds/knative.md` lists.
fn as_parrel_means_it(case: &str, mut recorded: Value) -> Value {
    recorded["metadata"].as_object_mut().unwrap().remove("ownerReferences");
    if case == "registry" && recorded["metadata"]["name"] == "config-deployment" {
        recorded["data"]["queue-sidecar-image"] = "registry.example.com/special/queue:patched".into();
    }
    recorded
}

fn flatten(value: &Value, path: &str, leaves: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(name, field)| flatten(field, &format!("{path}.{name}"), leaves));
        }
        Value::Array(list) if !list.is_empty() => list
            .iter()
            .enumerate()
            .for_each(|(index, item)| flatten(item, &format!("{path}[{index}]"), leaves)),
        leaf => drop(leaves.insert(path.into(), leaf.clone())),
    }
}

async fn differences(test: &Test, case: &Path) -> Vec<String> {
    let mut differences = Vec::new();
    for recorded in objects(&read(case.join("objects.yaml"))) {
        let at = test.ref_of(&recorded);
        let live = comparable(test.get(&at).await, &recorded);
        let (mut found, mut expected) = (BTreeMap::new(), BTreeMap::new());
        flatten(&live, "", &mut found);
        flatten(
            &comparable(
                as_parrel_means_it(case.file_name().unwrap().to_str().unwrap(), recorded.clone()),
                &recorded,
            ),
            "",
            &mut expected,
        );
        let unequal =
            found.keys().chain(expected.keys()).filter(|path| found.get(*path) != expected.get(*path));
        differences.extend(
            unequal.map(|path| {
                format!("{}{path}: {:?}, not {:?}", at.path(), found.get(path), expected.get(path))
            }),
        );
    }
    differences
}

#[tokio::test]
async fn each_recorded_case_gives_the_same_live_objects_and_status() {
    let (Some(golden), Some(test)) = (shared("golden/knative"), with_mirror().await) else { return };
    let test = test.started().await;
    install_istio_crds(&test).await;
    for namespace in ["serverless", "istio-system"] {
        test.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}")).await;
    }
    let mut cases: Vec<_> =
        golden.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    cases.sort();
    assert!(cases.len() >= 10);
    for case in cases {
        let serving = test.submit(objects(&read(case.join("cr.yaml"))).remove(0)).await;
        let resource = test.ready(&serving).await;
        assert_eq!(differences(&test, &case).await, [""; 0], "{case:?}");
        assert_eq!(
            resource["status"]["objects"],
            objects(&read(case.join("objects.yaml"))).len(),
            "{case:?}"
        );

        let status = yaml::from_str(&read(case.join("status.yaml"))).unwrap();
        for expected in items(&status["conditions"]) {
            assert_eq!(
                condition(&resource, expected["type"].as_str().unwrap())["status"],
                expected["status"],
                "{expected}"
            );
        }
        assert_eq!(resource["status"]["version"], status["version"]);
        assert_eq!(
            resource["status"]["manifests"].to_string().replace("\"knative/", "\"kodata/"),
            status["manifests"].to_string()
        );
        test.uninstall(&serving).await;
    }
}

/// Sets up what the Knative operator leaves: its CRD, the resource with its finalizer, and the recorded objects.
async fn play_the_knative_operator(test: &Test, case: &Path) -> Value {
    let crd = &objects(&read(
        shared("samples/knative-serving/crd/operator.knative.dev_knativeservings.yaml").unwrap(),
    ))[0];
    test.create_object("kubectl-client-side-apply", crd).await;
    let bundle = base64::Engine::encode(
        &base64::engine::general_purpose::STANDARD,
        std::fs::read(test.sandbox.ca_file()).unwrap(),
    );
    test.patch_as(
        "webhook",
        &test.ref_of(crd),
        json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}}),
    )
    .await;
    test.create_as(
        "operator",
        &read(shared("upstream/knative/knative-serving/1.23.0/1-serving-crds.yaml").unwrap()),
    )
    .await;

    let mut resource = objects(&read(case.join("cr.yaml"))).remove(0);
    resource["metadata"]["finalizers"] = json!(["knativeservings.operator.knative.dev"]);
    let resource = test.create_object("kubectl-create", &resource).await;
    let status = json!({"status": yaml::from_str(&read(case.join("status.yaml"))).unwrap()});
    test.patch_as("operator", &test.ref_of(&resource).subresource("status"), status).await;
    let mut recorded = objects(&read(case.join("objects.yaml")));
    recorded.retain(|object| {
        !["CustomResourceDefinition", "Namespace"].contains(&object["kind"].as_str().unwrap())
    });
    recorded.sort_by_key(|object| object["kind"] != "ServiceAccount");
    for mut object in recorded {
        for owner in items_mut(&mut object, "/metadata/ownerReferences") {
            *field_mut(owner, &["uid"]) = uid(&resource).clone();
        }
        if object["kind"] == "Job" {
            // The server adds these, and so the operator never owned them.
            object["spec"]["template"]["metadata"]["labels"]
                .as_object_mut()
                .unwrap()
                .retain(|name, _| !name.ends_with("job-name"));
        }
        test.create_object("operator", &object).await;
    }
    resource
}

#[tokio::test]
async fn an_installation_of_the_knative_operator_is_taken_over_with_no_pod_restarted() {
    let (Some(case), Some(mut test)) = (shared("golden/knative/workloads"), with_mirror().await) else {
        return;
    };
    let resource = play_the_knative_operator(&test, &case).await;
    let hook = test.at("MutatingWebhookConfiguration", "webhook.serving.knative.dev");
    let filled = json!([{"op": "add", "path": "/webhooks/0/rules/0/resources/-", "value": "filled"}]);
    let rules = test.patch_as("webhook", &hook, filled).await["webhooks"][0]["rules"].clone();
    let pods = async |test: &Test| {
        let pods = test.list(&test.at_in("knative-serving", "Pod", "").collection).await;
        pods.iter().map(|pod| uid(pod).clone()).collect::<Vec<_>>()
    };
    // Seven Deployments, of which one has three replicas, and two Jobs.
    let before = eventually(async || {
        Some(pods(&test).await).filter(|pods| pods.len() == 11).ok_or("not all Pods".into())
    })
    .await;

    test.restart().await;
    let serving = test.ref_of(&resource);
    let taken = test.ready(&serving).await;
    assert_eq!(
        (&taken["status"]["version"], &taken["metadata"]["finalizers"]),
        (&json!("1.23.0"), &json!(["parrel.dev/uninstall"]))
    );
    assert_eq!(pods(&test).await, before);
    assert_eq!(test.get(&hook).await["webhooks"][0]["rules"], rules);
    let differences = differences(&test, &case).await;
    assert!(differences.iter().all(|difference| difference.contains("filled")), "{differences:#?}");
    let crd = test.get(&test.at("CustomResourceDefinition", "knativeservings.operator.knative.dev")).await;
    assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
    test.assert_quiet().await;

    test.uninstall(&serving).await;
    assert_eq!(test.find(&hook).await, None);
}
