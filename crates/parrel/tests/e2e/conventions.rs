//! What Kubernetes expects of any client: credentials that change, warnings, and every name that it allows.

use std::fs;

use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, deployment},
    harness::{Operator, Test, assert_has, eventually, expect_eq, read},
};

/// The operator logs in with what `login` makes of a file that holds its token. Then the token is revoked.
async fn outlives_its_token(login: impl Fn(&str) -> Value) {
    let (mut test, directory) = (Test::shared().await.only("clusteraddon"), tempfile::tempdir().unwrap());
    let (token, path) = (directory.path().join("token"), directory.path().join("kubeconfig"));
    fs::write(&token, format!("{}\n", test.user.token())).unwrap();
    let mut kubeconfig: Value = serde_json::from_str(&read(test.user.kubeconfig())).unwrap();
    kubeconfig["users"][0]["user"] = login(token.to_str().unwrap());
    fs::write(&path, kubeconfig.to_string()).unwrap();
    let _operator = Operator::start(&path, &test.prepare().await, &[]).await;
    test.install(&config_map("a", "1")).await;

    let (home, account) = (test.records_namespace(), test.installation_name());
    test.delete(&test.at_in(&home, "ServiceAccount", &account)).await;
    test.create(&format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {account}, namespace: {home}}}}}"
    ))
    .await;
    let revoked = test.user.client().unwrap();
    eventually(async || expect_eq(&revoked.list_api_groups().await.is_ok(), &false)).await;
    fs::write(&token, format!("{}\n", test.sandbox.service_account(&home, &account).await.unwrap().token()))
        .unwrap();
    test.install(&config_map("a", "2")).await;
}

#[tokio::test]
async fn a_refused_token_is_read_again_from_its_file_or_asked_of_its_plugin() {
    let answer = r#"printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}' "$(cat "$0")""#;
    let plugin = |file: &str| {
        let version = "client.authentication.k8s.io/v1";
        json!({"exec": {"apiVersion": version, "interactiveMode": "Never", "command": "sh", "args": ["-c", answer, file]}})
    };
    tokio::join!(outlives_its_token(|file| json!({"tokenFile": file})), outlives_its_token(plugin));
}

#[tokio::test]
async fn the_servers_warnings_become_one_event_that_holds_no_secret() {
    let test = Test::start().await;
    let standard = json!({"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}});
    test.edit(&test.at("Namespace", "$NS"), standard).await;
    // The warning quotes the container's name.
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: s3cr3t}}\n---\n";
    let addon =
        test.install(&(deployment("web", "web:1", "").replace("name: app,", "name: s3cr3t,") + secret)).await;
    test.delete(&test.at("Deployment", "web")).await;
    test.events(&addon, "Repaired", 1).await;
    test.operator().idle().await;

    let warnings = test.events(&addon, "ServerWarning", 1).await;
    assert_eq!(warnings.len(), 1);
    assert_has(&warnings[0], &["Deployment ", "/web: would violate PodSecurity", "container \"[redacted]\""]);
    assert!(!test.operator().log().contains("s3cr3t"));
}

#[tokio::test]
async fn long_names_dots_and_any_text_work_wherever_kubernetes_allows_them() {
    let mut test = Test::alone(Options::default()).await.only("clusteraddon").started().await;
    let long = format!("{}.b-1", vec!["a".repeat(49); 5].join("."));
    let (role, odd) = (
        "système: lecture & écriture ?#+ 読む",
        "é 日本語 🦀 \u{2028} \u{85} \u{feff} \t \r\n \\ \" ' {{ $ }}",
    );
    let manifests = [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": long, "annotations": {"a.b/c.d": odd}}, "data": {&long: odd}}),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": role}}),
    ];
    let manifests = manifests.map(|it| parrel_manifest::yaml::to_string(&it)).join("---\n");
    let spec = json!({"namespace": "n".repeat(63), "source": {"inline": manifests}});
    let resource = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": long}, "spec": spec});
    let addon = test.submit(resource).await;
    test.ready(&addon).await;
    test.assert_quiet().await;

    let map = test.at_in(&"n".repeat(63), "ConfigMap", &long);
    test.edit(&map, json!({"data": {&long: "edited"}})).await;
    let live = test.until(&map, |live| live["data"][&long] == odd).await;
    assert_eq!((long.len(), &live["metadata"]["annotations"]["a.b/c.d"]), (253, &json!(odd)));
    test.kubectl(&["delete", "clusterrole", role, "--wait=false"]);
    assert_has(&test.events(&addon, "Repaired", 2).await.concat(), &[role]);
    test.uninstall(&addon).await;
    assert_eq!(test.kubectl(&["get", "clusterroles", "-l", "parrel.dev/owner", "-o", "name"]), "");
}

#[tokio::test]
async fn an_object_too_large_for_the_cluster_stalls_with_its_name() {
    let packages =
        crate::charts::chart(&[("large.yaml", &config_map("large", "{{ repeat 1100000 \"x\" }}"))]);
    let test = crate::charts::serving(&packages).await;
    let addon = crate::charts::submit(&test, json!({})).await;
    assert_has(&test.stalled(&addon, "InvalidManifest").await, &["large.yaml", "/large", "1048576"]);
}
