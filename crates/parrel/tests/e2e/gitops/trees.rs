//! Parents and children, moves and renames.

use parrel_sandbox::{Fate, Options};
use serde_json::{Value, json};

use super::{Git, addon_at, ready_at};
use crate::{
    fixtures::{config_map, deployment, job_hook},
    harness::{Test, assert_has, condition, describe, message, objects, parrel, run, uid},
};

const CHART: &str = "{apiVersion: v2, name: app, version: 1.0.0}";

async fn deletions_since(test: &Test, mark: usize) -> Vec<String> {
    test.object_writes_since(mark).await.into_iter().filter(|it| it.starts_with("delete")).collect()
}

#[tokio::test]
async fn a_child_answers_for_itself_and_its_predecessor_stays_until_it_is_ready() {
    let (Some(git), test) = (Git::start(), Test::start().await) else { return };
    let child = |name: &str, spec| git.addon(&test, name, name, spec).to_string();
    git.repository.commit(&[
        ("root/old.json", &child("old", json!({}))),
        ("root/other.json", &child("other", json!({}))),
        ("root/own.yaml", &(config_map("own", "1") + &config_map("spare", "1"))),
        ("old/a.yaml", &deployment("old", "web:1", "")),
        ("new/a.yaml", &deployment("new", "web:2", "")),
        ("other/a.yaml", &config_map("other", "1")),
    ]);
    let root = test.submit(git.addon(&test, "root", "root", json!({"timeout": "3s"}))).await;
    test.ready(&root).await;

    // No operator serves this shard.
    let unserved = child("new", json!({})).replace(&format!("shard\":\"{}", test.name), "shard\":\"none");
    git.remove("root/old.json");
    git.push(&test, &root, &[("root/new.json", &unserved)]).await;
    let is_named = |words: &'static str| move |it: &Value| message(it).contains(words);
    test.until(&root, is_named("-new: no operator has answered")).await;
    test.set_fate("web:2", Fate::ImagePullBackOff);
    let files = [
        ("root/new.json", &*child("new", json!({"timeout": "1s"}))),
        ("other/a.yaml", &config_map("other", "2")),
    ];
    git.push(&test, &root, &files).await;
    assert_has(&test.stalled(&root, "ChildFailed").await, &["-new: TimedOut"]);
    test.until(&test.at("ConfigMap", "other"), |it| it["data"]["key"] == "2").await;

    git.push(&test, &root, &[("root/own.yaml", &config_map("own", "2"))]).await;
    test.until_gone(&test.at("ConfigMap", "spare")).await;
    let status = test.until(&root, |it| it["status"]["warnings"].to_string().contains("-new is ready")).await
        ["status"]
        .take();
    assert!(!status["history"].to_string().contains("restores"), "{status}");
    test.get(&test.at("Deployment", "old")).await;
    let tree = run(&mut test.cli(&["status", &format!("clusteraddon/{}", root.name), "--tree"]), "").unwrap();
    assert_has(&tree, &["Stalled (ChildFailed) at ", "Deployment", "Pod new-", "ImagePullBackOff"]);
    assert_has(
        &run(&mut test.cli(&["reconcile", "clusteraddon", &root.name]), "").unwrap_err(),
        &["-new: not healthy within 1s"],
    );

    let commit = git
        .push(
            &test,
            &root,
            &[("new/a.yaml", &deployment("new", "web:3", "")), ("root/new.json", &child("new", json!({})))],
        )
        .await;
    ready_at(&test, &root, &commit).await;
    test.until_gone(&test.at("Deployment", "old")).await;
    test.annotate(&addon_at(&test, "other"), "suspend", "true").await;
    assert_has(&test.stalled(&root, "ChildPaused").await, &["-other: Suspended"]);
}

