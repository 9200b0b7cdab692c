//! The sandbox as its owner sees it.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use tokio::runtime::{self, Handle, Runtime};

use crate::{
    Binaries, Error, Node, Options, Proxy, Request, Result, User,
    audit::AuditLog,
    bootstrap,
    control_plane::ControlPlane,
    etcd,
    flags::{self, Network},
    supervisor::Supervisor,
    users::Pool,
};

/// A running control plane with a simulated node.
///
/// Its processes and its directory are gone when `drop` returns, or moments after the owning
/// process ends in any other way. It does not depend on the runtime that started it, so tests that
/// each have their own can share one through a `static`.
pub struct Sandbox {
    // First, so that the node and the proxies stop before their server does.
    background: Background,
    plane: ControlPlane,
    node: Node,
    users: Pool,
    audit: Arc<AuditLog>,
    kubeconfig: PathBuf,
    ca_file: PathBuf,
    maintenance: tokio::sync::Mutex<()>,
}

impl Sandbox {
    /// Starts a sandbox, first installing the programs if this machine lacks them.
    pub async fn start() -> Result<Self> {
        Self::start_with(Options::default()).await
    }

    /// Like [`start`](Self::start), with choices.
    pub async fn start_with(mut options: Options) -> Result<Self> {
        parrel_net::install_provider();
        let binaries = match options.binaries.take() {
            Some(binaries) => binaries,
            None => Binaries::resolve().await?,
        };
        let users = Pool::new()?;
        let plane =
            ControlPlane::start(Supervisor::new()?, binaries, Network::Loopback, options, &users).await?;
        let client = plane.admin_client()?;
        tokio::try_join!(plane.start_controllers(), bootstrap::create_objects(&client))?;

        let background = Background::new()?;
        let node = {
            let _inside = background.handle.enter();
            Node::start(&plane.admin_client()?)
        };
        Ok(Self {
            background,
            node,
            users,
            audit: Arc::new(AuditLog::open(plane.path(flags::AUDIT_LOG))?),
            kubeconfig: plane.path(flags::ADMIN_KUBECONFIG),
            ca_file: plane.path(flags::CERTIFICATES),
            maintenance: tokio::sync::Mutex::new(()),
            plane,
        })
    }

    /// A new client for the administrator, who is not audited. It is tied to the calling runtime.
    pub fn client(&self) -> Result<kube::Client> {
        self.plane.admin_client()
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A `kubectl` program that suits the API server.
    pub fn kubectl(&self) -> &Path {
        &self.plane.binaries.kubectl
    }

    /// The API server's address, as `https://127.0.0.1:port`.
    pub fn server_url(&self) -> &str {
        &self.plane.api_server.url
    }

    /// The PEM file that vouches for the API server.
    pub fn ca_file(&self) -> &Path {
        &self.ca_file
    }

    /// The private directory with the data, the kubeconfigs and each program's log.
    pub fn dir(&self) -> &Path {
        self.plane.dir()
    }

    /// The simulated node.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// A new audited user, bound to `cluster-admin` through RBAC.
    pub fn user(&self) -> Result<User> {
        self.users.admins.take(&self.plane.api_server, self.dir(), &self.audit)
    }

    /// A new audited user that may do no more than discovery until it is given a role.
    pub fn user_without_rights(&self) -> Result<User> {
        self.users.guests.take(&self.plane.api_server, self.dir(), &self.audit)
    }

    /// A ServiceAccount that exists, with a token for a day. It is audited.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Result<User> {
        let accounts = kube::Api::<ServiceAccount>::namespaced(self.client()?, namespace);
        let request = serde_json::json!({"spec": {"expirationSeconds": 86400}});
        let issued: serde_json::Value = accounts
            .create_subresource("token", name, &PostParams::default(), &request)
            .await
            .map_err(|error| Error::Usage(format!("no token for {namespace}/{name}: {error}")))?;
        let token = issued["status"]["token"].as_str().unwrap_or_default();
        let user = format!("system:serviceaccount:{namespace}:{name}");
        User::new(user, token, &self.plane.api_server, self.dir(), &self.audit)
    }

    /// The requests of a [`User`] or of `system:serviceaccount:<namespace>:<name>`, in order of arrival.
    ///
    /// Every request that reached the server before this call is there, once, at its latest stage.
    /// The call waits up to ten seconds for those not yet answered. Later calls only add entries at
    /// the end, so an earlier length marks a point in time.
    pub async fn requests_of(&self, username: &str) -> Result<Vec<Request>> {
        self.audit.requests_of(username).await
    }

    /// A new proxy that forwards to the API server as `user`.
    pub fn proxy(&self, user: &User) -> Result<Proxy> {
        let _inside = self.background.handle.enter();
        Proxy::start(user, self.dir())
    }

    /// Kills the API server and waits until a new one is ready, with the same address and data.
    pub async fn restart_api_server(&self) -> Result<()> {
        let _alone = self.maintenance.lock().await;
        self.plane.kill_api_server();
        self.audit.server_was_killed()?;
        self.plane.start_api_server().await
    }

    /// Discards history, so that a watch from any earlier `resourceVersion` gets 410 Gone.
    ///
    /// The API server's watch cache keeps a history of its own that only a restart clears. So this
    /// also restarts the server, unless it was started [without one](Options::without_watch_cache).
    pub async fn compact(&self) -> Result<()> {
        {
            let _alone = self.maintenance.lock().await;
            etcd::compact(&self.plane.etcd).await?;
        }
        if self.plane.options.has_watch_cache() {
            self.restart_api_server().await?;
        }
        Ok(())
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Sandbox");
        fields.field("server_url", &self.server_url()).field("dir", &self.dir()).finish_non_exhaustive()
    }
}

/// The threads of the node and the proxies. Unlike a bare runtime, it may be dropped in async code.
struct Background {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Background {
    fn new() -> Result<Self> {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("parrel-sandbox")
            .enable_all()
            .build()
            .map_err(Error::io("start the sandbox's threads"))?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
