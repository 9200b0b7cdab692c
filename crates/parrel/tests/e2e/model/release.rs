//! One resource of the chart in `packages`: the specs that it was given, and what must follow from them.

use std::collections::{BTreeMap, BTreeSet};

use parrel_manifest::items;
use parrel_sandbox::Request;
use serde::Serialize;
use serde_json::{Value, json};

use crate::harness::{Ref, Test, condition, container, expect_eq, is_current};

/// A `ConfigMap` that was there first.
pub const FOREIGN: &str = "foreign";
/// A `ConfigMap` that several releases may want.
pub const CONTESTED: &str = "contested";

pub const EDITIONS: usize = 3;

pub fn chart_path(edition: usize) -> String {
    format!("app{}", "-next".repeat(edition))
}

/// The objects of a namespace, by `Kind/name`.
pub type Live = BTreeMap<String, Value>;

/// The chart's values.
#[derive(Clone, Debug, Serialize)]
pub struct Spec {
    /// No two edits have the same. It is in the names of the Job and the hooks.
    pub stamp: String,
    pub maps: Vec<&'static str>,
    pub image: String,
    /// The API server refuses a negative count.
    pub replicas: i8,
    /// Whether its Job fails.
    pub fails: bool,
    pub shared: Option<&'static str>,
    /// Which edition of the chart it is. Each has a field more in its CRD than the one before.
    #[serde(skip)]
    pub edition: usize,
}

impl Spec {
    /// Each number differs from the next in every object but the Service and the claim.
    pub fn sound(number: usize) -> Self {
        let maps = vec![["a", "b", "c"][number % 3]];
        Self {
            stamp: format!("s{number}"),
            maps,
            image: format!("web:{number}"),
            replicas: 1,
            fails: false,
            shared: None,
            edition: 0,
        }
    }
}

pub struct Release {
    pub name: String,
    pub adopts: bool,
    /// Since the resource was last made. With none, it has been deleted.
    specs: Vec<Spec>,
    creations: usize,
    failures: usize,
}

impl Release {
    pub fn new(name: String) -> Self {
        Self { name, adopts: false, specs: Vec::new(), creations: 0, failures: 0 }
    }

    pub fn resource(&self, test: &Test) -> Ref {
        test.at("ClusterAddon", &format!("$NS-{}", self.name))
    }

    /// Does nothing while the resource is being deleted.
    pub async fn submit(&mut self, test: &Test, spec: Spec) {
        let at = self.resource(test);
        if self.specs.is_empty() {
            if test.find(&at).await.is_some() {
                return;
            }
            self.creations += 1;
        }
        let whole = json!({
            "namespace": test.name, "releaseName": self.name, "adopt": self.adopts, "source": {"path": chart_path(spec.edition)}, "values": spec,
        });
        test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": at.name}, "spec": whole})).await;
        self.failures += usize::from(spec.fails);
        self.specs.push(spec);
    }

    pub async fn delete(&mut self, test: &Test) {
        if !std::mem::take(&mut self.specs).is_empty() {
            test.delete(&self.resource(test)).await;
        }
    }

    /// Whether status says what it should once nothing more happens.
    pub fn judge_status(&self, resource: Option<&Value>) -> Result<(), String> {
        let (Some(spec), Some(resource)) = (self.specs.last(), resource) else {
            return expect_eq(&resource.map(|it| &it["status"]), &None).and(expect_eq(&self.specs.len(), &0));
        };
        let outcomes: Vec<_> =
            items(&resource["status"]["history"]).iter().map(|it| &it["outcome"]).collect();
        let was_healthy = outcomes.iter().any(|outcome| *outcome == "Healthy");
        let is_settled =
            outcomes.last().is_none_or(|last| *last == if was_healthy { "Healthy" } else { "Failed" });
        let is_right = match reason(resource) {
            "OwnershipConflict" if spec.shared == Some(CONTESTED) => true,
            "OwnershipConflict" => spec.shared == Some(FOREIGN) && (is_settled || self.was_contested()),
            "InvalidManifest" => spec.replicas < 0 && (is_settled || self.was_contested()),
            _ if spec.replicas < 0 || spec.shared == Some(FOREIGN) => false,
            "RolledBack" if outcomes.iter().nth_back(1).is_some_and(|it| *it == "TimedOut") => {
                spec.shared == Some(CONTESTED) && is_settled
            }
            "RolledBack" | "Failed" => spec.fails && is_settled,
            "Healthy" => !spec.fails && is_settled,
            _ => false,
        };
        if is_current(resource) && is_right {
            Ok(())
        } else {
            Err(format!("{spec:?} has {}", resource["status"]))
        }
    }

    /// A revision that lost the race for an object may stay half done until its timeout, and says so.
    fn was_contested(&self) -> bool {
        self.specs.iter().any(|spec| spec.shared == Some(CONTESTED))
    }

