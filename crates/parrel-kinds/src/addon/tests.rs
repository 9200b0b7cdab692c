use std::{fs, os::unix::fs::symlink, path::Path};

use parrel_sdk::{Problem, Rendered};

use crate::{
    Settings,
    testing::{names, render_from},
};

fn render(packages: &Path, spec: &str) -> Result<Rendered, Problem> {
    let resource = format!(
        "{{apiVersion: parrel.dev/v1alpha1, kind: ClusterAddon, metadata: {{name: a}}, spec: {spec}}}"
    );
    let mut places = parrel_sdk::sources::Places::default();
    let settings = Settings::default();
    places.packages = vec![packages.join("absent"), packages.into()];
    render_from(&places, &settings, &resource)
}

fn write(root: &Path, file: &str, text: &str) {
    let path = root.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n")
}

#[test]
fn a_directory_gives_its_manifests_in_order_and_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    write(root.path(), "app/b.YML", &format!("\u{feff}{}", config_map("b").replace('\n', "\r\n")));
    write(root.path(), "app/a/deep.yaml", &config_map("a"));
    write(root.path(), "app/c.yaml", "# nothing yet\n---\n");
    write(root.path(), "app/README.md", "text: [");
    write(root.path(), "app/..data/d.yaml", &config_map("d"));
    symlink("..data/d.yaml", root.path().join("app/d.yaml")).unwrap();
    let rendered = render(root.path(), "{namespace: web, source: {path: app}}").unwrap();
    assert_eq!(names(&rendered), ["Namespace web", "ConfigMap web/a", "ConfigMap web/b", "ConfigMap web/d"]);
    assert_eq!(
        names(&render(root.path(), "{source: {path: ./app/b.YML}}").unwrap()),
        ["ConfigMap default/b"]
    );
}

#[test]
fn a_wrong_source_names_the_file_and_the_cause() {
    let outer = tempfile::tempdir().unwrap();
    let root = outer.path().join("packages");
    write(outer.path(), "private.yaml", &config_map("private"));
    write(&root, "broken/a.yaml", &format!("{}---\nkind: ConfigMap\n", config_map("a")));
    write(&root, "overlay/kustomization.yaml", "");
    write(&root, "trees/one/kustomization.yaml", "");
    write(&root, "linked/README", "");
    write(&root, "looped/README", "");
    symlink("../../private.yaml", root.join("linked/a.yaml")).unwrap();
    symlink(".", root.join("looped/again")).unwrap();
    let cases = [
        ("{path: broken}", "broken/a.yaml:5: apiVersion is missing"),
        ("{path: ../private.yaml}", "a path must be within a --packages directory"),
        ("{path: /etc}", "a path must be within a --packages directory"),
        ("{path: linked}", "linked/a.yaml: it is a link that leads out"),
        ("{path: looped}", "is there a loop of links?"),
        ("{path: nowhere}", "spec.source.path: nowhere: it is in no --packages directory"),
        ("{path: overlay}", "overlay/kustomization.yaml: it is empty"),
        ("{path: trees}", "trees/one/kustomization.yaml: it is empty"),
        ("{inline: \"a: b\\n\\tc: d\"}", "spec.source.inline:2:"),
        ("{path: a, inline: b}", "spec.source: give exactly one"),
        ("{}", "spec.source: give exactly one"),
        ("{uri: a}", "spec.source.uri: unknown field"),
    ];
    for (source, expected) in cases {
        let message = render(&root, &format!("{{source: {source}}}")).unwrap_err().to_string();
        assert!(message.contains(expected), "{source}: {message}");
    }
}
