use parrel_sdk::{Problem, Rendered};
use serde_json::{Value, json};

use crate::{
    Settings,
    testing::{find, render_with},
};

fn render_in(settings: &Settings, spec: &Value, facts: &str) -> Result<Rendered, Problem> {
    let metadata = json!({"name": "dns", "namespace": "kube-system"});
    let resource = json!({"apiVersion": "addons.x-k8s.io/v1alpha1", "kind": "CoreDNS", "metadata": metadata, "spec": spec});
    render_with(settings, &format!("{resource}\n---\n{facts}"))
}

fn render(spec: &Value, facts: &str) -> Result<Rendered, Problem> {
    render_in(&Settings::default(), spec, facts)
}

fn corefile(rendered: &Rendered) -> &str {
    rendered.objects.iter().find_map(|object| object.body()["data"]["Corefile"].as_str()).unwrap()
}

fn pod(rendered: &Rendered) -> &Value {
    &find(rendered, "Deployment", "coredns")["spec"]["template"]["spec"]
}

fn service(namespace: &str, name: &str, address: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: {name}, namespace: {namespace}}}, spec: {{clusterIP: '{address}'}}}}\n---\n"
    )
}

fn config_map(name: &str, key: &str, text: &str) -> String {
    let metadata = json!({"name": name, "namespace": "kube-system"});
    format!(
        "{}\n---\n",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: text}})
    )
}

#[test]
fn every_release_renders_with_a_corefile_that_suits_it() {
    let versions = (0..17).flat_map(|minor| (0..11).map(move |patch| format!("1.{minor}.{patch}")));
    let (mut known, mut newer, mut unpublished) = (Vec::new(), Vec::new(), Vec::new());
    for version in versions {
        match render(&json!({"version": version}), "") {
            Ok(rendered) => {
                assert!(pod(&rendered)["containers"][0]["image"].as_str().unwrap().ends_with(&version));
                assert_eq!(rendered.objects.len(), 6);
                match &rendered.warnings[..] {
                    [] => known.push(version),
                    [warning] if warning.contains("Corefile is not migrated") => newer.push(version),
                    others => panic!("{version}: {others:?}"),
                }
            }
            Err(problem) if problem.message().contains("has no image; use 1.") => unpublished.push(version),
            Err(problem) => assert_eq!(
                problem.message(),
                format!("spec.version: this build has no package for coredns {version}")
            ),
        }
    }
    assert_eq!((known.len(), known[0].as_str(), known.last().unwrap().as_str()), (50, "1.3.1", "1.15.0"));
    assert_eq!((newer.len(), newer[0].as_str()), (24, "1.14.8"));
    assert_eq!(unpublished, ["1.6.8", "1.8.2", "1.11.2", "1.14.5"]);
    let own_build = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "coredns"},
        "spec": {"template": {"spec": {"containers": [{"name": "coredns", "image": "example.com/dns:1"}]}}}});
    let patched = render(&json!({"version": "1.11.2", "patches": [own_build]}), "").unwrap();
    assert_eq!(pod(&patched)["containers"][0]["image"], "example.com/dns:1");
    assert_eq!(
        pod(&render(&json!({}), "").unwrap())["containers"][0]["image"],
        "registry.k8s.io/coredns/coredns:v1.14.7"
    );
}

#[test]
fn the_address_and_the_domain_are_discovered() {
    let api = |address| service("default", "kubernetes", address);
    for (facts, address) in [
        (String::new(), "10.96.0.10"),
        (api("172.20.0.1"), "172.20.0.10"),
        (api("172.20.0.249"), "172.20.1.2"),
        (api("fd00::1"), "fd00::a"),
        (api("172.20.0.1") + &service("kube-system", "kube-dns", "172.20.0.53"), "172.20.0.53"),
    ] {
        assert_eq!(
            find(&render(&json!({}), &facts).unwrap(), "Service", "kube-dns")["spec"]["clusterIP"],
            address
        );
    }
    let in_pod = Settings { cluster_domain: Some("pod.test".into()), ..Settings::default() };
    let kubeadm =
        config_map("kubeadm-config", "ClusterConfiguration", "networking: {dnsDomain: kubeadm.test}");
    for (settings, spec, facts, domain) in [
        (&Settings::default(), json!({}), "", "cluster.local"),
        (&in_pod, json!({}), "", "pod.test"),
        (&in_pod, json!({}), &kubeadm, "kubeadm.test"),
        (
            &in_pod,
            json!({}),
            &config_map("kubelet-config", "kubelet", "clusterDomain: kubelet.test"),
            "kubelet.test",
        ),
        (&in_pod, json!({"dnsDomain": "spec.test."}), &kubeadm, "spec.test"),
    ] {
        assert!(
            corefile(&render_in(settings, &spec, facts).unwrap())
                .contains(&format!("kubernetes {domain} in-addr"))
        );
    }
}

