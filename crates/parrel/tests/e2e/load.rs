//! What one resource's size, source or failure may cost the others.

use std::{
    fmt::Write,
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    fixtures::{archive, config_map},
    harness::{
        Ref, Test, assert_has, condition, describe, eventually, expect_eq, has_ended, is_exhaustive, message,
        web,
    },
    servers::{Authority, Repository, Server},
};

const AS_TENANTS: [&str; 2] = ["--allow-tenant-source", "127.0.0.1"];

/// In a namespace of its own, whose account has no rights.
async fn of_tenant(test: &Test, tenant: &str, name: &str, spec: Value) -> Ref {
    test.submit(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": tenant}})).await;
    let metadata = json!({"name": name, "namespace": tenant});
    test.submit(
        json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "Addon", "metadata": metadata, "spec": spec}),
    )
    .await
}

async fn let_edit(test: &Test, tenant: &str) {
    test.create(&format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: edit, namespace: {tenant}}},
          roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}},
          subjects: [{{kind: ServiceAccount, name: default, namespace: {tenant}}}]}}"
    ))
    .await;
}

/// The URL of an archive. Each `#` in a file's name or text counts up, once for each copy of it.
fn served(files: &[(&str, &str, usize)]) -> Value {
    let copies = files.iter().flat_map(|(name, text, copies)| {
        (0..*copies).map(move |number| [name, text].map(|it| it.replace('#', &number.to_string())))
    });
    let copies: Vec<_> = copies.collect();
    let bytes = archive(&copies.iter().map(|[name, text]| (&**name, &**text)).collect::<Vec<_>>());
    json!({"source": {"url": format!("{}/a.tgz", web::serve(move |_| Some(bytes.clone()).into()))}})
}

fn with_data(data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c#}}, x: {data}}}")
}

