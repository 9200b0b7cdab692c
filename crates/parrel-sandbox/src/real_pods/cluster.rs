//! Inside the namespaces: starts the control plane and the node, and runs the command.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    net::Ipv4Addr,
    os::unix::fs::symlink,
    path::Path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use tokio::process::Command;

use super::{
    Supplies,
    components::{self, BIN, NODE_ADDRESS, PROXY_HEALTH_PORT, SERVICE_RANGE},
    pause,
    programs::{Programs, path_variable},
    seal::{PRIVATE_DIRECTORY, SUPPLIES_VARIABLE},
};
use crate::{
    Error, NODE_NAME, Options, Result, bootstrap,
    control_plane::{ControlPlane, wait_for},
    endpoint::Endpoint,
    error::tail,
    flags::{self, Network},
    node::{self, Backing},
    supervisor::Supervisor,
    users::Pool,
};

const CONTAINERD: &str = "containerd";
const KUBELET: &str = "kubelet";
const SCHEDULER: &str = "kube-scheduler";
const PROXY: &str = "kube-proxy";
const VOLUMES: &str = "/var/lib/volumes";
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Cluster {
    plane: ControlPlane,
}

impl Cluster {
    pub async fn start(supplies: &Supplies) -> Result<Self> {
        parrel_net::install_provider();
        let supervisor = Supervisor::within(Path::new(PRIVATE_DIRECTORY))?;
        write_files(supervisor.dir(), &supplies.programs)?;
        // First, so that a bad archive is reported before much has been started.
        start_runtime(&supervisor, supplies).await?;

        let network = Network::Sealed { address: NODE_ADDRESS, services: SERVICE_RANGE };
        let binaries = supplies.programs.control_plane();
        let plane =
            ControlPlane::start(supervisor, binaries, network, Options::default(), &Pool::new()?).await?;
        let (client, cluster) = (plane.admin_client()?, Self { plane });
        tokio::try_join!(cluster.plane.start_controllers(), cluster.start_node())?;
        bootstrap::create_storage_class(&client).await?;
        node::provision(&client, Backing::Directories(VOLUMES));
        Ok(cluster)
    }

    async fn start_node(&self) -> Result<()> {
        let (supervisor, dir, client) =
            (&self.plane.supervisor, self.plane.dir(), self.plane.admin_client()?);
        supervisor.spawn(KUBELET, components::kubelet(dir))?;
        supervisor.spawn(SCHEDULER, components::scheduler(dir))?;
        let nodes = Api::<Node>::all(client);
        wait_for(supervisor, KUBELET, || async { check_ready(&nodes).await }).await?;

        // Only now, because it backs off for seconds while its Node has no address.
        supervisor.spawn(PROXY, components::proxy(dir))?;
        let proxy = Endpoint::plain((Ipv4Addr::LOCALHOST, PROXY_HEALTH_PORT).into());
        wait_for(supervisor, PROXY, || proxy.probe("/healthz", None)).await?;
        supervisor.check_running()
    }

    /// Fails if a program of the cluster ends before the command does.
    pub async fn run(&self, program: &OsStr, arguments: &[OsString]) -> Result<ExitStatus> {
        let mut child = Command::new(program)
            .args(arguments)
            .env("KUBECONFIG", self.plane.path(flags::ADMIN_KUBECONFIG))
            .env("KUBECACHEDIR", self.plane.path("kubectl-cache"))
            .env("PATH", path_variable(Some(&self.plane.path(BIN))))
            .env_remove(SUPPLIES_VARIABLE)
            .spawn()
            .map_err(Error::file("run", Path::new(program)))?;
        loop {
            if let Ok(status) = tokio::time::timeout(CHECK_INTERVAL, child.wait()).await {
                return status.map_err(Error::file("wait for", Path::new(program)));
            }
            self.plane.supervisor.check_running()?;
        }
    }
}

fn write_files(dir: &Path, programs: &Programs) -> Result<()> {
    let create = |name: &Path, write: &dyn Fn(&Path) -> io::Result<()>| {
        let path = dir.join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| write(&path));
        written.map_err(Error::file("write", &path))
    };
    for (name, program) in &programs.by_name {
        create(&Path::new(BIN).join(name), &|link| symlink(program, link))?;
    }
    for (name, content) in components::files(dir, &programs.network_plugins) {
        create(Path::new(name), &|path| fs::write(path, &content))?;
    }
    Ok(())
}

async fn start_runtime(supervisor: &Supervisor, supplies: &Supplies) -> Result<()> {
    let dir = supervisor.dir();
    supervisor.spawn(CONTAINERD, components::containerd(dir))?;
    let pause = dir.join("pause.tar");
    pause::write(supplies.programs.path("sleep"), &pause)?;
    wait_for(supervisor, CONTAINERD, || async {
        ctr(dir, &["version".as_ref()]).await.map_err(Error::io("get containerd's version"))
    })
    .await?;
    // In order, so that the last image of a name wins.
    for archive in [&pause].into_iter().chain(&supplies.archives) {
        let arguments = ["images".as_ref(), "import".as_ref(), archive.as_os_str()];
        ctr(dir, &arguments).await.map_err(Error::file("load the image archive", archive))?;
    }
    Ok(())
}

async fn ctr(dir: &Path, arguments: &[&OsStr]) -> io::Result<()> {
    let mut command = Command::from(components::ctr(dir));
    let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output().await?;
    if output.status.success() { Ok(()) } else { Err(io::Error::other(tail(&output.stderr))) }
}

async fn check_ready(nodes: &Api<Node>) -> Result<()> {
    let attempt = "find the node ready";
    let node = nodes.get(NODE_NAME).await.map_err(Error::request(attempt))?;
    let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
    match conditions.into_iter().find(|condition| condition.type_ == "Ready") {
        Some(ready) if ready.status == "True" => Ok(()),
        other => Err(Error::Request { attempt, cause: other.and_then(|it| it.message).unwrap_or_default() }),
    }
}
