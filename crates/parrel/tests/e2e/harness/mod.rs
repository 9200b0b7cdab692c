//! One test's own operator, namespace and audited user, on a control plane that tests share where they can.

mod cluster;
mod helm;
mod operator;
mod rights;
pub mod web;
mod webhook;

use std::{
    env,
    fmt::Debug,
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

pub use cluster::{Cluster, Ref, objects};
pub use helm::{Helm, output};
pub use operator::{Operator, https, parrel, run};
use parrel_sandbox::{Fate, Options, PodMatch, Proxy, Request, Sandbox, User};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

const PATIENCE: Duration = Duration::from_mins(2);

pub struct Test {
    /// Names its namespace and its shard. `$NS` in a manifest stands for it.
    pub name: String,
    pub sandbox: Arc<Sandbox>,
    /// The operator's ServiceAccount. It gets the installer's roles when the operator first starts.
    pub user: User,
    pub proxy: Option<Proxy>,
    pub flags: Vec<String>,
    variables: Vec<(String, String)>,
    cluster: Cluster,
    operator: Option<Operator>,
    /// Whether it shares the control plane, and so serves only resources with its shard's label.
    sharded: bool,
    has_rights: bool,
}

impl Deref for Test {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Test {
    pub async fn start() -> Self {
        Self::shared().await.started().await
    }

    /// With the operator not yet started.
    pub async fn shared() -> Self {
        static SANDBOX: OnceCell<Arc<Sandbox>> = OnceCell::const_new();
        let sandbox = SANDBOX.get_or_init(|| async { Arc::new(Sandbox::start().await.unwrap()) }).await;
        Self::beside_others(sandbox.clone()).await
    }

    pub async fn beside_others(sandbox: Arc<Sandbox>) -> Self {
        Self::on(sandbox, true).await
    }

    /// For tests that disturb, or would be disturbed by, the whole cluster.
    pub async fn alone(options: Options) -> Self {
        Self::on(Arc::new(Sandbox::start_with(options).await.unwrap()), false).await
    }

    async fn on(sandbox: Arc<Sandbox>, sharded: bool) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let cluster = Cluster::new(sandbox.client().unwrap(), &name);
        cluster.create("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}").await;
        let (home, account) = rights::home(&name, sharded);
        cluster.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {home}}}}}")).await;
        let labels = format!("{{app.kubernetes.io/name: parrel, app.kubernetes.io/instance: {account}}}");
        let metadata = format!("{{name: {account}, namespace: {home}, labels: {labels}}}");
        cluster.create(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {metadata}}}")).await;
        Self {
            name,
            user: sandbox.service_account(&home, &account).await.unwrap(),
            sandbox,
            has_rights: false,
            proxy: None,
            flags: Vec::new(),
            variables: Vec::new(),
            cluster,
            operator: None,
            sharded,
        }
    }

    /// Works in another namespace from now on. For a test that is alone.
    pub async fn rename_to(&mut self, name: &str) {
        (self.name, self.cluster) = (name.into(), Cluster::new(self.sandbox.client().unwrap(), name));
        self.create("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}").await;
    }

    pub fn behind_proxy(mut self) -> Self {
        self.proxy = Some(self.sandbox.proxy(&self.user).unwrap());
        self
    }

    pub fn with_flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// An operator for these kinds, with only their rights.
    pub fn only(self, kinds: &str) -> Self {
        self.with_flags(&["--kinds", kinds])
    }

    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub async fn started(mut self) -> Self {
        self.restart().await;
        self
    }

    pub fn kill(&mut self) {
        self.operator = None;
    }

    pub async fn restart(&mut self) {
        self.kill();
        let flags = self.prepare().await;
        let kubeconfig = self.proxy.as_ref().map_or(self.user.kubeconfig(), Proxy::kubeconfig);
        self.operator = Some(Operator::start(kubeconfig, &flags, &self.variables).await);
    }

    /// Readies the cluster for this test's operator, and returns its flags.
    pub async fn prepare(&mut self) -> Vec<String> {
        if !std::mem::replace(&mut self.has_rights, true) {
            self.grant_rights().await;
        }
        let mut flags = self.flags.clone();
        if self.sharded {
            flags.extend([
                "--shard".into(),
                self.name.clone(),
                "--operator-namespace".into(),
                self.records_namespace(),
            ]);
        }
        flags
    }

    pub fn operator(&self) -> &Operator {
        self.operator.as_ref().unwrap()
    }

    pub fn take_operator(&mut self) -> Operator {
        self.operator.take().unwrap()
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().unwrap()
    }

    /// One of Parrel's commands that talk to the cluster, as its administrator.
    pub fn cli(&self, arguments: &[&str]) -> Command {
        let mut command = parrel();
        command.args(arguments).args(["--operator-namespace", &self.records_namespace()]);
        command
            .env("KUBECONFIG", self.sandbox.kubeconfig())
            .env_remove("CLICOLOR_FORCE")
            .env_remove("NO_COLOR");
        command
    }

    /// Runs in the repository's root.
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(self.sandbox.kubectl());
        command.current_dir(repository()).env("KUBECONFIG", self.sandbox.kubeconfig());
        run(command.args(arguments), "").unwrap()
    }

    pub fn records_namespace(&self) -> String {
        rights::home(&self.name, self.sharded).0
    }

    pub fn set_fate(&self, image: &str, fate: Fate) {
        self.sandbox.node().set_fate(PodMatch::any().namespace(&self.name).image(image), fate);
    }

    /// Applies a resource for this test's operator.
    pub async fn submit(&self, mut resource: Value) -> Ref {
        if self.sharded {
            resource["metadata"]["labels"]["parrel.dev/shard"] = self.name.clone().into();
        }
        self.apply_as("kubectl", resource).await
    }

    /// Creates or changes the add-on `$NS-{name}`. `controls` are further spec fields.
    pub async fn addon_with(&self, name: &str, manifests: &str, mut controls: Value) -> Ref {
        controls["source"] = json!({"inline": manifests.replace("$NS", &self.name)});
        if controls.get("namespace").is_none() {
            controls["namespace"] = self.name.clone().into();
        }
        let metadata = json!({"name": format!("{}-{name}", self.name)});
        self.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": controls})).await
    }

    pub async fn addon(&self, manifests: &str) -> Ref {
        self.addon_with("a", manifests, json!({})).await
    }

    /// Creates or changes the add-on, and waits until it is Ready.
    pub async fn install(&self, manifests: &str) -> Ref {
        let addon = self.addon(manifests).await;
        self.ready(&addon).await;
        addon
    }

    pub async fn ready(&self, resource: &Ref) -> Value {
        let ready = self.reason(resource, "Healthy").await;
        self.assert_rights_suffice().await;
        ready
    }

    /// The resource, once its `Ready` condition has this reason for the current spec.
    pub async fn reason(&self, resource: &Ref, reason: &str) -> Value {
        self.until(resource, |live| is_current(live) && condition(live, "Ready")["reason"] == reason).await
    }

    /// The message, once the resource is stalled for this reason.
    pub async fn stalled(&self, resource: &Ref, reason: &str) -> String {
        let is_stalled = |live: &Value| {
            condition(live, "Stalled")["status"] == "True" && condition(live, "Ready")["status"] == "False"
        };
        message(
            &self
                .until(resource, |live| {
                    is_current(live) && is_stalled(live) && condition(live, "Stalled")["reason"] == reason
                })
                .await,
        )
    }

    pub async fn uninstall(&self, resource: &Ref) {
        self.delete(resource).await;
        self.until_gone(resource).await;
        self.assert_rights_suffice().await;
    }

    /// Where the audit log stands once the operator has nothing to do.
    pub async fn mark(&self) -> usize {
        if let Some(operator) = &self.operator {
            operator.idle().await;
        }
        self.user.requests().await.unwrap().len()
    }

    pub async fn requests_since(&self, mark: usize) -> Vec<Request> {
        self.user.requests().await.unwrap().split_off(mark)
    }

    /// Writes to anything but the operator's own: resources, their Events and their records. As `verb plural/name`.
    pub async fn object_writes_since(&self, mark: usize) -> Vec<String> {
        let is_own = |write: &Request| {
            [
                "parrel.dev",
                "addons.x-k8s.io",
                "podinfo.podinfo.com",
                "redhat.com",
                "operator.knative.dev",
                "operator.ccp.cisco.com",
            ]
            .contains(&write.group.as_str())
                || write.resource == "events"
                || write.namespace == self.records_namespace()
        };
        let requests = self.requests_since(mark).await;
        requests.iter().filter(|request| request.is_write() && !is_own(request)).map(describe).collect()
    }

    /// No write while the operator is left alone, and none when it starts afresh and looks at everything again.
    /// Status alone may follow workloads that are still moving, and then the measurement is made again.
    pub async fn assert_quiet(&mut self) {
        eventually(async || {
            let (start, workloads) = (self.mark().await, self.workload_versions().await);
            let resources = self.operator().metric("parrel_resources").await;
            // The windows are the measurement, not a wait. Until it is Ready, status lags by up to 2 s.
            let lag = if self.operator().count_ready().await == resources { 300 } else { 2300 };
            tokio::time::sleep(Duration::from_millis(lag)).await;
            let settled = self.mark().await - start;
            tokio::time::sleep(Duration::from_millis(500)).await;
            self.restart().await;
            eventually(async || expect_eq(&self.operator().metric("parrel_resources").await, &resources))
                .await;
            self.operator().idle().await;

            let requests = self.requests_since(start).await;
            let writes = |requests: &[Request]| -> Vec<_> {
                requests.iter().filter(|request| request.is_write()).map(describe).collect()
            };
            let (all, late) = (writes(&requests), writes(&requests[settled..]));
            assert!(all.iter().all(|write| write.ends_with("/status")), "{all:?}");
            assert!(late.is_empty() || self.workload_versions().await != workloads, "{late:?}");
            expect_eq(&late, &Vec::new())
        })
        .await;
    }

    async fn workload_versions(&self) -> Vec<Value> {
        let scope = if self.sharded { format!("namespaces/{}/", self.name) } else { String::new() };
        let mut versions = Vec::new();
        for plural in ["pods", "replicasets", "deployments", "statefulsets", "daemonsets"] {
            let api = if plural == "pods" { "api/v1" } else { "apis/apps/v1" };
            let all = self.list(&format!("/{api}/{scope}{plural}")).await;
            versions.extend(all.iter().map(|it| it["metadata"]["resourceVersion"].clone()));
        }
        versions
    }

    /// The messages of the resource's Events with this reason, once there are at least `count`.
    pub async fn events(&self, resource: &Ref, reason: &str, count: usize) -> Vec<String> {
        let query =
            format!("/api/v1/events?fieldSelector=involvedObject.name%3D{},reason%3D{reason}", resource.name);
        eventually(async || {
            let mut events = self.list(&query).await;
            events.retain(|event| {
                event["involvedObject"]["namespace"].as_str() == resource.namespace.as_deref()
            });
            let messages: Vec<_> =
                events.iter().map(|event| event["message"].as_str().unwrap().to_owned()).collect();
            if messages.len() >= count { Ok(messages) } else { Err(format!("{reason} events: {messages:?}")) }
        })
        .await
    }
}

