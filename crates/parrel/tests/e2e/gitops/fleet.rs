//! The example repository from bootstrap on, with real charts. Each commit is reviewed before it is made.

use std::{collections::BTreeSet, fs, process::Command};

use parrel_manifest::items;
use parrel_sandbox::{Fate, Options, PodMatch};
use serde_json::{Value, json};

use super::{Git, Sops, addon_at, write};
use crate::{
    fixtures::config_map,
    harness::{Ref, Test, assert_has, eventually, expect_eq, objects, parrel, read, repository, run, shared},
    servers::{Charts, Server, files},
};

struct Fleet {
    test: Test,
    git: Git,
    sops: Sops,
    _charts: (Charts, Server),
}

impl Fleet {
    /// The example, with its addresses on this machine.
    async fn start() -> Option<Self> {
        let (Some(git), Some(sops), Some(charts), Some(corpus)) =
            (Git::start(), Sops::new(&[]), Charts::new(), shared("corpus/charts"))
        else {
            return None;
        };
        for chart in ["bitnami-redis.tgz", "stefanprodan-podinfo.tgz"] {
            fs::copy(corpus.join(chart), charts.directory().join(chart)).unwrap();
        }
        charts.index(&[]);
        let (index, tree) =
            (Server::start(&git.authority, files(&charts.directory())), git.repository.directory());
        run(Command::new("cp").arg("-R").arg(repository().join("examples/fleet/.")).arg(&tree), "").unwrap();
        let charts_url = index.url.clone();
        let test = Test::alone(Options::default().without_admission_webhooks()).await.started().await;
        let fleet = Fleet { test, git, sops, _charts: (charts, index) };
        let git = &fleet.git;
        for file in ["root", "infrastructure", "apps"]
            .iter()
            .flat_map(|it| ["staging", "production"].map(|env| format!("clusters/{env}/{it}.yaml")))
        {
            fleet.edit(&file, "https://example.com/team/fleet.git", &git.url);
        }
        for (file, host) in [
            ("infrastructure/redis.yaml", "https://charts.bitnami.com/bitnami"),
            ("apps/base/podinfo.yaml", "https://stefanprodan.github.io/podinfo"),
        ] {
            fleet.edit(file, host, &charts_url);
            fleet.edit(file, "  source:\n", &format!("  source:\n    caBundle: {:?}\n", git.authority.pem));
        }
        fleet.edit(
            "clusters/production/infrastructure.yaml",
            "spec:\n",
            "spec:\n  decryption: {secretRef: {name: root-sops, namespace: parrel-system}}\n",
        );
        fleet.set_password("first-password");
        git.repository.commit(&[]);
        Some(fleet)
    }