    /// Whether the objects are those of the spec that the status speaks of.
    pub fn judge_objects(&self, resource: Option<&Value>, live: &Live) -> Result<(), String> {
        let own = |key: &str| {
            key.split_once(&format!("/{}-", self.name)).map(|(kind, rest)| format!("{kind}/{rest}"))
        };
        let mut objects: Live = live.iter().filter_map(|(key, it)| Some((own(key)?, it.clone()))).collect();
        let holder = live.get(&format!("ConfigMap/{CONTESTED}")).map(|it| &it["data"]["holder"]);
        let holds = holder.is_some_and(|holder| *holder == self.name);
        let wants_it = self.specs.last().is_some_and(|last| last.shared == Some(CONTESTED));
        if wants_it && resource.is_some_and(|it| reason(it) == "OwnershipConflict") {
            expect_eq(&(holder.is_some(), holds), &(true, false))?;
        }
        let revision = resource.and_then(|it| items(&it["status"]["history"]).last());
        let (Some(last), Some(resource), Some(revision)) = (self.specs.last(), resource, revision) else {
            objects.remove("PersistentVolumeClaim/data");
            return expect_eq(&(objects.into_keys().collect(), holds), &(Vec::new(), false));
        };
        let is_refused = ["OwnershipConflict", "InvalidManifest"].contains(&reason(resource));

        let data = &objects.get("ConfigMap/main").ok_or("no main ConfigMap")?["data"];
        let spec =
            self.specs.iter().find(|spec| data["stamp"] == spec.stamp).ok_or(format!("main has {data}"))?;
        if revision["outcome"] == "Pending" || revision["outcome"] == "TimedOut" {
            // It has lost the race for the object, and waits for nothing else.
            expect_eq(&resource["status"]["unready"].to_string().contains("Pod "), &false)?;
            return expect_eq(&(spec.shared, holder.is_some(), holds), &(Some(CONTESTED), true, false));
        }
        let is_healthy = revision["outcome"] == "Healthy";
        expect_eq(&(spec.stamp != last.stamp), &(is_refused || reason(resource) == "RolledBack"))?;
        expect_eq(
            &(spec.fails, spec.replicas < 0, spec.shared == Some(FOREIGN)),
            &(!is_healthy, false, false),
        )?;
        expect_eq(data, &json!({"stamp": spec.stamp, &spec.stamp: "dropped by the next version"}))?;
        let web = objects.get("Deployment/web").ok_or("no Deployment")?;
        expect_eq(
            &json!([web["spec"]["replicas"], container(web)["image"]]),
            &json!([spec.replicas, spec.image]),
        )?;
        let port = objects.get("Service/web").map(|it| &it["spec"]["ports"][0]["port"]);
        expect_eq(&port, &Some(&json!(80)))?;
        if let Some(key) =
            objects.iter().find(|(_, it)| it["metadata"]["labels"]["parrel.dev/owner"].is_null())
        {
            return Err(format!("{} lacks our label", key.0));
        }

        let job = format!("Job/job-{}", spec.stamp);
        let always = ["ConfigMap/main", "Deployment/web", "PersistentVolumeClaim/data", "Service/web", &job];
        let mut expected: BTreeSet<_> = always.map(String::from).into();
        expected.extend(spec.maps.iter().map(|map| format!("ConfigMap/{map}")));
        expected.insert(objects.keys().find(|key| key.starts_with("Secret/")).ok_or("no Secret")?.clone());
        let is_its_hook =
            |key: &String| key.starts_with("Pod/pre-") && key.ends_with(&format!("-{}", spec.stamp));
        let mut found: BTreeSet<_> = objects.into_keys().filter(|key| !is_its_hook(key)).collect();
        // Going back runs no Job again.
        found.extend(revision["restores"].is_number().then_some(job));
        if is_healthy {
            expect_eq(&holds, &(spec.shared == Some(CONTESTED)))?;
        } else {
            // Only a healthy revision prunes.
            found.retain(|key| expected.contains(key));
        }
        expect_eq(&found, &expected)
    }

    /// Whether the CRD that all the releases share, which has `fields` fields, will do for this one.
    pub fn judge_definition(&self, resource: Option<&Value>, fields: usize) -> Result<(), String> {
        let Some((spec, resource)) = self.specs.last().zip(resource.filter(|it| reason(it) == "Healthy"))
        else {
            return Ok(());
        };
        let is_told = resource["status"]["warnings"].to_string().contains("lacks a version or a field");
        if fields > spec.edition || (fields > 0 && is_told) {
            Ok(())
        } else {
            Err(format!("{spec:?} has {fields} fields"))
        }
    }

    /// At most one of its hooks runs at a time, apart from those of an uninstall, which waits for none.
    pub fn assert_hooks_take_turns(&self, pods: &[Value]) {
        let is_running = |pod: &&Value| {
            pod["status"]["phase"] == "Pending" && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let names = pods.iter().filter(is_running).filter_map(|pod| pod["metadata"]["name"].as_str());
        let is_hook = |name: &&str| {
            ["pre", "post"].iter().any(|it| name.starts_with(&format!("{}-{it}-", self.name)))
                && !name.contains("-delete-")
        };
        let hooks: Vec<_> = names.filter(is_hook).collect();
        assert!(hooks.len() <= 1, "{hooks:?} run at once");
    }

    /// Without the release's name, in order.
    pub fn made<'a>(&self, requests: &'a [Request], plurals: &[&str]) -> Vec<&'a str> {
        let prefix = format!("{}-", self.name);
        let creations = requests
            .iter()
            .filter(|it| it.is_write() && it.code == Some(201) && plurals.contains(&&*it.resource));
        creations.filter_map(|request| request.name.strip_prefix(&prefix)).collect()
    }

    /// Nothing ran twice, and no generated value was replaced.
    pub fn assert_nothing_repeated(&self, requests: &[Request]) {
        let made = self.made(requests, &["jobs", "pods"]);
        for name in &made {
            let most = if name.contains("rollback") { self.failures } else { 1 };
            assert!(
                made.iter().filter(|other| *other == name).count() <= most,
                "{}: {name} in {made:?}",
                self.name
            );
        }
        let keys: BTreeSet<_> = self.made(requests, &["secrets"]).into_iter().collect();
        assert!(keys.len() <= self.creations, "{} had the keys {keys:?}", self.name);
    }
}

fn reason(resource: &Value) -> &str {
    condition(resource, "Ready")["reason"].as_str().unwrap_or_default()
}
