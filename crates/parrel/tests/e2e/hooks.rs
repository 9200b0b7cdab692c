//! A chart's hooks.

use std::{path::Path, process::Command};

use parrel_sandbox::{Fate, Request};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    charts::{chart, serving, submit, submit_with},
    crashes::{crash_during, crash_points},
    fixtures::{config_map, deployment, hook, job, job_hook, widget_crd},
    harness::{Ref, Test, assert_has, condition, container, helm, message, uid},
};

const ACCOUNT: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: NAME}}";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: NAME},
  spec: {restartPolicy: Never, serviceAccountName: account, containers: [{name: app, image: NAME}]}}";

fn app_with(hooks: &[String]) -> TempDir {
    let web = deployment("web", "IMAGE", "").replace("IMAGE", "{{ .Values.image }}");
    chart(&[("web.yaml", &web), ("hooks.yaml", &hooks.concat())])
}

fn every_moment() -> TempDir {
    let always = "pre-install,post-install,pre-upgrade,post-upgrade,pre-delete,post-delete";
    app_with(&[
        job_hook("last", "pre-install,pre-upgrade", 10, "hook-succeeded,hook-failed"),
        job_hook("b-second", "pre-install,pre-upgrade", 2, ""),
        hook(&config_map("c-third", "1"), "pre-install,pre-upgrade", 2, "before-hook-creation"),
        hook(&POD.replace("NAME", "a-first"), "pre-install", 2, "hook-succeeded"),
        hook(&ACCOUNT.replace("NAME", "account"), always, -5, "before-hook-creation,hook-succeeded"),
        job_hook("installed", "post-install", 0, "hook-succeeded"),
        job_hook("upgraded", "post-upgrade", 0, "hook-succeeded"),
        job_hook("leaving", "pre-delete", 0, "hook-succeeded"),
        job_hook("left", "post-delete", 0, ""),
        job_hook("check", "test", 0, ""),
    ])
}

/// As `+name` for each object made, `~name` for each changed and `-name` for each deleted.
fn changes(requests: &[Request], namespace: &str) -> Vec<String> {
    let of_chart = |request: &&Request| {
        request.is_write()
            && request.namespace == namespace
            && !["secrets", "namespaces"].contains(&&*request.resource)
    };
    let change = |request: &Request| match (request.verb.as_str(), request.code?) {
        ("delete", 200 | 202) => Some(format!("-{}", request.name)),
        (_, 201) => Some(format!("+{}", request.name)),
        (_, 200) => Some(format!("~{}", request.name)),
        _ => None,
    };
    requests.iter().filter(of_chart).filter_map(change).collect()
}

async fn changes_since(test: &Test, mark: usize) -> String {
    changes(&test.requests_since(mark).await, &test.name).join(" ")
}

/// What the real helm changes for each command, in a namespace of its own. `last` fails in the third.
async fn by_helm(test: &Test, helm: &Path, chart: &Path) -> Vec<String> {
    let (user, namespace) = (test.sandbox.user().unwrap(), format!("{}-helm", test.name));
    test.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}")).await;
    let (home, chart) = (tempfile::tempdir().unwrap(), chart.to_str().unwrap());
    let commands: [&[&str]; 4] = [
        &["install", "r", chart],
        &["upgrade", "r", chart, "--set=image=web:2"],
        &["upgrade", "r", chart, "--set=image=web:3"],
        &["uninstall", "r"],
    ];
    let mut all = Vec::new();
    for (index, arguments) in commands.into_iter().enumerate() {
        let fate = if index == 2 { Fate::Fail } else { Fate::Run };
        test.sandbox
            .node()
            .set_fate(parrel_sandbox::PodMatch::any().namespace(&namespace).image("last"), fate);
        let mark = user.requests().await.unwrap().len();
        let mut command = Command::new(helm);
        command.args(arguments).args(["--timeout=2m", "-n", &namespace]).env_clear();
        command.env("HOME", home.path()).env("KUBECONFIG", user.kubeconfig());
        let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
        assert_eq!(output.status.success(), index != 2, "{}", String::from_utf8_lossy(&output.stderr));
        all.push(changes(&user.requests().await.unwrap()[mark..], &namespace).join(" "));
    }
    all
}