#[tokio::test]
async fn depends_on_orders_one_commit_and_a_move_or_a_swap_deletes_nothing() {
    let (Some(git), mut test) = (Git::start(), Test::start().await) else { return };
    let web = deployment("web", "web:1", "");
    let first = git.repository.commit(&[
        ("base/db.yaml", &deployment("db", "db:1", "")),
        ("base/x.yaml", &config_map("x", "1")),
        ("app/a.yaml", &config_map("app", "1")),
        ("app/web.yaml", &web),
    ]);
    let base = test.submit(git.addon(&test, "base", "base", json!({}))).await;
    let mut dependant = git.addon(&test, "app", "app", json!({"dependsOn": [{"name": base.name}]}));
    // Another spelling of the same source, with a download of its own.
    dependant["spec"]["source"]["git"]["branch"] = "main".into();
    let app = test.submit(dependant).await;
    ready_at(&test, &app, &first).await;

    test.set_fate("db:2", Fate::Hold);
    let second = git
        .push(
            &test,
            &app,
            &[("base/db.yaml", &deployment("db", "db:2", "")), ("app/a.yaml", &config_map("app", "2"))],
        )
        .await;
    test.reason(&base, "Progressing").await;
    assert_eq!(test.reason(&app, "DependencyNotReady").await["status"]["attemptedSourceRevision"], second);
    assert_eq!(test.get(&test.at("ConfigMap", "app")).await["data"]["key"], "1");
    test.set_fate("db:2", Fate::Run);
    ready_at(&test, &app, &second).await;

    let (before, mark) = (test.get(&test.at("Deployment", "web")).await, test.mark().await);
    git.repository.git(&["mv", "app/web.yaml", "base/"]);
    git.repository.git(&["mv", "base/x.yaml", "app/"]);
    ready_at(&test, &app, &git.push(&test, &base, &[]).await).await;
    // The heir cannot be planned, so nobody knows that it wants the object, even after a restart and another commit.
    git.repository.git(&["mv", "base/web.yaml", "app/"]);
    ready_at(&test, &base, &git.push(&test, &base, &[("app/broken.yaml", "a: [")]).await).await;
    test.stalled(&app, "InvalidManifest").await;
    let later = git.repository.commit(&[("README", "")]);
    test.restart().await;
    assert_has(
        &ready_at(&test, &base, &later).await["status"]["warnings"].to_string(),
        &["it is known what", "/web"],
    );
    git.remove("app/broken.yaml");
    ready_at(&test, &app, &git.push(&test, &base, &[]).await).await;

    let after = test.get(&test.at("Deployment", "web")).await;
    assert_eq!((uid(&after), &after["spec"]), (uid(&before), &before["spec"]));
    assert_eq!(after["metadata"]["annotations"]["parrel.dev/owner"], format!("ClusterAddon {}", app.name));
    assert_eq!(deletions_since(&test, mark).await, [""; 0]);
    let history = run(&mut test.cli(&["history", "clusteraddon", &app.name]), "").unwrap();
    assert_has(&history, &["COMMIT", &first[..12], &second[..12]]);
    assert_has(&test.events(&app, "Installed", 1).await[0], &[&first[..12]]);
    assert_has(
        &test.kubectl(&["get", "clusteraddon", &base.name]),
        &[&git.repository.git(&["rev-parse", "HEAD"])],
    );
    test.assert_quiet().await;

    git.repository.git(&["mv", "app/web.yaml", "app/a.yaml", "app/x.yaml", "base/"]);
    ready_at(&test, &base, &git.push(&test, &base, &[("app/none.yaml", "")]).await).await;
    test.stalled(&app, "EmptyPlan").await;
}

