//! Files on a web server, and what all sources share: the cache and the access.

use std::{fs, thread};

use parrel_source::{Access, Credentials, Fault, Fetcher, GitRef, Location};

use crate::{
    client::{Client, asked, assert_error, basic, chart, commit, sha256, text},
    servers::{Authority, Message, PASSWORD, Server, behind_password, files},
};

#[test]
fn a_file_is_downloaded_again_only_when_it_has_changed() {
    let (client, root) = (Client::new(), tempfile::tempdir().unwrap());
    let server = Server::start(&client.authority, files(root.path()));
    let url = format!("{}/a.yaml", server.url);
    for (content, is_conditional) in [("a: 1", false), ("a: 1", true), ("a: 2", true)] {
        fs::write(root.path().join("a.yaml"), content).unwrap();
        let fetched = client.get(&Location::Url(format!("{url}?token={PASSWORD}")));
        assert_eq!(fetched.revision, format!("sha256:{}", sha256(content.as_bytes())));
        assert_eq!(text(&fetched, &url), content);
        assert_eq!(server.take_requests()[0].header("if-none-match").is_some(), is_conditional);
    }
}

#[test]
fn a_time_stands_in_for_an_etag() {
    const TIME: &str = "Thu, 01 Jan 2026 00:00:00 GMT";
    let client = Client::new();
    let server = Server::start(&client.authority, |request| match request.header("if-modified-since") {
        Some(TIME) => Message::response(304),
        _ => Message::ok("a: 1").with("last-modified", TIME),
    });
    let location = Location::Url(server.url.clone());
    assert_eq!(client.get(&location), client.get(&location));
    assert_eq!(server.take_requests()[1].header("if-modified-since"), Some(TIME));
}

#[test]
fn a_pinned_file_is_downloaded_once_and_again_if_the_cache_is_damaged() {
    let client = Client::new();
    let server = Server::start(&client.authority, |_| Message::ok("a: 1"));
    let (location, fetcher) =
        (Location::Url(format!("{}#sha256={}", server.url, sha256(b"a: 1"))), client.fetcher());
    thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| fetcher.fetch(&location, &client.access).unwrap())));
    });
    let first = client.get(&location);
    assert_eq!(asked(&server, "GET"), 1);
    fs::write(client.cache.path().join("sha256").join(sha256(b"a: 1")), "a: 2").unwrap();
    assert_eq!((client.get(&location), asked(&server, "GET")), (first, 1));
    client.fails(&Location::Url(format!("{}#sha256={}", server.url, sha256(b""))), Fault::Refused, "SHA-256");
}

#[test]
fn the_cache_serves_nobody_with_less_access() {
    let mut client = Client::with_password();
    let server = Server::start(&client.authority, behind_password(|_| Message::ok("a: 1")));
    let (location, full) =
        (Location::Url(format!("{}#sha256={}", server.url, sha256(b"a: 1"))), client.access.clone());
    client.get(&location);
    client.access.credentials = None;
    client.fails(&location, Fault::Refused, "401 Unauthorized; it wants credentials");
    client.access.credentials = Some(basic("wrong"));
    client.fails(&location, Fault::Refused, "401 Unauthorized; it does not accept the credentials");
    client.access = full.clone();
    client.allow_only(&[]);
    client.fails(&location, Fault::Refused, "loopback address");
    client.access = full;
    client.access.authorities = Some(Authority::new().pem.into_bytes());
    client.fails(&location, Fault::Unavailable, "certificate");
}

#[test]
fn a_bearer_token_and_a_password_in_the_url_are_sent() {
    let mut client = Client::new();
    let server = Server::start(&client.authority, |_| Message::ok(""));
    client.get(&Location::Url(format!("https://parrel:{PASSWORD}@{}", server.host)));
    client.access.credentials = Some(Credentials::Bearer("token\n".into()));
    client.get(&Location::Url(server.url.clone()));
    let requests = server.take_requests();
    assert!(requests[0].has_password() && requests[1].header("authorization") == Some("Bearer token"));
}