#[tokio::test]
async fn hooks_are_made_and_deleted_in_helms_order() {
    let Some(helm) = helm() else { return };
    let packages = every_moment();
    let test = serving(&packages).await;
    let by_parrel = async {
        let mut all = Vec::new();
        let mut mark = test.mark().await;
        for image in ["web:1", "web:2", "web:3"] {
            test.set_fate("last", if image == "web:3" { Fate::Fail } else { Fate::Run });
            let addon = submit_with(&test, json!({"values": {"image": image}})).await;
            test.reason(&addon, if image == "web:3" { "RolledBack" } else { "Healthy" }).await;
            all.push(changes_since(&test, mark).await);
            mark = test.mark().await;
        }
        test.uninstall(&addon(&test)).await;
        all.push(changes_since(&test, mark).await);
        all
    };
    let app = packages.path().join("app");
    let (ours, mut theirs) = tokio::join!(by_parrel, by_helm(&test, &helm, &app));
    // Helm leaves these for good.
    theirs[3] += " -b-second -c-third";
    assert_eq!(ours, theirs);
    assert_has(&ours[0], &["+account +a-first +b-second +c-third +last -last -a-first -account +web"]);
    assert_eq!(test.names("Job").await, ["left"]);
}

fn addon(test: &Test) -> Ref {
    Ref::new("parrel.dev/v1alpha1", "ClusterAddon", "", &test.name)
}

#[tokio::test]
async fn a_finished_hook_runs_again_neither_on_repair_nor_restart_nor_loss_of_the_record() {
    let packages = every_moment();
    let mut test = serving(&packages).await;
    let addon = submit_with(&test, json!({})).await;
    test.ready(&addon).await;
    test.assert_quiet().await;

    let mark = test.mark().await;
    test.delete(&test.at("Job", "b-second")).await;
    test.delete(&test.at("Deployment", "web")).await;
    test.events(&addon, "Repaired", 1).await;
    test.annotate(&addon, "reconcile", "1").await;
    test.until(&addon, |live| live["status"]["lastHandledReconcile"] == "1").await;
    test.ready(&addon).await;
    test.kill();
    for record in test.list(&format!("/api/v1/namespaces/{}/secrets", test.records_namespace())).await {
        test.delete(&test.at_in(
            &test.records_namespace(),
            "Secret",
            record["metadata"]["name"].as_str().unwrap(),
        ))
        .await;
    }
    test.restart().await;
    test.until(&addon, |live| {
        live["status"]["revision"] == 2 && condition(live, "Ready")["status"] == "True"
    })
    .await;
    assert_eq!(changes_since(&test, mark).await, "+web");
    assert_eq!(test.names("ConfigMap").await, ["c-third"]);
}

#[tokio::test]
async fn a_failed_pre_hook_stops_the_change() {
    let packages = app_with(&[
        job_hook("migrate", "pre-install,pre-upgrade", 0, ""),
        job_hook("undo", "pre-rollback", 0, ""),
        job_hook("undone", "post-rollback", 0, ""),
        job_hook("leaving", "pre-delete", 0, ""),
    ]);
    let mut test = serving(&packages).await;
    test.set_fate("migrate", Fate::Fail);
    let addon = submit_with(&test, json!({})).await;
    let cause =
        [&format!("pre-install hook Job {}/migrate", test.name), "BackoffLimitExceeded", "exit code 1"];
    assert_has(&test.stalled(&addon, "HookFailed").await, &cause);
    test.assert_quiet().await;
    assert_eq!(test.names("Deployment").await, [""; 0]);

    test.set_fate("migrate", Fate::Run);
    test.annotate(&addon, "reconcile", "again").await;
    test.ready(&addon).await;

    test.set_fate("migrate", Fate::ImagePullBackOff);
    let mark = test.mark().await;
    submit(&test, json!({"image": "web:2"})).await;
    assert_has(&test.stalled(&addon, "RolledBack").await, &["pre-upgrade hook Job", "ImagePull", "after 5s"]);
    assert_eq!(changes_since(&test, mark).await, "-migrate +migrate +undo +undone");
    test.assert_quiet().await;
}

