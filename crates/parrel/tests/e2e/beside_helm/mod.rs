//! Charts that lean on how Helm behaves, and clusters on which other controllers write too.
//!
//! Most stories are told twice, once with the real helm and once with Parrel, and must end the same way. Those in which
//! helm has no part, since it neither repairs nor rolls back, are told with Parrel alone.

mod definitions;
mod dry_run;
mod fields;
mod hooks;
mod removal;
mod reports;
mod status;
mod together;
mod waiting;

use std::{
    fs,
    ops::Deref,
    sync::atomic::{AtomicUsize, Ordering},
};

use parrel_sandbox::Fate;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Helm, Ref, Test, condition, eventually, has_ended, message};

/// One version of a chart, and how it is installed.
#[derive(Clone, Default)]
pub struct Version {
    pub templates: String,
    pub crds: String,
    /// More fields of the add-on's spec.
    pub controls: Value,
    /// The release's name, if that is not `r`.
    pub release: Option<&'static str>,
}

impl<T: AsRef<str>> From<T> for Version {
    fn from(templates: T) -> Self {
        Self { templates: templates.as_ref().into(), ..Self::default() }
    }
}

impl Version {
    pub fn with(templates: impl AsRef<str>, controls: Value) -> Self {
        Self { controls, ..templates.into() }
    }
}

/// A namespace in which helm or Parrel installs charts.
pub struct Side {
    pub test: Test,
    /// With the flag that says how it merges.
    helm: Option<(Helm, &'static str)>,
    packages: TempDir,
    count: AtomicUsize,
}

impl Deref for Side {
    type Target = Test;

    fn deref(&self) -> &Test {
        &self.test
    }
}

/// Tells the story with helm, if it is there, and with Parrel.
pub async fn both(story: impl AsyncFn(&Side)) {
    tell(story, "--force-conflicts").await;
}

/// The same for what Helm 4 does only without server-side apply, which is how Helm 3 always worked.
pub async fn both_client_side(story: impl AsyncFn(&Side)) {
    tell(story, "--server-side=false").await;
}

async fn tell(story: impl AsyncFn(&Side), merge: &'static str) {
    let test = Test::shared().await;
    if let Some(helm) = Helm::on(&test) {
        eprintln!("with helm:");
        Box::pin(story(&Side { helm: Some((helm, merge)), ..Side::of(test) })).await;
    }
    eprintln!("with Parrel:");
    Box::pin(story(&Side::parrel().await)).await;
}

impl Side {
    fn of(test: Test) -> Self {
        Self { test, helm: None, packages: tempfile::tempdir().unwrap(), count: AtomicUsize::new(0) }
    }

    pub async fn parrel() -> Self {
        let side = Self::of(Test::shared().await);
        let test =
            side.test.with_flags(&["--packages", side.packages.path().to_str().unwrap()]).started().await;
        Self { test, ..side }
    }

    pub fn is_parrel(&self) -> bool {
        self.helm.is_none()
    }

    pub fn resource(&self, release: &str) -> Ref {
        self.at("ClusterAddon", &format!("$NS-{release}"))
    }

    /// Returns the chart's path among the packages.
    fn write(&self, version: &Version) -> String {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        let (path, metadata) =
            (format!("v{number}"), format!("{{apiVersion: v2, name: app, version: 1.0.{number}}}"));
        let files = [("templates/all.yaml", &version.templates), ("crds/all.yaml", &version.crds)];
        fs::create_dir(self.packages.path().join(&path)).unwrap();
        fs::write(self.packages.path().join(&path).join("Chart.yaml"), metadata).unwrap();
        for (name, text) in files.into_iter().filter(|(_, text)| !text.is_empty()) {
            let file = self.packages.path().join(&path).join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            // Helm takes a document that begins with a brace for JSON.
            let documents = crate::harness::objects(&text.replace("$NS", &self.name));
            let documents: Vec<_> = documents.iter().map(parrel_manifest::yaml::to_string).collect();
            fs::write(file, documents.join("---\n")).unwrap();
        }
        path
    }