pub fn describe(request: &Request) -> String {
    let subresource =
        if request.subresource.is_empty() { String::new() } else { format!("/{}", request.subresource) };
    format!("{} {}/{}{subresource}", request.verb, request.resource, request.name)
}

pub fn condition<'a>(resource: &'a Value, name: &str) -> &'a Value {
    let conditions = parrel_manifest::items(&resource["status"]["conditions"]);
    conditions.iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

pub fn message(resource: &Value) -> String {
    condition(resource, "Ready")["message"].as_str().unwrap_or_default().into()
}

pub fn is_current(resource: &Value) -> bool {
    resource["status"]["observedGeneration"] == resource["metadata"]["generation"]
}

/// Whether the resource is `Ready` or `Stalled` for its current spec.
pub fn has_ended(resource: &Value) -> bool {
    is_current(resource)
        && ["Ready", "Stalled"].iter().any(|name| condition(resource, name)["status"] == "True")
}

pub fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

pub fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

pub fn expect_eq<T: Debug + PartialEq>(found: &T, expected: &T) -> Result<(), String> {
    if found == expected { Ok(()) } else { Err(format!("{found:?}, not {expected:?}")) }
}

/// Asks until there is an answer. The last `Err` explains a failure.
pub async fn eventually<T>(mut check: impl AsyncFnMut() -> Result<T, String>) -> T {
    let patience = env::var("PARREL_TEST_PATIENCE")
        .map_or(PATIENCE, |seconds| Duration::from_secs(seconds.parse().unwrap()));
    let started = Instant::now();
    loop {
        match check().await {
            Ok(answer) => return answer,
            Err(seen) => assert!(started.elapsed() < patience, "gave up waiting; last saw {seen}"),
        }
        tokio::time::sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)),
        )
        .await;
    }
}