#[tokio::test]
async fn tests_run_once_for_each_request() {
    let packages = app_with(&[
        job_hook("check", "test", 0, ""),
        hook("{apiVersion: gone/v1, kind: Gone, metadata: {name: a}}", "test", 0, ""),
    ]);
    let mut test = serving(&packages).await;
    let addon = submit_with(&test, json!({})).await;
    let ready = test.ready(&addon).await;
    assert_has(ready["status"]["warnings"][0].as_str().unwrap(), &["a test is left out", "Gone"]);
    assert_eq!((condition(&ready, "Tested"), test.names("Job").await), (&Value::Null, vec![]));

    test.annotate(&addon, "test", "1").await;
    test.until(&addon, |live| condition(live, "Tested")["reason"] == "TestsPassed").await;
    test.assert_quiet().await;
    test.set_fate("check", Fate::Fail);
    test.annotate(&addon, "test", "2").await;
    let failed = test.until(&addon, |live| condition(live, "Tested")["status"] == "False").await;
    assert_has(condition(&failed, "Tested")["message"].as_str().unwrap(), &["revision 1: test hook Job"]);
    assert_eq!(condition(&failed, "Ready")["status"], "True");

    let mark = test.mark().await;
    test.ready(&submit_with(&test, json!({"values": {"image": "web:2"}})).await).await;
    assert_eq!(changes_since(&test, mark).await, "~web");
}

#[tokio::test]
async fn a_failed_pre_delete_hook_guards_the_objects_until_it_is_skipped() {
    let packages = app_with(&[job_hook("guard", "pre-delete", 0, "")]);
    let mut test = serving(&packages).await;
    let addon = submit_with(&test, json!({})).await;
    test.ready(&addon).await;
    test.set_fate("guard", Fate::Fail);
    test.delete(&addon).await;
    assert_has(&test.stalled(&addon, "HookFailed").await, &["pre-delete hook Job", "parrel.dev/hooks: Skip"]);
    test.assert_quiet().await;

    let first = test.get(&test.at("Job", "guard")).await;
    test.annotate(&addon, "reconcile", "1").await;
    test.until(&test.at("Job", "guard"), |second| uid(second) != uid(&first)).await;
    assert_eq!(test.names("Deployment").await, ["web"]);
    test.annotate(&addon, "hooks", "Skip").await;
    test.until_gone(&addon).await;
    assert_eq!((test.names("Deployment").await, test.names("Job").await), (vec![], vec![]));
}

#[tokio::test]
async fn delete_hooks_are_skipped_where_the_namespace_is_going() {
    let packages =
        app_with(&[job_hook("leaving", "pre-delete", 0, ""), job_hook("left", "post-delete", 0, "")]);
    let test = serving(&packages).await;
    let addon = submit_with(&test, json!({})).await;
    test.ready(&addon).await;
    test.delete(&test.at("Namespace", "$NS")).await;
    test.uninstall(&addon).await;
    test.events(&addon, "HookSkipped", 2).await;
    assert!(test.user.writes().await.unwrap().iter().all(|write| write.resource != "jobs"));
}

#[tokio::test]
async fn later_hooks_wait_for_health_unless_the_workload_may_need_them() {
    let packages = app_with(&[job_hook("schema", "post-install,post-upgrade", 0, "")]);
    let test = serving(&packages).await;
    let schema = test.at("Job", "schema");
    test.set_fate("web:1", Fate::Hold);
    let addon = submit_with(&test, json!({"timeout": "10s"})).await;
    let first = test.until(&schema, |_| true).await;
    test.events(&addon, "HooksRan", 1).await;
    test.ready(&submit_with(&test, json!({"values": {"image": "web:mended"}})).await).await;

    test.set_fate("web:2", Fate::ImagePullBackOff);
    submit(&test, json!({"image": "web:2"})).await;
    test.stalled(&addon, "RolledBack").await;
    assert_eq!(uid(&test.get(&schema).await), uid(&first));

    submit_with(&test, json!({"values": {"image": "web:2"}, "hooks": "Eager"})).await;
    test.until(&schema, |second| uid(second) != uid(&first)).await;
    test.set_fate("web:2", Fate::Run);
    test.ready(&addon).await;
}