#[test]
fn a_password_goes_onward_only_within_its_origin() {
    let mut access = Client::with_password().access;
    access.public_key = Some(Vec::new());
    let onward = |access: &Access, to| access.onward(&chart("https://a.test/x", ""), &chart(to, ""));
    for (to, is_kept) in [
        ("https://A.test:443/y", true),
        ("oci://a.test/y", true),
        ("https://a.test:444/x", false),
        ("http://a.test/x", false),
        ("https://a.test@b.test/x", false),
    ] {
        let onward = onward(&access, to);
        assert_eq!((onward.credentials.is_some(), onward.public_key), (is_kept, None), "{to}");
        assert_eq!(onward.authorities, access.authorities);
    }
    assert!(!format!("{access:?}").contains(PASSWORD));
    access.credentials = Some(Credentials::DockerConfig(Vec::new()));
    assert_eq!(onward(&access, "oci://b.test/x").credentials, access.credentials);
}

#[test]
fn only_what_cannot_change_is_pinned() {
    let (hex, id) = ("a".repeat(64), "a".repeat(40));
    let pinned = [
        Location::Url(format!("https://a.test/a#sha256={hex}")),
        Location::Url(format!("oci://a.test/a:1@sha256:{hex}")),
        chart("", "v1.2.3-rc.1+b"),
        commit("", GitRef::Any(id.clone())),
    ];
    let loose = [
        Location::Url("oci://a.test/a:1.0.0".into()),
        chart("", "1.2"),
        chart("", "1.2.x"),
        chart("", "1.0.0 - 2.0.0"),
        commit("", GitRef::Branch(id)),
    ];
    assert!(pinned.iter().all(Location::is_pinned) && !loose.iter().any(Location::is_pinned));
}

#[test]
fn bad_input_is_invalid_before_anything_is_dialled() {
    let mut client = Client::new();
    let server = Server::start(&client.authority, |_| Message::ok(""));
    let (url, host) = (&server.url, &server.host);
    let git = |url: &str| Location::Git { url: url.into(), reference: GitRef::Head, has_submodules: false };
    for (location, words) in [
        (Location::Url(format!("oci://{host}")), "oci://host/repository"),
        (Location::Url(format!("oci://u:{PASSWORD}@{host}/a")), "credentials are given apart"),
        (Location::Url(format!("oci://{host}/a/../b")), "a repository and a tag must"),
        (Location::Url(format!("oci://{host}/a@sha256:1")), "64 hexadecimal digits"),
        (chart(url, "one"), "neither a version nor a range"),
        (
            Location::Chart { repo: url.clone(), name: "../a".into(), version: String::new() },
            "a chart's name",
        ),
        (git(&format!("git:{PASSWORD}@{host}:a.git")), "give a repository as"),
        (git("file:///a"), "give a repository as"),
        (commit(url, GitRef::Commit("abc123".into())), "all 40 digits"),
        (commit(url, GitRef::Branch("a\nb".into())), "not the name of a branch"),
    ] {
        assert_error(
            Fetcher::new(None, client.limits.clone()).fetch(&location, &client.access),
            Fault::Invalid,
            words,
        );
    }
    let (file, image) = (Location::Url(url.clone()), Location::Url(format!("oci://{host}/a")));
    client.access.public_key = Some(b"key".into());
    client.fails(&file, Fault::Invalid, "only oci://");
    client.fails(&image, Fault::Invalid, "the public key: it is not a PEM");
    client.access.credentials = Some(Credentials::DockerConfig(PASSWORD.into()));
    client.fails(&image, Fault::Invalid, "the Docker config: it is not JSON");
    client.access.authorities = Some(b"ca".into());
    client.fails(&image, Fault::Invalid, "the CA bundle");
    assert_eq!(server.connections(), 0);
}
