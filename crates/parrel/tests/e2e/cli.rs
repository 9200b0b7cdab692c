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
    harness::{Test, assert_has, helm, objects, parrel, repository, run, web},
    servers::Charts,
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

#[tokio::test(flavor = "multi_thread")]
async fn commands_take_what_kubectl_takes_and_status_can_watch() {
    let test = Test::start().await;
    let (app, addon) =
        (test.submit(podinfo(&test.name, "app", json!({}))).await, test.addon(&config_map("a", "1")).await);
    test.ready(&app).await;
    test.ready(&addon).await;
    test.edit(&app, json!({"metadata": {"labels": {"team": test.name}}})).await;
    let cli = |words: &str| run(test.cli(&words.split(' ').collect::<Vec<_>>()).args(["-n", &test.name]), "");
    assert_has(&cli("status myappresource app").unwrap(), &["Version:", "6.14.1", "Details:\n  ready: true"]);
    assert_eq!(cli(&format!("status -l team={}", test.name)).unwrap().lines().count(), 2);
    assert_has(&cli(&format!("history cad {}", addon.name)).unwrap(), &["Healthy"]);
    assert_has(&test.kubectl(&["get", "cad", &addon.name]), &["Healthy"]);
    assert_has(&cli("history myappresource").unwrap_err(), &["as myappresource/NAME or myappresource NAME"]);
    assert_has(&cli("history myappresource/app 2").unwrap_err(), &["one word too many"]);
    for words in ["rollback myappresource app 7", "rollback myappresource/app 7"] {
        assert_has(&cli(words).unwrap_err(), &["revision 7"]);
    }

    let mut watch = test
        .cli(&["status", "myappresource", "--watch", "-n", &test.name])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("myappresource/app") && line.contains("Ready")));
    cli("suspend myappresource app").unwrap();
    assert_has(&lines.next().unwrap(), &["Suspended"]);
    test.delete(&app).await;
    assert!(lines.any(|line| line.contains("Deleted")));
    watch.kill().unwrap();
    watch.wait().unwrap();

    let unquoted = "{apiVersion: operator.knative.dev/v1beta1, kind: KnativeServing, metadata: {name: a}, spec: {version: 1.20}}";
    for command in [
        parrel().args(["render", "-f", "-"]),
        &mut test.cli(&["apply", "-f", "-"]),
        &mut test.cli(&["diff", "-f", "-"]),
    ] {
        assert_has(&run(command, unquoted).unwrap_err(), &["spec.version", "put it in quotes"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn apply_ends_with_a_problem_whose_reason_is_pending() {
    let mut test = Test::start().await;
    test.kill();
    let app = podinfo(&test.name, "app", json!({}));
    let at = test.submit(app.clone()).await;
    let condition = |name, status| json!({"type": name, "status": status, "reason": "Pending", "message": "it is the kind's word", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = json!({"observedGeneration": 1, "conditions": [condition("Ready", "False"), condition("Stalled", "True")]});
    test.edit(&at.subresource("status"), json!({"status": status})).await;
    let applied = run(&mut test.cli(&["apply", "-f", "-", "--timeout=2m"]), &app.to_string());
    assert_has(&applied.unwrap_err(), &["it is the kind's word"]);
}

#[test]
fn a_sandbox_with_no_operator_says_how_to_get_one() {
    let script = "parrel install 2>&1 && parrel apply -f config/samples/podinfo.yaml";
    let said =
        run(parrel().current_dir(repository()).args(["sandbox", "--", "sh", "-c", script]), "").unwrap_err();
    assert_has(
        &said,
        &["is installed in parrel-system, but this sandbox only simulates Pods", "no operator has answered"],
    );
}

#[test]
fn template_and_create_api_fetch_a_charts_dependencies_as_helm_does() {
    let (Some(charts), Some(helm), work) = (Charts::new(), helm(), tempfile::tempdir().unwrap()) else {
        return;
    };
    for version in ["1.0.0", "1.1.0"] {
        charts.add("db", version, &[("templates/a.yaml", &config_map("db", "{{ .Chart.Version }}"))]);
    }
    charts.index(&[]);
    let (served, chart) = (charts.directory(), work.path().join("app"));
    let repo = web::serve(move |file| std::fs::read(served.join(file)).ok().into());
    let needs = |version| format!("dependencies: [{{name: db, version: {version}, repository: '{repo}'}}]\n");
    std::fs::create_dir(&chart).unwrap();
    std::fs::write(
        chart.join("Chart.yaml"),
        format!("apiVersion: v2\nname: app\nversion: 1.0.0\n{}", needs("1.x")),
    )
    .unwrap();
    std::fs::write(chart.join("Chart.lock"), needs("1.0.0")).unwrap();
    let within = |mut command: std::process::Command, words: &str| {
        run(command.current_dir(&work).env("HOME", work.path()).args(words.split(' ')), "")
    };

    assert_has(&within(parrel(), "template app").unwrap_err(), &["missing from charts/: db"]);
    within(parrel(), "init --domain=example.com --name=shop").unwrap();
    within(parrel(), "create api --group=apps --version=v1 --kind=App --chart=app").unwrap();
    assert!(work.path().join("charts/app/charts/db-1.0.0.tgz").exists());
    let ours = within(parrel(), "template app --dependency-update").unwrap();
    assert!(!chart.join("charts").exists());
    let helms = within(std::process::Command::new(helm), "template app --dependency-update").unwrap();
    assert!(ours.contains("1.1.0") && helms.ends_with(&ours), "{ours}{helms}");
}
