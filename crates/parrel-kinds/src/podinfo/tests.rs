use parrel_sdk::{Problem, Rendered};
use serde_json::{Value, json};

use crate::{
    Settings,
    testing::{find, names, render_with},
};

fn render(name: &str, rest: &str) -> Result<Rendered, Problem> {
    let head = "apiVersion: podinfo.podinfo.com/v1alpha1\nkind: MyAppResource";
    render_with(&Settings::default(), &format!("{head}\nmetadata: {{name: {name}, namespace: web}}\n{rest}"))
}

fn container(rest: &str) -> Value {
    find(&render("app", rest).unwrap(), "Deployment", "app")["spec"]["template"]["spec"]["containers"][0]
        .clone()
}

#[test]
fn a_resource_with_no_spec_runs_podinfo_alone() {
    assert_eq!(names(&render("app", "").unwrap()), ["Service web/app", "Deployment web/app"]);
    let container = container("");
    assert_eq!(container["image"], "ghcr.io/stefanprodan/podinfo:6.14.1");
    assert_eq!((container.get("env"), container.get("resources")), (None, None));
}

#[test]
fn redis_is_one_guarded_server_in_the_resources_namespace() {
    let spec = "spec: {replicaCount: 3, redis: {enabled: true, resources: {cpuRequest: 1, memoryLimit: 0}}}";
    let rendered = render("app", spec).unwrap();
    let redis = &find(&rendered, "Deployment", "app-redis")["spec"];
    assert_eq!(
        (&find(&rendered, "Deployment", "app")["spec"]["replicas"], &redis["replicas"]),
        (&json!(3), &json!(1))
    );
    assert_eq!(redis["selector"], json!({"matchLabels": {"app.kubernetes.io/name": "app-redis"}}));
    assert_eq!(redis["template"]["spec"]["containers"][0]["resources"], json!({"requests": {"cpu": "1"}}));
    let allowed = &find(&rendered, "NetworkPolicy", "app-redis")["spec"]["ingress"][0]["from"];
    assert_eq!(*allowed, json!([{"podSelector": {"matchLabels": {"app.kubernetes.io/name": "app"}}}]));
    assert_eq!(
        container(spec)["env"],
        json!([{"name": "PODINFO_CACHE_SERVER", "value": "tcp://app-redis.web.svc:6379"}])
    );
}

#[test]
fn a_message_stays_text() {
    let variables = container("spec: {ui: {color: '', message: '$5, $(HOME) and $$'}}")["env"].clone();
    assert_eq!(variables, json!([{"name": "PODINFO_UI_MESSAGE", "value": "$5, $$(HOME) and $$$"}]));
}

#[test]
fn redis_has_an_image_of_its_own() {
    for (given, image) in [
        ("null", "docker.io/library/redis:7.4.12-alpine"),
        ("{tag: '8.2'}", "docker.io/library/redis:8.2"),
        ("{repository: example.com/redis}", "example.com/redis:7.4.12-alpine"),
    ] {
        let rendered = render("app", &format!("spec: {{redis: {{enabled: true, image: {given}}}}}")).unwrap();
        assert_eq!(
            find(&rendered, "Deployment", "app-redis")["spec"]["template"]["spec"]["containers"][0]["image"],
            image
        );
    }
}

#[test]
fn an_image_may_be_pinned_by_digest() {
    let image = |image: &str| container(&format!("spec: {{image: {image}}}"))["image"].clone();
    assert_eq!(image("{repository: 'localhost:5000/a', tag: 'sha256:ab'}"), "localhost:5000/a@sha256:ab");
    assert_eq!(image("{repository: a, tag: 'v1@sha256:ab'}"), "a:v1@sha256:ab");
}

#[test]
fn openshift_chooses_the_user() {
    let user = |facts: &str| {
        find(&render("app", facts).unwrap(), "Deployment", "app")["spec"]["template"]["spec"]["securityContext"]["runAsUser"].clone()
    };
    let openshift = "---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: scc}, spec:
        {group: security.openshift.io, names: {kind: SecurityContextConstraints}, versions: [{name: v1, served: true}]}}";
    assert_eq!((user(""), user(openshift)), (json!(100), Value::Null));
}

#[test]
fn a_wrong_spec_names_the_field() {
    let long = "a".repeat(58);
    let cases = [
        ("app", "spec: {replicaCount: -1}", "spec.replicaCount: must not be negative"),
        ("app", "spec: {replicas: 1}", "spec.replicas: unknown field"),
        ("app", "spec: {image: {tag: 6.5}}", "spec.image.tag: expected a string"),
        ("app", "spec: {image: {tag: 'a b'}}", "spec.image.tag: "),
        ("app", "spec: {redis: {enabled: true, image: {tag: 'a b'}}}", "spec.redis.image.tag: "),
        ("app", "spec: {image: {repository: 'podinfo:6'}}", "spec.image.repository: "),
        ("app", "spec: {resources: {memoryLimit: 64MB}}", "spec.resources.memoryLimit: "),
        ("my.app", "", "metadata.name: "),
        (
            &long,
            "spec: {redis: {enabled: true}}",
            "metadata.name: it names a Service, so it must be at most 57",
        ),
    ];
    for (name, spec, expected) in cases {
        let message = render(name, spec).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{spec}: {message}");
    }
}