    /// Gives Parrel the version, and does not wait.
    pub async fn offer(&self, version: impl Into<Version>) -> Ref {
        let version = version.into();
        let (mut spec, release) = (version.controls.clone(), version.release.unwrap_or("r"));
        (spec["source"], spec["releaseName"]) = (json!({"path": self.write(&version)}), release.into());
        spec["namespace"] = self.name.clone().into();
        let metadata = json!({"name": self.resource(release).name});
        self.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": spec})).await
    }

    pub async fn try_deploy(&self, version: impl Into<Version>) -> Result<(), String> {
        let version = version.into();
        let Some((helm, merge)) = &self.helm else {
            let live = self.until(&self.offer(version).await, has_ended).await;
            return (condition(&live, "Ready")["status"] == "True").then_some(()).ok_or(message(&live));
        };
        let chart = self.packages.path().join(self.write(&version));
        let release = version.release.unwrap_or("r");
        let arguments = ["upgrade", "--install", release, chart.to_str().unwrap(), "--timeout=2m", merge];
        helm.try_run(&arguments, &Value::Null).await.map(drop)
    }

    /// Installs or upgrades, which must work.
    pub async fn deploy(&self, version: impl Into<Version>) {
        self.try_deploy(version).await.unwrap();
    }

    /// For a chart that helm can install only by winning a race with a cache of the API server's.
    pub async fn deploy_racing(&self, version: impl Into<Version>) {
        let version = version.into();
        if self.is_parrel() {
            return self.deploy(version).await;
        }
        eventually(async || self.try_deploy(version.clone()).await).await;
    }

    pub async fn remove(&self, release: &str) {
        match &self.helm {
            Some((helm, _)) => drop(helm.run(&["uninstall", release], &Value::Null).await),
            None => self.uninstall(&self.resource(release)).await,
        }
    }

    /// What an object has at this pointer, or null.
    pub async fn field(&self, kind: &str, name: &str, pointer: &str) -> Value {
        self.get(&self.at(kind, name)).await.pointer(pointer).cloned().unwrap_or_default()
    }

    /// Returns once Parrel has looked at every object again, and has repaired what it was going to.
    pub async fn settle(&self) {
        if self.is_parrel() {
            let (addon, request) =
                (self.resource("r"), self.count.fetch_add(1, Ordering::Relaxed).to_string());
            self.annotate(&addon, "reconcile", request.as_str()).await;
            self.until(&addon, |live| live["status"]["lastHandledReconcile"] == request).await;
            self.operator().idle().await;
        }
    }

    /// Plays a hook's Job, whose Pod is being held: waits until it runs, does its work, and lets it finish.
    pub async fn as_hook(&self, name: &str, work: impl AsyncFnOnce()) {
        self.until(&self.at("Job", name), |job| job["status"]["active"] == 1).await;
        work().await;
        self.set_fate(name, Fate::Run);
    }

    pub fn widget(&self, version: &str) -> Ref {
        Ref::new(&format!("{}.example.com/{version}", self.name), "Widget", &self.name, "w")
    }

    pub fn widget_crd(&self) -> Ref {
        self.at("CustomResourceDefinition", "widgets.$NS.example.com")
    }

    /// The first object of a manifest.
    pub fn object(&self, manifest: &str) -> Value {
        crate::harness::objects(&manifest.replace("$NS", &self.name)).remove(0)
    }
}

/// A workload of any kind. `pod` and `container` are more fields of those, each followed by a comma.
pub fn workload(kind: &str, name: &str, image: &str, pod: &str, container: &str) -> String {
    crate::fixtures::deployment(name, image, "")
        .replace("Deployment", kind)
        .replace("containers: [{", &format!("{pod} containers: [{{{container} "))
}
