//! What real repositories use, judged by flux and sops. No cluster is needed.

use std::{fs, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Sops, write};
use crate::{
    fixtures::{config_map, deployment},
    harness::{assert_has, objects, parrel, run},
    servers::named_by,
};

/// The objects of an add-on at `path` in the working tree `root`, without Parrel's marks or the Namespace that it adds.
fn render(root: &Path, path: &str, mut spec: Value, more: &str) -> Result<Vec<Value>, String> {
    spec["source"]["git"] = json!({"url": "https://git.invalid/fleet", "path": path});
    let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": "a"}, "spec": spec});
    let printed =
        run(parrel().args(["render", "-f", "-", "--local"]).arg(root), &format!("{addon}\n---\n{more}"))?;
    Ok(comparable(&printed, "parrel.dev/"))
}

fn comparable(printed: &str, marks: &str) -> Vec<Value> {
    let mut all = objects(printed);
    all.retain(|it| it["kind"] != "Namespace");
    for metadata in all.iter_mut().filter_map(|it| it["metadata"].as_object_mut()) {
        metadata.values_mut().filter_map(Value::as_object_mut).for_each(|map| {
            map.retain(|key, _| !key.starts_with(marks) && key != "config.kubernetes.io/origin");
        });
        metadata.retain(|_, it| *it != json!({}));
    }
    all.sort_by_key(|it| format!("{}{}", it["kind"], it["metadata"]["name"]));
    all
}

