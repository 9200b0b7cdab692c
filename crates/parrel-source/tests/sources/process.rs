//! What belongs to a whole process: proxy settings and memory. Each test runs itself again as a child.

use std::{env, fs, process::Command, thread};

use parrel_source::{Fault, GitRef, Location};

use crate::{
    charts::indexed,
    client::{Client, chart, commit},
    registry::{app, filled},
    servers::{PROXIED_HOST, Proxy, Repository, Server, files, run},
};

/// In the child: a client that trusts the parent's servers, and their hosts.
fn inherited() -> Option<(Client, Vec<String>)> {
    let mut client = Client::with_password();
    client.access.authorities = Some(env::var("PARREL_TEST_CHILD_CA").ok()?.into_bytes());
    Some((client, env::var("PARREL_TEST_CHILD_HOSTS").ok()?.split(' ').map(String::from).collect()))
}

fn run_child(client: &Client, hosts: &[&str], variables: &[(&str, &str)]) {
    let output = run(Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env_clear()
        .env("PARREL_TEST_CHILD_CA", &client.authority.pem)
        .env("PARREL_TEST_CHILD_HOSTS", hosts.join(" "))
        .envs(variables.iter().copied()));
    assert!(output.contains("1 passed"), "{output}");
}

#[test]
fn every_source_goes_through_the_proxy_but_loopback_does_not() {
    if let Some((mut client, hosts)) = inherited() {
        let far = |index: usize| hosts[index].replace("127.0.0.1", PROXIED_HOST);
        client.get(&chart(&format!("https://{}", far(0)), ""));
        client.get(&app(&far(1), ""));
        client.get(&commit(&format!("https://{}", far(2)), GitRef::Head));
        client.get(&chart(&format!("https://{}", hosts[0]), ""));
        client.allow_only(&[]);
        let mapped = hosts[0].replace("127.0.0.1", "[::ffff:127.0.0.1]");
        return client.fails(&Location::Url(format!("https://{mapped}")), Fault::Refused, "loopback address");
    }
    let (client, proxy) = (Client::new(), Proxy::start());
    let (Some(charts), Some(registry), Some(repository)) =
        (indexed(&["1.0.0"]), filled(&client, &["1.0.0"]), Repository::new())
    else {
        return;
    };
    repository.commit(&[]);
    let web = Server::start(&client.authority, files(&charts.directory()));
    let git = Server::start(&client.authority, repository.backend());
    let hosts = [web.host.as_str(), &registry.host, &git.host];
    run_child(&client, &hosts, &[("HTTPS_PROXY", &proxy.url), ("NO_PROXY", "other.test,10.0.0.0/8")]);
    let mut targets = proxy.targets();
    targets.dedup();
    assert_eq!(targets, hosts.map(|host| host.replace("127.0.0.1", PROXIED_HOST)));
}

fn status(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn an_index_of_60_mb_resolves_in_little_memory() {
    if let Some((client, hosts)) = inherited() {
        let before = status("VmHWM:");
        for path in ["", "json"] {
            assert_eq!(client.get(&chart(&format!("https://{}/{path}", hosts[0]), "")).revision, "1.0.0");
        }
        let growth = status("VmHWM:") - before;
        return assert!(growth < 30_000, "{growth} kB");
    }
    let Some(charts) = indexed(&["1.0.0"]) else { return };
    let (root, words) = (charts.directory(), "word ".repeat(400));
    let others = format!("  - version: 2.0.0\n    description: {words}\n").repeat(100);
    let others = (0..300).map(|number| format!("  a{number}:\n{others}")).collect::<Vec<_>>().concat();
    let yaml = fs::read_to_string(root.join("index.yaml"))
        .unwrap()
        .replace("entries:\n", &format!("entries:\n{others}"));
    let other = format!(r#"{{"version": "2.0.0", "description": "{words}"}},"#).repeat(30_000);
    let json = format!(
        r#"{{"entries": {{"a": [{other} {{}}], "app": [{{"version": "1.0.0", "urls": ["../app-1.0.0.tgz"]}}]}}}}"#
    );
    assert!(yaml.len() > 60_000_000 && json.len() > 60_000_000);
    fs::create_dir(root.join("json")).unwrap();
    fs::write(root.join("index.yaml"), yaml).unwrap();
    fs::write(root.join("json/index.yaml"), json).unwrap();
    let client = Client::new();
    let server = Server::start(&client.authority, files(&root));
    run_child(&client, &[&server.host], &[]);
}
