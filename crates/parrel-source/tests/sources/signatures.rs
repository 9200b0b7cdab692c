//! Signatures by the real cosign.

use base64::{Engine, prelude::BASE64_STANDARD};
use parrel_source::{Fault, Location};
use rcgen::{KeyPair, PKCS_ECDSA_P384_SHA384, PKCS_ED25519, SigningKey};
use rsa::{PrivateKey, pkcs8::EncodePrivateKey, rand_core::UnwrapErr};
use serde_json::json;

use crate::{
    client::Client,
    registry::{MANIFEST_TYPE, app, filled, push_artifact, push_blob},
    servers::{Message, Registry, Server, SignatureLayout},
};

const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";

/// The tag that cosign derives from a version's digest.
fn tag_of(registry: &Registry, version: &str) -> String {
    let request = Message::request("HEAD", &format!("/v2/charts/app/manifests/{version}"));
    registry
        .call(request.with("accept", MANIFEST_TYPE))
        .header("docker-content-digest")
        .unwrap()
        .replace(':', "-")
}

fn verifies(layout: SignatureLayout, suffix: &str, media_type: &str) {
    let mut client = Client::with_password();
    let Some(registry) = filled(&client, &["1.0.0", "2.0.0"]) else { return };
    let Some(key) = registry.sign("charts/app:1.0.0", layout) else { return };
    let (signed, unsigned) = (app(&registry.host, "1.0.0"), app(&registry.host, "2.0.0"));
    let unverified = [client.get(&signed), client.get(&unsigned)];

    client.access.public_key = Some(key);
    assert_eq!(client.get(&signed), unverified[0]);
    client.fails(&unsigned, Fault::Refused, "it has no cosign signature");

    let path = |version| format!("/v2/charts/app/manifests/{}{suffix}", tag_of(&registry, version));
    let body = registry.call(Message::request("GET", &path("1.0.0")).with("accept", media_type)).body;
    registry
        .call(Message { body, ..Message::request("PUT", &path("2.0.0")).with("content-type", media_type) });
    client.fails(&unsigned, Fault::Refused, "by the public key and for this digest");

    client.access.public_key = Some(KeyPair::generate().unwrap().public_key_pem().into_bytes());
    client.fails(&signed, Fault::Refused, "by the public key and for this digest");
}

#[test]
fn a_signature_tag_must_be_by_the_key_and_for_the_digest_whatever_is_cached() {
    verifies(SignatureLayout::Tag, ".sig", MANIFEST_TYPE);
}

#[test]
fn a_bundle_must_be_by_the_key_and_for_the_digest_whatever_is_cached() {
    verifies(SignatureLayout::Bundle, "", INDEX_TYPE);
}

#[test]
fn a_bundle_is_found_through_the_referrers_api() {
    let mut client = Client::with_password();
    let Some(registry) = filled(&client, &["1.0.0"]) else { return };
    let Some(key) = registry.sign("charts/app:1.0.0", SignatureLayout::Bundle) else { return };
    let forward = registry.forward();
    // This registry lacks the call, but the index under the tag is what it would answer.
    let front = Server::start(&client.authority, move |request| {
        let line = request.line.replace("/referrers/sha256:", "/manifests/sha256-");
        let is_by_tag = request.mentions("/manifests/sha256-");
        if is_by_tag { Message::response(404) } else { forward(&Message { line, ..request.clone() }) }
    });
    client.access.public_key = Some(key);
    assert_eq!(client.get(&app(&front.host, "")).revision, "1.0.0");
}

#[test]
fn every_kind_of_key_that_cosign_imports_is_taken_in_both_layouts() {
    let keys = [
        "-algorithm ed25519",
        "-algorithm EC -pkeyopt ec_paramgen_curve:P-384",
        "-algorithm EC -pkeyopt ec_paramgen_curve:P-521",
        "-algorithm RSA",
    ];
    let mut client = Client::with_password();
    let Some(registry) = filled(&client, &["1.0.0", "2.0.0"]) else { return };
    for key in keys {
        for (version, layout) in [("1.0.0", SignatureLayout::Tag), ("2.0.0", SignatureLayout::Bundle)] {
            let Some(public) = registry.sign_with(Some(key), &format!("charts/app:{version}"), layout) else {
                return;
            };
            client.access.public_key = Some(public);
            let fetched = client.fetcher().fetch(&app(&registry.host, version), &client.access);
            assert_eq!(fetched.map(|it| it.revision), Ok(version.into()), "{key}");
        }
    }
    client.access.public_key =
        Some(KeyPair::generate_for(&PKCS_ED25519).unwrap().public_key_pem().into_bytes());
    client.fails(&app(&registry.host, "2.0.0"), Fault::Refused, "by the public key and for this digest");
}

#[test]
fn other_kinds_of_key_are_taken() {
    let mut client = Client::with_password();
    let Some(registry) = Registry::start(&client.authority) else { return };
    let digest = push_artifact(&registry, "latest", &[push_blob(&registry, "application/yaml", b"a: 1")]);
    let payload = json!({"critical": {"image": {"docker-manifest-digest": digest}}}).to_string();
    let rsa = PrivateKey::new(&mut UnwrapErr(getrandom::SysRng), 2048).unwrap().to_pkcs8_der().unwrap();
    let keys = [
        KeyPair::generate_for(&PKCS_ED25519).unwrap(),
        KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384).unwrap(),
        KeyPair::try_from(rsa.as_bytes()).unwrap(),
    ];
    let layers = keys.each_ref().map(|key| {
        let mut layer =
            push_blob(&registry, "application/vnd.dev.cosign.simplesigning.v1+json", payload.as_bytes());
        let signature = BASE64_STANDARD.encode(key.sign(payload.as_bytes()).unwrap());
        layer["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
        layer
    });
    push_artifact(&registry, &format!("{}.sig", digest.replace(':', "-")), &layers);
    for key in keys {
        client.access.public_key = Some(key.public_key_pem().into_bytes());
        assert_eq!(
            client.get(&Location::Url(format!("oci://{}/charts/app", registry.host))).revision,
            digest
        );
    }
}
