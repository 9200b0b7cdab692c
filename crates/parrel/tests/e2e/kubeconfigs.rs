//! Wherever kubectl connects, Parrel does, and nowhere else. The certificates are openssl's, and the server is real.

use std::{fs, path::Path, process::Command};

use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    harness::{Operator, Test, assert_has, parrel, read, run},
    servers::Proxy,
};

const OPENSSL: &str = r#"
    key() { openssl genpkey -quiet -algorithm EC -pkeyopt "ec_paramgen_curve:${2:-P-256}" -out "$1.key"; }
    # Whatever this makes is marked as an authority.
    plain() { n=$1; shift; [ -f "$n.key" ] || key "$n"; openssl req -x509 -key "$n.key" -out "$n.crt" -subj "/CN=${CN:-$n}" "$@"; }
    server() { plain "$@" -addext "subjectAltName=DNS:$1"; }
    leaf() { server "$@" -addext basicConstraints=critical,CA:FALSE; }
    signed() { n=$1; shift; openssl req -new -key "$n.key" -subj "/O=system:masters/CN=$n" $EXTENSION | openssl x509 -req -out "$n.crt" "$@"; }
    plain ca; key ca521 P-521; plain ca521; CN=ca plain impostor; CN=own server twin
    plain limited -addext 'nameConstraints=critical,permitted;DNS:example.com'
    server own; plain nameless; plain misnamed -addext subjectAltName=DNS:another
    server of-client -addext extendedKeyUsage=clientAuth
    key expired; EXTENSION='-addext subjectAltName=DNS:expired' signed expired -key expired.key -days -1 -copy_extensions copy
    server marked -CA ca.crt -CAkey ca.key; server forged -CA impostor.crt -CAkey impostor.key
    server unpermitted -CA limited.crt -CAkey limited.key
    leaf by521 -CA ca521.crt -CAkey ca521.key; leaf long -CA ca.crt -CAkey ca.key -sha512
    key on521 P-521; leaf on521 -CA ca521.crt -CAkey ca521.key -sha512
    # With no extension, a certificate is of version 1.
    openssl genrsa -out v1.key; signed v1 -CA ca.crt -CAkey ca.key
    key user521 P-521; signed user521 -CA ca.crt -CAkey ca.key
"#;

/// The server's certificate, the one that is trusted, and what a refusal says.
const SERVERS: [(&str, &str, &str); 15] = [
    ("own", "own", ""),
    ("marked", "ca", ""),
    ("by521", "ca521", ""),
    ("on521", "ca521", ""),
    ("long", "ca", ""),
    ("long", "long", ""),
    ("own", "twin", "is not from a trusted authority"),
    ("by521", "ca", "is not from a trusted authority"),
    ("forged", "ca", "is not from a trusted authority"),
    ("long", "impostor", "is not signed by the trusted authority that it names"),
    ("unpermitted", "limited", "is not from a trusted authority"),
    ("nameless", "nameless", "does not have nameless in its subjectAltName"),
    ("misnamed", "misnamed", "does not have misnamed in its subjectAltName"),
    ("of-client", "of-client", "is not meant for a server"),
    ("expired", "expired", "has expired"),
];

/// Runs both with `KUBECONFIG` set to these files. They must agree, and Parrel's refusal is returned.
fn refusal(test: &Test, files: &[&Path]) -> String {
    let ask = |mut command: Command, arguments: &[&str]| {
        run(command.args(arguments).env("KUBECONFIG", std::env::join_paths(files).unwrap()), "")
    };
    let ours = ask(parrel(), &["status"]);
    let judged = ask(Command::new(test.sandbox.kubectl()), &["get", "--raw", "/api/v1/namespaces/default"]);
    assert_eq!(ours.is_ok(), judged.is_ok(), "{}: {ours:?} {judged:?}", read(files[files.len() - 1]));
    ours.err().unwrap_or_default()
}