#[tokio::test]
async fn a_renamed_chart_keeps_its_objects_and_its_password_and_runs_no_hook() {
    let (Some(git), test) = (Git::start(), Test::start().await) else { return };
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: '{{ .Release.Name }}'}, stringData: {password: '{{ randAlphaNum 16 }}'}}";
    let web = deployment("web", "web:1", "").replace("{name: web}", "{name: '{{ .Release.Name }}'}");
    let web = web.replace(
        "metadata: {labels:",
        "metadata: {annotations: {revision: '{{ .Release.Revision }}'}, labels:",
    );
    let addon = |name: &str, path: &str| git.addon(&test, name, path, json!({})).to_string();
    git.repository.commit(&[
        ("root/group.json", &addon("group", "group")),
        ("group/one.json", &addon("one", "chart")),
        ("group/own.yaml", &config_map("own", "1")),
        ("chart/Chart.yaml", CHART),
        ("chart/templates/secret.yaml", secret),
        ("chart/templates/web.yaml", &web),
        ("chart/templates/hook.yaml", &job_hook("hook", "pre-install,pre-upgrade,pre-delete", 0, "")),
    ]);
    let root = test.submit(git.addon(&test, "root", "root", json!({}))).await;
    test.ready(&root).await;
    let release = format!("{}-one", test.name);
    let state = async || {
        (test.secret(&release).await, test.get(&test.at("Deployment", &release)).await["spec"].take())
    };
    let (before, mark) = (state().await, test.mark().await);

    git.remove("group/one.json");
    git.repository.git(&["mv", "chart", "moved"]);
    ready_at(&test, &root, &git.push(&test, &root, &[("group/two.json", &addon("two", "moved"))]).await)
        .await;
    test.until_gone(&addon_at(&test, "one")).await;
    // Both levels at once.
    git.remove("root/group.json");
    git.remove("group/two.json");
    let files = [("root/set.json", &*addon("set", "group")), ("group/three.json", &addon("three", "moved"))];
    ready_at(&test, &root, &git.push(&test, &root, &files).await).await;
    test.until_gone(&addon_at(&test, "group")).await;

    assert_eq!(state().await, before);
    let writes = test.object_writes_since(mark).await;
    assert!(writes.iter().all(|it| !it.starts_with("delete") && !it.starts_with("create")), "{writes:?}");
    assert_has(
        &test.ready(&addon_at(&test, "three")).await["status"]["warnings"].to_string(),
        &["keeps the name", &release],
    );
    let pod = test.names("Pod").await.into_iter().find(|it| it.starts_with(&release)).unwrap();
    let chain = run(&mut test.cli(&["trace", "po", &pod, "-n", &test.name]), "").unwrap();
    assert_has(
        &chain,
        &["└─ ReplicaSet", "└─ Deployment", "-three: Ready", "path moved", "-set: Ready", "-root: Ready"],
    );
    test.uninstall(&root).await;
    assert_eq!(test.names("Deployment").await, [""; 0]);
}