#[tokio::test]
async fn a_change_of_spec_does_not_cut_off_a_hook_that_stays_the_same() {
    let packages = app_with(&[job_hook("migrate", "pre-install", 0, "")]);
    let test = serving(&packages).await;
    test.set_fate("migrate", Fate::Hold);
    let (mark, addon) = (test.mark().await, submit_with(&test, json!({})).await);
    test.until(&addon, |live| message(live).contains("migrate: pre-install hook has not finished")).await;
    submit_with(&test, json!({"values": {"image": "web:2"}})).await;
    test.until(&addon, |live| live["status"]["revision"] == 2).await;
    test.set_fate("migrate", Fate::Run);
    test.ready(&addon).await;
    assert_eq!(changes_since(&test, mark).await, "+migrate +web");
    assert_eq!(container(&test.get(&test.at("Deployment", "web")).await)["image"], "web:2");
}

#[tokio::test]
async fn a_hook_that_is_invalid_or_someone_elses_is_refused_before_any_write() {
    let invalid = hook(&job("late", "late", "parallelism: -1,"), "post-install", 0, "");
    let invalid = format!("{{{{ if .Values.invalid }}}}\n{invalid}{{{{ end }}}}\n");
    let packages = app_with(&[invalid, hook(&config_map("taken", "ours"), "pre-install", 0, "")]);
    let test = serving(&packages).await;
    test.create(&config_map("taken", "theirs")).await;
    let (mark, addon) = (test.mark().await, submit(&test, json!({"invalid": true})).await);
    assert_has(&test.stalled(&addon, "InvalidManifest").await, &["hooks.yaml", "late", "spec.parallelism"]);
    submit_with(&test, json!({})).await;
    assert_has(&test.stalled(&addon, "OwnershipConflict").await, &["taken", "adopt"]);
    assert_eq!(changes_since(&test, mark).await, "");

    test.ready(&submit_with(&test, json!({"adopt": true})).await).await;
    assert_eq!(changes_since(&test, mark).await, "-taken +taken +web");
}

#[tokio::test]
async fn adopting_what_runs_is_an_upgrade() {
    let packages =
        app_with(&[job_hook("seed", "post-install", 0, ""), job_hook("migrate", "pre-upgrade", 0, "")]);
    let test = serving(&packages).await;
    test.create_as("helm", &deployment("web", "web:1", "")).await;
    test.ready(&submit_with(&test, json!({"adopt": true})).await).await;
    assert_eq!(test.names("Job").await, ["migrate"]);
}

#[tokio::test]
async fn no_hook_deletes_data_or_an_object_that_the_chart_also_declares() {
    let both = "pre-install,pre-upgrade";
    let on_install = hook(&config_map("once", "1"), "pre-install", 0, "");
    let packages = app_with(&[
        hook(crate::fixtures::CLAIM, both, 0, "before-hook-creation,hook-succeeded"),
        hook(&config_map("early", "hook"), both, 0, "before-hook-creation,hook-succeeded"),
        config_map("early", "declared"),
        format!("{{{{ if .Release.IsInstall }}}}\n{on_install}{{{{ end }}}}\n"),
    ]);
    let test = serving(&packages).await;
    let mark = test.mark().await;
    test.ready(&submit_with(&test, json!({})).await).await;
    let addon = submit_with(&test, json!({"values": {"image": "web:2"}})).await;
    test.ready(&addon).await;
    assert_eq!(changes_since(&test, mark).await, "+data +early +once ~early +web ~data ~web");
    test.uninstall(&addon).await;
    assert_eq!(
        (test.names("ConfigMap").await.len(), test.names("PersistentVolumeClaim").await.len()),
        (0, 1)
    );
}

