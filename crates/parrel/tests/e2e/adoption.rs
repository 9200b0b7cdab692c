//! Taking over what the real helm installed, on small charts that show one thing each.

use parrel_sandbox::Fate;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    charts::{chart, serving, submit_with},
    fixtures::{CLAIM, config_map, deployment, job},
    generated::{EVERY_FORM, ROTATING, assert_follows_its_values, pod_template, web_with},
    harness::{Helm, Ref, Test, assert_has, container, objects, output, uid},
};

fn hook(name: &str, moments: &str) -> String {
    job(name, "job", "").replace(
        &format!("{{name: {name}}}"),
        &format!("{{name: {name}, annotations: {{helm.sh/hook: '{moments}'}}}}"),
    )
}

/// Its objects show the revision that they were rendered for.
fn telling_chart() -> TempDir {
    let first_time = format!(
        "{{{{ if .Release.IsInstall }}}}{}{{{{ end }}}}",
        job("first-time", "job", "ttlSecondsAfterFinished: 0,")
    );
    let told = config_map("told", "{{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Values.size }}");
    let optional = format!("{{{{ if not .Values.drop }}}}{}{{{{ end }}}}", config_map("optional", ""));
    let hooks = hook("around", "pre-install,pre-upgrade") + &hook("last", "pre-delete,post-delete");
    let web = web_with("rollme: x{{ randAlphaNum 5 }}, at: {{ now | quote }}");
    let packages = chart(&[
        ("first.yaml", &first_time),
        ("told.yaml", &told),
        ("optional.yaml", &optional),
        ("hooks.yaml", &hooks),
        ("web.yaml", &web),
        ("claim.yaml", CLAIM),
    ]);
    std::fs::write(packages.path().join("app/values.yaml"), "{image: web:1, numbers: [1, 1.5]}").unwrap();
    packages
}

/// Runs helm once for each list of arguments, on the release `r` of the chart.
async fn by_helm(packages: &TempDir, commands: &[&[&str]]) -> Option<(Test, Helm)> {
    let test = serving(packages).await;
    let (helm, path) = (Helm::on(&test)?, packages.path().join("app"));
    for command in commands {
        let chart = (command[0] != "rollback").then(|| path.to_str().unwrap());
        helm.run(&[&[command[0], "r"], chart.as_slice(), &command[1..]].concat(), &Value::Null).await;
    }
    Some((test, helm))
}

async fn adopt(test: &Test, values: Value) -> Ref {
    submit_with(test, json!({"adopt": true, "values": values, "timeout": "10s"})).await
}

async fn told(test: &Test) -> Value {
    test.get(&test.at("ConfigMap", "told")).await["data"]["key"].take()
}

async fn jobs_made(test: &Test) -> Vec<String> {
    let writes = test.user.writes().await.unwrap().into_iter();
    writes.filter(|it| it.resource == "jobs" && it.code == Some(201)).map(|it| it.name).collect()
}

#[tokio::test]
async fn the_same_chart_and_values_give_helms_deployed_revision_and_run_nothing() {
    let (install, upgrade) =
        (&["install", "--set", "size=20000000"][..], &["upgrade", "--set", "size=20000000"][..]);
    let lives: [(&[&[&str]], _, _); 3] = [
        (&[install], "1 true", 1),
        (&[install, upgrade, upgrade], "3 false", 3),
        (&[install, upgrade, &["rollback", "1"]], "1 true", 3),
    ];
    for (commands, rendered_as, number) in lives {
        let packages = telling_chart();
        let Some((mut test, _)) = by_helm(&packages, commands).await else { return };
        test.until_gone(&test.at("Job", "first-time")).await;
        let template = pod_template(&test).await;
        let addon = adopt(&test, json!({"size": 20_000_000})).await;
        test.ready(&addon).await;
        test.assert_quiet().await;
        let history = test.get(&addon).await["status"]["history"].take();
        assert_eq!((history.as_array().unwrap().len(), &history[0]["revision"]), (1, &json!(number)));
        assert_eq!(
            (told(&test).await, pod_template(&test).await),
            (json!(format!("{rendered_as} 20000000")), template)
        );
        assert_eq!(jobs_made(&test).await, [""; 0]);

        // Helm's hook is still there, and `adopt` has done its work.
        test.ready(&submit_with(&test, json!({"values": {"size": 30_000_000}})).await).await;
        assert_eq!(told(&test).await, format!("{} false 30000000", number + 1));
        assert_eq!(jobs_made(&test).await, ["around"]);
    }
}