#[tokio::test]
async fn a_root_may_hold_itself_and_the_operator_and_dropping_them_removes_neither() {
    let Some(git) = Git::start() else { return };
    let test = Test::alone(Options::default().without_admission_webhooks()).await.only("clusteraddon");
    let test = test.with_flags(&["--skip-crds"]).started().await;
    let flags = ["--kinds=clusteraddon", "--no-webhooks"];
    run(test.cli(&["install"]).args(flags), "").unwrap();
    let installer = run(parrel().arg("manifests").args(flags), "").unwrap();
    let mut root = git.addon(&test, "root", "", json!({"deletionPolicy": "Purge"}));
    (root["metadata"]["labels"], root["spec"]["source"]["git"]["branch"]) = (json!({}), "main".into());
    let commit = git.repository.commit(&[
        ("root.json", &root.to_string()),
        ("parrel.yaml", &installer),
        ("a.yaml", &config_map("a", "1")),
    ]);
    let at = test.submit(root.clone()).await;
    ready_at(&test, &at, &commit).await;
    assert_has(
        &run(test.cli(&["install"]).args(flags), "").unwrap_err(),
        &["-root manages this installation"],
    );

    // A commit that breaks the root's own source is mended by hand, and repair does not undo that.
    let mut broken = root.clone();
    broken["spec"]["source"]["git"]["branch"] = "absent".into();
    git.push(&test, &at, &[("root.json", &broken.to_string())]).await;
    test.stalled(&at, "SourceMissing").await;
    let commit = git.repository.commit(&[("root.json", &root.to_string())]);
    test.edit(&at, json!({"spec": {"interval": "2h", "source": {"git": {"branch": "main"}}}})).await;
    test.until(&at, |it| it["spec"]["interval"] == "1h").await;
    ready_at(&test, &at, &commit).await;

    let mark = test.mark().await;
    git.remove("root.json");
    git.remove("parrel.yaml");
    let kept = ready_at(&test, &at, &git.push(&test, &at, &[]).await).await["status"]["kept"].to_string();
    assert_has(&kept, &["Deployment parrel-system/parrel", "ClusterRole parrel", "-root"]);
    ready_at(
        &test,
        &at,
        &git.push(&test, &at, &[("root.json", &root.to_string()), ("parrel.yaml", &installer)]).await,
    )
    .await;
    test.uninstall(&at).await;
    let deletes =
        test.requests_since(mark).await.into_iter().filter(|it| {
            it.verb == "delete" && !["secrets", "leases", "namespaces"].contains(&&*it.resource)
        });
    assert_eq!(deletes.map(|it| describe(&it)).collect::<Vec<_>>(), ["delete configmaps/a"]);
    for object in objects(&installer) {
        assert!(
            test.find(&test.ref_of(&object))
                .await
                .is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null()),
            "{object}"
        );
    }
}

#[tokio::test]
async fn wait_health_checks_and_retries_decide_when_a_revision_has_arrived() {
    let test = Test::start().await;
    test.set_fate("slow", Fate::Hold);
    let slow = deployment("slow", "slow:1", "");
    let app = test.addon_with("a", &slow, json!({"wait": false})).await;
    test.ready(&app).await;
    let check = |name| json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    test.addon_with("a", &slow, json!({"wait": false, "healthChecks": [check("theirs")]})).await;
    assert_has(&message(&test.reason(&app, "HealthCheckFailed").await), &["/theirs: it does not exist"]);
    test.create(&deployment("theirs", "web:1", "")).await;
    test.ready(&app).await;
    test.addon_with("a", &slow, json!({"wait": false, "healthChecks": [check("slow")]})).await;
    test.reason(&app, "Degraded").await;

    let retried = test.addon_with("b", &deployment("b", "web:1", ""), json!({})).await;
    test.ready(&retried).await;
    test.set_fate("web:2", Fate::ImagePullBackOff);
    test.addon_with("b", &deployment("b", "web:2", ""), json!({"timeout": "4s", "retries": 1})).await;
    test.until(&retried, |it| message(it).ends_with("retry 1 follows")).await;
    let is_over = |it: &Value| it["status"]["revision"] == 5 && condition(it, "Stalled")["status"] == "True";
    assert!(!message(&test.until(&retried, is_over).await).contains("follows"));
}

