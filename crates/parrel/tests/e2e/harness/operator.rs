//! The real `parrel run`, as a child process.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::Arc,
};

use rustix::process::{Pid, Signal, kill_process};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use super::{eventually, expect_eq};

/// `PARREL_TEST_BINARY` names another build, such as a release one.
pub fn parrel() -> Command {
    Command::new(
        std::env::var_os("PARREL_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_parrel").into()),
    )
}

/// Standard output on success, standard error otherwise.
pub fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that fails early does not read it.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let (stdout, stderr) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

async fn get(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    path: &str,
    token: Option<&str>,
) -> (u16, String) {
    let login = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n{login}\r\n").as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

/// The status code and the body, from a server that shows a certificate for `host` which `trusted` vouches for.
pub async fn https(
    address: &str,
    host: &str,
    trusted: &str,
    path: &str,
    token: Option<&str>,
) -> (u16, String) {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(trusted.as_bytes()).map(Result::unwrap));
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let (connector, stream) =
        (TlsConnector::from(Arc::new(config)), TcpStream::connect(address).await.unwrap());
    get(connector.connect(host.to_owned().try_into().unwrap(), stream).await.unwrap(), path, token).await
}

/// It is killed when dropped, and its log is shown if the test has failed.
pub struct Operator {
    child: Child,
    log: NamedTempFile,
    address: String,
}

impl Operator {
    pub async fn start(kubeconfig: &Path, flags: &[String], variables: &[(String, String)]) -> Self {
        Self::start_until("ready", kubeconfig, flags, variables).await
    }

    /// Waits for a line of its log.
    pub async fn start_until(
        said: &str,
        kubeconfig: &Path,
        flags: &[String],
        variables: &[(String, String)],
    ) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = parrel()
            .args(["run", "--log-format=json", "--log-level=debug"])
            .args([
                "--metrics-bind-address=127.0.0.1:0",
                "--health-probe-bind-address=127.0.0.1:0",
                "--kubeconfig",
            ])
            .arg(kubeconfig)
            .args(flags)
            .envs(variables.iter().cloned())
            .stderr(File::options().append(true).open(log.path()).unwrap())
            .spawn()
            .unwrap();
        let mut operator = Self { child, log, address: String::new() };
        operator.address = eventually(async || {
            assert_eq!(operator.child.try_wait().unwrap(), None, "the operator ended");
            operator.line("message", said).ok_or(format!("no line that says {said}"))?;
            Ok(operator.address_of("probes"))
        })
        .await;
        operator
    }

    fn line(&self, field: &str, value: &str) -> Option<Value> {
        self.log()
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .find(|it| it[field] == value)
    }

    /// Where it serves `probes`, `metrics` or `webhooks`.
    pub fn address_of(&self, served: &str) -> String {
        self.line("serves", served).unwrap()["address"].as_str().unwrap().into()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id().try_into().unwrap()).unwrap(), signal).unwrap();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// From now on the kernel refuses it more memory than this, and it aborts. Unused stack counts too.
    #[cfg(target_os = "linux")]
    pub fn limit_memory(&self, bytes: u64) {
        use rustix::process::{Resource, Rlimit, prlimit};
        let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
        prlimit(Pid::from_raw(self.id().try_into().unwrap()), Resource::Data, limit).unwrap();
    }

    /// A size of its memory, such as `VmRSS`. Linux only.
    pub fn kibibytes(&self, field: &str) -> u32 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// The status code and the body.
    pub async fn http(&self, path: &str) -> (u16, String) {
        get(TcpStream::connect(&self.address).await.unwrap(), path, None).await
    }

    /// The sum of the series that start with `series`.
    pub async fn metric(&self, series: &str) -> i64 {
        self.sum(|line| line.starts_with(series)).await
    }

    pub async fn count_ready(&self) -> i64 {
        self.sum(|line| line.starts_with("parrel_resources") && line.contains("phase=\"Ready\"")).await
    }

    async fn sum(&self, counts: impl Fn(&str) -> bool) -> i64 {
        let (_, text) = self.http("/metrics").await;
        text.lines()
            .filter(|line| counts(line))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap())
            .sum()
    }

    pub async fn idle(&self) {
        eventually(async || expect_eq(&self.metric("parrel_queued").await, &0)).await;
    }

    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        eventually(async || self.child.try_wait().unwrap().ok_or("it still runs".into())).await
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "the end of the operator's log:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(6000))..]
            );
        }
    }
}