#[tokio::test]
async fn other_values_make_it_helms_next_upgrade() {
    let packages = telling_chart();
    let Some((test, _)) = by_helm(&packages, &[&["install"], &["upgrade"]]).await else { return };
    let template = pod_template(&test).await;
    let status = test.ready(&adopt(&test, json!({"size": 1, "drop": true})).await).await["status"].take();
    assert_eq!((&status["revision"], told(&test).await), (&json!(3), json!("3 false 1")));
    assert_eq!(
        (jobs_made(&test).await, test.names("ConfigMap").await),
        (vec!["around".into()], vec!["told".into()])
    );
    assert_ne!(pod_template(&test).await, template);
}

#[tokio::test]
async fn lookups_still_see_the_objects_afterwards_so_there_is_one_revision() {
    let secret = r#"{{ $old := (lookup "v1" "Secret" .Release.Namespace "db").data }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {a: {{ ($old).a | default (randAlpha 12 | b64enc) }} }}
{{ if $old }}
---
{apiVersion: v1, kind: Secret, metadata: {name: previous}, data: {a: {{ $old.a }} }}
{{ end }}"#;
    let web = web_with(r#"sum: x{{ include "app/templates/secret.yaml" . | sha256sum }}"#);
    for (commands, secrets) in
        [(&[&["install"][..]][..], &["db"][..]), (&[&["install"], &["upgrade"]], &["db", "previous"])]
    {
        let packages = chart(&[("secret.yaml", secret), ("web.yaml", &web)]);
        let Some((mut test, _)) = by_helm(&packages, commands).await else { return };
        let before = (test.secret("db").await, pod_template(&test).await);
        let addon = submit_with(&test, json!({"adopt": true})).await;
        test.ready(&addon).await;
        test.assert_quiet().await;
        assert_eq!(test.ready(&addon).await["status"]["history"].as_array().unwrap().len(), 1);
        assert_eq!((test.secret("db").await, pod_template(&test).await), before);
        assert_eq!(test.names("Secret").await, secrets);
    }
}

#[tokio::test]
async fn what_helm_generated_stays_in_every_form() {
    let packages = chart(&[("keys.yaml", EVERY_FORM)]);
    let Some((test, _)) = by_helm(&packages, &[&["install", "--set", "host=one,name=a,typed=a"]]).await
    else {
        return;
    };
    let before = test.secret("keys").await;
    test.ready(&adopt(&test, json!({"host": "one", "name": "a", "typed": "a"})).await).await;
    assert_eq!(test.secret("keys").await, before);
    assert_follows_its_values(&test, false).await;
}

#[tokio::test]
async fn a_password_can_be_rotated_by_the_adoption_itself() {
    let packages = chart(&[("secrets.yaml", ROTATING)]);
    let Some((test, _)) = by_helm(&packages, &[&["install"]]).await else { return };
    let before = test.secret("db").await;
    test.ready(&adopt(&test, json!({"rotate": true})).await).await;
    let after = test.secret("db").await;
    assert_eq!(["ignored", "blind"].map(|key| after[key] == before[key]), [false, true]);
}

#[tokio::test]
async fn diff_shows_what_an_adoption_removes_and_whether_pods_restart() {
    let test = Test::start().await;
    let with_variable =
        deployment("web", "web:1", "").replace("name: app,", "name: app, env: [{name: LEGACY, value: a}],");
    test.create(&(with_variable + &deployment("same", "web:1", ""))).await;
    let source = deployment("web", "web:1", "") + &deployment("same", "web:1", "");
    let spec = json!({"namespace": test.name, "adopt": true, "source": {"inline": source}});
    let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": test.name}, "spec": spec});
    let shown = output(test.cli(&["diff", "-f", "-"]), addon.to_string()).await.unwrap_err();
    assert_has(&shown, &["/web (adopted; its Pods restart)", "/same (adopted)\n"]);
    let changed = shown.lines().filter_map(|line| line.strip_prefix("  - ").or(line.strip_prefix("  + ")));
    assert_eq!(
        changed.map(str::trim).collect::<Vec<_>>(),
        ["- env:", "- name: LEGACY", "value: a", "image: web:1", "- image: web:1"],
        "{shown}"
    );

    test.ready(&test.submit(addon).await).await;
    assert_eq!(container(&test.get(&test.at("Deployment", "web")).await)["env"], Value::Null);
    assert_eq!(
        test.get(&test.at("Deployment", "same")).await["metadata"]["generation"],
        2,
        "only annotations"
    );
}

#[tokio::test]
async fn deleting_an_addon_whose_adoption_failed_leaves_helms_release_alone() {
    let packages = telling_chart();
    let Some((test, helm)) = by_helm(&packages, &[&["install"]]).await else { return };
    test.set_fate("broken", Fate::ImagePullBackOff);
    let web = test.get(&test.at("Deployment", "web")).await;
    let addon =
        submit_with(&test, json!({"adopt": true, "values": {"image": "broken"}, "timeout": "3s"})).await;
    test.stalled(&addon, "TimedOut").await;
    test.uninstall(&addon).await;
    assert_eq!(jobs_made(&test).await, ["around"]);
    assert_eq!(uid(&test.get(&test.at("Deployment", "web")).await), uid(&web));
    assert_has(&helm.run(&["status", "r"], &Value::Null).await, &["STATUS: deployed"]);
}

#[tokio::test]
async fn helm_can_uninstall_nothing_once_the_adoption_is_healthy() {
    let packages = telling_chart();
    let Some((test, helm)) = by_helm(&packages, &[&["install"], &["upgrade"]]).await else { return };
    let claim = test.at("PersistentVolumeClaim", "data");
    let before = test.get(&claim).await;
    test.ready(&submit_with(&test, json!({"adopt": true})).await).await;
    assert_has(&helm.try_run(&["uninstall", "r"], &Value::Null).await.unwrap_err(), &["not found"]);
    let after = test.get(&claim).await;
    assert_eq!((uid(&after), &after["metadata"]["deletionTimestamp"]), (uid(&before), &Value::Null));
}

#[tokio::test]
async fn import_takes_the_releases_namespace_and_keeps_secrets_out_of_the_addon() {
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: '{{ .Values.auth.pin }}'}}";
    let packages = chart(&[("secret.yaml", secret), ("web.yaml", &web_with(""))]);
    let install = ["install", "--set", "image=web:2,auth.pin=hunter2,smtp.password=swordfish,smtp.port=25"];
    let Some((test, _)) = by_helm(&packages, &[&install]).await else { return };
    // As Flux does with `targetNamespace`.
    let (stored, storage) = (test.at("Secret", "sh.helm.release.v1.r.v1"), format!("{}-flux", test.name));
    let mut record = test.get(&stored).await;
    record["metadata"] =
        json!({"name": stored.name, "namespace": storage, "labels": record["metadata"]["labels"]});
    test.create("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-flux}}").await;
    test.create_object("helm-controller", &record).await;
    test.delete(&stored).await;

    let import = |namespace: &str| {
        output(test.cli(&["import", "helm", "r", "-n", namespace, "--path", "app"]), String::new())
    };
    let printed = import(&storage).await.unwrap();
    assert!(!printed.contains("hunter2") && !printed.contains("swordfish"), "{printed}");
    assert_eq!(import(&test.name).await.unwrap(), printed);
    let [mut addon, values] = <[Value; 2]>::try_from(objects(&printed)).unwrap();
    assert_eq!(addon["spec"]["namespace"], test.name);
    assert_eq!(addon["spec"]["values"], json!({"image": "web:2", "smtp": {"port": 25}}));

    addon["metadata"]["name"] = test.name.clone().into();
    let mut diff = test.cli(&["diff", "-f", "-"]);
    diff.arg("--packages").arg(packages.path());
    let shown = output(diff, format!("{addon}\n---\n{values}")).await.unwrap_err();
    assert!(
        shown.contains("2 adopted") && !shown.contains("changed") && !shown.contains("restart"),
        "{shown}"
    );
    test.apply_as("kubectl", values).await;
    assert_eq!(test.ready(&test.submit(addon).await).await["status"]["revision"], 1);
    assert_eq!(test.secret("db").await["a"], "hunter2");
    assert_eq!(test.find(&test.ref_of(&record)).await, None);
}