#[tokio::test]
async fn a_moved_object_stays_while_its_heir_is_suspended_rolled_back_or_broken() {
    let (Some(git), mut test) = (Git::start(), Test::start().await) else { return };
    git.repository.commit(&[
        ("from/own.yaml", &config_map("from", "1")),
        ("from/x.yaml", &config_map("x", "1")),
        ("from/web.yaml", &deployment("web", "web:1", "")),
        ("from/z.yaml", &config_map("z", "1")),
        ("to/Chart.yaml", CHART),
        ("to/templates/own.yaml", &config_map("to", "1")),
    ]);
    let gate = test.addon_with("gate", &deployment("gate", "gate:1", ""), json!({})).await;
    let needs = json!({"dependsOn": [{"name": gate.name}]});
    let from = test.submit(git.addon(&test, "from", "from", needs)).await;
    let to = test.submit(git.addon(&test, "to", "to", json!({}))).await;
    test.ready(&from).await;
    test.ready(&to).await;
    let (mark, warnings) = (test.mark().await, |it: Value| it["status"]["warnings"].to_string());

    test.annotate(&to, "suspend", "true").await;
    test.reason(&to, "Suspended").await;
    git.repository.git(&["mv", "from/x.yaml", "to/templates/"]);
    let commit = git.push(&test, &from, &[]).await;
    assert_has(&warnings(ready_at(&test, &from, &commit).await), &["it is known what", "/x"]);
    test.annotate(&to, "suspend", "false").await;
    ready_at(&test, &to, &commit).await;

    // The heir fails before it comes to the object.
    test.set_fate("hook", Fate::Fail);
    git.repository.git(&["mv", "from/web.yaml", "to/templates/"]);
    let commit =
        git.push(&test, &from, &[("to/templates/hook.yaml", &job_hook("hook", "pre-upgrade", 0, ""))]).await;
    test.stalled(&to, "RolledBack").await;
    ready_at(&test, &from, &commit).await;
    let later = git.repository.commit(&[("README", "")]);
    test.restart().await;
    assert_has(&warnings(ready_at(&test, &from, &later).await), &["has taken over", "/web"]);
    git.remove("to/templates/hook.yaml");
    ready_at(&test, &to, &git.push(&test, &to, &[]).await).await;

    // A second commit comes before the holder may act on the first.
    test.set_fate("gate:2", Fate::Hold);
    test.addon_with("gate", &deployment("gate", "gate:2", ""), json!({})).await;
    test.reason(&gate, "Progressing").await;
    git.repository.git(&["mv", "from/z.yaml", "to/templates/"]);
    let mut commit = String::new();
    for file in ["to/templates/broken.yaml", "README"] {
        commit = git.push(&test, &from, &[(file, "a: [")]).await;
        test.annotate(&to, "reconcile", commit.as_str()).await;
        for addon in [&from, &to] {
            test.until(addon, |it| it["status"]["attemptedSourceRevision"] == commit).await;
        }
    }
    let waited =
        run(&mut test.cli(&["reconcile", "clusteraddon", &from.name, "--timeout=3s"]), "").unwrap_err();
    assert_has(&waited, &[&gate.name]);
    test.set_fate("gate:2", Fate::Run);
    assert_has(&warnings(ready_at(&test, &from, &commit).await), &["it is known what", "/z"]);
    git.remove("to/templates/broken.yaml");
    ready_at(&test, &to, &git.push(&test, &from, &[]).await).await;

    let deleted = deletions_since(&test, mark).await;
    assert!(deleted.iter().all(|it| it.contains("hook")), "{deleted:?}");
}

#[tokio::test]
async fn a_commit_during_an_uninstall_does_not_hold_that_up() {
    let (Some(git), test) = (Git::start(), Test::start().await) else { return };
    git.repository.commit(&[
        ("root/child.json", &git.addon(&test, "child", "child", json!({})).to_string()),
        ("root/own.yaml", &config_map("own", "1")),
        ("child/Chart.yaml", CHART),
        ("child/templates/a.yaml", &(config_map("a", "1") + &job_hook("hook", "pre-delete", 0, ""))),
    ]);
    let root = test.submit(git.addon(&test, "root", "root", json!({}))).await;
    test.ready(&root).await;
    test.set_fate("hook", Fate::Hold);
    git.remove("root/child.json");
    git.push(&test, &root, &[]).await;
    test.until(&test.at("Job", "hook"), |_| true).await;
    let commit = git.push(&test, &root, &[("root/own.yaml", &config_map("own", "2"))]).await;
    test.until(&test.at("ConfigMap", "own"), |it| it["data"]["key"] == "2").await;
    test.set_fate("hook", Fate::Run);
    ready_at(&test, &root, &commit).await;
    test.until_gone(&test.at("ConfigMap", "a")).await;
}
