//! Real servers on loopback, under a private CA: a Helm repository, a registry and git. Each stops when dropped.
#![allow(dead_code, reason = "each test binary that includes this file uses a part of it")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail it by panicking")]

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    pki_types::PrivateKeyDer,
};
use tempfile::TempDir;

pub const USERNAME: &str = "parrel";
pub const PASSWORD: &str = "hunter2";
/// The two in base64, as in a Docker config.
pub const AUTH: &str = "cGFycmVsOmh1bnRlcjI=";
const BCRYPT_OF_PASSWORD: &str = "$2y$04$abcdefghijklmnopqrstuuV3duMsC0HpUex6N9qapiuOHHWkwRXVm";
/// A name on every certificate that only a [`Proxy`] knows.
pub const PROXIED_HOST: &str = "packages.test";

/// Without it the test is skipped, unless this is CI.
pub fn needed(path: Option<PathBuf>, lack: &str) -> Option<PathBuf> {
    let path = path.filter(|path| path.exists());
    if path.is_none() {
        assert!(env::var_os("CI").is_none(), "{lack}");
        // Written past the test harness, which would hide it.
        io::stderr().write_all(format!("skipped: {lack}\n").as_bytes()).unwrap();
    }
    path
}

pub fn named_by(variable: &str) -> Option<PathBuf> {
    needed(env::var_os(variable).map(PathBuf::from), &format!("{variable} does not name a program"))
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(name)).find(|path| path.exists())
}

/// It reads none of the user's settings.
fn isolated(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("HOME", home)
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .current_dir(home)
        .stdin(Stdio::null());
    command
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

fn write_files(root: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

/// A private CA, and the one server certificate that it has signed.
#[derive(Clone)]
pub struct Authority {
    pub pem: String,
    certificate_and_key: String,
    server: Arc<ServerConfig>,
    client: Arc<ClientConfig>,
}

impl Authority {
    pub fn new() -> Self {
        Self::with_server(false)
    }

    /// The server's certificate is the CA's own, as `openssl req -x509` makes it.
    pub fn self_signed() -> Self {
        Self::with_server(true)
    }

    #[allow(deprecated, reason = "it takes the one provider that is built in")]
    fn with_server(is_authority: bool) -> Self {
        let named =
            || CertificateParams::new(["127.0.0.1", "localhost", PROXIED_HOST].map(String::from)).unwrap();
        let mut parameters = named();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, "test authority");
        let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        let own_key = KeyPair::generate().unwrap();
        let signed = named().signed_by(&own_key, &issuer).unwrap();
        let (leaf, key) = if is_authority { (issuer.as_ref(), issuer.key()) } else { (&signed, &own_key) };
        let server = ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![leaf.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        let mut roots = RootCertStore::empty();
        roots.add(issuer.der().clone()).unwrap();
        Self {
            pem: issuer.pem(),
            certificate_and_key: leaf.pem() + &key.serialize_pem(),
            server: Arc::new(server.unwrap()),
            client: Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth()),
        }
    }
}

/// A request or a response.
#[derive(Clone, Debug, Default)]
pub struct Message {
    /// The first line.
    pub line: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    pub fn request(method: &str, target: &str) -> Self {
        Self { line: format!("{method} {target} HTTP/1.0"), ..Self::default() }
    }

    pub fn response(status: u16) -> Self {
        Self { line: format!("HTTP/1.1 {status} X"), ..Self::default() }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::response(200) }
    }

    pub fn redirect(url: &str) -> Self {
        Self::response(307).with("location", url)
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(own, _)| own != name);
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn method(&self) -> &str {
        self.line.split(' ').next().unwrap()
    }

    /// A request's path and query, or a response's status.
    pub fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap_or_default()
    }

    pub fn path(&self) -> &str {
        self.target().split('?').next().unwrap()
    }

    /// Whether the first line or the body has `text`.
    pub fn mentions(&self, text: &str) -> bool {
        self.line.contains(text) || String::from_utf8_lossy(&self.body).contains(text)
    }

    pub fn has_password(&self) -> bool {
        self.header("authorization") == Some(&format!("Basic {AUTH}"))
    }

    fn read_head(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let header =
            |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        Ok(Self { line, headers: lines.filter_map(header).collect(), body: Vec::new() })
    }

    fn read_body(mut self, reader: &mut impl Read, unless_stated: u64) -> io::Result<Self> {
        let length = self.header("content-length").map_or(unless_stated, |length| length.parse().unwrap());
        reader.take(length).read_to_end(&mut self.body)?;
        Ok(self)
    }

    fn write_head(&self, writer: &mut impl Write, length: Option<usize>) -> io::Result<()> {
        let mut lines = vec![self.line.clone(), "connection: close".into()];
        lines.extend(length.map(|length| format!("content-length: {length}")));
        let headers =
            self.headers.iter().filter(|(name, _)| !["content-length", "connection"].contains(&&**name));
        lines.extend(headers.map(|(name, value)| format!("{name}: {value}")));
        writer.write_all((lines.join("\r\n") + "\r\n\r\n").as_bytes())
    }
}

