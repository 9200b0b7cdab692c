//! Pushes come in, and word of failures goes out.

use std::{fmt::Write, process::Command, time::Duration};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Git, ready_at};
use crate::{
    fixtures::config_map,
    harness::{Operator, Ref, Test, assert_has, condition, eventually, run},
    servers::{Message, Server, Trouble},
};

/// By openssl.
fn signature(token: &str, body: &str) -> String {
    let printed = run(Command::new("openssl").args(["dgst", "-sha256", "-r", "-hmac", token]), body).unwrap();
    format!("sha256={}", &printed[..64])
}

async fn announce(operator: &Operator, (name, value): (&str, &str), body: &str) -> u16 {
    let mut stream = tokio::net::TcpStream::connect(operator.address_of("pushes")).await.unwrap();
    let (mut request, mut answer) = (String::new(), String::new());
    write!(request, "POST /push HTTP/1.0\r\n{name}: {value}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    answer[9..12].parse().unwrap()
}

async fn store(test: &Test, namespace: &str, name: &str, data: Value) {
    let metadata = json!({"name": name, "namespace": namespace});
    test.apply_as(
        "test",
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
    )
    .await;
}

#[tokio::test]
async fn a_signed_push_to_any_replica_wakes_all_who_use_the_repository() {
    let Some(git) = Git::start() else { return };
    let flags = ["--push-bind-address=127.0.0.1:0", "--leader-elect", "--name=pushed"];
    let mut test = Test::shared().await.with_flags(&flags);
    store(&test, &test.records_namespace(), "pushed-push", json!({"token": "sesame\n"})).await;
    test.restart().await;
    let flags = test.prepare().await;
    let standby = Operator::start_until("standing by", test.user.kubeconfig(), &flags, &[]).await;
    git.repository.commit(&[("a/a.yaml", &config_map("a", "0")), ("b/b.yaml", &config_map("b", "0"))]);
    let (a, b) = (git.addon(&test, "a", "a", json!({})), git.addon(&test, "b", "b", json!({})));
    let (a, b) = (test.submit(a).await, test.submit(b).await);
    test.ready(&a).await;
    test.ready(&b).await;

    let github = json!({"repository": {"clone_url": git.url.replace(".git", "")}}).to_string();
    let gitlab = json!({"project": {"git_ssh_url": "git@127.0.0.1:repo.git"}}).to_string();
    assert_eq!(
        announce(test.operator(), ("x-hub-signature-256", &signature("guess", &github)), &github).await,
        401
    );
    let pushes = [
        (test.operator(), "x-hub-signature-256", signature("sesame", &github), &*github),
        (&standby, "x-gitlab-token", "sesame".into(), &gitlab),
        (&standby, "x-signature", signature("sesame", ""), ""),
    ];
    for (operator, name, value, body) in pushes {
        let commit = git
            .repository
            .commit(&[("a/a.yaml", &config_map("a", name)), ("b/b.yaml", &config_map("b", name))]);
        let (mark, sent) = (test.mark().await, jiff::Timestamp::now());
        assert_eq!(announce(operator, (name, &value), body).await, 202);
        ready_at(&test, &a, &commit).await;
        ready_at(&test, &b, &commit).await;
        let first = test
            .requests_since(mark)
            .await
            .into_iter()
            .find(|it| it.is_write() && it.resource == "configmaps")
            .unwrap();
        println!(
            "{name}: the first write came after {:?}",
            Duration::try_from(sent.duration_until(first.received))
        );
    }
}

/// With the server that it posts to.
async fn notifier(test: &Test, git: &Git, [namespace, name, service, path]: [&str; 4]) -> (Ref, Server) {
    let server = Server::start(&git.authority, |it| {
        Message::ok(if it.mentions("/closed") { r#"{"ok": false, "error": "not_in_channel"}"# } else { "ok" })
    });
    let data =
        json!({"address": format!("{}{path}", server.url), "token": "s3same", "ca.crt": git.authority.pem});
    store(test, namespace, name, data).await;
    let (metadata, spec) = (
        json!({"name": name, "namespace": namespace}),
        json!({"type": service, "secretRef": {"name": name}, "resources": [{"kind": "ClusterAddon"}, {"name": "bad"}]}),
    );
    (test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "Notifier", "metadata": metadata, "spec": spec})).await, server)
}

/// Waits for the next request.
async fn next(server: &Server) -> (Message, Value) {
    let mut heard = eventually(async || {
        Some(server.take_requests()).filter(|it| !it.is_empty()).ok_or("no message".into())
    })
    .await;
    assert_eq!(heard.len(), 1, "{heard:?}");
    let request = heard.remove(0);
    let body = serde_json::from_slice(&request.body).unwrap();
    (request, body)
}

