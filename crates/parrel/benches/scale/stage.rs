//! A fresh control plane, with tenants' namespaces and the chart.

use std::{collections::BTreeMap, fs, ops::Range, path::PathBuf, process::Command, time::Duration};

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use jiff::Timestamp;
use parrel_sandbox::{Options, Request};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    harness::{self, Operator, Ref, Test, condition, run, web},
    node::Node,
    stopwatch::median_and_worst,
};

pub const AT_ONCE: usize = 32;
pub const SITES_PER_TEAM: usize = 100;
pub const OPERATOR_FLAGS: [&str; 3] = ["--leader-elect", "--allow-tenant-source", "127.0.0.1"];
const PLURALS: [&str; 4] = ["serviceaccounts", "configmaps", "services", "deployments"];

const TENANTS_RIGHTS: &str =
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: tenants},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit},
  subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts'}]}";

/// One release of the chart.
#[derive(Clone)]
pub struct Site {
    pub namespace: String,
    pub name: String,
}

impl Site {
    pub fn numbered(number: usize) -> Self {
        Self { namespace: format!("team-{:03}", number / SITES_PER_TEAM), name: format!("site-{number:05}") }
    }

    pub fn all(numbers: Range<usize>) -> impl Iterator<Item = Self> {
        numbers.map(Self::numbered)
    }
}

pub struct Stage {
    pub node: Node,
    pub test: Test,
    pub archive: PathBuf,
    source: Value,
}

impl Stage {
    /// With namespaces for so many sites. The operator is not started.
    pub async fn new(sites: usize) -> Self {
        let test = Test::alone(Options::default().without_controller("deployment")).await;
        test.create(TENANTS_RIGHTS).await;
        for Site { namespace, .. } in Site::all(0..sites).step_by(SITES_PER_TEAM) {
            test.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}"))
                .await;
            test.until(&test.at_in(&namespace, "ServiceAccount", "default"), |_| true).await;
        }
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/scale/chart");
        run(helm().args(["package", chart, "--destination"]).arg(test.sandbox.dir()), "").unwrap();
        let archive = test.sandbox.dir().join("site-1.0.0.tgz");
        let bytes = fs::read(&archive).unwrap();
        let digest = base16ct::lower::encode_string(&Sha256::digest(&bytes));
        let url = web::serve(move |_| Some(bytes.clone()).into());
        Self {
            node: Node::start(test.sandbox.client().unwrap()),
            test: test.with_flags(&OPERATOR_FLAGS),
            archive,
            source: json!({"url": format!("{url}/site.tgz#sha256={digest}")}),
        }
    }

    pub fn addon(&self, site: &Site) -> Value {
        let metadata = json!({"name": site.name, "namespace": site.namespace});
        json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "Addon", "metadata": metadata, "spec": {"source": self.source}})
    }

    pub fn at(&self, site: &Site, kind: &str) -> Ref {
        match kind {
            "Addon" => self.test.ref_of(&self.addon(site)),
            _ => self.test.at_in(&site.namespace, kind, &site.name),
        }
    }

    pub async fn create(&self, resources: impl Iterator<Item = Value>) {
        let create = async |resource| drop(self.test.create_object("tenant", &resource).await);
        stream::iter(resources).for_each_concurrent(AT_ONCE, create).await;
    }
}

pub fn helm() -> Command {
    let mut command = Command::new(harness::helm().unwrap());
    command.env("KUBECONFIG", "none");
    command
}

/// For five seconds after a CRD is established, the API server holds each create of its kind for two.
pub async fn until_crds_are_old(test: &Test) {
    let crds = test.list(&test.at("CustomResourceDefinition", "").collection).await;
    let established = |crd| condition(crd, "Established")["lastTransitionTime"].as_str()?.parse().ok();
    let newest: Timestamp = crds.iter().filter_map(established).max().unwrap();
    let left = Timestamp::now().duration_until(newest + Duration::from_secs(5));
    tokio::time::sleep(left.try_into().unwrap_or_default()).await;
}

/// Until the operators have so many resources Ready between them, and have written that.
pub async fn until_ready(operators: &[&Operator], count: usize, bar: &ProgressBar) {
    bar.set_length(count as u64);
    let pace = Duration::from_millis((count as u64 / 10).clamp(2, 200));
    while bar.position() < count as u64 {
        tokio::time::sleep(pace).await;
        let mut ready = 0;
        for operator in operators {
            ready += operator.count_ready().await.unsigned_abs();
        }
        bar.set_position(ready);
    }
    for operator in operators {
        operator.idle().await;
    }
    bar.set_position(0);
}

pub fn is_object_write(request: &Request) -> bool {
    request.is_write() && PLURALS.contains(&request.resource.as_str())
}

pub fn without_leases(mut requests: Vec<Request>) -> Vec<Request> {
    requests.retain(|request| request.resource != "leases" || request.verb == "create");
    requests
}

/// How many there are of each verb and type.
pub fn tally(requests: &[Request]) -> BTreeMap<String, usize> {
    by_type(requests).into_iter().map(|(what, requests)| (what, requests.len())).collect()
}

/// The median milliseconds that the server took for each verb and type.
pub fn server_times(requests: &[Request]) -> BTreeMap<String, f64> {
    let time = |request: &Request| Some(request.completed?.duration_since(request.received).as_millis_f64());
    let median = |(what, requests): (String, Vec<&Request>)| {
        let times: Vec<_> = requests.into_iter().filter_map(time).collect();
        (!times.is_empty()).then(|| (what, rounded(median_and_worst(times).0)))
    };
    by_type(requests).into_iter().filter_map(median).collect()
}

fn by_type(requests: &[Request]) -> BTreeMap<String, Vec<&Request>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for request in requests {
        let verb = if request.dry_run { "dry-run" } else { &request.verb };
        let what = format!("{verb} {} {}", request.resource, request.subresource);
        groups.entry(what.trim_end().into()).or_default().push(request);
    }
    groups
}

pub fn peak_mebibytes(operator: &Operator) -> f64 {
    rounded(f64::from(operator.kibibytes("VmHWM")) / 1024.0)
}

/// Its peak so far, and what it holds once it has had the time to give back what it freed.
pub async fn memory(operator: &Operator) -> Value {
    tokio::time::sleep(Duration::from_secs(5)).await;
    json!({"peakMiB": peak_mebibytes(operator), "settledMiB": rounded(f64::from(operator.kibibytes("VmRSS")) / 1024.0)})
}

/// In user and kernel mode, with its threads that have ended.
pub fn cpu_seconds(operator: &Operator) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", operator.id())).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    // Linux reports a hundred ticks a second, whatever its own clock does.
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

pub fn rounded(figure: f64) -> f64 {
    (figure * 1000.0).round() / 1000.0
}
