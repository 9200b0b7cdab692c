//! `apply`, `diff`, `status`, `history` and the commands that set controls.

use std::{fs, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_sandbox::Fate;
use serde_json::{Value, json};

use crate::{
    fixtures::{CLAIM, chart_archive, config_map, deployment, job, widget, widget_crd},
    harness::{Test, assert_has, container, eventually, parrel, run},
};

/// The exit code, standard output and standard error.
fn outcome(command: &mut Command, input: &Value) -> (i32, String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input.to_string()).unwrap();
    let output = command.stdin(file.reopen().unwrap()).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    (output.status.code().unwrap(), out, error)
}

fn addon(test: &Test, source: &Value, mut spec: Value) -> Value {
    (spec["namespace"], spec["source"]) = (test.name.as_str().into(), source.clone());
    let metadata = json!({"name": test.name, "labels": {"parrel.dev/shard": test.name}});
    json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": spec})
}

fn inline(test: &Test, manifests: &str, spec: Value) -> Value {
    addon(test, &json!({"inline": manifests}), spec)
}

fn with(test: &Test, verb: &str, resource: &Value) -> (i32, String, String) {
    outcome(&mut test.cli(&[verb, "-f", "-"]), resource)
}

/// A command on the test's add-on.
fn on(test: &Test, verb: &str, more: &[&str]) -> (i32, String) {
    let (code, out, error) =
        outcome(test.cli(&[verb, &format!("clusteraddon/{}", test.name)]).args(more), &Value::Null);
    (code, out + &error)
}

#[track_caller]
fn assert_ends((code, text): (i32, String), expected: i32, parts: &[&str]) {
    assert_eq!(code, expected, "{text}");
    assert_has(&text, parts);
}

#[tokio::test]
async fn apply_follows_each_object_and_ends_in_the_pods_reason() {
    let test = Test::start().await;
    let manifests = |image| config_map("a", "1") + &deployment("web", image, "");
    let (code, out, progress) = with(&test, "apply", &inline(&test, &manifests("web:1"), json!({})));
    assert_eq!((code, out.as_str()), (0, ""), "{progress}");
    assert_has(&progress, &["✓ ConfigMap", "✓ Deployment", "Ready: revision 1 is healthy"]);

    test.set_fate("broken", Fate::ImagePullBackOff);
    let (code, _, progress) = with(
        &test,
        "apply",
        &inline(&test, &manifests("web:broken"), json!({"timeout": "15s", "rollback": false})),
    );
    assert_eq!(code, 1, "{progress}");
    assert_has(
        progress.lines().last().unwrap(),
        &["error: clusteraddon/", "Deployment", "Pod web-", "ImagePullBackOff"],
    );
    assert_ends(
        on(&test, "status", &["--tree"]),
        0,
        &["Stalled (TimedOut)", "├─ ✓ ConfigMap", "└─ … Deployment", "ImagePullBackOff"],
    );
    let tree: Value = serde_json::from_str(&on(&test, "status", &["--tree", "-o", "json"]).1).unwrap();
    assert_eq!([&tree[0]["objects"][0]["state"], &tree[0]["objects"][1]["state"]], ["Healthy", "Waiting"]);
    assert_ends(on(&test, "status", &["-n", "x", "--tree", "-o", "xml"]), 2, &["xml"]);
}

#[tokio::test]
async fn diff_marks_what_is_made_changed_restarted_deleted_kept_and_fixed_and_writes_nothing() {
    let test = Test::start().await;
    let old =
        [CLAIM, &config_map("same", "1"), &config_map("gone", "1"), &deployment("web", "web:1", "")].concat();
    let first = inline(&test, &old, json!({}));
    assert_has(&with(&test, "diff", &first).1, &["4 created"]);
    assert_eq!((with(&test, "apply", &first).0, with(&test, "diff", &first).0), (0, 0));

    let user = test.sandbox.user().unwrap();
    let new = [config_map("same", "1"), config_map("new", "1"), deployment("web", "web:2", "")].concat();
    let mut command = parrel();
    command
        .args(["diff", "-f", "-", "--operator-namespace", &test.records_namespace()])
        .env("KUBECONFIG", user.kubeconfig());
    let (code, out, _) = outcome(&mut command, &inline(&test, &new, json!({})));
    let headings: Vec<_> =
        out.lines().filter(|line| !line.starts_with(' ')).map(|it| it.replace(&test.name, "NS")).collect();
    assert_eq!(
        headings,
        [
            "+ ConfigMap NS/new (created)",
            "~ Deployment NS/web (changed; its Pods restart)",
            "- ConfigMap NS/gone (deleted)",
            "• PersistentVolumeClaim NS/data (no longer wanted, but kept)",
            "ClusterAddon NS: 1 created, 1 changed, 1 deleted, 1 no longer wanted, but kept",
        ]
    );
    assert_has(&out, &["\n  -       - image: web:1\n  +       - image: web:2\n"]);
    assert_eq!((code, user.writes().await.unwrap().len(), out.contains('\x1b')), (1, 0, false));
    assert!(outcome(command.env("CLICOLOR_FORCE", "1"), &first).1.contains("\x1b[1m"));
    assert!(!outcome(command.env("NO_COLOR", "1"), &first).1.contains('\x1b'));

    let fixed = old.replace("app: web", "app: other");
    let (code, out, error) = with(&test, "diff", &inline(&test, &fixed, json!({})));
    assert_ends((code, out + &error), 2, &["/web (refused; immutable: spec.selector", "would be refused"]);
    let (code, out, _) = with(&test, "diff", &inline(&test, &fixed, json!({"replace": true})));
    assert_ends((code, out), 1, &["/web (deleted and made again; immutable: spec.selector"]);
}

