//! One cluster on which a chart lives, under helm or under Parrel.

use std::{collections::BTreeSet, path::Path};

use parrel_sandbox::{Options, Request};
use serde_json::{Value, json};

use super::snapshot::{Objects, Snapshot, describe};
use crate::harness::{Helm, Ref, Test, condition, has_ended, message, objects, output};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Install,
    ChangeValue,
    AddReplica,
    RemoveReplica,
    Uninstall,
    Reinstall,
    /// Uninstalls, and deletes all that is left, so that a second life can begin.
    Clear,
    /// On both sides.
    HelmInstalls,
    HelmUpgrades,
    /// Helm does nothing.
    Adopt,
}

pub struct Side {
    test: Test,
    helm: Helm,
    archive: String,
    is_parrels: bool,
    /// The path of each object that either tool has written.
    written: BTreeSet<String>,
    /// How many requests of helm's and of the operator's have been read.
    read: [usize; 2],
}

impl Side {
    pub async fn of_helm(archive: &Path) -> Self {
        let mut test = Test::alone(Options::default().without_admission_webhooks()).await;
        test.rename_to("ns").await;
        let (helm, archive) = (Helm::on(&test).unwrap(), archive.to_str().unwrap().into());
        Self { test, helm, archive, is_parrels: false, written: BTreeSet::new(), read: [0; 2] }
    }

    pub async fn of_parrel(archive: &Path) -> Self {
        let Self { test, helm, archive: path, written, read, .. } = Self::of_helm(archive).await;
        let flags = ["--packages", archive.parent().unwrap().to_str().unwrap()];
        let test = test.only("clusteraddon").with_flags(&flags).started().await;
        Self { test, helm, archive: path, is_parrels: true, written, read }
    }

    pub async fn take(&mut self, step: Step, values: &Value) -> Result<Snapshot, String> {
        match step {
            Step::HelmInstalls | Step::HelmUpgrades => self.by_helm(step, values).await?,
            _ if self.is_parrels => self.by_parrel(step, values).await?,
            _ => self.by_helm(step, values).await?,
        }
        let ran = self.read_writes().await;
        if step == Step::Clear {
            self.clear().await;
        }
        let mut objects = Objects::new();
        for path in &self.written {
            match self.test.find(&at(path)).await {
                Some(live) if live["metadata"]["deletionTimestamp"].is_string() => {
                    self.test.until_gone(&at(path)).await;
                }
                // Helm deletes an aggregated role together with its parts, and its controller may then make it again.
                Some(live) if !self.is_parrels && is_only_aggregated(&live) => {
                    self.test.delete(&at(path)).await;
                }
                live => objects.extend(live.map(describe)),
            }
        }
        let has_volumes = !self.test.names("PersistentVolumeClaim").await.is_empty();
        Ok(Snapshot { objects, ran, has_volumes })
    }

    pub async fn template(&self, values: &Value) -> Objects {
        let arguments = ["template", "rel", &self.archive, "--dry-run=client", "--kube-version=1.34.0"];
        objects(&self.helm.run(&arguments, values).await).into_iter().map(describe).collect()
    }

    async fn by_helm(&self, step: Step, values: &Value) -> Result<(), String> {
        let (arguments, values) = match step {
            Step::Adopt => return Ok(()),
            Step::Install | Step::Reinstall | Step::HelmInstalls => {
                (vec!["install", "rel", &self.archive], values)
            }
            Step::Uninstall | Step::Clear => (vec!["uninstall", "rel"], &Value::Null),
            _ => (vec!["upgrade", "rel", &self.archive, "--reset-values"], values),
        };
        self.helm.try_run(&[&arguments[..], &["--timeout=90s"]].concat(), values).await.map(drop)
    }

