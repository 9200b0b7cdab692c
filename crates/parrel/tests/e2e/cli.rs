//! The commands, as a user runs them.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use parrel_sandbox::Options;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, podinfo, service, widget, widget_crd},
    harness::{Test, assert_has, objects, parrel, run, web},
};

#[tokio::test]
async fn the_samples_apply_with_kubectl_and_the_operator_does_what_render_shows() {
    let mut test = Test::alone(Options::default().without_admission_webhooks()).await;
    test.kubectl(&["apply", "-f", "config/crd/bases"]);
    let again = test.kubectl(&["apply", "-k", "config/crd"]);
    assert!(!again.contains("created"), "{again}");
    test.restart().await;
    assert!(
        !test.user.writes().await.unwrap().iter().any(|write| write.resource == "customresourcedefinitions")
    );
    test.kubectl(&["apply", "-k", "config/samples"]);
    test.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "parrel", "--all"]);
    assert_has(&test.kubectl(&["get", "parrel"]), &["READY", "hello", "team-defaults", "Healthy"]);

    let rendered = objects(
        &run(parrel().args(["render", "-f", "-"]), &test.kubectl(&["kustomize", "config/samples"])).unwrap(),
    );
    assert_eq!(rendered.len(), 3 + 5 + 8);
    // The Secrets hold a generated password.
    for object in rendered.into_iter().filter(|object| object["kind"] != "Secret") {
        let (live, reapplied) = (
            test.get(&test.ref_of(&object)).await,
            test.try_apply("parrel", &object, "&dryRun=All").await.unwrap(),
        );
        assert_eq!(
            (&reapplied["spec"], &reapplied["metadata"]["annotations"]),
            (&live["spec"], &live["metadata"]["annotations"])
        );
    }
    test.kubectl(&["delete", "-k", "config/samples"]);
}

#[test]
fn render_needs_no_cluster_for_a_crd_and_its_object() {
    let inline = (widget("v1", "") + &widget_crd(&["v1"], "")).replace("$NS", "a");
    let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": "a"}, "spec": {"source": {"inline": inline}}});
    let list = run(
        parrel().args(["render", "-f", "-", "-o", "json"]).env("KUBECONFIG", "/nowhere"),
        &addon.to_string(),
    )
    .unwrap();
    let kinds: Vec<_> = objects(&list).iter().map(|object| object["kind"].clone()).collect();
    assert_eq!(kinds, ["CustomResourceDefinition", "Widget"]);
}

#[test]
fn wrong_input_to_a_command_names_the_cause_and_prints_no_result() {
    let (good, bad) =
        (podinfo("a", "good", json!({})), podinfo("a", "bad", json!({"ui": {"colour": "red"}})));
    let cases: [(&[&str], String, &str); 7] = [
        (
            &["render", "-f", "-"],
            format!("{good}\n---\n{bad}"),
            "error: standard input:3: MyAppResource bad: spec.ui.colour: unknown field",
        ),
        (&["render", "-f", "-"], "a: [".into(), "error: standard input:1"),
        (&["render", "-f", "-"], service("a", ""), "warning: standard input:1: Service a is not"),
        (&["render", "-f", "absent.yaml"], String::new(), "error: cannot read absent.yaml"),
        (
            &["run", "--kinds", "podinfo"],
            String::new(),
            "error: there is no kind podinfo; the kinds are addon, addonkind, clusteraddon,",
        ),
        (&["run", "--packages", "absent"], String::new(), "error: --packages absent: no such directory"),
        (&["status", "--kubeconfig", "absent"], String::new(), "error: no usable kubeconfig"),
    ];
    for (arguments, input, expected) in cases {
        let error = run(parrel().args(arguments), &input).unwrap_err();
        assert!(error.starts_with(expected), "{arguments:?}: {error}");
    }
}

#[tokio::test]
async fn status_shows_a_table_one_resource_in_full_and_json() {
    let mut test = Test::start().await;
    let good = test.submit(podinfo(&test.name, "good", json!({}))).await;
    let bad = test.submit(podinfo(&test.name, "bad", json!({"image": {"tag": "a b"}}))).await;
    test.ready(&good).await;
    test.stalled(&bad, "InvalidSpec").await;
    test.edit(&test.at("Service", "good"), json!({"metadata": {"labels": {"team": "blue"}}})).await;
    test.until(&good, |good| good["status"]["additions"].is_array()).await;
    let (kubeconfig, namespace) = (test.sandbox.kubeconfig().to_owned(), test.name.clone());
    let status = |arguments: &[&str]| {
        run(parrel().env("KUBECONFIG", &kubeconfig).args(["status", "-n", &namespace]).args(arguments), "")
    };

    let table = status(&["myappresources"]).unwrap();
    let rows: Vec<_> = table
        .lines()
        .map(|line| line.split_whitespace().skip(1).take(3).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        rows,
        ["NAME STATE REVISION", "myappresource/bad Stalled (InvalidSpec)", "myappresource/good Ready 1"]
    );
    assert_has(
        &status(&["myappresource/good"]).unwrap(),
        &["Ready", "metadata.labels.team (by kubectl-edit)"],
    );
    let whole: Value =
        serde_json::from_str(&status(&["MyAppResource", "good", "-o", "json"]).unwrap()).unwrap();
    assert_eq!(whole["status"]["ready"], true);
    assert_has(&status(&["myappresource/absent"]).unwrap_err(), &["there is no MyAppResource absent"]);

    test.kill();
    test.edit(&good, json!({"spec": {"replicaCount": 2}})).await;
    assert_has(&status(&["myappresource/good"]).unwrap(), &["Pending"]);
}