/// How a [`Server`] spoils a good answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// It hangs up.
    Down,
    /// It sends half, and waits for the client to give up.
    Slow,
    /// It sends half, and hangs up.
    Truncated,
    /// It changes one byte near the end.
    Corrupt,
    /// It sends the body over and over.
    Endless,
}

/// Gives each connection to a thread.
struct Listener {
    port: u16,
    connections: Arc<AtomicUsize>,
    is_stopped: Arc<AtomicBool>,
}

impl Listener {
    fn start(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let (socket, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
        let port = socket.local_addr().unwrap().port();
        let listener = Self { port, connections: Arc::default(), is_stopped: Arc::default() };
        let (connections, is_stopped) = (listener.connections.clone(), listener.is_stopped.clone());
        thread::spawn(move || {
            for stream in socket.incoming().flatten().take_while(|_| !is_stopped.load(SeqCst)) {
                connections.fetch_add(1, SeqCst);
                let serve = serve.clone();
                // The client may hang up first, so an error is no failure.
                thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream)));
            }
        });
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_stopped.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

#[derive(Default)]
struct Log {
    requests: Vec<Message>,
    trouble: Option<(Trouble, String)>,
}

/// An HTTPS server that notes what it is asked.
pub struct Server {
    /// `https://127.0.0.1:port`
    pub url: String,
    /// `127.0.0.1:port`
    pub host: String,
    listener: Listener,
    log: Arc<Mutex<Log>>,
}

impl Server {
    pub fn start(
        authority: &Authority,
        answer: impl Fn(&Message) -> Message + Send + Sync + 'static,
    ) -> Self {
        let (config, log) = (authority.server.clone(), Arc::<Mutex<Log>>::default());
        let shared = log.clone();
        let listener = Listener::start(move |socket| {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            let mut reader = BufReader::new(&mut stream);
            let request = Message::read_head(&mut reader)?.read_body(&mut reader, 0)?;
            let trouble = {
                let mut log = shared.lock().unwrap();
                log.requests.push(request.clone());
                log.trouble.as_ref().filter(|(_, text)| request.mentions(text)).map(|(trouble, _)| *trouble)
            };
            let response = answer(&request);
            let trouble = trouble.filter(|_| response.target() == "200");
            deliver(&mut stream, response, trouble)?;
            stream.conn.send_close_notify();
            stream.flush()
        });
        let host = format!("127.0.0.1:{}", listener.port);
        Self { url: format!("https://{host}"), host, listener, log }
    }

    /// Spoils the answers to requests that mention `text`.
    pub fn spoil(&self, trouble: Trouble, text: &str) {
        self.log.lock().unwrap().trouble = Some((trouble, text.into()));
    }