/// Each with the reason that it ends in, and a part of the message.
fn careless() -> Vec<(Value, &'static str, &'static str)> {
    let chart = |template: &str, copies| {
        let described = ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}", 1);
        served(&[described, ("app/templates/#.yaml", &with_data(template), copies)])
    };
    let dense = with_data(&format!("[{}]", "{a: 1},".repeat(185_000))).replace('#', "");
    let aliases = with_data(&format!("[&a [{}], {}]", "{a: 1},".repeat(200), "*a,".repeat(200)));
    let whole = "limit of 192 MiB of memory";
    vec![
        (json!({"source": {"inline": dense}}), "TooLarge", "limit of 32 MiB of memory for one object"),
        (
            json!({"source": {"inline": "{}"}, "values": {"a": vec![json!({"a": 1}); 160_000]}}),
            "TooLarge",
            whole,
        ),
        (
            json!({"source": {"inline": "{}"}, "ignore": vec![json!({"paths": ["a"]}); 60_000]}),
            "InvalidSpec",
            "64 KiB",
        ),
        (chart(r#"[{{ repeat 300000 "{a: 1}," }}]"#, 12), "TooLarge", "app/templates/"),
        (
            chart(r#"{{ repeat 4000000 "{\"a\":1}," | printf "[%s1]" | fromJsonArray | len }}"#, 1),
            "TooLarge",
            whole,
        ),
        (served(&[("app/#.yaml", &aliases, 20)]), "TooLarge", whole),
    ]
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn careless_tenants_get_a_status_within_the_memory_of_the_operators_pod() {
    const LIMIT: u32 = 512 << 10;
    let mut test = Test::alone(Options::default()).await.with_flags(&AS_TENANTS);
    test.restart().await;
    test.operator().limit_memory(u64::from(LIMIT) << 10);
    let (copies, crowd) = if is_exhaustive() { (5, 450) } else { (1, 20) };
    let long = json!({"source": {"inline": format!("{}\n# {}", config_map("a", ""), "a".repeat(1_300_000))}});
    let mut cases = vec![careless(); copies].concat();
    cases.extend(vec![(long, "Refused", "forbidden"); crowd]);
    let mut addons = Vec::new();
    for (number, (spec, reason, words)) in cases.into_iter().enumerate() {
        addons.push((
            of_tenant(&test, &format!("tenant{}", number % 50), &format!("a{number}"), spec).await,
            reason,
            words,
        ));
    }
    let modest = test.install(&config_map("modest", "")).await;
    for is_restarted in [false, true] {
        if is_restarted {
            test.restart().await;
            test.operator().limit_memory(u64::from(LIMIT) << 10);
        }
        let stalled =
            async || test.operator().metric("parrel_resources{kind=\"Addon\",phase=\"Stalled\"}").await;
        eventually(async || expect_eq(&usize::try_from(stalled().await).unwrap(), &addons.len())).await;
        let peak = test.operator().kibibytes("VmHWM");
        println!("the peak is {} MiB", peak >> 10);
        assert!(peak < LIMIT);
    }
    for (addon, reason, words) in &addons {
        let live = test.until(addon, has_ended).await;
        assert_eq!(condition(&live, "Ready")["reason"], *reason, "{}", message(&live));
        assert_has(&message(&live), &[words]);
    }
    test.ready(&modest).await;
}

#[tokio::test]
async fn a_long_spec_is_installed_changed_and_repaired_like_any_other() {
    let test = Test::start().await;
    let long = |value| format!("{}\n# {}", config_map("a", value), "a".repeat(100_000));
    test.install(&long("one")).await;
    let addon = test.install(&long("two")).await;
    test.edit(&test.at("ConfigMap", "a"), json!({"data": {"key": "by hand"}})).await;
    test.until(&test.at("ConfigMap", "a"), |it| it["data"]["key"] == "two").await;
    test.uninstall(&addon).await;
}

#[tokio::test]
async fn tenants_whose_server_never_answers_hold_up_nobody_else() {
    let test = Test::alone(Options::default()).await.with_flags(&AS_TENANTS).started().await;
    let (version, silent) = (Arc::new(AtomicU32::new(1)), TcpListener::bind("127.0.0.1:0").unwrap());
    let current = version.clone();
    let url = web::serve(move |_| Some(config_map("a", &format!("v{current:?}")).into_bytes()).into());
    let polled = json!({"interval": "1s", "source": {"url": format!("{url}/a.yaml")}});
    let addon = of_tenant(&test, "modest", "a", polled).await;
    let_edit(&test, "modest").await;
    test.ready(&addon).await;

    let mut stuck = Vec::new();
    for number in 0..50 {
        let source = json!({"url": format!("http://{}/{number}.yaml", silent.local_addr().unwrap())});
        stuck.push(
            of_tenant(
                &test,
                &format!("slow{}", number % 5),
                &format!("a{number}"),
                json!({"source": source}),
            )
            .await,
        );
    }
    for addon in &stuck {
        test.reason(addon, "Downloading").await;
    }
    version.store(2, SeqCst);
    test.until(&test.at_in("modest", "ConfigMap", "a"), |it| it["data"]["key"] == "v2").await;
    test.until(&addon, |it| it["status"]["revision"] == 2).await;
    test.ready(&addon).await;
}

#[tokio::test]
async fn a_commit_renders_only_the_add_ons_whose_files_it_touches() {
    for has_filters in ["true", "false"] {
        let (Some(repository), authority) = (Repository::new(), Authority::new()) else { return };
        repository.git(&["config", "uploadpack.allowFilter", has_filters]);
        repository.commit(&[
            ("plain/a.yaml", &config_map("plain", "1")),
            ("base/kustomization.yaml", "resources: [a.yaml]"),
            ("base/a.yaml", &config_map("built", "1")),
            ("built/kustomization.yaml", "resources: [../base]"),
            ("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
            ("chart/templates/a.yaml", &config_map("chart", "1")),
        ]);
        let (server, test, mut addons) =
            (Server::start(&authority, repository.backend()), Test::start().await, Vec::new());
        for path in ["plain", "built", "chart"] {
            let source = json!({"git": {"url": format!("{}/repo.git", server.url), "path": path}, "caBundle": authority.pem});
            let (metadata, spec) = (
                json!({"name": format!("{}-{path}", test.name)}),
                json!({"namespace": test.name, "interval": "1s", "source": source}),
            );
            let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": spec});
            addons.push(test.submit(addon).await);
            test.ready(addons.last().unwrap()).await;
        }
        // Gives how often a kind was asked for a plan until all are at the commit.
        let commit = async |file: &str, text: &str| {
            let before = test.operator().metric("parrel_plans").await;
            let id = repository.commit(&[(file, text)]);
            for addon in &addons {
                test.until(addon, |it| it["status"]["sourceRevision"] == id).await;
                test.ready(addon).await;
            }
            test.operator().metric("parrel_plans").await - before
        };
        // What the installs left to be planned again is over after this one.
        commit("README.md", "1").await;
        assert_eq!(commit("README.md", "2").await, 0);
        assert_eq!(commit("base/unused.yaml", "a: 1").await, 0);
        for (file, name) in
            [("plain/b.yaml", "added"), ("base/a.yaml", "built"), ("chart/templates/a.yaml", "chart")]
        {
            // A chart is first planned as it was before, and a plan may have to wait for its files.
            assert!((1..=3).contains(&commit(file, &config_map(name, "2")).await), "{file}");
            assert_eq!(test.get(&test.at("ConfigMap", name)).await["data"]["key"], "2");
        }
    }
}

#[tokio::test]
async fn a_refused_plan_is_tried_again_with_one_request() {
    let test = Test::alone(Options::default()).await.started().await;
    let mut manifests = String::new();
    for number in 0..20 {
        write!(manifests, "{}\n---\n", config_map(&format!("c{number}"), "")).unwrap();
    }
    let addon = of_tenant(&test, "tenant", "a", json!({"source": {"inline": manifests}})).await;
    test.stalled(&addon, "Refused").await;
    test.operator().idle().await;
    let (mark, plans) = (test.mark().await, test.operator().metric("parrel_plans").await);
    let tries = eventually(async || {
        let tries: Vec<_> =
            test.requests_since(mark).await.iter().filter(|it| it.verb != "watch").map(describe).collect();
        Some(tries).filter(|tries| tries.len() >= 2).ok_or("too few tries".into())
    })
    .await;
    assert!(tries.iter().all(|it| *it == tries[0]), "{tries:?}");
    assert_eq!(test.operator().metric("parrel_plans").await, plans);
    let_edit(&test, "tenant").await;
    test.ready(&addon).await;
}