    async fn by_parrel(&mut self, step: Step, values: &Value) -> Result<(), String> {
        let (test, file) = (&self.test, Path::new(&self.archive).file_name().unwrap().to_str().unwrap());
        let addon = test.at("ClusterAddon", "rel");
        if matches!(step, Step::Uninstall | Step::Clear) {
            test.uninstall(&addon).await;
            return Ok(());
        }
        let mut resource =
            json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": "rel"}});
        resource["spec"] = json!({"namespace": "ns", "source": {"path": file}});
        // Server-side apply turns a mapping that it empties into a null, which the API server then refuses.
        if *values != json!({}) {
            resource["spec"]["values"] = values.clone();
        }
        let helms = test.names("Secret").await.iter().filter(|it| it.starts_with("sh.helm.release.")).count();
        if step == Step::Adopt {
            let printed =
                output(test.cli(&["import", "helm", "rel", "-n", "ns", "--path", file]), String::new());
            let mut printed = objects(&printed.await?);
            resource = printed.remove(0);
            for secret in printed {
                test.apply_as("kubectl", secret).await;
            }
        }
        // No simulated Pod can serve an API.
        resource["spec"]["health"] = json!([{"kind": "APIService", "ready": "true"}]);
        let before =
            test.find(&addon).await.map(|live| live["status"]["history"].clone()).unwrap_or_default();
        test.submit(resource).await;
        let live = test.until(&addon, has_ended).await;
        if condition(&live, "Ready")["status"] != "True" {
            return Err(message(&live));
        }
        // Planning again, now that lookups find the release's objects, must not make another revision.
        test.annotate(&addon, "reconcile", format!("{step:?} {}", live["metadata"]["generation"])).await;
        let is_handled = |live: &Value| {
            live["status"]["lastHandledReconcile"] == live["metadata"]["annotations"]["parrel.dev/reconcile"]
                && has_ended(live)
        };
        let history = test.until(&addon, is_handled).await["status"]["history"].take();
        let is_new =
            |it: &&Value| parrel_manifest::items(&before).iter().all(|old| old["revision"] != it["revision"]);
        let revisions = parrel_manifest::items(&history).iter().filter(is_new).count();
        if step == Step::Adopt && live["status"]["revision"] != helms {
            return Err(format!("helm's revision {helms} became {}", live["status"]["revision"]));
        }
        if step == Step::Adopt
            && self.helm.try_run(&["uninstall", "rel", "--dry-run"], &Value::Null).await.is_ok()
        {
            return Err("helm can still uninstall the release".into());
        }
        (revisions == 1).then_some(()).ok_or(format!("{revisions} revisions: {history}"))
    }

    /// Returns the Jobs and Pods that have been made since the last time, in order.
    async fn read_writes(&mut self) -> Vec<String> {
        let mut writes = Vec::new();
        for (user, read) in [&self.helm.user, &self.test.user].into_iter().zip(&mut self.read) {
            let requests = user.requests().await.unwrap().split_off(*read);
            *read += requests.len();
            writes.extend(
                requests.into_iter().filter(|it| it.is_write() && it.code.is_some_and(|code| code < 300)),
            );
        }
        let is_bookkeeping = |write: &Request| {
            write.group == "parrel.dev"
                || write.name.ends_with("parrel.dev")
                || write.namespace == "parrel-system"
                || write.resource == "events"
                || write.name.starts_with("sh.helm.release.")
                || (write.resource == "namespaces" && write.name == "ns")
        };
        writes.retain(|write| !is_bookkeeping(write) && write.verb != "delete");
        for write in &writes {
            let path = write.uri.split('?').next().unwrap();
            let path = if write.verb == "create" { path } else { path.rsplit_once('/').unwrap().0 };
            self.written.insert(format!("{path}/{}", write.name));
        }
        writes.retain(|write| write.code == Some(201) && ["jobs", "pods"].contains(&write.resource.as_str()));
        writes.iter().map(|write| write.name.clone()).collect()
    }

    async fn clear(&mut self) {
        let claims = self.test.names("PersistentVolumeClaim").await;
        self.written.extend(claims.iter().map(|name| self.test.at("PersistentVolumeClaim", name).path()));
        for path in &self.written {
            let options = json!({"propagationPolicy": "Background"});
            let outcome = self.test.send(http::Method::DELETE, path, "application/json", &options).await;
            assert!(matches!(outcome, Ok(_) | Err((404, _))), "{path}: {outcome:?}");
        }
        for path in std::mem::take(&mut self.written) {
            self.test.until_gone(&at(&path)).await;
        }
    }
}

fn is_only_aggregated(live: &Value) -> bool {
    let managers = parrel_manifest::items(&live["metadata"]["managedFields"]);
    live["kind"] == "ClusterRole"
        && managers.iter().all(|it| it["manager"] == "clusterrole-aggregation-controller")
}

fn at(path: &str) -> Ref {
    let (collection, name) = path.rsplit_once('/').unwrap();
    Ref { collection: collection.into(), namespace: None, name: name.into() }
}