#[test]
fn each_form_of_substitution_gives_what_flux_envsubst_gives() {
    let (Some(flux), root) = (named_by("PARREL_TEST_FLUX"), tempfile::tempdir().unwrap()) else { return };
    let variables = json!({"v": "héllo/a.b.c", "E": "", "N": "2", "UP": "ABC"});
    let forms = r"$v $$ $$$v $${v} a$ ${v} ${E} ${#v} ${v^} ${v^^} ${UP,} ${UP,,} ${v:3} ${v:3:4} ${v:99} ${v:x} ${UP:${N}} ${UP:1:9}
        ${u=d} ${u:=d} ${E:-d} ${v:-d} ${u:+d} ${u:?d} ${u:=} ${u:=a${N}b} ${u:=${w:=x}} ${u:=$$} ${u:=a:b/c} ${v#*.} ${v##*.} ${v%.*}
        ${v%%.*} ${v#x} ${v#h?l} ${v#[g-i]} ${v##*} ${v/l/L} ${v//l/L} ${v//./} ${v/#h/H} ${v/%c/C} ${v/#l/L} ${v/\//-} ${v/l/${N}}
        ${u} ${u^} ${#u} ${v-d} ${a.b} ${a[0]} ${} ${v ${v:} ${v/l}";
    for form in forms.split_whitespace() {
        let mut judge = Command::new(&flux);
        judge.args(["envsubst", "--strict"]).env_clear();
        judge
            .envs(variables.as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        // Before Flux 2.9, only a bare name was an error when it was not set.
        let expected =
            run(&mut judge, &format!("<{form}>")).ok().filter(|_| !["${u^}", "${#u}"].contains(&form));
        write(root.path(), &[("a.yaml", &config_map("a", &format!("<{form}>")))]);
        let found = render(root.path(), "", json!({"substitute": variables}), "");
        let text = found.as_ref().ok().and_then(|it| it[0]["data"]["key"].as_str());
        assert_eq!(text, expected.as_deref().map(str::trim_end), "{form}");
        assert_eq!(
            found.as_ref().is_err_and(|it| it.contains("a.yaml:1: ConfigMap a: ")),
            expected.is_none(),
            "{form}: {found:?}"
        );
    }
}

#[test]
fn a_directory_is_built_as_flux_builds_it() {
    let (Some(flux), root) = (named_by("PARREL_TEST_FLUX"), tempfile::tempdir().unwrap()) else { return };
    let script = "{apiVersion: v1, kind: ConfigMap, data: {run: 'echo ${HOME}'},
        metadata: {name: script, annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}}}";
    write(
        root.path(),
        &[
            (
                "apps/web.yaml",
                &deployment("web", "web:${TAG:=1}", "replicas: '${COUNT}',")
                    .replace("{name: web}", "{name: web, namespace: own}"),
            ),
            ("apps/deep/script.yml", script),
            (
                "apps/inner/kustomization.yaml",
                "{namePrefix: in-, configMapGenerator: [{name: c, files: [../../shared/file.txt]}]}",
            ),
            ("apps/inner/unlisted.yaml", &config_map("unlisted", "1")),
            ("shared/file.txt", "from ${WHERE}\n"),
            (
                "extra/kustomization.yaml",
                "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [x.yaml], labels: [{pairs: {extra: 'yes'}}]}",
            ),
            ("extra/x.yaml", &config_map("x", "x${WHERE}")),
        ],
    );
    let (variables, metadata) = (
        json!({"COUNT": "3", "WHERE": "afar"}),
        json!({"labels": {"team": "shop"}, "annotations": {"a": "b"}}),
    );
    for (path, components) in [("apps", "../extra"), ("apps/inner", "../../extra")] {
        let spec = json!({"targetNamespace": "shop", "components": [components], "commonMetadata": metadata, "substitute": variables});
        let mut theirs = json!({"path": path, "interval": "1m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "a"}, "postBuild": {"substitute": variables}});
        for field in ["targetNamespace", "components", "commonMetadata"] {
            theirs[field] = spec[field].clone();
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let resource = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": "a", "namespace": "flux-system"}, "spec": theirs});
        fs::write(&file, parrel_manifest::yaml::to_string(&resource)).unwrap();
        let mut judge = Command::new(&flux);
        judge
            .args(["build", "kustomization", "a", "--dry-run", "--path", path, "--kustomization-file"])
            .arg(file.path());
        let expected = run(judge.current_dir(&root).env_clear().env("HOME", root.path()), "").unwrap();
        let found = json!({"apiVersion": "v1", "kind": "List", "items": render(root.path(), path, spec, "").unwrap()}).to_string();
        assert_eq!(
            comparable(&found, "kustomize.toolkit"),
            comparable(&expected, "kustomize.toolkit"),
            "{path}"
        );
    }
}

#[test]
fn a_stray_file_is_named_with_the_way_to_ignore_it_and_a_chart_takes_files_and_variables() {
    let root = tempfile::tempdir().unwrap();
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {all: '{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} ${KEPT}'}}";
    let files = [
        ("apps/a.yaml", &*config_map("a", "1")),
        ("apps/sub/values.yaml", "replicas: 1"),
        ("env/prod.yaml", "{b: '${B}', c: file}"),
    ];
    write(root.path(), &files);
    write(
        root.path(),
        &[
            ("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"),
            ("chart/values.yaml", "{a: own, b: own}"),
            ("chart/templates/c.yaml", template),
        ],
    );
    assert_has(
        &render(root.path(), "apps", json!({}), "").unwrap_err(),
        &["sub/values.yaml:1", ".sourceignore"],
    );
    assert_eq!(
        render(root.path(), "apps", json!({"source": {"ignore": "/apps/sub/"}}), "").unwrap().len(),
        1
    );
    for (file, patterns) in
        [("apps/sub/.sourceignore", "\u{feff}*.yaml\r\n"), (".sourceignore", "# all\n*.yaml\n!a.yaml")]
    {
        write(root.path(), &[(file, patterns)]);
        assert_eq!(render(root.path(), "apps", json!({}), "").unwrap().len(), 1);
        fs::remove_file(root.path().join("apps/sub/.sourceignore")).ok();
    }
    let spec = json!({"valuesFiles": ["env/prod.yaml"], "values": {"c": "spec"}, "substituteFrom": [{"kind": "Secret", "name": "s"}], "targetNamespace": "shop"});
    let secret = |value: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{B: {value:?}}}}}")
    };
    let chart = render(root.path(), "chart", spec.clone(), &secret("secret\n")).unwrap();
    assert_eq!(
        (&chart[0]["data"]["all"], &chart[0]["metadata"]["namespace"]),
        (&json!("own secret spec ${KEPT}"), &json!("shop"))
    );
    let error = render(root.path(), "chart", spec, &secret("*hunter2: [")).unwrap_err();
    assert!(error.contains("env/prod.yaml") && !error.contains("hunter2"), "{error}");
}

