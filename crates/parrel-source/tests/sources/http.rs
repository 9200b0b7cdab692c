//! What HTTP lets a server do: ask for a wait, encode a body, redirect, and say that nothing changed.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::{Duration, Instant},
};

use parrel_source::{Fault, Location};

use crate::{
    archives::{entry, gzip},
    client::{Client, asked, chart, sha256},
    servers::{Message, PASSWORD, Server, USERNAME, behind_password},
};

const NEW_YEAR: &str = "Thu, 01 Jan 2026 00:00:00 GMT";

fn bytes(client: &Client, url: &str) -> Vec<u8> {
    client.get(&Location::Url(url.into())).content.packed().unwrap().unwrap()
}

#[test]
fn a_short_wait_is_kept_and_a_long_one_named() {
    let (client, count) = (Client::new(), AtomicUsize::new(0));
    let server = Server::start(&client.authority, move |request| {
        let busy =
            |status, until| Message::response(status).with("date", NEW_YEAR).with("retry-after", until);
        match request.path() {
            "/date" => busy(429, "Thu, 01 Jan 2026 01:00:00 GMT"),
            "/forbidden" => busy(403, "3600"),
            _ if count.fetch_add(1, SeqCst) == 0 => busy(503, "Thu, 01 Jan 2026 00:00:01 GMT"),
            _ => Message::ok("a: 1"),
        }
    });
    for path in ["date", "forbidden"] {
        client.fails(&Location::Url(format!("{}/{path}", server.url)), Fault::Unavailable, "a wait of 3600s");
        assert_eq!(asked(&server, ""), 1);
    }
    let start = Instant::now();
    assert_eq!(bytes(&client, &server.url), b"a: 1");
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn an_encoding_is_undone_unless_it_is_the_archive_s_own() {
    let (mut client, archive) = (Client::new(), gzip(&entry("a.yaml", "a: 1")));
    client.limits.bytes = 10_000;
    let stored = archive.clone();
    let server = Server::start(&client.authority, move |request| {
        let (encoding, body) = match request.path() {
            "/text" => ("gzip", gzip(b"a: 1")),
            "/mislabelled" => ("utf-8", b"a: 1".into()),
            "/once" => ("x-gzip", stored.clone()),
            "/twice" => ("GZIP", gzip(&stored)),
            "/bomb" => ("gzip", gzip(&vec![b'a'; 20_000])),
            _ => ("br", b"?".into()),
        };
        Message::ok(body).with("content-encoding", encoding)
    });
    for (path, file) in
        [("text", &b"a: 1"[..]), ("mislabelled", b"a: 1"), ("once", &archive), ("twice", &archive)]
    {
        for pin in [String::new(), format!("#sha256={}", sha256(file))] {
            assert_eq!(bytes(&client, &format!("{}/{path}{pin}", server.url)), file, "{path}");
        }
    }
    assert_eq!(server.take_requests()[0].header("accept-encoding"), Some("identity"));
    for (path, words) in [("bomb", "larger than the limit"), ("other", "the encoding br")] {
        client.fails(&Location::Url(format!("{}/{path}", server.url)), Fault::Refused, words);
    }
}

#[test]
fn a_copy_is_not_confirmed_by_another_file() {
    for (name, condition) in [("etag", "if-none-match"), ("last-modified", "if-modified-since")] {
        let (client, count) = (Client::new(), AtomicUsize::new(0));
        let server = Server::start(&client.authority, move |request| match request.path() {
            "/latest" => Message::redirect(if count.fetch_add(1, SeqCst) == 0 { "/v2" } else { "/v1" }),
            _ if request.header(condition).is_some() => Message::response(304),
            path => Message::ok(path).with(name, NEW_YEAR),
        });
        let poll = || (bytes(&client, &format!("{}/latest", server.url)), asked(&server, "/latest"));
        assert_eq!([poll(), poll(), poll()], [(b"/v2".into(), 1), (b"/v1".into(), 2), (b"/v1".into(), 1)]);
    }
}

#[test]
fn a_file_that_is_put_back_with_its_old_time_is_seen() {
    let (client, count) = (Client::new(), AtomicUsize::new(0));
    let server = Server::start(&client.authority, move |request| match count.fetch_add(1, SeqCst) {
        0 => Message::ok("new").with("last-modified", "Fri, 02 Jan 2026 00:00:00 GMT"),
        _ if request.header("if-modified-since").is_some() => {
            Message::response(304).with("last-modified", NEW_YEAR)
        }
        _ => Message::ok("old").with("last-modified", NEW_YEAR),
    });
    assert_eq!([bytes(&client, &server.url), bytes(&client, &server.url)], [b"new", b"old"]);
}

#[test]
fn a_login_in_the_url_follows_absolute_links_within_its_origin_only() {
    let client = Client::new();
    let other = Server::start(&client.authority, |_| Message::ok(gzip(b"")));
    let elsewhere = other.url.clone();
    let answer = move |request: &Message| {
        let home = format!("https://{}", request.header("host").unwrap());
        match request.path() {
            "/index.yaml" => Message::redirect(&format!("{home}/d\u{e9}plac\u{e9}")),
            "/d%C3%A9plac%C3%A9" => {
                Message::ok(format!("entries:\n  app:\n  - {{version: 1.0.0, urls: ['{home}/a']}}"))
            }
            _ => Message::redirect(&elsewhere),
        }
    };
    let server = Server::start(&client.authority, behind_password(answer));
    assert_eq!(
        client.get(&chart(&format!("https://{USERNAME}:{PASSWORD}@{}", server.host), "")).revision,
        "1.0.0"
    );
    assert_eq!(other.take_requests()[0].header("authorization"), None);
}
