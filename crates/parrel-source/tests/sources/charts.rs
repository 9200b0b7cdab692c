//! Helm repositories, indexed by the real helm.

use std::{fs, thread};

use parrel_source::{Fault, Location};

use crate::{
    archives::gzip,
    client::{Client, asked, basic, chart, docker_config, each_trouble, text},
    servers::{AUTH, Charts, Message, PASSWORD, Registry, Server, Trouble, behind_password, files},
};

pub fn indexed(versions: &[&str]) -> Option<Charts> {
    let charts = Charts::new()?;
    for version in versions {
        charts.add("app", version, &[]);
    }
    charts.index(&[]);
    Some(charts)
}

#[test]
fn versions_and_ranges_resolve_in_yaml_and_json() {
    let Some(charts) = indexed(&["1.2.0", "1.10.0", "2.0.0+b1", "3.0.0-rc.1"]) else { return };
    charts.add("apple", "9.0.0", &[]);
    for is_json in [false, true] {
        let client = Client::with_password();
        let server = Server::start(&client.authority, behind_password(files(&charts.directory())));
        charts.index(&if is_json { vec!["--json", "--url", &server.url] } else { vec![] });
        for (wanted, found) in [
            ("", "2.0.0+b1"),
            ("1.x", "1.10.0"),
            ("1.2", "1.2.0"),
            ("v1.2.0", "1.2.0"),
            (">2.1.0-0", "3.0.0-rc.1"),
        ] {
            let fetched = client.get(&chart(&server.url, wanted));
            assert_eq!(fetched.revision, found);
            assert!(text(&fetched, "app/Chart.yaml").contains(found));
        }
        client.fails(
            &chart(&server.url, "4.x"),
            Fault::Missing,
            "no version matches; the newest is 3.0.0-rc.1",
        );
        let absent = Location::Chart { repo: server.url.clone(), name: "ap".into(), version: String::new() };
        client.fails(&absent, Fault::Missing, "no such chart");
        client.fails(&chart(&format!("{}/a/", server.url), ""), Fault::Missing, "/a/index.yaml");
    }
}

#[test]
fn a_poll_costs_one_conditional_request_and_a_pinned_chart_none() {
    let Some(charts) = indexed(&["1.0.0"]) else { return };
    let client = Client::new();
    let server = Server::start(&client.authority, files(&charts.directory()));
    let (range, exact, fetcher) = (chart(&server.url, "1.x"), chart(&server.url, "1.0.0"), client.fetcher());
    thread::scope(|scope| {
        for location in [&range, &exact, &range, &exact] {
            scope.spawn(|| fetcher.fetch(location, &client.access).unwrap());
        }
    });
    assert_eq!(asked(&server, ".tgz"), 1);
    assert_eq!(client.get(&range), client.get(&exact));
    let requests = server.take_requests();
    assert!(requests.len() == 1 && requests[0].header("if-none-match").is_some(), "{requests:?}");
    charts.add("app", "1.1.0", &[]);
    charts.index(&[]);
    assert_eq!(client.get(&range).revision, "1.1.0");
}

fn troubled(trouble: Trouble) {
    let Some(charts) = indexed(&["1.0.0"]) else { return };
    for part in
        [".tgz", "index.yaml"].into_iter().filter(|part| *part == ".tgz" || trouble != Trouble::Corrupt)
    {
        let client = Client::new();
        let server = Server::start(&client.authority, files(&charts.directory()));
        client.survives(&server, trouble, part, &chart(&server.url, "1.0.0"));
    }
}

each_trouble!(troubled);

#[test]
fn an_index_may_name_a_chart_in_a_registry() {
    let mut client = Client::new();
    let (Some(charts), Some(registry)) = (indexed(&["1.0.0"]), Registry::start(&client.authority)) else {
        return;
    };
    charts.push(&charts.directory().join("app-1.0.0.tgz"), &registry);
    let index = fs::read_to_string(charts.directory().join("index.yaml")).unwrap();
    let index = index.replace("app-1.0.0.tgz", &format!("oci://{}/charts/app:1.0.0", registry.host));
    let server = Server::start(&client.authority, move |_| Message::ok(gzip(index.as_bytes())));
    client.access.credentials = Some(basic(PASSWORD));
    client.fails(&chart(&server.url, ""), Fault::Refused, "it wants credentials");
    let entry = serde_json::json!({"auth": AUTH});
    client.access.credentials = Some(docker_config(&registry.host, &entry));
    assert!(text(&client.get(&chart(&server.url, "")), "app/Chart.yaml").contains("1.0.0"));
}

#[test]
fn a_page_that_stands_in_for_an_index_or_a_chart_is_refused() {
    let client = Client::new();
    let server = Server::start(&client.authority, |request| match request.path() {
        "/index.yaml" => {
            Message::ok("entries:\n  app:\n  - {version: 1.0.0, urls: [a.tgz]}\n  - version: 2.0.0")
        }
        _ => Message::ok("<html>"),
    });
    client.fails(&chart(&server.url, "1.0.0"), Fault::Refused, "app 1.0.0 is not a gzip archive");
    client.fails(&chart(&server.url, "2.0.0"), Fault::Refused, "app 2.0.0 has no URL");
    client.fails(
        &chart(&format!("{}/a", server.url), ""),
        Fault::Refused,
        "not the index of a Helm repository",
    );
}

#[test]
fn an_index_without_end_is_cut_off() {
    let mut client = Client::new();
    client.limits.index_bytes = 6 << 20;
    let server = Server::start(&client.authority, |request| match request.path() {
        "/lines/index.yaml" => Message::ok(format!("# {}\n", "x".repeat(10_000))),
        "/line/index.yaml" => Message::ok("x".repeat(10_000)),
        "/json/index.yaml" => Message::ok(format!("{{\"{}", "x".repeat(5 << 20))),
        _ => Message::ok(gzip(format!("# {}\n", "x".repeat(1 << 20)).as_bytes()).repeat(100)),
    });
    server.spoil(Trouble::Endless, "/line");
    for (path, words) in [
        ("lines", "larger than the limit of 6 MiB"),
        ("gzip", "larger than the limit of 6 MiB"),
        ("line", "a line or an entry in it is longer"),
        ("json", "a line or an entry in it is longer"),
    ] {
        client.fails(&chart(&format!("{}/{path}", server.url), ""), Fault::Refused, words);
    }
}
