//! Many add-ons from one large git repository.

use std::{fs, time::Instant};

use indicatif::ProgressBar;
use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    harness::{Test, eventually, expect_eq},
    servers::{Authority, Repository, Server},
    stage::{memory, rounded, until_crds_are_old, until_ready},
};

const ADDONS: usize = 100;
const FILE_BYTES: usize = 16 << 10;

fn config_map(number: usize, value: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{number}}}, data: {{a: {value}}}}}")
}

/// Every other add-on is a kustomization. The rest of the repository is files that do not compress.
fn fill(repository: &Repository, mebibytes: usize) {
    let write = |path: String, content: &[u8]| {
        let path = repository.directory().join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, content)).unwrap();
    };
    let (mut dice, mut noise) = (fastrand::Rng::with_seed(1), vec![0; FILE_BYTES]);
    for number in 0..(mebibytes << 20) / FILE_BYTES {
        dice.fill(&mut noise);
        write(format!("vendor/{}/{number}.bin", number / 20), &noise);
    }
    for number in 0..ADDONS {
        write(format!("apps/{number}/a.yaml"), config_map(number, "one").as_bytes());
        if number % 2 == 1 {
            write(format!("apps/{number}/kustomization.yaml"), b"resources: [a.yaml]");
        }
    }
}

pub async fn measure(mebibytes: usize, has_filters: bool, bar: &ProgressBar) -> Value {
    let (Some(repository), authority) = (Repository::new(), Authority::new()) else { return Value::Null };
    for (key, value) in [
        ("uploadpack.allowFilter", &*has_filters.to_string()),
        ("core.compression", "0"),
        ("pack.window", "0"),
    ] {
        repository.git(&["config", key, value]);
    }
    fill(&repository, mebibytes);
    repository.commit(&[]);
    let (server, cache) = (Server::start(&authority, repository.backend()), tempfile::tempdir().unwrap());
    let test =
        Test::alone(Options::default()).await.with_flags(&["--cache-dir", cache.path().to_str().unwrap()]);
    let test = test.started().await;
    until_crds_are_old(&test).await;

    let (began, operator, mut addons) = (Instant::now(), test.operator(), Vec::new());
    for number in 0..ADDONS {
        let git = json!({"url": format!("{}/repo.git", server.url), "path": format!("apps/{number}")});
        let spec = json!({"namespace": "default", "interval": "2s", "source": {"git": git, "caBundle": authority.pem}});
        let metadata = json!({"name": format!("app{number}")});
        addons.push(test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": spec})).await);
    }
    until_ready(&[operator], ADDONS, bar).await;
    let seconds = rounded(began.elapsed().as_secs_f64());
    let on_disk = fs::read_dir(cache.path().join("downloads/sha256"))
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len());
    let downloaded = rounded(on_disk.sum::<u64>() as f64 / f64::from(1 << 20));

    let (plans, commit) = (
        operator.metric("parrel_plans").await,
        repository.commit(&[("apps/0/a.yaml", &config_map(0, "two"))]),
    );
    eventually(async || {
        let all = test.list(&addons[0].collection).await;
        expect_eq(&all.iter().filter(|it| it["status"]["sourceRevision"] == commit).count(), &ADDONS)
    })
    .await;
    let plans = operator.metric("parrel_plans").await - plans;
    json!({"seconds": seconds, "downloadedMiB": downloaded, "plansForACommit": plans, "memory": memory(operator).await})
}
