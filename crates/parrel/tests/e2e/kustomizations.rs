//! Kustomizations as sources, and patches and images on any source.

use std::{fs, path::Path};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, deployment, job},
    harness::{Ref, Test, assert_has, container, objects, parrel, read, run},
};

fn write(root: &Path, files: &[(&str, &str)]) {
    for (path, content) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), content).unwrap();
    }
}

async fn serving(packages: &Path) -> Test {
    Test::shared().await.with_flags(&["--packages", packages.to_str().unwrap()]).started().await
}

async fn addon(test: &Test, path: &str, mut spec: Value) -> Ref {
    (spec["namespace"], spec["source"]) = (test.name.clone().into(), json!({"path": path}));
    let metadata = json!({"name": test.name});
    test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": spec})).await
}

const CHART: &str = "{apiVersion: v2, name: c, version: 1.0.0}";

#[tokio::test]
async fn a_kustomization_installs_rolls_with_its_hash_and_keeps_what_its_chart_generated() {
    let packages = tempfile::tempdir().unwrap();
    let web = deployment("web", "web:1", "")
        .replace("name: app,", "name: app, envFrom: [{configMapRef: {name: settings}}],");
    write(
        packages.path(),
        &[
            (
                "base/kustomization.yaml",
                "{resources: [web.yaml], configMapGenerator: [{name: settings, literals: [a=1]}]}",
            ),
            ("base/web.yaml", &web),
            ("prod/kustomization.yaml", "{resources: [../base], namePrefix: prod-, helmCharts: [{name: c}]}"),
            ("prod/charts/c/Chart.yaml", CHART),
            (
                "prod/charts/c/templates/a.yaml",
                "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: x{{ randAlpha 9 }} }}",
            ),
        ],
    );
    let mut test = serving(packages.path()).await;
    test.ready(&addon(&test, "prod", json!({})).await).await;
    let (key, first) = (test.get(&test.at("Secret", "prod-key")).await, test.names("ConfigMap").await);

    let patch =
        json!({"patch": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: '2'}}"});
    let spec = json!({"patches": [patch], "images": [{"name": "web", "newTag": "2"}]});
    test.ready(&addon(&test, "prod", spec).await).await;
    let (web, second) = (test.get(&test.at("Deployment", "prod-web")).await, test.names("ConfigMap").await);
    assert!(second.len() == 1 && second != first && second[0].starts_with("prod-settings-"), "{second:?}");
    assert_eq!(
        (&container(&web)["envFrom"][0]["configMapRef"]["name"], &container(&web)["image"]),
        (&json!(second[0]), &json!("web:2"))
    );
    assert_eq!(test.get(&test.at("Secret", "prod-key")).await, key);
    test.assert_quiet().await;

    let missed =
        addon(&test, "prod", json!({"patches": [patch, {"target": {"kind": "Job"}, "patch": "[]"}]})).await;
    assert_eq!(
        test.stalled(&missed, "InvalidSpec").await,
        "spec.patches[1]: it matches nothing: no object is {kind: Job}"
    );
}

#[tokio::test]
async fn patches_and_images_reach_a_charts_objects_and_hooks() {
    let packages = tempfile::tempdir().unwrap();
    let hook = job("hook", "web:1", "")
        .replace("name: hook", "name: hook, annotations: {helm.sh/hook: pre-install}");
    let templates = hook + &deployment("web", "web:1", "") + &config_map("unwanted", "a");
    write(packages.path(), &[("c/Chart.yaml", CHART), ("c/templates/a.yaml", &templates)]);
    let mut test = serving(packages.path()).await;
    let patches = json!([
        {"patch": "{apiVersion: v1, kind: ConfigMap, metadata: {name: unwanted}, $patch: delete}"},
        {"target": {"kind": "Deployment|Job"}, "patch": "[{op: add, path: /spec/template/spec/hostname, value: patched}]"},
    ]);
    let images = json!([{"name": "web", "newName": "example.com/web"}, {"name": "absent", "newTag": "1"}]);
    let status =
        test.ready(&addon(&test, "c", json!({"patches": patches, "images": images})).await).await["status"]
            .take();
    assert_eq!(status["warnings"], json!(["spec.images[1]: no container has the image absent"]));
    for object in [test.at("Job", "hook"), test.at("Deployment", "web")] {
        let live = test.get(&object).await;
        assert_eq!(
            (&container(&live)["image"], &live["spec"]["template"]["spec"]["hostname"]),
            (&json!("example.com/web:1"), &json!("patched"))
        );
    }
    assert_eq!(test.names("ConfigMap").await, [""; 0]);
    test.assert_quiet().await;
}

fn archive(name: &str, kind: tar::EntryType, link: &Path) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, kind, content) in [("c/Chart.yaml", tar::EntryType::Regular, CHART), (name, kind, "")] {
        let mut header = tar::Header::new_gnu();
        // The setter refuses such names.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_link_name(link).unwrap();
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

#[tokio::test]
async fn a_marker_beside_the_packages_is_neither_read_nor_overwritten() {
    let (outer, content) = (tempfile::tempdir().unwrap(), config_map("marker", "hunter2"));
    let (packages, marker) = (outer.path().join("packages"), outer.path().join("beside/marker.yaml"));
    write(
        outer.path(),
        &[
            ("beside/marker.yaml", &content),
            ("beside/kustomization.yaml", "resources: [marker.yaml]"),
            ("packages/base/kustomization.yaml", "resources: [../../beside]"),
            (
                "packages/file/kustomization.yaml",
                "configMapGenerator: [{name: a, files: [../../beside/marker.yaml]}]",
            ),
        ],
    );
    let test = serving(&packages).await;
    let mark = test.mark().await;
    for path in ["base", "file"] {
        let cause = test.stalled(&addon(&test, path, json!({})).await, "InvalidKustomization").await;
        assert_has(
            &cause,
            &[&format!("{path}/kustomization.yaml"), "../../beside", "it is outside the package"],
        );
    }
    let entries = [
        ("c/../../beside/marker.yaml", tar::EntryType::Regular),
        (marker.to_str().unwrap(), tar::EntryType::Regular),
        ("c/templates/link.yaml", tar::EntryType::Symlink),
        ("c/templates/link.yaml", tar::EntryType::Link),
    ];
    for (index, (name, kind)) in entries.into_iter().enumerate() {
        let file = format!("{index}.tgz");
        fs::write(packages.join(&file), archive(name, kind, &marker)).unwrap();
        let addon = addon(&test, &file, json!({})).await;
        if kind == tar::EntryType::Regular {
            assert_has(&test.stalled(&addon, "InvalidChart").await, &["marker.yaml"]);
        } else {
            // As for helm, a link in a chart's archive is an empty file.
            assert_eq!(test.ready(&addon).await["status"]["objects"], 0);
        }
    }
    let writes = test.object_writes_since(mark).await;
    assert_eq!((writes.iter().find(|it| it.contains("configmaps")), read(&marker)), (None, content));
    assert!(!test.operator().log().contains("hunter2"));

    let build =
        |flags: &[&str]| run(parrel().current_dir(&packages).args(["kustomize", "base"]).args(flags), "");
    assert_eq!(objects(&build(&[]).unwrap())[0]["metadata"]["name"], "marker");
    assert_has(
        &build(&["--root", "."]).unwrap_err(),
        &["base/kustomization.yaml: resources[0]: ../../beside: it is outside"],
    );
}
