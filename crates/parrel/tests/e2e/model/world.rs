//! One operator behind the fault proxy, its releases, and the judgement of them all.

use std::{collections::BTreeSet, fs, path::PathBuf};

use fastrand::Rng;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::{
    Release, Step,
    release::{EDITIONS, FOREIGN, Live, chart_path},
    steps::random_spec,
};
use crate::harness::{Ref, Test, describe, eventually, expect_eq, repository};

const KINDS: [&str; 7] =
    ["ConfigMap", "Deployment", "Job", "PersistentVolumeClaim", "Pod", "Secret", "Service"];

/// Of a release and its resource.
type Judge<'a> = &'a dyn Fn(&Release, Option<&Value>) -> Result<(), String>;

pub struct World {
    pub test: Test,
    pub releases: Vec<Release>,
    /// The `ConfigMap`s that are someone else's.
    pub(super) others: BTreeSet<String>,
    _packages: TempDir,
}

fn packages() -> PathBuf {
    repository().join("crates/parrel/tests/e2e/model/packages")
}

/// With the chart among its packages.
pub fn serving(test: Test) -> Test {
    test.with_flags(&["--packages", packages().to_str().unwrap()])
}

/// Each edition of the chart, with a CRD in its `crds/` that is this test's own.
fn editions(test: &Test) -> TempDir {
    let (editions, group) = (tempfile::tempdir().unwrap(), format!("{}.example.com", test.name));
    for edition in 0..EDITIONS {
        let chart = editions.path().join(chart_path(edition));
        for folder in ["templates", "crds"] {
            fs::create_dir_all(chart.join(folder)).unwrap();
        }
        for file in ["Chart.yaml", "templates/hooks.yaml", "templates/objects.yaml"] {
            fs::copy(packages().join("app").join(file), chart.join(file)).unwrap();
        }
        let fields: Map<_, _> =
            (0..=edition).map(|index| (format!("f{index}"), json!({"type": "string"}))).collect();
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": definition(test).name},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]},
        });
        fs::write(chart.join("crds/widgets.json"), crd.to_string()).unwrap();
    }
    editions
}

fn definition(test: &Test) -> Ref {
    test.at("CustomResourceDefinition", "widgets.$NS.example.com")
}

impl World {
    pub async fn start(test: Test, releases: usize) -> Self {
        test.create(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {FOREIGN}}}}}")).await;
        let editions = editions(&test);
        Self {
            test: test
                .with_flags(&["--packages", editions.path().to_str().unwrap()])
                .only("clusteraddon")
                .behind_proxy()
                .started()
                .await,
            releases: (0..releases).map(|index| Release::new(format!("r{index}"))).collect(),
            others: [FOREIGN.into()].into(),
            _packages: editions,
        }
    }

    /// A first spec for each release. Later steps are numbered from the count of these.
    pub fn opening(&self, dice: &mut Rng) -> Vec<Step> {
        (0..self.releases.len()).map(|release| Step::Edit(release, random_spec(dice, release))).collect()
    }

    pub async fn live(&self) -> Live {
        let mut live = Live::new();
        for kind in KINDS {
            let objects = self.test.list(&self.test.at(kind, "").collection).await;
            let declared = objects.into_iter().filter(|it| it["metadata"]["ownerReferences"].is_null());
            live.extend(
                declared.map(|it| (format!("{kind}/{}", it["metadata"]["name"].as_str().unwrap()), it)),
            );
        }
        live
    }

    /// Waits until each release's status and objects are what its specs call for.
    pub async fn settle(&self) {
        let test = &self.test;
        let uri = format!(
            "{}?labelSelector=parrel.dev/shard%3D{}",
            test.at("ClusterAddon", "").collection,
            test.name
        );
        eventually(async || {
            let all = test.list(&uri).await;
            let each = |judge: Judge| {
                self.releases.iter().try_for_each(|release| {
                    let name = release.resource(test).name;
                    judge(release, all.iter().find(|it| it["metadata"]["name"] == name))
                        .map_err(|wrong| format!("{name}: {wrong}"))
                })
            };
            each(&|release, resource| release.judge_status(resource))?;
            let live = self.live().await;
            each(&|release, resource| release.judge_objects(resource, &live))?;
            let crd = test.find(&definition(test)).await.unwrap_or_default();
            let fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
                .as_object()
                .map_or(0, Map::len);
            // Each change of its spec counts a generation, so a step back would show here.
            assert!(crd["metadata"]["generation"].as_u64().unwrap_or(0) <= fields as u64, "{crd}");
            each(&|release, resource| release.judge_definition(resource, fields))?;
            expect_eq(&test.operator().metric("parrel_queued").await, &0)
        })
        .await;
    }

    /// Deletes every resource. Only claims and the CRD may stay, and nothing of anyone else's may ever have been written.
    pub async fn uninstall_and_judge(&mut self) {
        for release in &mut self.releases {
            release.delete(&self.test).await;
        }
        self.settle().await;
        let (requests, live) = (self.test.requests_since(0).await, self.live().await);
        let is_forbidden = |it: &&parrel_sandbox::Request| {
            let holds_data = ["persistentvolumeclaims", "customresourcedefinitions"].contains(&&*it.resource);
            it.is_write() && (self.others.contains(&it.name) || (holds_data && it.verb == "delete"))
        };
        assert_eq!(requests.iter().filter(is_forbidden).map(describe).collect::<Vec<_>>(), [""; 0]);
        assert!(self.others.iter().all(|name| live.contains_key(&format!("ConfigMap/{name}"))));
        self.releases.iter().for_each(|release| release.assert_nothing_repeated(&requests));

        let records =
            self.test.list(&self.test.at_in(&self.test.records_namespace(), "Secret", "").collection).await;
        let claims = live.keys().filter(|key| key.starts_with("PersistentVolumeClaim/")).count();
        // One that never came as far as its claim may have kept the CRD.
        assert!(
            (claims..=self.releases.len()).contains(&records.len()),
            "{} records for {claims} claims",
            records.len()
        );
        if self.test.find(&definition(&self.test)).await.is_some() {
            self.test.uninstall(&definition(&self.test)).await;
        }
    }
}
