//! A build reads only its package, and ends.

use std::{fs, os::unix::fs::symlink};

use parrel_kustomize::{Build, Package};

use crate::judge::{build, on_disk};

const OBJECT: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: marker}, data: {a: b}}\n";

#[test]
fn nothing_beside_the_package_is_read_and_the_error_names_the_entry() {
    let outer = on_disk(&format!(
        "## marker.yaml\n{OBJECT}## outside/kustomization.yaml\nresources: []\n## outside/Chart.yaml\n
## package/base/kustomization.yaml\nresources: [a.yaml]\n## package/base/a.yaml\n{OBJECT}
## package/app/charts/c/Chart.yaml\n{{apiVersion: v2, name: c, version: 1.0.0}}
## package/app/charts/linked/Chart.yaml\n{{apiVersion: v2, name: c, version: 1.0.0}}"
    ));
    let (root, marker) = (outer.path().join("package"), outer.path().join("marker.yaml"));
    symlink(&marker, root.join("app/link.yaml")).unwrap();
    symlink(&marker, root.join("app/charts/linked/values.yaml")).unwrap();
    symlink(outer.path().join("outside"), root.join("app/linked")).unwrap();
    let package = Package::on_disk(&root).unwrap();
    let run = |kustomization: &str| {
        fs::write(root.join("app/kustomization.yaml"), kustomization).unwrap();
        Build::new(&package)
            .unrestricted()
            .run("app".as_ref())
            .map(|it| it.to_text())
            .map_err(|it| it.to_string())
    };
    assert!(run("resources: [../base]").unwrap().contains("marker"));

    let fields =
        "resources: [X]; components: [X]; crds: [X]; configurations: [X]; generators: [X]; transformers: [X];
        openapi: {path: X}; patches: [{path: X}]; patchesStrategicMerge: [X]; replacements: [{path: X}];
        configMapGenerator: [{name: a, files: [X]}]; secretGenerator: [{name: a, envs: [X]}];
        helmCharts: [{name: c, valuesFile: X}]; helmCharts: [{name: c, additionalValuesFiles: [X]}];
        {helmGlobals: {chartHome: X}, helmCharts: [{name: .}]}";
    let paths = [
        "../../marker.yaml",
        "../../absent",
        "../../outside",
        "link.yaml",
        "linked",
        marker.to_str().unwrap(),
    ];
    for (field, path) in fields.split(';').flat_map(|field| paths.map(|path| (field.trim(), path))) {
        let error = run(&field.replace('X', path)).unwrap_err();
        let is_explained =
            error.contains("outside the package") || error.contains("link to nothing in the package");
        assert!(error.contains(path) && is_explained, "{field}: {error}");
    }
    assert!(run("helmCharts: [{name: linked}]").unwrap_err().contains("linked/values.yaml: it is a link"));
    assert!(build("resources: [../../a.yaml]\n## a.yaml\n").unwrap_err().contains("outside the package"));
    assert_eq!(fs::read_to_string(marker).unwrap(), OBJECT);
}

#[test]
fn with_no_downloads_a_remote_base_is_refused_without_its_credentials() {
    let error = build("resources: ['https://user:hunter2@example.com/a?token=hunter2']").unwrap_err();
    assert!(
        error.contains("example.com/a")
            && error.contains("nothing may be downloaded")
            && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn work_that_doubles_at_each_step_is_stopped() {
    let layers = (0..40)
        .map(|level| format!("## {level}/kustomization.yaml\nresources: [../{0}, ../{0}]\n", level + 1));
    let bases =
        format!("resources: ['0']\n{}## 40/kustomization.yaml\nresources: []", layers.collect::<String>());
    assert!(build(&bases).unwrap_err().contains("reads more than 20000 files"));

    let object = format!(
        "\n## a.yaml\n{{apiVersion: v1, kind: A, metadata: {{name: a}}, a: {{b: {}}}}}",
        "x".repeat(1 << 20)
    );
    let copies = (0..40).map(|it| format!("{{op: copy, from: /a, path: /a/c{it}}},"));
    let patch = format!("patches: [{{target: {{}}, patch: '[{}]'}}]", copies.collect::<String>());
    let replacements = (0..40).map(|it| {
        format!("{{source: {{fieldPath: a}}, targets: [{{select: {{}}, fieldPaths: [a.c{it}], options: {{create: true}}}}]}},")
    });
    for field in [patch, format!("replacements: [{}]", replacements.collect::<String>())] {
        assert!(
            build(&format!("resources: [a.yaml]\n{field}{object}")).unwrap_err().contains("take more than")
        );
    }
}

#[test]
fn nesting_cannot_grow_without_end() {
    let wraps =
        "{op: add, path: /b, value: {}}, {op: move, from: /a, path: /b/a}, {op: move, from: /b, path: /a},";
    let text = format!(
        "{{resources: [a.yaml], patches: [{{target: {{}}, patch: '[{}]'}}]}}\n## a.yaml\n{{kind: A, metadata: {{name: a}}, a: 1}}",
        wraps.repeat(300)
    );
    assert!(build(&text).unwrap_err().contains("deeper than 256 levels"));
}