    pub fn mend(&self) {
        self.log.lock().unwrap().trouble = None;
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Message> {
        std::mem::take(&mut self.log.lock().unwrap().requests)
    }

    pub fn connections(&self) -> usize {
        self.listener.connections.load(SeqCst)
    }
}

fn deliver(
    stream: &mut (impl Read + Write),
    mut response: Message,
    trouble: Option<Trouble>,
) -> io::Result<()> {
    let length = response.body.len();
    match trouble {
        Some(Trouble::Down) => return Ok(()),
        Some(Trouble::Slow | Trouble::Truncated) => response.body.truncate(length / 2),
        Some(Trouble::Corrupt) if length > 0 => response.body[length.saturating_sub(40)] ^= 1,
        _ => {}
    }
    response.write_head(stream, Some(length).filter(|_| trouble != Some(Trouble::Endless)))?;
    stream.write_all(&response.body)?;
    stream.flush()?;
    match trouble {
        Some(Trouble::Slow) => stream.read(&mut [0]).map(drop),
        Some(Trouble::Endless) => loop {
            stream.write_all(&response.body)?;
            stream.flush()?;
        },
        _ => Ok(()),
    }
}

/// Answers with the files in a directory, and with 304 for a current `ETag`.
pub fn files(root: &Path) -> impl Fn(&Message) -> Message + Send + Sync + use<> {
    let root = root.to_path_buf();
    move |request| {
        let Ok(bytes) = fs::read(root.join(&request.path()[1..])) else {
            return Message::response(404);
        };
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let tag = format!("\"{}\"", hasher.finish());
        let is_current = request.header("if-none-match") == Some(&tag);
        if is_current { Message::response(304) } else { Message::ok(bytes) }.with("etag", &tag)
    }
}

/// Answers only those who give [`USERNAME`] and [`PASSWORD`].
pub fn behind_password(
    answer: impl Fn(&Message) -> Message + Send + Sync,
) -> impl Fn(&Message) -> Message + Send + Sync {
    move |request| {
        let challenge = || Message::response(401).with("www-authenticate", "Basic realm=\"test\"");
        if request.has_password() { answer(request) } else { challenge() }
    }
}

/// A directory of charts that the real helm packs and indexes. Serve it with [`files`].
pub struct Charts {
    helm: PathBuf,
    home: TempDir,
}

impl Charts {
    pub fn new() -> Option<Self> {
        let charts = Self { helm: named_by("PARREL_TEST_HELM")?, home: tempfile::tempdir().unwrap() };
        fs::create_dir(charts.directory()).unwrap();
        Some(charts)
    }

    pub fn directory(&self) -> PathBuf {
        self.home.path().join("repository")
    }

    /// Packs a chart, and gives the archive's path. `files` may replace its `Chart.yaml`.
    pub fn add(&self, name: &str, version: &str, files: &[(&str, &str)]) -> PathBuf {
        let source = tempfile::tempdir().unwrap();
        let chart = format!("apiVersion: v2\nname: {name}\nversion: {version}\n");
        write_files(source.path(), &[&[("Chart.yaml", chart.as_str())], files].concat());
        run(self.helm().arg("package").arg(source.path()).arg("--destination").arg(self.directory()));
        self.directory().join(format!("{name}-{version}.tgz"))
    }

    /// Runs `helm repo index`.
    pub fn index(&self, flags: &[&str]) {
        run(self.helm().args(["repo", "index"]).arg(self.directory()).args(flags));
    }

    /// Runs `helm push`, so that the chart is at `oci://<host>/charts/<name>`.
    pub fn push(&self, archive: &Path, registry: &Registry) {
        run(self
            .helm()
            .arg("push")
            .arg(archive)
            .arg(format!("oci://{}/charts", registry.host))
            .args(["--username", USERNAME, "--password", PASSWORD, "--ca-file"])
            .arg(registry.home.path().join("ca.pem")));
    }

    fn helm(&self) -> Command {
        isolated(&self.helm, self.home.path())
    }
}

/// The real distribution registry, with TLS and a password.
pub struct Registry {
    /// `127.0.0.1:port`
    pub host: String,
    client: Arc<ClientConfig>,
    process: Child,
    home: TempDir,
}

impl Registry {
    pub fn start(authority: &Authority) -> Option<Self> {
        Self::start_with(authority, "{certificate: server.pem, key: server.pem}")
    }

    /// With no TLS, so only [`Self::host`] is of use.
    pub fn start_plain(authority: &Authority) -> Option<Self> {
        Self::start_with(authority, "{}")
    }