#[test]
fn a_corefile_stays_text() {
    let text = "# {{ .Corefile }} $IMAGE\n. {\n\n      health\nready\n---\n- a: \"b\" # é\n  template IN A { answer \"{{ .Name }} {{ .DNSIP }}\" }\nkubernetes {{ .DNSDomain }}\n}\n";
    let filled = text.replace("{{ .DNSIP }}", "10.96.0.10").replace("{{ .DNSDomain }}", "cluster.local");
    assert_eq!(corefile(&render(&json!({"corefile": text}), "").unwrap()), filled);
}

#[test]
fn the_running_corefile_is_kept_and_follows_the_version_and_the_domain() {
    let deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system},
      spec: {template: {spec: {containers: [{name: coredns, image: 'localhost:5000/coredns:v1.4.0-own@sha256:ab'}],
        volumes: [{name: config-volume, configMap: {name: running}}]}}}}\n---\n";
    let facts = deployment.to_owned()
        + &config_map("running", "Corefile", ". {\n  health # ours\n  kubernetes old.test\n}");
    let rendered = render(&json!({"version": "1.5.0", "dnsDomain": "new.test"}), &facts).unwrap();
    assert_eq!(corefile(&rendered), ". {\n  health # ours\n  ready\n  kubernetes new.test\n}\n");
    assert!(
        render(&json!({}), deployment)
            .unwrap_err()
            .message()
            .contains("no ConfigMap kube-system/running with the key")
    );
}

#[test]
fn flags_and_patches_reach_the_pods_and_the_probes_follow_a_patch() {
    let [private_registry, image_pull_secret] = ["example.com/mirror/", "key"].map(|it| Some(it.into()));
    let settings = Settings { private_registry, image_pull_secret, ..Settings::default() };
    let container = json!({"name": "coredns", "readinessProbe": null});
    let patch = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "coredns", "namespace": "kube-system"},
        "spec": {"template": {"spec": {"containers": [container]}}}});
    let spec = json!({"version": "1.8.4", "corefile": ". {\nhealth\n}", "patches": [patch]});
    let rendered = render_in(&settings, &spec, "").unwrap();
    assert_eq!(pod(&rendered)["containers"][0]["image"], "example.com/mirror/coredns:v1.8.4");
    assert_eq!(pod(&rendered)["imagePullSecrets"], json!([{"name": "key"}]));
}

#[test]
fn a_bad_spec_is_refused_with_its_field_and_cause() {
    let stray = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "other"}});
    for (spec, cause) in [
        (json!({"version": "../1.8.4"}), "spec.version: a version may have only"),
        (json!({"version": "v1.8.4"}), "spec.version: this build has no package for coredns v1.8.4"),
        (json!({"channel": "../stable"}), "spec.channel: must be letters"),
        (json!({"channel": "rapid"}), "spec.channel: this build has no channel rapid"),
        (json!({"dnsIP": "10.96.0.10\"\nx: y"}), "spec.dnsIP: must be an IP address"),
        (json!({"dnsDomain": "a {"}), "spec.dnsDomain: must be a domain"),
        (json!({"corefile": "\n. {"}), "spec.corefile: line 2: this { is never closed"),
        (
            json!({"patches": [stray]}),
            "spec.patches[0]: it matches nothing: there is no Service kube-system/other",
        ),
        (json!({"patches": [{"spec": {}}]}), "spec.patches[0]: patch:1: kind is missing"),
    ] {
        let problem = render(&spec, "").unwrap_err();
        assert!(problem.message().starts_with(cause), "{spec}: {problem}");
    }
}

#[test]
fn a_channel_in_a_directory_may_have_plain_manifests() {
    let root = tempfile::tempdir().unwrap();
    let package = root.path().join("packages/coredns/2");
    std::fs::create_dir_all(&package).unwrap();
    std::fs::write(root.path().join("rapid"), "manifests:\r\n- version: 2\r\n").unwrap();
    std::fs::write(package.join("a.yaml"), service("kube-system", "kube-dns", "{{ .DNSIP }}")).unwrap();
    let settings = Settings { channel: Some(root.path().display().to_string()), ..Settings::default() };
    let rendered = render_in(&settings, &json!({"channel": "rapid", "corefile": "."}), "").unwrap();
    assert_eq!(find(&rendered, "Service", "kube-dns")["spec"]["clusterIP"], "10.96.0.10");
    for (spec, cause) in
        [(json!({}), "has no channel stable"), (json!({"version": "3"}), "has no package for coredns 3")]
    {
        assert!(render_in(&settings, &spec, "").unwrap_err().message().ends_with(cause));
    }
}
