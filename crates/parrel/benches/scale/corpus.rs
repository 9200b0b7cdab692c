//! All the real charts at once, through install, upgrades, a restart and uninstall.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use flate2::read::GzDecoder;
use futures::{StreamExt, stream};
use parrel_manifest::yaml;
use parrel_sandbox::Options;
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use wait4::Wait4;

use crate::{
    harness::{Ref, Test, condition, eventually, has_ended, read, shared},
    stage::{AT_ONCE, helm, memory, rounded, until_crds_are_old},
};

const UPGRADES: usize = 3;
/// So many of the charts get a second release before the upgrades.
const SECOND_RELEASES: usize = 40;
const LEFT_INSTALLED: usize = 6;
const HELMS_AT_ONCE: usize = 8;

/// Each chart as a directory, once for each round. Only the version differs, which most charts put into their labels.
struct Charts {
    directory: TempDir,
    names: Vec<String>,
}

impl Charts {
    fn unpack(corpus: &Path) -> Self {
        let (directory, mut names) = (tempfile::tempdir().unwrap(), Vec::new());
        for archive in fs::read_dir(corpus).unwrap().map(|file| file.unwrap().path()) {
            let Some(name) = archive.file_name().and_then(|name| name.to_str()?.strip_suffix(".tgz")) else {
                continue;
            };
            for round in 0..=UPGRADES {
                let (unpacked, chart) = (
                    tempfile::tempdir_in(&directory).unwrap(),
                    directory.path().join(format!("{name}-{round}")),
                );
                tar::Archive::new(GzDecoder::new(fs::File::open(&archive).unwrap()))
                    .unpack(&unpacked)
                    .unwrap();
                fs::rename(fs::read_dir(&unpacked).unwrap().next().unwrap().unwrap().path(), &chart).unwrap();
                let mut metadata = yaml::from_str(&read(chart.join("Chart.yaml"))).unwrap();
                metadata["version"] = format!("1.0.{round}").into();
                fs::write(chart.join("Chart.yaml"), yaml::to_string(&metadata)).unwrap();
            }
            names.push(name.to_owned());
        }
        names.sort();
        Self { directory, names }
    }

    /// Each release's name, which is its namespace too, and its chart in this round.
    fn releases(&self, round: usize, seconds: usize) -> Vec<(String, String)> {
        let names = self.names.iter().map(|name| (name.clone(), name));
        let second = self.names.iter().take(seconds).map(|name| (format!("b-{name}"), name));
        names.chain(second).map(|(release, chart)| (release, format!("{chart}-{round}"))).collect()
    }

    fn path(&self, chart: &str) -> PathBuf {
        self.directory.path().join(chart)
    }
}

fn cluster() -> Options {
    Options::default().without_admission_webhooks()
}

async fn submit(test: &Test, releases: Vec<(String, String)>) -> Vec<Ref> {
    let submit = async |(name, chart): (String, String)| {
        // No simulated Pod can serve an API.
        let health = json!([{"kind": "APIService", "ready": "true"}]);
        let spec = json!({"namespace": name, "source": {"path": chart}, "health": health, "timeout": "2m"});
        test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": name}, "spec": spec})).await
    };
    stream::iter(releases).map(submit).buffered(AT_ONCE).collect().await
}

/// Waits until each is Ready or Stalled, and counts them by their reasons.
async fn settle(test: &Test, addons: &[Ref], began: Instant) -> Value {
    let all = eventually(async || {
        // A list of them all is too dear to be asked for at the usual pace.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let all = test.list(&addons[0].collection).await;
        let busy: Vec<_> = all
            .iter()
            .filter(|it| !has_ended(it))
            .map(|it| it["status"]["conditions"][0].to_string())
            .collect();
        if busy.is_empty() { Ok(all) } else { Err(busy.join("\n")) }
    })
    .await;
    let mut reasons = Map::new();
    for reason in all.iter().filter_map(|it| condition(it, "Ready")["reason"].as_str()) {
        reasons.insert(reason.into(), (reasons.get(reason).and_then(Value::as_u64).unwrap_or(0) + 1).into());
    }
    json!({"seconds": rounded(began.elapsed().as_secs_f64()), "reasons": reasons, "memory": memory(test.operator()).await})
}

