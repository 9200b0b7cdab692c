//! Fields that other controllers write, and what server-side apply trips over.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Side, Version, both, both_client_side, workload};
use crate::{
    fixtures::{config_map, deployment, service, widget, widget_crd},
    harness::{container, eventually},
};

#[tokio::test]
async fn a_scale_to_zero_stays_under_an_autoscaler_or_ignore_and_not_otherwise() {
    let autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: keda-hpa},
      spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}}}";
    let mut side = Side::parrel().await;
    let names = ["scaled", "ignored", "plain"];
    let version = |image: &str| {
        let ignore = json!({"ignore": [{"name": "ignored", "paths": ["spec.replicas"]}]});
        Version::with(names.map(|name| deployment(name, image, "replicas: 2,")).concat(), ignore)
    };
    side.create(autoscaler).await;
    side.deploy(version("web:1")).await;
    for name in names {
        side.patch_as(
            "keda",
            &side.at("Deployment", name).subresource("scale"),
            json!({"spec": {"replicas": 0}}),
        )
        .await;
    }
    side.until(&side.at("Deployment", "plain"), |live| live["spec"]["replicas"] == 2).await;
    side.ready(&side.resource("r")).await;
    side.test.assert_quiet().await;
    side.deploy(version("web:2")).await;
    for name in &names[..2] {
        assert_eq!(side.field("Deployment", name, "/spec/replicas").await, 0, "{name}");
    }
}

#[tokio::test]
async fn ignore_reaches_into_a_list_that_is_one_piece() {
    let rules = "rules: {type: array, items: {type: object, properties: {path: {type: string}, backendRefs: {type: array, items:
      {type: object, properties: {name: {type: string}, weight: {type: integer}, kind: {type: string, default: Service}}}}}}}";
    let version = |path: &str| {
        let route = format!(
            "rules: [{{path: {path}, backendRefs: [{{name: stable, weight: 100}}, {{name: canary, weight: 0}}]}}]"
        );
        let ignore = json!({"ignore": [{"paths": ["spec.rules[*].backendRefs[*].weight"]}]});
        Version::with(widget_crd(&["v1"], rules) + &widget("v1", &route), ignore)
    };
    let summary = |live: &Value| {
        let rule = &live["spec"]["rules"][0];
        json!([rule["path"], rule["backendRefs"][0]["weight"], rule["backendRefs"][1]["weight"]])
    };
    let set = |field: &str, value: Value| json!({"op": "replace", "path": format!("/spec/rules/0/{field}"), "value": value});
    for manager in ["rollouts-controller", "kubectl-edit"] {
        let mut side = Side::parrel().await;
        side.deploy(version("/a")).await;
        let route = side.widget("v1");
        side.patch_as(
            manager,
            &route,
            json!([set("backendRefs/0/weight", 70.into()), set("backendRefs/1/weight", 30.into())]),
        )
        .await;
        side.settle().await;
        assert_eq!(summary(&side.get(&route).await), json!(["/a", 70, 30]));
        assert_eq!(side.events(&side.resource("r"), "Repaired", 0).await, [""; 0]);

        side.edit(&route, json!([set("path", "/wrong".into())])).await;
        side.until(&route, |live| summary(live) == json!(["/a", 70, 30])).await;
        side.test.assert_quiet().await;
        for path in ["/b", "/c"] {
            side.deploy(version(path)).await;
            assert_eq!(summary(&side.get(&route).await), json!([path, 70, 30]));
        }
    }
}

