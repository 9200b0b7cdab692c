//! What real hosts do that a plain server does not.

use base64::{Engine, prelude::BASE64_STANDARD};
use parrel_source::{Address, Credentials, Fault, GitRef, Location};

use crate::{
    client::{Client, assert_error, chart, commit, sha256, text},
    servers::{Authority, Charts, Message, PASSWORD, Repository, Server, files},
};

#[test]
fn a_server_may_be_its_own_authority_if_that_very_certificate_is_trusted() {
    let (mut client, own) = (Client::new(), Authority::self_signed());
    let server = Server::start(&own, |_| Message::ok("a: 1"));
    let location = Location::Url(format!("{}/a.yaml", server.url));
    client.access.authorities = Some(Authority::self_signed().pem.into());
    client.fails(&location, Fault::Unavailable, "the server's certificate is not from a trusted authority");
    client.access.authorities = Some(own.pem.into());
    assert_eq!(client.get(&location).content.files().unwrap()[0].bytes, b"a: 1");
}

#[test]
fn a_token_reaches_git_as_a_password_or_else_as_a_bearer_token() {
    let Some(repository) = Repository::new() else { return };
    repository.commit(&[("a.yaml", "a: 1")]);
    let as_password = format!("Basic {}", BASE64_STANDARD.encode(format!("oauth2:{PASSWORD}")));
    for (wanted, refusals) in [(as_password, 0), (format!("Bearer {PASSWORD}"), 1)] {
        let (mut client, backend, taken) = (Client::new(), repository.backend(), wanted.clone());
        let server = Server::start(&client.authority, move |request| {
            if request.header("authorization") == Some(&taken) {
                backend(request)
            } else {
                Message::response(401)
            }
        });
        let location = commit(&server.url, GitRef::Head);
        client.access.credentials = Some(Credentials::Token(PASSWORD.into()));
        assert_eq!(text(&client.get(&location), "a.yaml"), "a: 1");
        let requests = server.take_requests();
        assert_eq!(
            requests.iter().filter(|it| it.header("authorization") != Some(&wanted)).count(),
            refusals
        );
        client.access.credentials = Some(Credentials::Token("lapsed".into()));
        client.fails(&location, Fault::Refused, "does not accept the credentials");
    }
}

#[test]
fn a_stale_index_is_blamed_and_the_way_round_it_works() {
    let (Some(charts), client) = (Charts::new(), Client::new()) else { return };
    charts.add("app", "1.0.0", &[]);
    charts.index(&[]);
    let again = std::fs::read(charts.add("app", "1.0.0", &[("values.yaml", "a: 1")])).unwrap();
    let server = Server::start(&client.authority, files(&charts.directory()));
    let pinned = format!("{}/app-1.0.0.tgz#sha256={}", server.url, sha256(&again));
    for words in
        ["index.yaml: app 1.0.0 is listed with", "the index is out of date", "helm repo index", &pinned]
    {
        client.fails(&chart(&server.url, "1.0.0"), Fault::Refused, words);
    }
    assert_eq!(client.get(&Location::Url(pinned)).content.packed().unwrap(), Some(again));
}

#[test]
fn a_release_is_not_asked_for_again_while_its_server_wants_a_pause() {
    let client = Client::new();
    let server = Server::start(&client.authority, |_| Message::response(429).with("retry-after", "3600"));
    let (fetcher, address) = (client.fetcher(), Address::parse(&format!("{}/a.yaml", server.url)).unwrap());
    for _ in 0..3 {
        assert_error(
            fetcher.download(&address, &client.access, |_| Ok::<_, ()>(())),
            Fault::Unavailable,
            "3600s",
        );
    }
    assert_eq!(server.take_requests().len(), 1);
}
