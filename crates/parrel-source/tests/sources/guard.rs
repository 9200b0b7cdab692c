//! Each way in which one server can send a client to another.

use parrel_source::{Fault, GitRef, Location};

use crate::{
    charts::indexed,
    client::{Client, chart, commit},
    registry::{app, filled, with_token_service},
    servers::{AUTH, Message, Repository, Server, behind_password, files},
};

/// `other` sees no connection until it is allowed. Gives whether it was then shown any credentials.
#[track_caller]
fn is_trusted_once_allowed(mut client: Client, home: &Server, other: &Server, location: &Location) -> bool {
    client.allow_only(&[&home.host]);
    client.fails(location, Fault::Refused, "loopback address, which the administrator has not allowed");
    assert_eq!((home.connections() > 0, other.connections()), (true, 0));
    client.allow_only(&["127.0.0.0/8"]);
    client.get(location);
    let requests = other.take_requests();
    assert!(!requests.is_empty());
    requests.iter().any(|request| request.header("authorization").is_some())
}

#[test]
fn no_spelling_of_a_denied_address_is_dialled() {
    let mut client = Client::new();
    let denied = Server::start(&client.authority, |_| Message::ok(""));
    let port = denied.host.rsplit(':').next().unwrap();
    client.allow_only(&["127.0.0.1:1"]);
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let (host, url) = (format!("{host}:{port}"), format!("https://{host}:{port}"));
        for location in
            [Location::Url(url.clone()), chart(&url, ""), app(&host, ""), commit(&url, GitRef::Head)]
        {
            client.fails(&location, Fault::Refused, "loopback address");
        }
    }
    assert_eq!(denied.connections(), 0);
    client.allow_only(&[&denied.host]);
    client.get(&Location::Url(format!("https://localhost:{port}")));
}

#[test]
fn a_redirect_is_guarded_and_carries_no_password() {
    let client = Client::with_password();
    let other = Server::start(&client.authority, |_| Message::ok(""));
    let url = other.url.clone();
    let home = Server::start(&client.authority, behind_password(move |_| Message::redirect(&url)));
    assert!(!is_trusted_once_allowed(client, &home, &other, &Location::Url(home.url.clone())));
}

#[test]
fn an_index_entry_is_guarded_and_carries_no_password() {
    let Some(charts) = indexed(&["1.0.0"]) else { return };
    let client = Client::with_password();
    let other = Server::start(&client.authority, files(&charts.directory()));
    let home = Server::start(&client.authority, behind_password(files(&charts.directory())));
    charts.index(&["--url", &other.url]);
    assert!(!is_trusted_once_allowed(client, &home, &other, &chart(&home.url, "")));
}

#[test]
fn a_token_realm_is_guarded_and_must_be_https() {
    let client = Client::with_password();
    let Some(registry) = filled(&client, &["1.0.0"]) else { return };
    let other = Server::start(&client.authority, |_| Message::ok(r#"{"token": "granted"}"#));
    let plain = with_token_service(&client, &registry, &format!("http://{}", other.host));
    client.fails(&app(&plain.host, ""), Fault::Refused, "which is not HTTPS");
    let home = with_token_service(&client, &registry, &other.url);
    assert!(is_trusted_once_allowed(client, &home, &other, &app(&home.host, "")));
}

#[test]
fn a_blob_redirect_is_guarded_and_carries_no_password() {
    let client = Client::with_password();
    let Some(registry) = filled(&client, &["1.0.0"]) else { return };
    let (forward, store) = (registry.forward(), registry.forward());
    let other = Server::start(&client.authority, move |request| {
        store(&request.clone().with("authorization", &format!("Basic {AUTH}")))
    });
    let url = other.url.clone();
    let home = Server::start(&client.authority, move |request| {
        let elsewhere = Message::redirect(&format!("{url}{}", request.target()));
        if request.mentions("/blobs/") { elsewhere } else { forward(request) }
    });
    assert!(!is_trusted_once_allowed(client, &home, &other, &app(&home.host, "")));
}

#[test]
fn a_challenge_from_a_host_that_was_redirected_to_is_not_answered() {
    let client = Client::with_password();
    let realm = Server::start(&client.authority, |_| Message::ok(""));
    let challenge =
        Message::response(401).with("www-authenticate", &format!("Bearer realm=\"{}\"", realm.url));
    let other = Server::start(&client.authority, move |_| challenge.clone());
    let url = other.url.clone();
    let home = Server::start(&client.authority, move |_| Message::redirect(&url));
    client.fails(&app(&home.host, ""), Fault::Refused, "401");
    assert_eq!(realm.connections(), 0);
}

#[test]
fn a_git_redirect_is_guarded_and_carries_no_password() {
    let Some(repository) = Repository::new() else { return };
    repository.commit(&[]);
    let client = Client::with_password();
    let other = Server::start(&client.authority, repository.backend());
    let url = other.url.clone();
    let home = Server::start(&client.authority, move |request| {
        Message::redirect(&format!("{url}{}", request.target()))
    });
    assert!(!is_trusted_once_allowed(client, &home, &other, &commit(&home.url, GitRef::Head)));
}