#[test]
fn what_sops_encrypts_is_decrypted_and_never_given_out_encrypted() {
    let (Some(sops), Some(quantum), root) =
        (Sops::new(&[]), Sops::new(&["-pq"]), tempfile::tempdir().unwrap())
    else {
        return;
    };
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  # a comment\n  password: 'hunter2 é'\n  on: 'yes'\n";
    let web = deployment("web", "web:1", "replicas: 3, paused: false,").replace("\n---\n", "");
    let generator = "{resources: [s.yaml, web.yaml], generatorOptions: {disableNameSuffixHash: true},
        secretGenerator: [{name: t, envs: [a.env], files: [blob.pem, c.json]}]}";
    let encrypted = sops.encrypt("s.yaml", secret, &["--encrypted-regex", "^(data|stringData)$"]);
    write(
        root.path(),
        &[
            ("plain/s.yaml", &encrypted),
            ("built/kustomization.yaml", generator),
            ("built/s.yaml", &quantum.encrypt("s.yaml", secret, &[])),
            ("built/web.yaml", &sops.encrypt("web.yaml", &web, &[])),
            ("built/a.env", &sops.encrypt("a.env", "# note\nKEY=a=b\n", &[])),
            ("built/blob.pem", &sops.encrypt("blob.pem", "line 1\nline 2\n", &[])),
            ("built/c.json", &sops.encrypt("c.json", r#"{"data": "x"}"#, &[])),
            ("moved/s.yaml", &encrypted.replace("password:", "other:")),
            ("dollar/s.yaml", &sops.encrypt("s.yaml", &secret.replace("hunter2", "k${Xy7pQ9"), &[])),
        ],
    );
    let keys = |sops: &[&Sops]| {
        let data: Value = sops
            .iter()
            .enumerate()
            .map(|(index, it)| {
                (format!("{index}.agekey"), fs::read_to_string(it.key_file()).unwrap().replace('\n', "\r\n"))
            })
            .collect();
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": data})
            .to_string()
    };
    let spec = json!({"decryption": {"provider": "sops", "secretRef": {"name": "keys"}}});
    let text = |object: &Value, key: &str| {
        String::from_utf8(BASE64_STANDARD.decode(object["data"][key].as_str().unwrap()).unwrap()).unwrap()
    };
    let plain = render(root.path(), "plain", spec.clone(), &keys(&[&sops])).unwrap();
    assert_eq!([text(&plain[0], "password"), text(&plain[0], "on")], ["hunter2 é", "yes"]);
    let built = render(root.path(), "built", spec.clone(), &keys(&[&sops, &quantum])).unwrap();
    assert_eq!((&built[0]["spec"], &built[1]), (&objects(&web)[0]["spec"], &plain[0]));
    assert_eq!(
        ["KEY", "blob.pem", "c.json"].map(|key| text(&built[2], key)),
        ["a=b", "line 1\nline 2\n", "{\n  \"data\": \"x\"\n}\n"]
    );
    let substituted = json!({"decryption": spec["decryption"], "substitute": {}});
    let refusal = render(root.path(), "dollar", substituted, &keys(&[&sops])).unwrap_err();
    assert!(refusal.contains("does not go on") && !refusal.contains("Xy7"), "{refusal}");

    for path in ["plain", "built"] {
        assert_has(
            &render(root.path(), path, json!({}), "").unwrap_err(),
            &["s.yaml", "there is no spec.decryption"],
        );
    }
    assert_has(
        &render(root.path(), "plain", spec.clone(), &keys(&[&quantum])).unwrap_err(),
        &["none of the age identities"],
    );
    assert_has(
        &render(root.path(), "moved", spec, &keys(&[&sops])).unwrap_err(),
        &["stringData.other cannot be decrypted"],
    );
}