#[tokio::test]
async fn crashes_run_no_hook_twice() {
    let expiring = hook(
        &job("before", "before", "ttlSecondsAfterFinished: 0,"),
        "pre-install,pre-upgrade,pre-delete",
        1,
        "",
    );
    let packages = app_with(&[
        hook(
            &ACCOUNT.replace("NAME", "account"),
            "pre-install,post-install,pre-upgrade",
            0,
            "hook-succeeded",
        ),
        expiring,
        job_hook("after", "post-install,post-upgrade,post-delete", 1, "hook-succeeded"),
    ]);
    let flags = ["--packages", packages.path().to_str().unwrap()];
    let mut test = Test::shared().await.behind_proxy().with_flags(&flags).started().await;
    for writes in crash_points(4, 9) {
        let mut crashed = false;
        for image in [Some("web:1"), Some("web:2"), None] {
            let change = async |test: &Test| match image {
                Some(image) => {
                    test.ready(&submit_with(test, json!({"values": {"image": image}})).await).await;
                }
                None if test.find(&addon(test)).await.is_some() => {
                    // The resumed operator may finish first.
                    let _ = test
                        .send(http::Method::DELETE, &addon(test).path(), "application/json", &Value::Null)
                        .await;
                    test.until_gone(&addon(test)).await;
                }
                None => {}
            };
            let mark = test.mark().await;
            crashed |= crash_during(&mut test, writes, change).await;
            test.restart().await;
            change(&test).await;
            let made = changes_since(&test, mark).await;
            let made: Vec<_> = made.split(' ').filter(|it| ["+before", "+after"].contains(it)).collect();
            assert_eq!(made, ["+before", "+after"], "{image:?} after {writes} writes");
            test.until_gone(&test.at("Job", "before")).await;
            assert_eq!(test.names("Job").await, [""; 0]);
            assert!(test.find(&test.at("ServiceAccount", "account")).await.is_none());
        }
        if !crashed {
            return assert!(writes > 12, "each change took only {writes} writes");
        }
    }
}

#[tokio::test]
async fn late_events_run_no_hook_twice() {
    let packages = app_with(&[job_hook("migrate", "pre-upgrade", 0, "hook-succeeded")]);
    let flags = ["--packages", packages.path().to_str().unwrap()];
    let test = Test::shared().await.with_flags(&flags).behind_proxy().started().await;
    test.ready(&submit_with(&test, json!({})).await).await;
    let mark = test.mark().await;
    test.proxy().delay_watch_events(std::time::Duration::from_secs(5));
    test.ready(&submit_with(&test, json!({"values": {"image": "web:2"}})).await).await;
    test.operator().idle().await;
    assert_eq!(changes_since(&test, mark).await, "+migrate -migrate ~web");
}

#[tokio::test]
async fn a_crd_that_is_lost_as_a_revision_begins_is_put_back_for_its_hooks() {
    let crd = widget_crd(&["v1"], "").replace("$NS", "{{ .Release.Namespace }}");
    let packages = app_with(&[crd, job_hook("migrate", "pre-upgrade", 0, "")]);
    let test = serving(&packages).await;
    let (addon, crd) =
        (submit_with(&test, json!({})).await, test.at("CustomResourceDefinition", "widgets.$NS.example.com"));
    test.ready(&addon).await;
    test.edit(&addon, json!({"spec": {"suspend": true}})).await;
    test.reason(&addon, "Suspended").await;
    test.delete(&crd).await;
    test.until_gone(&crd).await;
    test.edit(&addon, json!({"spec": {"suspend": false, "values": {"image": "web:2"}}})).await;
    assert_eq!(test.ready(&addon).await["status"]["revision"], 2);
    assert_eq!((test.find(&crd).await.is_some(), test.names("Job").await), (true, vec!["migrate".into()]));
}
