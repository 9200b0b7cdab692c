//! Finding and installing the programs. Releases come from a server on loopback.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use parrel_sandbox::Sources;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use crate::fixtures::script;

const ALL: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];

/// A machine with nothing installed, and a release server whose answers a test can spoil.
struct Machine {
    root: TempDir,
    sources: Sources,
    responses: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let root = tempfile::tempdir().unwrap();
        let sources = Sources {
            assets: None,
            path: vec![root.path().join("path")],
            cache: Some(root.path().join("cache")),
            kubernetes_releases: format!("{url}/kubernetes"),
            etcd_releases: format!("{url}/etcd/"),
        };
        let machine =
            Self { root, sources, responses: Arc::new(Mutex::new(releases())), requests: Arc::default() };
        let (responses, requests) = (machine.responses.clone(), machine.requests.clone());
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let mut lines = BufReader::new(&mut socket).lines();
                let path = lines.next_line().await.unwrap().unwrap().split(' ').nth(1).unwrap().to_owned();
                while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
                let response =
                    responses.lock().get(&path).cloned().unwrap_or_else(|| response("404 Not Found", b""));
                requests.lock().push(path);
                socket.write_all(&response).await.unwrap();
            }
        });
        machine
    }

    fn provide(&self, directory: &str, programs: &[&str]) -> PathBuf {
        let directory = self.root.path().join(directory);
        for program in programs {
            script(&directory.join(program), "");
        }
        directory
    }

    fn spoil(&self, file: &str, change: impl FnOnce(&mut Vec<u8>)) {
        change(self.responses.lock().iter_mut().find(|(path, _)| path.ends_with(file)).unwrap().1);
    }

    fn cache_entries(&self) -> Vec<String> {
        let entries = fs::read_dir(self.root.path().join("cache/sandbox")).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The top directory under the root from which each of [`ALL`] is taken.
    async fn origins(&self) -> [String; 4] {
        let found = self.sources.resolve().await.unwrap();
        [found.etcd, found.api_server, found.controller_manager, found.kubectl].map(|program| {
            program
                .strip_prefix(self.root.path())
                .unwrap()
                .iter()
                .next()
                .unwrap()
                .to_str()
                .unwrap()
                .to_owned()
        })
    }
}

fn response(status: &str, body: &[u8]) -> Vec<u8> {
    [
        format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len())
            .as_bytes(),
        body,
    ]
    .concat()
}

fn sha256(bytes: &[u8]) -> String {
    base16ct::lower::encode_string(&Sha256::digest(bytes))
}

/// The layout of the official release sites. Each program's content is its name.
fn releases() -> HashMap<String, Vec<u8>> {
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let mut files = HashMap::new();
    for name in &ALL[1..] {
        let path = format!("/kubernetes/v1.34.3/bin/linux/{arch}/{name}");
        files.insert(format!("{path}.sha256"), sha256(name.as_bytes()).into_bytes());
        files.insert(path, name.as_bytes().to_vec());
    }

    let etcd = format!("etcd-v3.6.5-linux-{arch}");
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for name in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        archive.append_data(&mut header, format!("{etcd}/{name}"), name.as_bytes()).unwrap();
    }
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let sums =
        format!("{}  etcd-v3.6.5-darwin-arm64.zip\n{}  {etcd}.tar.gz\n", sha256(b""), sha256(&archive));
    files.insert("/etcd/v3.6.5/SHA256SUMS".into(), sums.into_bytes());
    files.insert(format!("/etcd/v3.6.5/{etcd}.tar.gz"), archive);
    files.into_iter().map(|(path, body)| (path, response("200 OK", &body))).collect()
}

#[tokio::test]
async fn assets_come_before_path_and_kubectl_comes_from_beside_the_server() {
    let mut machine = Machine::new().await;
    machine.provide("path", &["kubectl"]);
    machine.sources.path.push(machine.provide("later", &ALL));
    machine.sources.assets = Some(machine.provide("assets", &["etcd"]));
    assert_eq!(machine.origins().await, ["assets", "later", "later", "later"]);
    assert!(!machine.root.path().join("cache").exists());
}