#[tokio::test]
async fn a_key_that_a_controller_adds_to_a_selector_stays() {
    let version = |selector: &str, port: &str| {
        service("web", "").replace("{app: web}", selector).replace("port: 80", port)
    };
    both_client_side(async |side| {
        let web = side.at("Service", "web");
        side.deploy(version("{app: web, old: key}", "port: 80")).await;
        side.patch_as("rollouts-controller", &web, json!({"spec": {"selector": {"hash": "abc"}}})).await;
        side.settle().await;
        if side.is_parrel() {
            side.patch_as("another-controller", &web, json!({"spec": {"selector": {"app": "wrong"}}})).await;
            side.until(&web, |live| live["spec"]["selector"]["app"] == "web").await;
        }
        side.deploy(version("{app: web, old: key}", "port: 81")).await;
        assert_eq!(
            side.get(&web).await["spec"]["selector"],
            json!({"app": "web", "old": "key", "hash": "abc"})
        );
        for port in ["port: 81", "port: 82"] {
            side.deploy(version("{app: new}", port)).await;
            side.settle().await;
            assert_eq!(side.get(&web).await["spec"]["selector"], json!({"app": "new", "hash": "abc"}));
        }
        if side.is_parrel() {
            side.edit(&web, json!({"spec": {"selector": {"by": "hand"}}})).await;
            side.until(&web, |live| live["spec"]["selector"]["by"].is_null()).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_new_declaration_reaches_a_field_that_a_platform_appends_to() {
    let version = |excluded: &str, secrets: &str| {
        format!(
            "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: app}}, {secrets}}}\n---
{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $NS}}, webhooks: [
  {{name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {{url: 'https://127.0.0.1:1'}},
    namespaceSelector: {{matchExpressions: [{{key: name, operator: NotIn, values: [{excluded}]}}]}}}}]}}"
        )
    };
    let expressions = "/webhooks/0/namespaceSelector/matchExpressions";
    let append =
        |path: &str, value: &Value| json!([{"op": "add", "path": format!("{path}/-"), "value": value}]);
    both(async |side| {
        side.deploy(version("a", "imagePullSecrets: [{name: a}]")).await;
        let (hook, account) =
            (side.at("ValidatingWebhookConfiguration", "$NS"), side.at("ServiceAccount", "app"));
        let theirs = json!({"key": "control-plane", "operator": "DoesNotExist"});
        side.patch_as("admissionsenforcer", &hook, append(expressions, &theirs)).await;
        side.patch_as("openshift", &account, append("/imagePullSecrets", &json!({"name": "theirs"}))).await;
        side.settle().await;
        assert_eq!(side.get(&account).await["imagePullSecrets"][1]["name"], "theirs");

        side.deploy(version("a, b", "imagePullSecrets: [{name: b}]")).await;
        let selector = side.field("ValidatingWebhookConfiguration", "$NS", expressions).await;
        let secrets = side.get(&account).await["imagePullSecrets"].take();
        assert_eq!((&selector[0]["values"], &secrets[0]), (&json!(["a", "b"]), &json!({"name": "b"})));
        if side.is_parrel() {
            assert_eq!((&selector[1], &secrets[1]), (&theirs, &json!({"name": "theirs"})));
            side.patch_as("openshift", &account, append("/imagePullSecrets", &json!({"name": "more"}))).await;
            side.deploy(version("a, b", "")).await;
            assert_eq!(
                side.get(&account).await["imagePullSecrets"],
                json!([{"name": "theirs"}, {"name": "more"}])
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_new_declaration_reaches_a_field_that_a_controller_has_won() {
    let side = Side::parrel().await;
    side.deploy(config_map("a", "first")).await;
    let (map, addon) = (side.at("ConfigMap", "a"), side.resource("r"));
    eventually(async || {
        side.patch_as("rival", &map, json!({"data": {"key": "theirs"}})).await;
        side.operator().idle().await;
        side.get(&addon).await["status"]["contested"]
            .as_array()
            .map(drop)
            .ok_or("nothing is contested".into())
    })
    .await;
    side.deploy(config_map("a", "first").replace(" data: {", " data: {more: x, ")).await;
    assert_eq!(side.get(&map).await["data"], json!({"key": "theirs", "more": "x"}));
    side.deploy(config_map("a", "second")).await;
    assert_eq!(side.get(&map).await["data"], json!({"key": "second"}));
    assert_eq!(side.get(&addon).await["status"]["contested"], Value::Null);
}

#[tokio::test]
async fn a_repeated_variable_gives_the_container_the_same_environment() {
    let env = "env: [{name: HOST, value: db}, {name: URL, value: 'pg://$(HOST)'}, {name: HOST, value: db},
      {name: OPTS, value: -a}, {name: OPTS, value: $(OPTS) -b}],";
    both_client_side(async |side| {
        side.deploy(workload("Deployment", "web", "web:1", "", env)).await;
        let (web, mut seen) = (side.get(&side.at("Deployment", "web")).await, serde_json::Map::new());
        for variable in container(&web)["env"].as_array().unwrap() {
            let expand = |text: String, (name, value): (&String, &Value)| {
                text.replace(&format!("$({name})"), value.as_str().unwrap())
            };
            let value = seen.iter().fold(variable["value"].as_str().unwrap().to_owned(), expand);
            seen.insert(variable["name"].as_str().unwrap().into(), value.into());
        }
        assert_eq!(Value::from(seen), json!({"HOST": "db", "URL": "pg://db", "OPTS": "-a -b"}));
    })
    .await;
}

#[tokio::test]
async fn an_object_moves_to_a_version_with_a_new_default_after_a_controller_wrote_it() {
    let fields = "size: {type: integer}, phase: {type: string}";
    both_client_side(async |side| {
        side.create(&widget_crd(&["v1"], fields)).await;
        side.deploy_racing(widget("v1", "size: 1")).await;
        side.patch_as("controller", &side.widget("v1"), json!({"spec": {"phase": "up"}})).await;
        let mut later = side.object(&widget_crd(&["v2", "v1"], fields));
        later["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["mode"] =
            json!({"type": "string", "default": "fast"});
        side.apply_as("platform", later).await;
        side.until(&side.widget("v2"), |_| true).await;
        for size in [2, 3] {
            side.deploy_racing(widget("v2", &format!("size: {size}"))).await;
            assert_eq!(side.get(&side.widget("v2")).await["spec"], json!({"size": size, "phase": "up", "mode": "fast"}));
        }
    })
    .await;
}

#[tokio::test]
async fn a_crd_drops_a_conversion_webhook_whose_bundle_was_injected() {
    let conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
      clientConfig: {service: {name: hook, namespace: $NS}}}}, scope:";
    both_client_side(async |side| {
        let plain = widget_crd(&["v1"], "a: {type: string}");
        side.deploy(plain.replace("scope:", conversion)).await;
        let bundle = STANDARD.encode(std::fs::read(side.sandbox.ca_file()).unwrap());
        let inject =
            json!([{"op": "add", "path": "/spec/conversion/webhook/clientConfig/caBundle", "value": bundle}]);
        side.patch_as("cainjector", &side.widget_crd(), inject).await;
        side.deploy(plain).await;
        assert_eq!(side.get(&side.widget_crd()).await["spec"]["conversion"], json!({"strategy": "None"}));
    })
    .await;
}

#[tokio::test]
async fn an_api_that_refuses_a_version_on_create_gets_a_plain_create() {
    both(async |side| {
        side.create(&widget_crd(&["v1"], "a: {type: string}, b: {type: string}")).await;
        // Calico's aggregated server refuses in this way.
        side.guard(&["widgets"], |cluster, object| {
            Box::pin(async move {
                let version = object["metadata"]["resourceVersion"].as_str()?;
                let message = format!("Metadata.ResourceVersion = '{version}' must not be set");
                cluster.find(&cluster.ref_of(&object)).await.is_none().then_some(message)
            })
        })
        .await;
        side.deploy_racing(widget("v1", "a: x, b: x")).await;
        side.deploy(widget("v1", "a: z")).await;
        assert_eq!(side.get(&side.widget("v1")).await["spec"], json!({"a": "z"}));
        if side.is_parrel() {
            assert!(
                side.user
                    .writes()
                    .await
                    .unwrap()
                    .iter()
                    .any(|it| it.resource == "widgets" && it.verb == "create")
            );
            assert_eq!(side.get(&side.resource("r")).await["status"]["additions"], Value::Null);
        }
    })
    .await;
}