pub async fn parrel() -> Value {
    let Some(corpus) = shared("corpus/charts") else { return Value::Null };
    let (charts, mut figures) = (Charts::unpack(&corpus), Map::new());
    let test =
        Test::alone(cluster()).await.with_flags(&["--packages", charts.directory.path().to_str().unwrap()]);
    let mut test = test.started().await;
    until_crds_are_old(&test).await;
    let mut note = |phase: &str, measured: Value| {
        println!("  {phase}: {measured}");
        figures.insert(phase.into(), measured);
    };
    note("idle", memory(test.operator()).await);
    let began = Instant::now();
    let mut addons = submit(&test, charts.releases(0, 0)).await;
    note("install", settle(&test, &addons, began).await);

    let began = Instant::now();
    test.restart().await;
    test.operator().idle().await;
    note("restart", settle(&test, &addons, began).await);
    note("stalled", stalled(&test, began).await);

    for round in 1..=UPGRADES {
        let began = Instant::now();
        addons = submit(&test, charts.releases(round, SECOND_RELEASES)).await;
        note(&format!("upgrade{round}"), settle(&test, &addons, began).await);
    }

    let (began, (staying, going)) = (Instant::now(), addons.split_at(LEFT_INSTALLED));
    stream::iter(going).for_each_concurrent(AT_ONCE, |addon| test.delete(addon)).await;
    note("uninstall", settle(&test, staying, began).await);
    figures.into()
}

/// The requests in the second minute after a start, when only those that are stalled have anything to do.
async fn stalled(test: &Test, began: Instant) -> Value {
    tokio::time::sleep_until((began + Duration::from_mins(1)).max(Instant::now()).into()).await;
    let mark = test.mark().await;
    tokio::time::sleep(Duration::from_mins(1)).await;
    let count = test.operator().metric("parrel_resources{kind=\"ClusterAddon\",phase=\"Stalled\"}").await;
    json!({"resources": count, "requests": crate::stage::tally(&test.requests_since(mark).await)})
}

/// The same releases by the helm CLI, which has no restart and waits only for hooks.
pub async fn by_helm() -> Value {
    let Some(corpus) = shared("corpus/charts") else { return Value::Null };
    let (charts, test, mut figures) = (Charts::unpack(&corpus), Test::alone(cluster()).await, Map::new());
    let user = test.sandbox.user().unwrap();
    let run = async |arguments: Vec<String>| {
        let mut command = helm();
        command.args(arguments).arg("--timeout=2m").env("KUBECONFIG", user.kubeconfig());
        command
            .env("KUBECACHEDIR", test.sandbox.dir().join("discovery"))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        tokio::task::spawn_blocking(move || command.spawn()?.wait4()).await.unwrap().unwrap()
    };
    let upgrade = |round, seconds| {
        let each = charts.releases(round, seconds).into_iter().map(|(name, chart)| {
            let chart = charts.path(&chart).display().to_string();
            ["upgrade", "--install", "--create-namespace", "-n", &name, &name, &chart]
                .map(String::from)
                .to_vec()
        });
        each.collect::<Vec<_>>()
    };
    let going = charts.releases(0, SECOND_RELEASES).into_iter().skip(LEFT_INSTALLED);
    let uninstall =
        going.map(|(name, _)| ["uninstall", "-n", &name, &name].map(String::from).to_vec()).collect();
    let upgrades = (1..=UPGRADES).map(|round| (format!("upgrade{round}"), upgrade(round, SECOND_RELEASES)));
    for (phase, commands) in [("install".into(), upgrade(0, 0))]
        .into_iter()
        .chain(upgrades)
        .chain([("uninstall".into(), uninstall)])
    {
        let began = Instant::now();
        let ended: Vec<_> = stream::iter(commands).map(run).buffer_unordered(HELMS_AT_ONCE).collect().await;
        let measured = json!({
            "seconds": rounded(began.elapsed().as_secs_f64()),
            "succeeded": ended.iter().filter(|it| it.status.success()).count(),
            "cpuSeconds": rounded(ended.iter().map(|it| (it.rusage.utime + it.rusage.stime).as_secs_f64()).sum()),
            "peakMiBOfOne": ended.iter().map(|it| it.rusage.maxrss >> 20).max(),
        });
        println!("  {phase}: {measured}");
        figures.insert(phase, measured);
    }
    figures.into()
}
