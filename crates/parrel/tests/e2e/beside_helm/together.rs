//! All the public charts on one cluster, where they meet one another's CRDs and cluster-wide names.

use std::{collections::BTreeMap, fs, path::Path};

use futures::{StreamExt, stream};
use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::harness::{Helm, Test, condition, eventually, has_ended, is_exhaustive, message, shared};

/// Outside `make test-slow`, these stand for them all. The first has no object, and the others have CRDs in common.
const SAMPLE: [&str; 3] = ["argocd-apps", "kong", "kong-gateway-operator"];

type Outcomes = BTreeMap<String, Result<(), String>>;

/// Each chart has a namespace and a release of its own name. Those that fail get a second try, as they may have
/// needed the CRDs of a later one.
async fn by_helm(corpus: &Path, names: &[String]) -> Option<Outcomes> {
    let test = Test::alone(Options::default().without_admission_webhooks()).await;
    let (helm, mut outcomes) = (Helm::on(&test)?, Outcomes::new());
    for name in names.iter().chain(names) {
        if outcomes.get(name).is_none_or(Result::is_err) {
            let archive = corpus.join(format!("{name}.tgz"));
            if outcomes.contains_key(name) {
                // It fails if the first try left no release.
                drop(helm.in_namespace(name, &["uninstall", name, "--no-hooks"], &Value::Null).await);
            }
            let arguments =
                ["install", name, archive.to_str().unwrap(), "--create-namespace", "--timeout=90s"];
            outcomes.insert(name.clone(), helm.in_namespace(name, &arguments, &Value::Null).await.map(drop));
        }
    }
    Some(outcomes)
}

#[tokio::test]
async fn every_chart_that_helm_installs_beside_the_others_becomes_ready() {
    let Some(corpus) = shared("corpus/charts") else { return };
    let files = fs::read_dir(&corpus).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = files.filter_map(|file| Some(file.strip_suffix(".tgz")?.to_owned())).collect();
    names.retain(|name| is_exhaustive() || SAMPLE.contains(&name.as_str()));
    names.sort();
    let Some(theirs) = by_helm(&corpus, &names).await else { return };
    for (name, error) in theirs.iter().filter_map(|(name, outcome)| Some((name, outcome.as_ref().err()?))) {
        println!(
            "helm fails {name}: {}",
            error.trim().lines().rfind(|it| it.contains("Error")).unwrap_or_default()
        );
    }

    let test = Test::alone(Options::default().without_admission_webhooks()).await;
    let test = test.with_flags(&["--packages", corpus.to_str().unwrap()]).started().await;
    let install = async |name: &String| {
        // No simulated Pod can serve an API.
        let health = json!([{"kind": "APIService", "ready": "true"}]);
        let spec = json!({"namespace": name, "source": {"path": format!("{name}.tgz")}, "health": health});
        let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": name}, "spec": spec});
        let addon = test.submit(addon).await;
        test.until(&addon, has_ended).await;
        addon
    };
    // A chart that helm could not install would take names from those that it could.
    let installed = theirs.iter().filter(|(_, outcome)| outcome.is_ok()).map(|(name, _)| name);
    let addons: Vec<_> = stream::iter(installed).map(install).buffer_unordered(4).collect().await;
    eventually(async || {
        let mut unready = Vec::new();
        for addon in &addons {
            let live = test.get(addon).await;
            let is_ready = condition(&live, "Ready")["status"] == "True";
            unready.extend((!is_ready).then(|| format!("{}: {}", addon.name, message(&live))));
        }
        if unready.is_empty() { Ok(()) } else { Err(unready.join("\n")) }
    })
    .await;
    println!("{} of {} charts are Ready together", addons.len(), names.len());
    assert!(addons.len() * 2 > names.len());
}
