//! The real registry, filled by the real helm.

use parrel_source::{Credentials, Fault, Location};
use serde_json::{Value, json};

use crate::{
    archives::{entry, gzip},
    client::{Client, asked, basic, chart, docker_config, each_trouble, sha256, text},
    servers::{
        AUTH, Authority, Charts, Message, PASSWORD, Registry, Server, Trouble, USERNAME, behind_password,
    },
};

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub fn filled(client: &Client, versions: &[&str]) -> Option<Registry> {
    let (charts, registry) = (Charts::new()?, Registry::start(&client.authority)?);
    for version in versions {
        charts.push(&charts.add("app", version, &[]), &registry);
    }
    Some(registry)
}

pub fn app(host: &str, version: &str) -> Location {
    chart(&format!("oci://{host}/charts"), version)
}

/// Gives its descriptor.
pub fn push_blob(registry: &Registry, media_type: &str, bytes: &[u8]) -> Value {
    let digest = format!("sha256:{}", sha256(bytes));
    let upload = registry.call(Message::request("POST", "/v2/charts/app/blobs/uploads/"));
    let (_, path) = upload.header("location").unwrap().split_once(&registry.host).unwrap();
    registry
        .call(Message { body: bytes.into(), ..Message::request("PUT", &format!("{path}&digest={digest}")) });
    json!({"mediaType": media_type, "digest": digest, "size": bytes.len()})
}

/// Gives its digest.
pub fn push_artifact(registry: &Registry, tag: &str, layers: &[Value]) -> String {
    let config = push_blob(registry, "application/vnd.cncf.flux.config.v1+json", b"{}");
    let manifest =
        json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": layers});
    let request = Message::request("PUT", &format!("/v2/charts/app/manifests/{tag}"));
    let request =
        Message { body: manifest.to_string().into(), ..request.with("content-type", MANIFEST_TYPE) };
    registry.call(request).header("docker-content-digest").unwrap().into()
}

/// A registry that wants the token `granted` from `realm`.
pub fn with_token_service(client: &Client, registry: &Registry, realm: &str) -> Server {
    let (forward, challenge) = (registry.forward(), format!("Bearer realm=\"{realm}\",service=\"test\""));
    Server::start(&client.authority, move |request| match request.header("authorization") {
        Some("Bearer granted") => forward(&request.clone().with("authorization", &format!("Basic {AUTH}"))),
        _ => Message::response(401).with("www-authenticate", &challenge),
    })
}

#[test]
fn charts_resolve_by_version_range_tag_and_digest() {
    let client = Client::with_password();
    let Some(registry) = filled(&client, &["1.2.0", "1.10.0+b1", "2.0.0-rc.1"]) else { return };
    for (wanted, found) in
        [("", "1.10.0+b1"), ("~1.2", "1.2.0"), ("1.10.0+b1", "1.10.0+b1"), ("v1.2.0", "1.2.0")]
    {
        let fetched = client.get(&app(&registry.host, wanted));
        assert_eq!(fetched.revision, found);
        assert!(text(&fetched, "app/Chart.yaml").contains(found));
    }
    let url = |rest: &str| Location::Url(format!("oci://{}/charts/{rest}", registry.host));
    let tagged = client.get(&url("app:1.2.0"));
    let pinned = client.get(&url(&format!("app:2.0.0-rc.1@{}", tagged.revision)));
    assert_eq!(pinned.content.files(), tagged.content.files());
    client.fails(&app(&registry.host, "3.0.0"), Fault::Missing, "no version matches");
    client.fails(&url("absent"), Fault::Missing, "/charts/absent/manifests/latest: the server answered 404");
}

#[test]
fn a_poll_asks_only_for_the_digest_and_sees_a_tag_move() {
    let client = Client::with_password();
    let Some(registry) = Registry::start(&client.authority) else { return };
    let front = Server::start(&client.authority, registry.forward());
    let url = |rest: &str| Location::Url(format!("oci://{}/charts/app{rest}", front.host));
    let notes = push_blob(&registry, "text/plain", b"notes");
    let flux = push_blob(
        &registry,
        "application/vnd.cncf.flux.content.v1.tar+gzip",
        &gzip(&entry("a.yaml", "a: 1")),
    );
    let digest = push_artifact(&registry, "latest", &[notes.clone(), flux]);
    let pinned = url(&format!("@{digest}"));
    assert_eq!((client.get(&url("")).revision, asked(&front, "/blobs/")), (digest, 1));
    assert_eq!((text(&client.get(&url("")), "a.yaml").as_str(), asked(&front, "GET")), ("a: 1", 0));
    assert_eq!((text(&client.get(&pinned), "a.yaml").as_str(), asked(&front, "")), ("a: 1", 0));

    push_artifact(&registry, "latest", &[push_blob(&registry, "application/yaml", b"a: 2")]);
    assert_eq!(client.get(&url("")).content.files().unwrap()[0].bytes, b"a: 2");
    push_artifact(&registry, "latest", &[notes.clone(), notes]);
    client.fails(&url(""), Fault::Invalid, "it has 2 layers");
}