#[tokio::test]
async fn a_revision_waits_for_approval_while_drift_is_repaired() {
    let packages = tempfile::tempdir().unwrap();
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: x{{ randAlpha 9 }} }}\n---\n";
    fs::write(
        packages.path().join("1.tgz"),
        chart_archive("1.0.0", &(config_map("a", "1") + &config_map("b", "1"))),
    )
    .unwrap();
    fs::write(packages.path().join("2.tgz"), chart_archive("2.0.0", &(config_map("a", "2") + secret)))
        .unwrap();
    let mut test =
        Test::shared().await.with_flags(&["--packages", packages.path().to_str().unwrap()]).started().await;
    let version =
        |test: &Test, path: &str| addon(test, &json!({"path": path}), json!({"approval": "Manual"}));
    let (code, _, progress) = with(&test, "apply", &version(&test, "1.tgz"));
    assert_ends((code, progress), 0, &["waits for parrel approve: 2 added, 0 changed, 0 removed"]);
    assert_ends(on(&test, "approve", &[]), 0, &["Ready"]);
    assert_ends(on(&test, "approve", &[]), 1, &["has no revision that waits"]);

    with(&test, "apply", &version(&test, "2.tgz"));
    assert_ends(
        on(&test, "status", &[]),
        0,
        &["Waiting for approval:\n  + Secret", "\n  ~ ConfigMap", "\n  - ConfigMap"],
    );
    let (resource, at) = (test.at("ClusterAddon", &test.name), test.at("ConfigMap", "a"));
    let pending = test.get(&resource).await["status"]["pending"].take();
    test.edit(&at, json!({"data": {"key": "by hand"}})).await;
    test.until(&at, |it| it["data"]["key"] == "1").await;
    test.assert_quiet().await;
    assert_ends(on(&test, "approve", &["--id", "0"]), 1, &["the revision that waits is now"]);
    assert_ends(
        on(&test, "approve", &["--id", pending["id"].as_str().unwrap()]),
        0,
        &["revision 2 is healthy"],
    );
    assert_eq!((&pending["version"], test.names("ConfigMap").await), (&json!("2.0.0"), vec!["a".into()]));
}

#[tokio::test]
async fn history_rollback_suspend_resume_reconcile_and_test() {
    let packages = tempfile::tempdir().unwrap();
    let check = job("check", "{{ .Values.check }}", "").replacen(
        "metadata: {",
        "metadata: {annotations: {helm.sh/hook: test}, ",
        1,
    );
    fs::write(
        packages.path().join("c.tgz"),
        chart_archive("1.0.0", &(deployment("web", "web:{{ .Values.tag }}", "") + &check)),
    )
    .unwrap();
    let mut test =
        Test::shared().await.with_flags(&["--packages", packages.path().to_str().unwrap()]).started().await;
    let image =
        async |test: &Test| container(&test.get(&test.at("Deployment", "web")).await)["image"].clone();
    test.set_fate("failing", Fate::Fail);
    for (tag, check, code, words) in [(1, "passing", 0, "passed its tests"), (2, "failing", 1, "check")] {
        with(
            &test,
            "apply",
            &addon(&test, &json!({"path": "c.tgz"}), json!({"values": {"tag": tag, "check": check}})),
        );
        assert_ends(on(&test, "test", &[]), code, &[words]);
    }
    assert_ends(on(&test, "rollback", &["7"]), 1, &["revision 7 is not kept"]);
    assert_ends(on(&test, "rollback", &[]), 0, &["went back to revision 1; as asked"]);
    test.assert_quiet().await;
    assert_eq!(image(&test).await, "web:1");
    let history = on(&test, "history", &[]).1;
    assert_has(history.lines().nth(3).unwrap(), &["3 ", "Healthy", "1.0.0", "back to 1, current"]);

    assert_ends(on(&test, "suspend", &[]), 0, &["Suspended"]);
    assert_ends(on(&test, "reconcile", &[]), 1, &["is suspended"]);
    assert_ends(on(&test, "resume", &[]), 1, &["went back to revision 1"]);
    assert_ends(on(&test, "reconcile", &[]), 0, &["revision 4 is healthy"]);
    assert_eq!(image(&test).await, "web:2");
    assert_has(&run(parrel().args(["completions", "bash"]), "").unwrap(), &["rollback", "--kubeconfig"]);
}