/// Whether this is `make test-slow`, which tries everything where CI tries a sample.
pub fn is_exhaustive() -> bool {
    env::var_os("PARREL_TEST_EXHAUSTIVE").is_some()
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().into()
}

/// A path among the upstream files, which are kept beside the repository. Without them the test is skipped.
pub fn shared(path: &str) -> Option<PathBuf> {
    let path = repository().parent().unwrap().join("shared").join(path);
    let lack = format!("{} is missing", path.display());
    env::var_os("PARREL_TEST_WITHOUT_SHARED").map_or_else(|| needed(Some(path), &lack), |_| None)
}

/// The real helm, as a judge. Without it the test is skipped.
pub fn helm() -> Option<PathBuf> {
    needed(env::var_os("PARREL_TEST_HELM").map(PathBuf::from), "PARREL_TEST_HELM does not name helm")
}

pub fn kustomize() -> Option<PathBuf> {
    needed(
        env::var_os("PARREL_TEST_KUSTOMIZE").map(PathBuf::from),
        "PARREL_TEST_KUSTOMIZE does not name kustomize",
    )
}

pub fn promtool() -> Option<PathBuf> {
    needed(
        env::var_os("PARREL_TEST_PROMTOOL").map(PathBuf::from),
        "PARREL_TEST_PROMTOOL does not name promtool",
    )
}

/// The real server. Without it the test is skipped.
pub fn coredns() -> Option<PathBuf> {
    needed(env::var_os("PARREL_TEST_COREDNS").map(PathBuf::from), "PARREL_TEST_COREDNS does not name coredns")
}

pub fn needed(path: Option<PathBuf>, lack: &str) -> Option<PathBuf> {
    let path = path.filter(|path| path.exists());
    if path.is_none() {
        assert!(env::var_os("CI").is_none(), "{lack}");
        // Written past the test harness, which would hide it.
        std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {lack}\n").as_bytes()).unwrap();
    }
    path
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}