    fn start_with(authority: &Authority, tls: &str) -> Option<Self> {
        let program = env::var_os("PARREL_TEST_REGISTRY").map(PathBuf::from).filter(|path| path.exists());
        let program = program.or_else(|| on_path("docker-registry"));
        let program = needed(program, "docker-registry is not at PARREL_TEST_REGISTRY or on the PATH")?;
        let home = tempfile::tempdir().unwrap();
        let config = format!(
            "version: 0.1\nlog: {{accesslog: {{disabled: true}}}}\n\
             storage: {{filesystem: {{rootdirectory: '{}/data'}}}}\n\
             http: {{addr: '127.0.0.1:0', tls: {tls}}}\n\
             auth: {{htpasswd: {{realm: test, path: users}}}}\n",
            home.path().display()
        );
        let users = format!("{USERNAME}:{BCRYPT_OF_PASSWORD}\n");
        let (ca, server) = (&authority.pem, &authority.certificate_and_key);
        write_files(
            home.path(),
            &[("config", &config), ("users", &users), ("ca.pem", ca), ("server.pem", server)],
        );
        let mut command = isolated(&program, home.path());
        let process = command.args(["serve", "config"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut registry =
            Self { host: String::new(), client: authority.client.clone(), process: process.unwrap(), home };
        let (mut log, mut text) = (BufReader::new(registry.process.stderr.take().unwrap()), String::new());
        while !text.contains("listening on ") {
            assert!(log.read_line(&mut text).unwrap() > 0, "the registry did not start: {text}");
        }
        registry.host = text.split("listening on ").nth(1).unwrap().split([',', '"']).next().unwrap().into();
        thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        Some(registry)
    }

    /// Passes requests on to the registry, for a [`Server`] that stands in front of it.
    pub fn forward(&self) -> impl Fn(&Message) -> Message + Send + Sync + use<> {
        let (host, config) = (self.host.clone(), self.client.clone());
        move |request| {
            let connection = ClientConnection::new(config.clone(), "127.0.0.1".try_into().unwrap()).unwrap();
            let mut stream = StreamOwned::new(connection, TcpStream::connect(&host).unwrap());
            // The answer to HTTP/1.0 is never in chunks.
            let head = Message { line: request.line.replace("HTTP/1.1", "HTTP/1.0"), ..request.clone() };
            head.with("host", &host).write_head(&mut stream, Some(request.body.len())).unwrap();
            stream.write_all(&request.body).unwrap();
            let mut reader = BufReader::new(stream);
            Message::read_head(&mut reader).unwrap().read_body(&mut reader, u64::MAX).unwrap()
        }
    }

    /// Sends a request with the password, which must succeed.
    pub fn call(&self, request: Message) -> Message {
        let response = self.forward()(&request.with("authorization", &format!("Basic {AUTH}")));
        assert!(response.target().starts_with('2'), "{}", String::from_utf8_lossy(&response.body));
        response
    }

    /// Signs `image`, such as `charts/app:1.0.0`, by the real cosign with a new key, and gives the public key.
    pub fn sign(&self, image: &str, layout: SignatureLayout) -> Option<Vec<u8>> {
        self.sign_with(None, image, layout)
    }

    /// As [`Self::sign`], with a key that `openssl genpkey` makes from these arguments.
    pub fn sign_with(&self, key: Option<&str>, image: &str, layout: SignatureLayout) -> Option<Vec<u8>> {
        let (program, home) = (named_by("PARREL_TEST_COSIGN")?, tempfile::tempdir().unwrap());
        let nowhere = Listener::start(|_| Ok(()));
        let nowhere_url = format!("http://127.0.0.1:{}", nowhere.port);
        let cosign = || {
            let mut command = isolated(&program, home.path());
            // Whatever it wants of Sigstore's public services stays on this machine.
            command.envs(["HTTPS_PROXY", "HTTP_PROXY", "TUF_MIRROR"].map(|name| (name, &nowhere_url)));
            command.env("COSIGN_PASSWORD", "");
            command
        };
        if let Some(key) = key {
            run(Command::new("openssl")
                .args(["genpkey", "-out", "own.pem"])
                .args(key.split(' '))
                .current_dir(&home));
            run(cosign().args(["import-key-pair", "--key", "own.pem", "--output-key-prefix", "cosign"]));
        } else {
            run(cosign().arg("generate-key-pair"));
        }
        run(cosign()
            .args([
                "sign",
                "--yes",
                "--key",
                "cosign.key",
                "--tlog-upload=false",
                "--use-signing-config=false",
            ])
            .arg("--oidc-disable-ambient-providers")
            .arg(format!("--new-bundle-format={}", layout == SignatureLayout::Bundle))
            .args(["--registry-username", USERNAME, "--registry-password", PASSWORD])
            .env("SSL_CERT_FILE", self.home.path().join("ca.pem"))
            .arg(format!("{}/{image}", self.host)));
        Some(fs::read(home.path().join("cosign.pub")).unwrap())
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignatureLayout {
    /// Cosign 2's `sha256-<digest>.sig`.
    Tag,
    /// Cosign 3's.
    Bundle,
}

/// A git repository whose default branch is `main`. [`Repository::backend`] serves it at `/repo.git`.
pub struct Repository {
    git: PathBuf,
    home: TempDir,
}

impl Repository {
    pub fn new() -> Option<Self> {
        let git = needed(on_path("git"), "git is not on the PATH")?;
        let repository = Self { git, home: tempfile::tempdir().unwrap() };
        fs::create_dir(repository.directory()).unwrap();
        repository.git(&["init", "--initial-branch", "main"]);
        Some(repository)
    }

    /// The working tree.
    pub fn directory(&self) -> PathBuf {
        self.home.path().join("repo.git")
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        run(isolated(&self.git, self.home.path())
            .current_dir(self.directory())
            .args([
                "-c",
                "user.name=Test",
                "-c",
                "user.email=test@example.com",
                "-c",
                "maintenance.auto=false",
            ])
            .args(arguments))
    }

    /// Writes the files, commits all that is in the working tree, and gives the commit's id.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        write_files(&self.directory(), files);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message", "Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Answers by running `git http-backend`.
    pub fn backend(&self) -> impl Fn(&Message) -> Message + Send + Sync + use<> {
        let (git, root) = (self.git.clone(), self.home.path().to_path_buf());
        move |request| {
            let mut process = isolated(&git, &root)
                .arg("http-backend")
                .env("GIT_PROJECT_ROOT", &root)
                .envs([
                    ("GIT_HTTP_EXPORT_ALL", "1"),
                    ("REQUEST_METHOD", request.method()),
                    ("PATH_INFO", request.path()),
                    ("QUERY_STRING", request.target().split_once('?').unwrap_or_default().1),
                    ("CONTENT_TYPE", request.header("content-type").unwrap_or_default()),
                    ("GIT_PROTOCOL", request.header("git-protocol").unwrap_or_default()),
                ])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            // It may refuse the request unread.
            let _ = process.stdin.take().unwrap().write_all(&request.body);
            let output = process.wait_with_output().unwrap().stdout;
            let mut reader = b"HTTP/1.1 200 X\r\n".chain(output.as_slice());
            let response = Message::read_head(&mut reader).unwrap().read_body(&mut reader, u64::MAX).unwrap();
            Message { line: format!("HTTP/1.1 {}", response.header("status").unwrap_or("200 X")), ..response }
        }
    }
}

/// An HTTP proxy that takes every host for this machine.
pub struct Proxy {
    pub url: String,
    listener: Listener,
    targets: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let targets = Arc::<Mutex<Vec<String>>>::default();
        let shared = targets.clone();
        let listener = Listener::start(move |mut client| {
            let request = Message::read_head(&mut BufReader::new(&client))?;
            shared.lock().unwrap().push(request.target().into());
            let port = request.target().rsplit(':').next().unwrap().parse().unwrap();
            let server = TcpStream::connect(("127.0.0.1", port))?;
            client.write_all(b"HTTP/1.1 200 X\r\n\r\n")?;
            let relay = |mut from: &TcpStream, mut to: &TcpStream| {
                let _ = io::copy(&mut from, &mut to);
                to.shutdown(Shutdown::Write)
            };
            thread::scope(|scope| {
                scope.spawn(|| relay(&client, &server));
                relay(&server, &client)
            })
        });
        Self { url: format!("http://127.0.0.1:{}", listener.port), listener, targets }
    }

    /// The `host:port` of each tunnel so far.
    pub fn targets(&self) -> Vec<String> {
        self.targets.lock().unwrap().clone()
    }
}