#[tokio::test]
async fn values_are_watched_and_one_from_a_secret_is_in_no_status_event_log_or_diff() {
    let packages = tempfile::tempdir().unwrap();
    let web = deployment("web", "web:1", "").replace(
        "name: app,",
        "name: app, env: [{name: {{ .Values.variable | quote }}, value: {{ .Values.db.word }} }],",
    );
    let rest =
        "{apiVersion: v1, kind: Secret, metadata: {name: made}, stringData: {a: {{ .Values.db.word }} }}
{{ if .Values.fail }}{{ fail (print \"bad \" .Values.db.word (b64enc .Values.db.word)) }}{{ end }}";
    fs::write(packages.path().join("c.tgz"), chart_archive("1.0.0", &(web + rest))).unwrap();
    let flags = ["--packages", packages.path().to_str().unwrap()];
    let test = Test::shared().await.with_flags(&flags).started().await;
    let from = json!([{"kind": "ConfigMap", "name": "plain"}, {"kind": "Secret", "name": "db", "key": "word", "targetPath": "db.word"}, {"kind": "Secret", "name": "absent", "optional": true}]);
    let resource =
        |more: Value| addon(&test, &json!({"path": "c.tgz"}), json!({"valuesFrom": from, "values": more}));
    let at = test.submit(resource(json!({"other": 1}))).await;
    assert_has(&test.stalled(&at, "ReferenceMissing").await, &["spec.valuesFrom[0]: there is no ConfigMap"]);
    test.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {values.yaml: '{variable: WORD, db: {word: none}}'}}
---\n{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {word: marker=one}}").await;
    test.ready(&at).await;

    test.annotate(&at, "suspend", "true").await;
    test.reason(&at, "Suspended").await;
    test.edit(&test.at("Secret", "db"), json!({"stringData": {"word": "marker=two"}})).await;
    let diff = |more| outcome(test.cli(&["diff", "-f", "-"]).args(flags), &resource(more));
    let (_, changes, warnings) = diff(json!({"other": 1}));
    assert_eq!(changes.matches("[redacted] (changed)").count(), 2, "{changes}{warnings}");
    test.annotate(&at, "suspend", Value::Null).await;
    test.until(&test.at("Deployment", "web"), |it| container(it)["env"][0]["value"] == "marker=two").await;

    let mut seen = vec![changes, warnings];
    test.edit(&test.at("Secret", "db"), json!({"stringData": {"word": "marker=three"}})).await;
    let mut as_name = resource(json!({"other": 1}));
    as_name["spec"]["valuesFrom"][2] =
        json!({"kind": "Secret", "name": "db", "key": "word", "targetPath": "variable"});
    for (broken, reason) in [(resource(json!({"fail": true})), "InvalidChart"), (as_name, "InvalidManifest")]
    {
        let (_, out, error) = outcome(test.cli(&["diff", "-f", "-"]).args(flags), &broken);
        seen.extend([
            out,
            error,
            test.stalled(&test.submit(broken).await, reason).await,
            test.get(&at).await["status"].to_string(),
        ]);
        seen.extend(test.events(&at, reason, 1).await);
    }
    eventually(async || {
        test.operator().log().contains("InvalidManifest").then_some(()).ok_or("no line".into())
    })
    .await;
    let seen = [seen.concat(), test.operator().log(), test.operator().http("/metrics").await.1].concat();
    assert!(!seen.contains("marker=") && !seen.contains(&STANDARD.encode("marker")), "{seen}");

    test.delete(&test.at("Secret", "db")).await;
    test.stalled(&at, "ReferenceMissing").await;
    test.uninstall(&at).await;
    assert_eq!(test.names("Deployment").await, [""; 0]);
}

#[tokio::test]
async fn diff_shows_a_crd_and_its_first_object() {
    let test = Test::start().await;
    let manifests = (widget("v1", "") + &widget_crd(&["v1"], "")).replace("$NS", &test.name);
    let (code, out, error) = with(&test, "diff", &inline(&test, &manifests, json!({})));
    assert_ends((code, out + &error), 1, &["+ CustomResourceDefinition", "+ Widget", "2 created"]);
}