    fn set_password(&self, password: &str) {
        let plain = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: login, namespace: shop}}\nstringData: {{password: {password}}}\n"
        );
        let encrypted = self.sops.encrypt("login.yaml", &plain, &["--encrypted-regex", "^stringData$"]);
        write(&self.git.repository.directory(), &[("infrastructure/login.yaml", &encrypted)]);
    }

    fn bootstrap(&self, token: &str) -> Result<String, String> {
        let (home, url) = (tempfile::tempdir().unwrap(), &self.git.url);
        write(home.path(), &[("ca.pem", &self.git.authority.pem)]);
        let mut command =
            self.test.cli(&["bootstrap", "--url", url, "--path=clusters/production", "--no-webhooks"]);
        command.args(["--token-file=-", "--ca-file=ca.pem", "--age-key-file"]).arg(self.sops.key_file());
        run(command.current_dir(&home), token)
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        let path = self.git.repository.directory().join(file);
        assert_has(&read(&path), &[old]);
        fs::write(&path, read(&path).replace(old, new)).unwrap();
    }

    fn diff(&self, form: &str) -> String {
        let mut diff = self.test.cli(&["diff", "clusteraddon/root", "--recursive", "-o", form]);
        let output = diff.arg("--local").arg(self.git.repository.directory()).output().unwrap();
        assert!(output.status.code() < Some(2), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Commits the working tree, and checks that the operator writes just what the review said. Returns that, and the
    /// outcome of `parrel reconcile`.
    async fn merge(&self) -> (Vec<Value>, Result<String, String>) {
        let previews: Value = serde_json::from_str(&self.diff("json")).unwrap();
        let changes: Vec<_> = items(&previews).iter().flat_map(|it| items(&it["changes"])).cloned().collect();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_lowercase();
        let foretold =
            changes.iter().filter(|it| it["action"] != "Keep" && it["action"] != "Move").map(|it| {
                let verb = if it["action"] == "Delete" { "delete" } else { "patch" };
                format!(
                    "{verb} {}s {}/{}",
                    text(&it["id"]["kind"]),
                    text(&it["id"]["namespace"]),
                    text(&it["id"]["name"])
                )
                .replace("cys ", "cies ")
            });
        let (foretold, mark): (BTreeSet<_>, _) = (foretold.collect(), self.test.mark().await);
        self.git.repository.commit(&[]);
        let outcome = run(&mut self.test.cli(&["reconcile", "clusteraddon/root"]), "");
        eventually(async || {
            self.test.operator().idle().await;
            // The operator applies what is declared. Its records, finalizers and status are written in other ways.
            let is_declared = |it: &&parrel_sandbox::Request| {
                it.is_write()
                    && !it.name.starts_with("parrel")
                    && it.resource != "leases"
                    && (it.verb == "delete" || it.uri.contains("force=true"))
            };
            let requests = self.test.requests_since(mark).await;
            let written = requests
                .iter()
                .filter(is_declared)
                .map(|it| format!("{} {} {}/{}", it.verb, it.resource, it.namespace, it.name));
            expect_eq(&written.collect(), &foretold)
        })
        .await;
        (changes, outcome)
    }

    async fn pods(&self) -> Vec<Value> {
        let pods = self.test.list("/api/v1/namespaces/shop/pods").await;
        pods.iter()
            .filter(|it| it["metadata"]["deletionTimestamp"].is_null())
            .map(|it| it["metadata"]["uid"].clone())
            .collect()
    }
}

#[tokio::test]
async fn the_example_fleet_is_bootstrapped_and_each_commit_does_what_its_review_said() {
    let Some(fleet) = Fleet::start().await else { return };
    let (test, git, tree) = (&fleet.test, &fleet.git, fleet.git.repository.directory());
    *git.token.lock().unwrap() = Some("first-token".into());
    assert_has(&fleet.bootstrap("wrong").unwrap_err(), &["nothing was changed", "401"]);
    fleet.bootstrap("first-token\n").unwrap();
    let podinfo = test.at_in("shop", "Deployment", "podinfo");
    assert_eq!(test.get(&podinfo).await["spec"]["replicas"], 3);
    let versions = async || {
        test.kubectl(&[
            "get",
            "-A",
            "cad,secrets,deployments,clusterroles,crds",
            "-o",
            "jsonpath={..metadata.resourceVersion}",
        ])
    };
    let (mark, before) = (test.mark().await, versions().await);
    fleet.bootstrap("first-token\n").unwrap();
    assert_eq!((versions().await, test.object_writes_since(mark).await), (before, vec![]));
    assert_has(&fleet.diff("markdown"), &["### Parrel: no change", "0 of 5 resources"]);

    fleet.edit("clusters/production/root.yaml", "spec:\n", "spec:\n  commonMetadata: {labels: {team: a}}\n");
    assert_has(&fleet.diff("markdown"), &["ConfigMap parrel-system/settings", "team: a"]);
    git.repository.git(&["checkout", "."]);

    // A variable of the root reaches a chart's Pods, two levels down.
    fleet.edit("clusters/production/settings.yaml", "production.example.com", "shop.example.com");
    assert_has(
        &fleet.diff("markdown"),
        &["**Pods restart**\n\n- `Deployment shop/podinfo`", "+ ", "Welcome to shop.example.com"],
    );
    let (changes, outcome) = fleet.merge().await;
    assert_eq!((changes.len(), outcome.err()), (3, None));

    test.sandbox.node().set_fate(PodMatch::any().image("broken"), Fate::ImagePullBackOff);
    fleet.edit(
        "apps/base/podinfo.yaml",
        "  values:\n",
        "  timeout: 8s\n  values:\n    image: {repository: broken}\n",
    );
    assert_has(&fleet.merge().await.1.unwrap_err(), &["clusteraddon/podinfo: went back", "ImagePullBackOff"]);
    let root = Ref::new("parrel.dev/v1alpha1", "ClusterAddon", "", "root");
    assert_has(&test.stalled(&root, "ChildFailed").await, &["ClusterAddon apps", "ClusterAddon podinfo"]);
    git.repository.git(&["revert", "--no-commit", "HEAD"]);
    fleet.merge().await.1.unwrap();

    let (pods, password) =
        (fleet.pods().await, test.get(&test.at_in("shop", "Secret", "redis")).await["data"].take());
    git.repository.git(&["mv", "infrastructure/redis.yaml", "apps/base/"]);
    fleet.edit("apps/base/kustomization.yaml", "  - podinfo.yaml\n", "  - podinfo.yaml\n  - redis.yaml\n");
    let (changes, outcome) = fleet.merge().await;
    assert_eq!(
        (changes.iter().map(|it| it["action"].to_string()).collect::<BTreeSet<_>>(), outcome.err()),
        (["\"Adopt\"", "\"Move\""].map(String::from).into(), None)
    );
    fleet.edit("apps/base/redis.yaml", "metadata:\n  name: redis", "metadata:\n  name: cache");
    let (changes, outcome) = fleet.merge().await;
    let deleted: Vec<_> =
        changes.iter().filter(|it| it["action"] == "Delete").map(|it| &it["id"]["kind"]).collect();
    assert_eq!((deleted, outcome.err()), (vec![&"ClusterAddon".into()], None));
    assert_eq!(
        (fleet.pods().await, test.get(&test.at_in("shop", "Secret", "redis")).await["data"].take()),
        (pods, password)
    );

    fleet.set_password("second-password");
    let shown = fleet.diff("markdown");
    assert_has(&shown, &["Secret shop/login", "[redacted] (changed)"]);
    assert_eq!(fleet.merge().await.0.len(), 1);
    assert_eq!(
        test.get(&test.at_in("shop", "Secret", "login")).await["data"]["password"],
        "c2Vjb25kLXBhc3N3b3Jk"
    );
    assert!(!(shown + &test.operator().log()).contains("-password"));

    *git.token.lock().unwrap() = Some("second-token".into());
    assert_has(&run(&mut test.cli(&["reconcile", "--all"]), "").unwrap_err(), &["401"]);
    test.stalled(&root, "SourceFailing").await;
    fleet.bootstrap("second-token").unwrap();

    let mut staging = parrel();
    staging
        .args(["render", "-f", "clusters/staging/root.yaml", "--recursive", "--local", ".", "-f", "-"])
        .current_dir(&tree);
    fs::remove_file(tree.join("infrastructure/login.yaml")).unwrap();
    let rendered = objects(&run(&mut staging, "").unwrap());
    let deployment = rendered.iter().find(|it| it["kind"] == "Deployment").unwrap();
    assert!(deployment["spec"]["replicas"] == 1 && deployment.to_string().contains("staging.example.com"));
}

#[tokio::test]
async fn a_review_masks_a_secret_that_passes_from_one_sibling_to_another() {
    let (Some(git), test) = (Git::start(), Test::start().await) else { return };
    let child = |name: &str, kind: &str, from: &str| {
        git.addon(&test, name, name, json!({"substituteFrom": [{"kind": kind, "name": from}]})).to_string()
    };
    test.create("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {WORD: hunter2-word}}")
        .await;
    git.repository.commit(&[
        ("root/giver.json", &child("giver", "Secret", "login")),
        ("root/taker.json", &child("taker", "ConfigMap", "settings")),
        ("giver/a.yaml", &config_map("settings", "${WORD}")),
        ("taker/a.yaml", &config_map("taken", "plain")),
    ]);
    let root = test.submit(git.addon(&test, "root", "root", json!({}))).await;
    test.ready(&root).await;
    write(&git.repository.directory(), &[("taker/a.yaml", &config_map("taken", "${key}"))]);
    let mut diff = test.cli(&["diff", &format!("clusteraddon/{}", root.name), "--recursive"]);
    let output = diff.arg("--local").arg(git.repository.directory()).output().unwrap();
    let review = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(review.contains("/taken") && !review.contains("hunter2"), "{review}");
}

#[tokio::test]
async fn a_second_bootstrap_leaves_alone_a_root_that_has_variables() {
    let Some(git) = Git::start() else { return };
    let test = Test::alone(Options::default().without_admission_webhooks()).await.started().await;
    let mut root =
        git.addon(&test, "root", "root", json!({"commonMetadata": {"annotations": {"note": "${NOTE}"}}}));
    (root["metadata"]["labels"], root["spec"]["source"]["git"]["branch"]) = (json!({}), "main".into());
    git.repository.commit(&[
        ("root/root.json", &root.to_string()),
        ("root/a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"),
    ]);
    let (at, home) = (addon_at(&test, "root"), tempfile::tempdir().unwrap());
    write(home.path(), &[("ca.pem", &git.authority.pem)]);
    let bootstrap = || {
        let mut command = test.cli(&["bootstrap", "--url", &git.url, "--path=root", "--root", &at.name]);
        command.args(["--no-webhooks", "--ca-file=ca.pem"]).current_dir(&home).output().unwrap()
    };
    assert!(bootstrap().status.success());
    test.until(&at, |it| it["spec"]["source"]["git"]["branch"] == "main").await;
    test.ready(&at).await;
    assert_has(
        &String::from_utf8_lossy(&bootstrap().stderr),
        &[&format!("ClusterAddon {} is up to date", at.name)],
    );
}
