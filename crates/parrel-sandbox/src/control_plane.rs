//! Starts the three programs in order and waits for each.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    time::Duration,
};

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Binaries, Error, Options, Result, audit,
    endpoint::Endpoint,
    etcd,
    flags::{self, Network},
    supervisor::Supervisor,
    users,
};

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";

const PORT_ATTEMPTS: usize = 5;
const START_TIMEOUT: Duration = Duration::from_mins(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_INTERVAL: Duration = Duration::from_millis(40);

pub(crate) struct ControlPlane {
    pub binaries: Binaries,
    pub options: Options,
    pub api_server: Endpoint,
    pub etcd: Endpoint,
    api_server_port: u16,
    network: Network,
    admin_token: String,
    pub supervisor: Supervisor,
}

impl ControlPlane {
    /// Starts etcd and the API server. The controllers follow in [`Self::start_controllers`].
    pub async fn start(
        supervisor: Supervisor,
        binaries: Binaries,
        network: Network,
        mut options: Options,
        users: &users::Pool,
    ) -> Result<Self> {
        for (name, content) in [(flags::TOKENS, users.token_file()), (flags::AUDIT_POLICY, audit::policy())] {
            let path = supervisor.dir().join(name);
            fs::write(&path, content).map_err(Error::file("write", &path))?;
        }

        let mut ports = Ports::default();
        let etcd = loop {
            match start_etcd(&supervisor, &binaries.etcd, ports.pick()?).await {
                Err(error) if ports.may_retry(&error) => {}
                outcome => break outcome?,
            }
        };

        if !etcd::supports_streaming_lists(&etcd).await? {
            // Otherwise a plain watch from version "" or "0" is taken for a streaming list, and fails.
            options.api_server_flags.insert(0, "--feature-gates=WatchList=false".into());
        }

        let ca_file = supervisor.dir().join(flags::CERTIFICATES);
        let address = SocketAddr::from((network.address(), ports.pick()?.port()));
        let mut plane = Self {
            binaries,
            options,
            api_server: Endpoint::tls(address, ca_file.clone()),
            etcd,
            api_server_port: address.port(),
            network,
            admin_token: users.admin_token.clone(),
            supervisor,
        };
        while let Err(error) = plane.start_api_server().await {
            if !ports.may_retry(&error) {
                return Err(error);
            }
            let address = SocketAddr::from((network.address(), ports.pick()?.port()));
            plane.api_server = Endpoint::tls(address, ca_file.clone());
            plane.api_server_port = address.port();
        }
        let kubeconfig = plane.path(flags::ADMIN_KUBECONFIG);
        plane.api_server.write_kubeconfig(&kubeconfig, users::ADMIN, Some(&plane.admin_token))?;
        Ok(plane)
    }

    pub fn dir(&self) -> &Path {
        self.supervisor.dir()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn admin_client(&self) -> Result<kube::Client> {
        self.api_server.client(Some(&self.admin_token))
    }

    pub fn kill_api_server(&self) {
        self.supervisor.kill(API_SERVER);
    }

    pub async fn start_api_server(&self) -> Result<()> {
        let command = flags::api_server(
            &self.binaries.api_server,
            self.dir(),
            self.network,
            self.api_server_port,
            &self.etcd.url,
            &self.options.api_server_flags,
        );
        self.supervisor.spawn(API_SERVER, command)?;
        wait_for(&self.supervisor, API_SERVER, || self.api_server.probe("/readyz", Some(&self.admin_token)))
            .await
    }

    pub async fn start_controllers(&self) -> Result<()> {
        let command = flags::controller_manager(
            &self.binaries.controller_manager,
            self.dir(),
            self.network,
            &self.options.idle_controllers,
        );
        self.supervisor.spawn(CONTROLLER_MANAGER, command)?;
        // Controllers begin together, once all are set up, and Pods need this account anyway.
        let accounts = Api::<ServiceAccount>::namespaced(self.admin_client()?, "default");
        wait_for(&self.supervisor, CONTROLLER_MANAGER, || async {
            accounts.get("default").await.map(drop).map_err(Error::request("get the default ServiceAccount"))
        })
        .await
    }
}

async fn start_etcd(supervisor: &Supervisor, program: &Path, address: SocketAddr) -> Result<Endpoint> {
    let name = format!("etcd-{:016x}", fastrand::u64(..));
    supervisor.spawn(ETCD, flags::etcd(program, supervisor.dir(), &name, address))?;
    let endpoint = Endpoint::plain(address);
    wait_for(supervisor, ETCD, || etcd::check_ready(&endpoint, &name)).await?;
    Ok(endpoint)
}

/// Probes until the program is ready, has exited, or has had its time.
pub(crate) async fn wait_for<F>(
    supervisor: &Supervisor,
    program: &'static str,
    probe: impl Fn() -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let deadline = Instant::now() + START_TIMEOUT;
    loop {
        sleep(PROBE_INTERVAL).await;
        if let Some(status) = supervisor.exit_status(program) {
            return Err(supervisor.failure(program, format!("stopped while starting ({status})")));
        }
        let last_answer = match timeout(PROBE_TIMEOUT, probe()).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer".to_owned(),
        };
        if Instant::now() > deadline {
            let problem = format!("was not ready after {} s ({last_answer})", START_TIMEOUT.as_secs());
            return Err(supervisor.failure(program, problem));
        }
    }
}

/// Free loopback ports. Another process can take one before its program binds it, hence the retries.
#[derive(Default)]
struct Ports {
    picked: usize,
}

impl Ports {
    /// Stays below the ephemeral range, where any outgoing connection could take the port
    /// while the API server restarts.
    fn pick(&mut self) -> Result<SocketAddr> {
        self.picked += 1;
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, fastrand::u16(20_000..30_000)));
        (0..100)
            .find_map(|_| bind().ok())
            .map_or_else(bind, Ok)
            .and_then(|listener| listener.local_addr())
            .map_err(Error::io("find a free loopback port"))
    }

    fn may_retry(&self, error: &Error) -> bool {
        self.picked <= PORT_ATTEMPTS
            && matches!(error, Error::Program { log_tail, .. } if log_tail.contains("address already in use"))
    }
}