#[tokio::test]
async fn an_expired_token_is_not_green_and_each_receiver_hears_of_it_and_of_the_recovery() {
    let Some(git) = Git::start() else { return };
    let test = Test::shared().await.with_flags(&["--allow-tenant-source=127.0.0.1"]).started().await;
    let notifier = async |namespace: &str, name: &str, service, path| {
        notifier(&test, &git, [namespace, name, service, path]).await
    };
    let (tenants, of_tenant) = notifier(&test.name, "own", "generic-hmac", "/").await;
    assert_has(&test.stalled(&tenants, "Refused").await, &["cannot get resource"]);
    test.kubectl(&[
        "-n",
        &test.name,
        "create",
        "rolebinding",
        "a",
        "--clusterrole=cluster-admin",
        &format!("--serviceaccount={}:default", test.name),
    ]);
    let home = test.records_namespace();
    let mut servers = Vec::new();
    for (service, path) in [
        ("slack", "/T0/s3cret"),
        ("msteams", "/"),
        ("alertmanager", ""),
        ("generic-hmac", "/"),
        ("github", "/repo"),
        ("gitlab", "/repo.git"),
        ("slack", "/slow"),
        ("slack", "/closed"),
    ] {
        let (resource, server) = notifier(&home, &format!("n{}", servers.len()), service, path).await;
        test.ready(&resource).await;
        servers.push(server);
    }
    servers[6].spoil(Trouble::Slow, "/slow");
    test.ready(&tenants).await;
    let commit = git.repository.commit(&[("a.yaml", &config_map("a", "1"))]);
    let app = test.submit(git.addon(&test, "a", "", json!({}))).await;
    ready_at(&test, &app, &commit).await;

    let reconcile = || {
        run(
            &mut test.cli(&["reconcile", "clusteraddon", "-l", &format!("parrel.dev/shard={}", test.name)]),
            "",
        )
    };
    for (step, good) in [true, false, true].into_iter().enumerate() {
        // Only git hosts are told of the install.
        if step > 0 {
            *git.token.lock().unwrap() = (!good).then(|| "another".into());
            assert_eq!(
                reconcile().map_err(|it| it.contains("401")).map(drop),
                if good { Ok(()) } else { Err(true) }
            );
            assert_eq!(test.operator().metric("parrel_source_failing").await, i64::from(!good));
            assert_eq!(condition(&test.get(&app).await, "SourceReady")["status"] == "True", good);
            let slack = next(&servers[0]).await.1;
            assert_has(
                slack["text"].as_str().unwrap(),
                &[&app.name, if good { "recovered" } else { "failed" }, &commit[..12]],
            );
            assert_eq!(next(&servers[1]).await.1["attachments"][0]["content"]["type"], "AdaptiveCard");
            let (request, alerts) = next(&servers[2]).await;
            assert_eq!(
                (request.path(), alerts[0]["startsAt"] == alerts[0]["endsAt"]),
                ("/api/v2/alerts", good)
            );
            let (request, event) = next(&servers[3]).await;
            assert_eq!(
                request.header("x-signature"),
                Some(&*signature("s3same", str::from_utf8(&request.body).unwrap()))
            );
            assert_eq!(
                (&event["event"], request.header("authorization")),
                (&json!(if good { "Recovered" } else { "Failed" }), None)
            );
        }
        for (server, path, bad) in
            [(&servers[4], "/api/v3/repos/repo", "failure"), (&servers[5], "/api/v4/projects/repo", "failed")]
        {
            let (request, status) = next(server).await;
            assert_eq!(
                (request.path(), request.header("authorization")),
                (&*format!("{path}/statuses/{commit}"), Some("Bearer s3same"))
            );
            assert_eq!(status["state"], if good { "success" } else { bad });
        }
    }
    assert_has(&test.events(&app, "SourceFailing", 1).await[0], &["401"]);
    let silent = Ref::new("parrel.dev/v1alpha1", "Notifier", &home, "n7");
    let status = test.until(&silent, |it| condition(it, "Delivering")["status"] == "False").await["status"]
        .to_string();
    assert_has(&status, &["not_in_channel"]);
    assert!(!(status + &test.operator().log()).contains("/closed"));

    let source = json!({"source": {"inline": "a: ["}});
    test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "Addon", "metadata": {"name": "bad"}, "spec": source})).await;
    assert_eq!(next(&of_tenant).await.1["resource"]["name"], "bad");
}
