//! Git over a real sshd, as a GitHub App, at a range of tags, and with submodules.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_URL_SAFE_NO_PAD};
use parrel_source::{Credentials, Fault, GitHubApp, GitRef, Location};
use tempfile::TempDir;

use crate::{
    client::{Client, commit, text},
    servers::{Message, Repository, Server, named_by, on_path, run},
};

struct Sshd {
    process: Child,
    home: TempDir,
    tools: PathBuf,
    port: u16,
}

impl Sshd {
    /// Each key's passphrase is its own name, but for the first.
    const KEYS: [&str; 3] = ["ed25519", "ecdsa", "rsa"];

    fn start(settings: &str) -> Option<Self> {
        let (program, home) = (named_by("PARREL_TEST_SSHD")?, tempfile::tempdir().unwrap());
        let (tools, at) = (program.parent().unwrap().to_owned(), home.path().display());
        let generate = |kind: &str, file: &str, passphrase: &str| {
            let size = if kind == "rsa" { "2048" } else { "256" };
            run(Command::new(tools.join("ssh-keygen"))
                .args(["-q", "-a2", "-t", kind, "-b", size, "-f", file, "-N", passphrase])
                .current_dir(&home));
            fs::read_to_string(home.path().join(format!("{file}.pub"))).unwrap()
        };
        let admitted = Self::KEYS.map(|kind| generate(kind, kind, if kind == "ed25519" { "" } else { kind }));
        fs::write(home.path().join("admitted"), admitted.concat()).unwrap();
        generate("ed25519", "stranger", "");
        let host_keys = Self::KEYS
            .map(|kind| {
                (generate(kind, &format!("host-{kind}"), ""), format!("HostKey {at}/host-{kind}\n")).1
            })
            .concat();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\n{host_keys}AuthorizedKeysFile {at}/admitted\nStrictModes no\nPidFile none\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\nPerSourcePenalties no\nPermitUserRC no\nDisableForwarding yes\n\
             SetEnv PATH={}:/usr/bin:/bin\n{settings}\n",
            on_path("git")?.parent().unwrap().display()
        );
        fs::write(home.path().join("config"), config).unwrap();
        let mut command = Command::new(&program);
        if run(Command::new("id").arg("-u")) == "0" {
            // As root it wants an account and a directory of its own. They exist only in its mount namespace.
            fs::write(
                home.path().join("passwd"),
                format!("root:*:0:0::{at}:/bin/sh\nsshd:*:999:999::/:/bin/false\n").replacen('*', "", 1),
            )
            .unwrap();
            let script = "mount --bind passwd /etc/passwd && mount -t tmpfs none /var && mkdir /var/empty && exec \"$@\"";
            command = Command::new("unshare");
            command.args(["--mount", "sh", "-c", script, "sh"]).arg(&program);
        }
        let mut process = command
            .args(["-D", "-e", "-f"])
            .arg(home.path().join("config"))
            .current_dir(&home)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut log, mut said) = (BufReader::new(process.stderr.take().unwrap()), String::new());
        let sshd = Self { process, home, tools, port };
        while !said.contains("listening on") {
            assert!(log.read_line(&mut said).unwrap() > 0, "sshd did not start: {said}");
        }
        std::thread::spawn(move || std::io::copy(&mut log, &mut std::io::sink()));
        Some(sshd)
    }

    fn scan(&self, flags: &[&str]) -> String {
        run(Command::new(self.tools.join("ssh-keyscan")).args(flags).args([
            "-p",
            &self.port.to_string(),
            "127.0.0.1",
        ]))
    }

    fn login(&self, key: &str, known_hosts: &str) -> Credentials {
        let (identity, passphrase) = (
            fs::read_to_string(self.home.path().join(key)).unwrap(),
            ["ecdsa", "rsa"].contains(&key).then(|| key.into()),
        );
        Credentials::Ssh { identity, passphrase, known_hosts: known_hosts.into() }
    }

    fn at(&self, path: &str) -> Location {
        let url = format!("ssh://{}@127.0.0.1:{}{path}", run(Command::new("id").arg("-un")), self.port);
        Location::Git { url, reference: GitRef::Head, has_submodules: false }
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn ssh_works_with_each_key_and_protocol_and_only_with_a_known_host() {
    let Some(repository) = Repository::new() else { return };
    repository.git(&["config", "uploadpack.allowFilter", "true"]);
    let (id, path) =
        (repository.commit(&[("a.yaml", "first")]), repository.directory().display().to_string());
    for settings in ["AcceptEnv GIT_PROTOCOL", ""] {
        let (Some(sshd), mut client) = (Sshd::start(settings), Client::new()) else { return };
        for (key, flags) in Sshd::KEYS.into_iter().zip([&["-t", "rsa"][..], &["-H"], &["-t", "ecdsa"]]) {
            client.access.credentials = Some(sshd.login(key, &sshd.scan(flags).replace('\n', "\r\n")));
            let fetched = client.get(&sshd.at(&path));
            assert_eq!(
                (&fetched.revision, &*text(&fetched, "a.yaml"), fetched.reference.as_deref()),
                (&id, "first", Some("refs/heads/main"))
            );
        }
        let (known, marker) = (sshd.scan(&[]), sshd.home.path().join("marker"));
        client.fails(
            &sshd.at(&format!("/absent';touch {};'", marker.display())),
            Fault::Refused,
            "does not appear to be a git repository",
        );
        assert!(!marker.exists());
        let impostor = format!(
            "[127.0.0.1]:{} {}",
            sshd.port,
            fs::read_to_string(sshd.home.path().join("stranger.pub")).unwrap()
        );
        let revoked: String = known.lines().flat_map(|line| [line, "\n@revoked ", line, "\n"]).collect();
        for (key, known_hosts, fault, words) in [
            ("stranger", &*known, Fault::Refused, "does not accept the key"),
            ("ed25519", &impostor, Fault::Refused, "host key is not the one in known_hosts"),
            ("ed25519", &known.replace("127.0.0.1", "other"), Fault::Invalid, "has no key for [127.0.0.1]:"),
            ("ed25519", &revoked, Fault::Invalid, "has no key for"),
        ] {
            client.access.credentials = Some(sshd.login(key, known_hosts));
            client.fails(&sshd.at(&path), fault, words);
        }
        client.access.credentials = Some(sshd.login("ed25519", &known));
        client.allow_only(&[]);
        client.fails(&sshd.at(&path), Fault::Refused, "is a loopback address");
    }
}

#[test]
fn a_github_app_signs_a_claim_that_openssl_accepts_and_keeps_its_token() {
    let (Some(repository), mut client, home) =
        (Repository::new(), Client::new(), tempfile::tempdir().unwrap())
    else {
        return;
    };
    let openssl = |words: &str| run(Command::new("openssl").args(words.split(' ')).current_dir(&home));
    openssl("genrsa -traditional -out key.pem 2048");
    let (id, backend) = (repository.commit(&[("a.yaml", "first")]), repository.backend());
    let login = format!("Basic {}", BASE64_STANDARD.encode("x-access-token:ghs_1"));
    let server = Server::start(&client.authority, move |request| match (request.method(), request.path()) {
        ("GET", "/api/v3/users/the-team/installation") => Message::ok(r#"{"id": 7}"#),
        ("POST", "/api/v3/app/installations/7/access_tokens") => {
            Message { body: br#"{"token": "ghs_1"}"#.into(), ..Message::response(201) }
        }
        _ if request.header("authorization") == Some(&login) => backend(request),
        _ => Message::response(404),
    });
    client.access.credentials = Some(Credentials::GitHubApp(GitHubApp {
        id: "12".into(),
        private_key: fs::read_to_string(home.path().join("key.pem")).unwrap(),
        installation: None,
        owner: Some("the-team".into()),
        base_url: Some(format!("{}/api/v3", server.url)),
    }));
    for _ in 0..2 {
        assert_eq!(client.get(&commit(&server.url, GitRef::Head)).revision, id);
    }
    let asked: Vec<_> =
        server.take_requests().into_iter().filter(|it| it.mentions("access_tokens")).collect();
    let (signed, signature) =
        asked[0].header("authorization").unwrap().strip_prefix("Bearer ").unwrap().rsplit_once('.').unwrap();
    fs::write(home.path().join("signed"), signed).unwrap();
    fs::write(home.path().join("signature"), BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
    assert_eq!(
        (asked.len(), &*openssl("dgst -sha256 -prverify key.pem -signature signature signed")),
        (1, "Verified OK")
    );
}

#[test]
fn a_range_takes_the_newest_tag_and_submodules_come_when_asked() {
    let (Some(outer), Some(inner), client) = (Repository::new(), Repository::new(), Client::new()) else {
        return;
    };
    let pinned = inner.commit(&[("b.yaml", "pinned")]);
    inner.commit(&[("b.yaml", "later")]);
    inner.git(&["config", "uploadpack.allowAnySHA1InWant", "true"]);
    let (of_outer, of_inner) = (outer.backend(), inner.backend());
    let server = Server::start(&client.authority, move |request| {
        let renamed = Message { line: request.line.replace("/lib.git", "/repo.git"), ..request.clone() };
        if request.path().starts_with("/lib.git") { of_inner(&renamed) } else { of_outer(request) }
    });
    for tag in ["v1.2.0", "1.10.0", "v1.11.0-rc.1", "2.0.0", "nightly"] {
        outer.commit(&[
            ("a.yaml", tag),
            (".gitmodules", "[submodule \"lib\"]\n\tpath = vendor/lib\n\turl = ../lib.git\n"),
        ]);
        outer.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{pinned},vendor/lib")]);
        outer.git(&["commit", "--amend", "--no-edit"]);
        outer.git(&["tag", "--annotate", "--message", tag, tag]);
    }
    assert_eq!(text(&client.get(&commit(&server.url, GitRef::Semver("1.x".into()))), "a.yaml"), "1.10.0");
    client.fails(
        &commit(&server.url, GitRef::Semver(">=3".into())),
        Fault::Missing,
        "no tag is a version in that range",
    );
    let at = |has_submodules| Location::Git {
        url: format!("{}/repo.git", server.url),
        reference: GitRef::Head,
        has_submodules,
    };
    assert_eq!(client.get(&at(false)).content.files().unwrap().len(), 2);
    let whole = client.get(&at(true));
    assert_eq!(
        (text(&whole, "vendor/lib/b.yaml"), whole.revision),
        ("pinned".into(), outer.git(&["rev-parse", "HEAD"]))
    );
}
