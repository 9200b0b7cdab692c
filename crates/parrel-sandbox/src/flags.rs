//! The command line of each program. Relative paths are inside the sandbox's directory.

use std::{
    env,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    process::Command,
};

pub(crate) const ADMIN_KUBECONFIG: &str = "admin.kubeconfig";
pub(crate) const AUDIT_LOG: &str = "audit.log";
pub(crate) const AUDIT_POLICY: &str = "audit-policy.json";
pub(crate) const TOKENS: &str = "tokens.csv";
/// The API server writes this itself: its certificate, followed by the CA that signed it.
pub(crate) const CERTIFICATES: &str = "pki/apiserver.crt";
/// Written with the certificate, before it is needed to sign ServiceAccount tokens too.
const KEY: &str = "pki/apiserver.key";

/// Where the API server listens, and what it can reach.
#[derive(Clone, Copy)]
pub(crate) enum Network {
    /// The machine's own, with simulated Pods.
    Loopback,
    /// A namespace with no link out, where Pods and Services have addresses that work.
    Sealed { address: Ipv4Addr, services: &'static str },
}

impl Network {
    pub fn address(self) -> Ipv4Addr {
        match self {
            Self::Loopback => Ipv4Addr::LOCALHOST,
            Self::Sealed { address, .. } => address,
        }
    }
}

/// Left out: autoscaling (no metrics), endpoints (simulated Pods have no address), node lifecycle (no heartbeat).
const CONTROLLERS: &[&str] = &[
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "root-ca-cert-publisher",
    "serviceaccount",
    "serviceaccount-token",
    "statefulset",
    "ttl-after-finished",
];

pub(crate) fn etcd(program: &Path, dir: &Path, name: &str, address: SocketAddr) -> Command {
    let mut command = Command::new(program);
    // etcd refuses to start when one of these variables repeats a flag.
    for (variable, _) in
        env::vars_os().filter(|(variable, _)| variable.as_encoded_bytes().starts_with(b"ETCD_"))
    {
        command.env_remove(variable);
    }
    if cfg!(target_arch = "aarch64") {
        // etcd 3.4 asks for this; later versions ignore it.
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    command
        .arg("--data-dir")
        .arg(dir.join(name))
        .arg(format!("--name={name}"))
        .arg(format!("--listen-client-urls=http://{address}"))
        .arg(format!("--advertise-client-urls=http://{address}"))
        .arg(format!("--initial-cluster={name}=http://127.0.0.1:0"))
        .args([
            "--listen-peer-urls=http://127.0.0.1:0",
            "--initial-advertise-peer-urls=http://127.0.0.1:0",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8589934592",
            // A lone member has nobody to wait for before it elects itself.
            "--heartbeat-interval=20",
            "--election-timeout=100",
        ]);
    command
}

pub(crate) fn api_server(
    program: &Path,
    dir: &Path,
    network: Network,
    port: u16,
    etcd_url: &str,
    extra: &[String],
) -> Command {
    let mut command = Command::new(program);
    match network {
        Network::Loopback => command.args([
            // The other reconcilers refuse a loopback address.
            "--endpoint-reconciler-type=none",
            // The API server dials the cluster IPs of webhooks; this range keeps that on the machine.
            "--service-cluster-ip-range=127.96.0.0/16",
        ]),
        Network::Sealed { services, .. } => command
            .arg(format!("--service-cluster-ip-range={services}"))
            .arg("--kubelet-preferred-address-types=InternalIP"),
    };
    command
        .arg("--cert-dir")
        .arg(dir.join("pki"))
        .arg(format!("--secure-port={port}"))
        .arg(format!("--etcd-servers={etcd_url}"))
        .arg(format!("--token-auth-file={TOKENS}"))
        .arg(format!("--service-account-key-file={KEY}"))
        .arg(format!("--service-account-signing-key-file={KEY}"))
        .arg(format!("--audit-policy-file={AUDIT_POLICY}"))
        .arg(format!("--audit-log-path={AUDIT_LOG}"))
        .arg(format!("--bind-address={}", network.address()))
        .arg(format!("--advertise-address={}", network.address()))
        .args([
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            // No controller would lift the not-ready taint that this puts on a new Node.
            "--disable-admission-plugins=TaintNodesByCondition",
            // The reader needs each entry written at once, to a file that is never rotated.
            "--audit-log-mode=blocking",
            "--audit-log-maxsize=1000000",
        ])
        .args(extra);
    command
}

pub(crate) fn controller_manager(program: &Path, dir: &Path, network: Network, idle: &[String]) -> Command {
    let mut controllers = CONTROLLERS.to_vec();
    controllers.retain(|name| !idle.iter().any(|idle| idle == name));
    if matches!(network, Network::Sealed { .. }) {
        controllers.extend(["endpoint", "endpointslice", "endpointslicemirroring"]);
    }
    let mut command = Command::new(program);
    command
        .arg("--kubeconfig")
        .arg(dir.join(ADMIN_KUBECONFIG))
        .arg(format!("--controllers={}", controllers.join(",")))
        .arg(format!("--root-ca-file={CERTIFICATES}"))
        .arg(format!("--service-account-private-key-file={KEY}"))
        .args([
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=2000",
            "--kube-api-burst=4000",
            // A claim that loses a race with its volume waits for the next pass.
            "--pvclaimbinder-sync-period=2s",
            // The default is a system directory, which the program would create.
            "--flex-volume-plugin-dir=volume-plugins",
        ]);
    command
}