#[test]
fn tags_are_read_page_by_page() {
    let client = Client::with_password();
    let Some(registry) = filled(&client, &["1.1.0"]) else { return };
    let forward = registry.forward();
    let front = Server::start(&client.authority, move |request| match request.target() {
        "/v2/charts/app/tags/list" => Message::ok(r#"{"tags": ["1.0.0", "20260101", "latest"]}"#)
            .with("link", "</v2/charts/app/tags/list?last=1.0.0>; rel=\"next\""),
        _ => forward(request),
    });
    assert_eq!(client.get(&app(&front.host, "")).revision, "1.1.0");
}

fn troubled(trouble: Trouble) {
    for part in ["/blobs/", "/manifests/sha256"] {
        let client = Client::with_password();
        let Some(registry) = filled(&client, &["1.0.0"]) else { return };
        let front = Server::start(&client.authority, registry.forward());
        client.survives(&front, trouble, part, &app(&front.host, "1.0.0"));
    }
}

each_trouble!(troubled);

#[test]
fn a_chart_cached_with_a_password_is_not_served_without_it() {
    let mut client = Client::with_password();
    let Some(registry) = filled(&client, &["1.0.0"]) else { return };
    let digest = client.get(&Location::Url(format!("oci://{}/charts/app:1.0.0", registry.host))).revision;
    let pinned =
        [app(&registry.host, "1.0.0"), Location::Url(format!("oci://{}/charts/app@{digest}", registry.host))];
    for location in &pinned {
        client.access.credentials = Some(basic(PASSWORD));
        client.get(location);
        client.access.credentials = None;
        client.fails(location, Fault::Refused, "401 Unauthorized; it wants credentials");
    }
}

#[test]
fn a_rotated_docker_config_is_used_at_once() {
    let mut client = Client::new();
    let Some(registry) = filled(&client, &["1.0.0"]) else { return };
    let (location, fetcher) = (app(&registry.host, "1.x"), client.fetcher());
    let refusal = Err("it does not accept the credentials".to_string());
    for (password, outcome) in [("old", &refusal), (PASSWORD, &Ok("1.0.0".to_string())), ("lapsed", &refusal)]
    {
        let entry = json!({"username": USERNAME, "password": password});
        client.access.credentials = Some(docker_config(&registry.host, &entry));
        let found = fetcher.fetch(&location, &client.access);
        let hint = |error: parrel_source::Error| error.to_string().rsplit("; ").next().unwrap().to_string();
        assert_eq!(&found.map(|found| found.revision).map_err(hint), outcome);
    }
}

#[test]
fn bearer_challenges_are_answered_with_every_kind_of_login() {
    let mut client = Client::new();
    let Some(registry) = filled(&client, &["1.0.0"]) else { return };
    let tokens = Server::start(&client.authority, |request| {
        let is_known =
            request.has_password() || request.mentions("refresh_token=kept") || request.mentions("/open");
        if is_known && request.mentions("service=test&scope=repository%3Acharts%2Fapp%3Apull") {
            Message::ok(r#"{"access_token": "granted"}"#)
        } else {
            Message::response(401)
        }
    });
    let open = with_token_service(&client, &registry, &format!("{}/open", tokens.url));
    assert_eq!(client.get(&app(&open.host, "")).revision, "1.0.0");
    assert_eq!(asked(&tokens, ""), 1);
    let front = with_token_service(&client, &registry, &tokens.url);
    for credentials in [
        docker_config(&front.host, &json!({"auth": AUTH})),
        docker_config(&front.host, &json!({"identitytoken": "kept"})),
        Credentials::Bearer("granted".into()),
    ] {
        client.access.credentials = Some(credentials);
        assert_eq!(client.get(&app(&front.host, "")).revision, "1.0.0");
    }
    for credentials in [basic("lapsed"), Credentials::Bearer("lapsed".into())] {
        client.access.credentials = Some(credentials);
        client.fails(&app(&front.host, ""), Fault::Refused, "401 Unauthorized; it does not accept");
    }
}

#[test]
fn a_private_ca_serves_manifests_tokens_and_blobs() {
    let mut client = Client::with_password();
    let Some(registry) = filled(&client, &["1.0.0"]) else { return };
    let tokens =
        Server::start(&client.authority, behind_password(|_| Message::ok(r#"{"token": "granted"}"#)));
    let front = with_token_service(&client, &registry, &tokens.url);
    assert_eq!((client.get(&app(&front.host, "")).revision.as_str(), asked(&front, "/blobs/")), ("1.0.0", 1));
    client.access.authorities = Some(Authority::new().pem.into_bytes());
    client.fails(&app(&front.host, ""), Fault::Unavailable, "certificate");
}