#[tokio::test(flavor = "multi_thread")]
async fn certificates_and_files_are_taken_as_kubectl_takes_them() {
    let directory = tempfile::tempdir().unwrap();
    run(Command::new("sh").args(["-ec", OPENSSL]).current_dir(&directory), "").unwrap();
    let path = |name: &str| directory.path().join(name);
    let mut options =
        Options::default().api_server_flag(format!("--client-ca-file={}", path("ca.crt").display()));
    for name in SERVERS.iter().map(|(name, ..)| *name).collect::<std::collections::BTreeSet<_>>() {
        options = options
            .api_server_flag(format!("--tls-sni-cert-key={0}.crt,{0}.key:{name}", path(name).display()));
    }
    let mut test = Test::alone(options).await.only("clusteraddon");
    let (flags, admin) =
        (test.prepare().await, serde_json::from_str::<Value>(&read(test.sandbox.kubeconfig())).unwrap());
    let with = |cluster: Value, user: Option<Value>| {
        let mut kubeconfig = admin.clone();
        json_patch::merge(&mut kubeconfig["clusters"][0]["cluster"], &cluster);
        if let Some(user) = user {
            kubeconfig["users"][0]["user"] = user;
        }
        fs::write(path("kubeconfig"), kubeconfig.to_string()).unwrap();
        path("kubeconfig")
    };
    let trusting = |served: &str, trusted: &str| json!({"tls-server-name": served, "certificate-authority": format!("{trusted}.crt")});
    for (served, trusted, words) in SERVERS {
        let refusal = refusal(&test, &[&with(trusting(served, trusted), None)]);
        assert!(
            refusal.contains(words) && refusal.is_empty() == words.is_empty(),
            "{served} by {trusted}: {refusal}"
        );
    }

    let pair = |certificate: &str, key: &str| json!({"client-certificate": format!("{certificate}.crt"), "client-key": format!("{key}.key")});
    let status =
        json!({"clientCertificateData": read(path("v1.crt")), "clientKeyData": read(path("v1.key"))});
    let version = "client.authentication.k8s.io/v1";
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
    let plugin = json!({"exec": {"apiVersion": version, "interactiveMode": "Never", "command": "printf", "args": ["%s", answer]}});
    for user in [pair("v1", "v1"), pair("user521", "user521"), plugin] {
        assert_eq!(refusal(&test, &[&with(json!({}), Some(user))]), "");
    }
    assert_has(&refusal(&test, &[&with(json!({}), Some(pair("v1", "own")))]), &["key does not belong"]);

    let (absent, blank, cleared) = (path("absent"), path("blank"), path("cleared"));
    fs::write(&blank, "").unwrap();
    fs::write(&cleared, "apiVersion: v1\nkind: Config\nclusters: null\ncurrent-context: \"\"\nusers: null\n")
        .unwrap();
    assert_eq!(refusal(&test, &[&absent, &blank, &cleared, &with(json!({}), None)]), "");
    let lost = run(parrel().arg("status").env("KUBECONFIG", &absent), "").unwrap_err();
    assert_has(&lost, &["there is no file", absent.to_str().unwrap()]);

    let plain = test.sandbox.proxy(&test.sandbox.user().unwrap()).unwrap();
    let bare = plain.config().unwrap().cluster_url.authority().unwrap().to_string();
    assert_eq!(refusal(&test, &[&with(json!({"server": bare, "certificate-authority": null}), None)]), "");

    // As MicroK8s, through a proxy, and for the operator too.
    let (tunnel, mut cluster) = (Proxy::start(), trusting("own", "own"));
    cluster["proxy-url"] = tunnel.url.as_str().into();
    cluster["server"] =
        admin["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "").into();
    let _operator = Operator::start(&with(cluster, Some(pair("v1", "v1"))), &flags, &[]).await;
    test.install(&crate::fixtures::config_map("a", "1")).await;
    assert!(!tunnel.targets().is_empty());
}