#[tokio::test]
async fn assets_that_are_not_there_are_an_error() {
    let mut machine = Machine::new().await;
    machine.sources.assets = Some(machine.root.path().join("typo"));
    let error = machine.sources.resolve().await.unwrap_err().to_string();
    assert!(
        error.starts_with("KUBEBUILDER_ASSETS is") && error.ends_with("typo, which is not a directory"),
        "{error}"
    );
}

#[tokio::test]
async fn an_installer_is_preferred_to_downloading_and_a_broken_one_is_passed_over() {
    let mut machine = Machine::new().await;
    machine.sources.assets = Some(machine.provide("envtest", &["etcd", "kube-apiserver", "kubectl"]));
    let package = machine.provide("package", &ALL);
    let path = machine.root.path().join("path");
    script(&path.join("micromamba"), "exit 1");
    script(&path.join("mamba"), "exit 0");
    let install = "echo \"$@\" > \"$0.args\"; while [ \"$1\" != --prefix ]; do shift; done; mkdir \"$2\"";
    script(&path.join("conda"), &format!("{install}; cp -R '{}' \"$2/bin\"", package.display()));

    assert_eq!(machine.origins().await, ["envtest", "cache", "cache", "cache"]);
    let arguments = fs::read_to_string(path.join("conda.args")).unwrap();
    assert!(
        arguments.contains("--channel conda-forge") && arguments.contains("kubernetes-server=1.34"),
        "{arguments}"
    );
    assert!(machine.requests.lock().is_empty());
}

#[cfg(target_os = "linux")]
mod downloads {
    use super::*;

    fn content(program: &Path) -> String {
        fs::read_to_string(program).unwrap()
    }

    #[tokio::test]
    async fn racing_installs_download_once() {
        let machine = Machine::new().await;
        let all = futures::future::try_join_all((0..4).map(|_| machine.sources.resolve())).await.unwrap();
        for found in all {
            assert_eq!(
                [&found.etcd, &found.api_server, &found.controller_manager, &found.kubectl]
                    .map(|it| content(it)),
                ALL
            );
        }
        assert_eq!(machine.requests.lock().len(), 8, "four files and their checksums");
        assert_eq!(machine.cache_entries(), ["kubernetes-1.34", "lock"]);
    }

    #[tokio::test]
    async fn a_damaged_cache_and_an_interrupted_install_are_replaced() {
        let machine = Machine::new().await;
        machine.provide("cache/sandbox/kubernetes-1.34/bin", &["etcd"]);
        machine.provide("cache/sandbox/staging-old", &["kubectl"]);
        assert_eq!(content(&machine.sources.resolve().await.unwrap().etcd), "etcd");
        assert_eq!(machine.cache_entries(), ["kubernetes-1.34", "lock"]);
    }

    #[tokio::test]
    async fn a_bad_download_is_explained_and_installs_nothing() {
        type Spoiler = fn(&mut Vec<u8>);
        let flip_last_byte: Spoiler = |bytes| *bytes.last_mut().unwrap() ^= 1;
        let cases: [(&str, Spoiler, &str); 5] = [
            ("kubectl", flip_last_byte, "kubectl: its checksum is"),
            (".tar.gz", flip_last_byte, ".tar.gz: its checksum is"),
            (
                "kube-apiserver",
                |bytes| bytes.truncate(bytes.len() - 3),
                "kube-apiserver: the transfer broke off",
            ),
            (".tar.gz", |bytes| *bytes = response("404 Not Found", b""), "the server answered 404"),
            ("SHA256SUMS", |bytes| *bytes = response("200 OK", b"<html>"), "holds no checksum for etcd-"),
        ];
        for (file, spoiler, expected) in cases {
            let machine = Machine::new().await;
            script(&machine.root.path().join("path/mamba"), "echo 'no such package' >&2; exit 1");
            machine.spoil(file, spoiler);
            let error = machine.sources.resolve().await.unwrap_err().to_string();
            for part in [expected, "no such package", "hint: set KUBEBUILDER_ASSETS"] {
                assert!(error.contains(part), "{part:?} is not in: {error}");
            }
            assert_eq!(machine.cache_entries(), ["lock"]);
        }
    }
}
