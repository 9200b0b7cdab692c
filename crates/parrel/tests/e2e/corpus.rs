//! Real charts through install, upgrade, repair and uninstall, each on a control plane of its own.

use std::{collections::BTreeMap, env, fs, path::Path};

use flate2::read::GzDecoder;
use futures::{StreamExt, stream};
use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    fixtures::config_map,
    harness::{Ref, Test, condition, has_ended, is_exhaustive, message, read, shared, uid},
};

/// The largest, most of those with hooks or generated values, and some plain ones. CI takes the first few.
const CHARTS: &str = "kubernetes-ingress-nginx bitnami-postgresql kyverno coredns
    kong-operator prometheus-kube-prometheus-stack kong-gateway-operator vm-victoria-metrics-k8s-stack
    vm-victoria-metrics-distributed argo-cd cnpg-cloudnative-pg argo-rollouts argo-workflows bitnami-harbor
    bitnami-airflow bitnami-contour bitnami-etcd bitnami-kafka bitnami-cert-manager bitnami-wordpress
    airflow-helm-airflow cilium elastic-kibana elasticsearch google-onlineboutique linkerd-crds longhorn
    minio-operator vm-victoria-metrics-operator traefik";
const SAMPLE: usize = 3;

/// Two versions of the chart. Each has an object that the other lacks.
pub fn unpack(archive: &Path, packages: &Path) {
    for version in ["1", "2"] {
        let unpacked = tempfile::tempdir_in(packages).unwrap();
        tar::Archive::new(GzDecoder::new(fs::File::open(archive).unwrap())).unpack(&unpacked).unwrap();
        let chart = packages.join(version);
        fs::rename(fs::read_dir(&unpacked).unwrap().next().unwrap().unwrap().path(), &chart).unwrap();
        fs::create_dir_all(chart.join("templates")).unwrap();
        fs::write(chart.join("templates/only.yaml"), config_map(&format!("only{version}"), "")).unwrap();
    }
    let file = packages.join("2/Chart.yaml");
    let mut metadata = parrel_manifest::yaml::from_str(&read(&file)).unwrap();
    metadata["version"] = format!("{}0", metadata["version"].as_str().unwrap()).replace(".00", ".1").into();
    fs::write(file, parrel_manifest::yaml::to_string(&metadata)).unwrap();
}

async fn install(test: &Test, version: &str) -> Ref {
    let spec = json!({"namespace": "ns", "source": {"path": version}});
    let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": "rel"}, "spec": spec});
    let addon = test.submit(addon).await;
    settled(test, &addon).await;
    addon
}

pub async fn settled(test: &Test, addon: &Ref) {
    let live = test.until(addon, has_ended).await;
    assert_eq!(condition(&live, "Ready")["reason"], "Healthy", "{}", message(&live));
}

/// What the operator has applied and is still there, by path.
async fn installed(test: &Test) -> BTreeMap<String, (Ref, Value)> {
    let mut found = BTreeMap::new();
    for write in test.user.writes().await.unwrap().iter().filter(|write| write.code == Some(201)) {
        let path = write.uri.split('?').next().unwrap();
        let (collection, name) = path.rsplit_once('/').unwrap();
        let at = Ref { collection: collection.into(), namespace: None, name: name.into() };
        if write.verb == "patch"
            && let Some(live) = test.find(&at).await
            && live["metadata"]["labels"]["parrel.dev/owner"].is_string()
        {
            found.insert(path.to_owned(), (at, live));
        }
    }
    found
}

async fn through_its_life(archive: &Path) {
    let packages = tempfile::tempdir().unwrap();
    unpack(archive, packages.path());
    let test = Test::alone(Options::default().without_admission_webhooks()).await;
    let mut test = test.with_flags(&["--packages", packages.path().to_str().unwrap()]).started().await;
    let addon = install(&test, "1").await;
    test.assert_quiet().await;
    let before = installed(&test).await;
    assert!(before.len() > 2);

    install(&test, "2").await;
    test.assert_quiet().await;
    let after = installed(&test).await;
    let has = |name: &str| after.contains_key(&format!("/api/v1/namespaces/ns/configmaps/{name}"));
    assert!(has("only2") && !has("only1"));
    let is_declared =
        |live: &Value| live["kind"] != "Job" && live["metadata"]["annotations"]["helm.sh/hook"].is_null();
    for (path, (_, live)) in after.iter().filter(|(_, (_, live))| is_declared(live)) {
        assert!(
            before.get(path).is_none_or(|(_, earlier)| uid(earlier) == uid(live)),
            "{path} was made again"
        );
    }

    // A chart may drop what it has marked to be kept.
    let is_held = |live: &Value| {
        is_declared(live) && live["metadata"]["annotations"]["helm.sh/resource-policy"].is_null()
    };
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Service", "ConfigMap", "Secret", "ClusterRole"] {
        let Some((at, live)) = after.values().find(|(_, live)| live["kind"] == kind && is_held(live)) else {
            continue;
        };
        test.delete(at).await;
        let repaired = test.until(at, |repaired| uid(repaired) != uid(live)).await;
        assert_eq!(
            (&repaired["data"], &repaired["spec"]["template"]),
            (&live["data"], &live["spec"]["template"])
        );
    }
    test.operator().idle().await;
    settled(&test, &addon).await;
    test.assert_quiet().await;

    test.uninstall(&addon).await;
    for (path, (_, live)) in installed(&test).await {
        let annotations = &live["metadata"]["annotations"];
        let holds_data = ["CustomResourceDefinition", "Namespace", "PersistentVolumeClaim"]
            .iter()
            .any(|it| live["kind"] == *it);
        let is_marked =
            annotations["helm.sh/resource-policy"] == "keep" || annotations["parrel.dev/keep"] == "true";
        let is_last_hook =
            annotations["helm.sh/hook"].as_str().is_some_and(|events| events.contains("post-delete"));
        assert!(holds_data || is_marked || is_last_hook, "{path} is left");
    }
}

/// Runs `check` on the archive of each chart, or outside `make test-slow` on the first `sample`.
pub async fn with_each(charts: &str, sample: usize, check: impl AsyncFn(&Path) + Clone + Send + 'static) {
    let Some(corpus) = shared("corpus/charts") else { return };
    let chosen = env::var("PARREL_TEST_CHARTS").ok();
    let count = if chosen.is_some() || is_exhaustive() { usize::MAX } else { sample };
    let names = chosen.as_deref().unwrap_or(charts).split_whitespace().take(count);
    let outcomes = stream::iter(names).map(|name| {
        let (archive, check) = (corpus.join(format!("{name}.tgz")), check.clone());
        // On a thread with the chart's name, so that a failure names it and stops no other.
        let thread = std::thread::Builder::new().name(name.into());
        let run = move || tokio::runtime::Runtime::new().unwrap().block_on(check(&archive));
        async move {
            let thread = thread.spawn(run).unwrap();
            tokio::task::spawn_blocking(|| thread.join()).await.unwrap().is_err().then_some(name)
        }
    });
    let failed: Vec<_> = outcomes.buffer_unordered(2).filter_map(async |name| name).collect().await;
    assert_eq!(failed, [""; 0]);
}

#[tokio::test]
async fn real_charts_install_upgrade_repair_and_uninstall() {
    with_each(CHARTS, SAMPLE, async |archive| through_its_life(archive).await).await;
}