#[tokio::test]
async fn run_serves_probes_and_metrics_for_its_kinds_and_stops_cleanly() {
    let mut test = Test::shared().await.only("clusteraddon").started().await;
    test.install(&config_map("a", "1")).await;
    let mut operator = test.take_operator();
    for (path, code) in [("/healthz", 200), ("/readyz", 200), ("/other", 404)] {
        assert_eq!(operator.http(path).await.0, code, "{path}");
    }
    operator.idle().await;
    assert_eq!(operator.metric(r#"parrel_resources{kind="ClusterAddon",phase="Ready"}"#).await, 1);
    assert!(!test.requests_since(0).await.iter().any(|request| request.uri.contains("myappresources")));

    assert!(operator.terminate().await.success());
    let lines: Vec<Value> = operator.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["reason"] == "Installed" && line["resource"].is_string()));
    assert_eq!(lines.last().unwrap()["message"], "stopped");
}

#[tokio::test]
async fn run_without_rights_says_what_it_may_not_do() {
    let test = Test::shared().await;
    let user = test.sandbox.user_without_rights().unwrap();
    let mut command = parrel();
    command
        .args(["run", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--kubeconfig"])
        .arg(user.kubeconfig());
    assert_has(
        &run(&mut command, "").unwrap_err(),
        &["error: cannot install the CRD addons.parrel.dev", "forbidden"],
    );
}

#[test]
fn the_demo_tells_the_whole_story() {
    let story = run(parrel().arg("demo"), "").unwrap();
    let parts = [
        "The Pods are simulated",
        "revision 1 is healthy",
        "Repaired in ",
        "image was set by kubectl-set\n   Written: deployments/hello\n",
        "PODINFO_UI_COLOR=#b5bd68",
        "is not a quantity such as 100m, 64Mi or 2Gi\n   Written: nothing",
        "the Pods run ghcr.io/stefanprodan/podinfo:6.14.1",
        "Deleted: deployments/hello, ",
    ];
    assert_has(&story, &parts);
}

#[tokio::test]
async fn sandbox_prints_a_kubeconfig_that_works_and_is_gone_after_ctrl_c() {
    let mut child = parrel().arg("sandbox").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let kubeconfig = Path::new(line.strip_prefix("export KUBECONFIG=").unwrap());
    let listed = run(parrel().arg("status").env("KUBECONFIG", kubeconfig), "");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!((listed, kubeconfig.exists()), (Ok(String::new()), false));
}

#[test]
fn a_kind_of_the_same_name_in_another_group_is_not_ours() {
    let render = |input: &str| objects(&run(parrel().args(["render", "-f", "-"]), input).unwrap());
    let ours = podinfo("a", "a", json!({})).to_string();
    let theirs = "{apiVersion: example.com/v1, kind: ClusterAddon, metadata: {name: a}, spec: {theirs: 1}}";
    assert_eq!(render(&format!("{theirs}\n---\n{ours}")), render(&ours));
}

#[test]
fn a_mirror_stands_in_for_the_urls_in_a_spec_and_for_a_channels_server() {
    let (mirror, requests) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counted = requests.clone();
    let server = web::serve(move |path| {
        counted.fetch_add(1, Ordering::SeqCst);
        let file = match path {
            "serving.yaml" => Some(config_map("mine", "1")),
            "channels/stable" => Some("manifests: [{version: 1.12.0}]".into()),
            "channels/packages/coredns/1.12.0/manifest.yaml" => Some(config_map("from-the-channel", "1")),
            _ => None,
        };
        file.map(String::into_bytes).into()
    });
    let resources = format!(
        "{{apiVersion: operator.knative.dev/v1beta1, kind: KnativeServing, metadata: {{name: a, namespace: a}}, \
         spec: {{version: '1.20', manifests: [{{URL: '{server}/serving.yaml'}}]}}}}\n---\n\
         {{apiVersion: addons.x-k8s.io/v1alpha1, kind: CoreDNS, metadata: {{name: a, namespace: kube-system}}, \
         spec: {{dnsIP: 127.96.0.10, corefile: '.:53'}}}}"
    );
    let (directory, channel) = (mirror.path().to_str().unwrap(), format!("{server}/channels"));
    let rest = ["-f", "-", "--knative-releases", &server, "--channel", &channel];
    run(parrel().args(["mirror", directory]).args(rest), &resources).unwrap();
    let filled = requests.load(Ordering::SeqCst);
    let rendered = run(parrel().args(["render", "--mirror", directory]).args(rest), &resources).unwrap();
    assert_has(&rendered, &["name: mine", "name: from-the-channel"]);
    assert_eq!(requests.load(Ordering::SeqCst), filled);
}
