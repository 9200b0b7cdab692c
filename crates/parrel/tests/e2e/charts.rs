//! Charts as add-ons.

use std::{fs, path::Path};

use parrel_sandbox::{Fate, Options};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    fixtures::{CLAIM, deployment, widget_crd},
    harness::{Ref, Test, assert_has, is_exhaustive, objects, parrel, run},
};

pub fn chart(templates: &[(&str, &str)]) -> TempDir {
    let packages = tempfile::tempdir().unwrap();
    let write = |file: &Path, text: &str| fs::write(packages.path().join("app").join(file), text).unwrap();
    fs::create_dir_all(packages.path().join("app/templates")).unwrap();
    write(Path::new("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}");
    write(Path::new("values.yaml"), "image: web:1");
    for (name, text) in templates {
        write(&Path::new("templates").join(name), text);
    }
    packages
}

pub async fn serving(packages: &TempDir) -> Test {
    Test::shared().await.with_flags(&["--packages", packages.path().to_str().unwrap()]).started().await
}

/// With a short timeout.
pub async fn submit(test: &Test, values: Value) -> Ref {
    submit_with(test, json!({"values": values, "timeout": "5s"})).await
}

pub async fn submit_with(test: &Test, mut spec: Value) -> Ref {
    (spec["namespace"], spec["releaseName"]) = (test.name.clone().into(), "r".into());
    spec["source"] = json!({"path": "app"});
    test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": test.name}, "spec": spec})).await
}

const VARYING: &str = "
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }} }
stringData:
  password: {{ randAlphaNum 16 | quote }}
  id: {{ uuidv4 }}
  revision: '{{ .Release.Revision }} {{ .Release.IsUpgrade }}'
";

#[tokio::test]
async fn a_chart_that_renders_differently_each_time_has_one_revision_for_each_change() {
    let packages = chart(&[
        ("secret.yaml", VARYING),
        ("web.yaml", &deployment("web", "IMAGE", "").replace("IMAGE", "{{ .Values.image }}")),
    ]);
    let mut test = serving(&packages).await;
    test.set_fate("broken", Fate::ImagePullBackOff);
    let addon = submit(&test, json!({"a": 1})).await;
    test.ready(&addon).await;
    let at = test.at("Secret", "r");
    let mut data = test.get(&at).await["data"].clone();
    test.assert_quiet().await;
    test.delete(&at).await;
    test.until(&at, |secret| secret["data"] == data).await;

    let diff = |values: Value| {
        let spec = json!({"namespace": test.name, "releaseName": "r", "source": {"path": "app"}, "timeout": "5s", "values": values});
        let resource = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": test.name}, "spec": spec});
        run(test.cli(&["diff", "-f", "-"]).arg("--packages").arg(packages.path()), &resource.to_string())
    };
    diff(json!({"a": 1})).unwrap();
    let shown = diff(json!({"image": "web:2"})).unwrap_err();
    assert_eq!(shown.matches("[redacted] (changed)").count(), 1, "only the revision: {shown}");

    submit(&test, json!({"image": "web:2"})).await;
    assert_eq!(test.ready(&addon).await["status"]["revision"], 2);
    data["revision"] = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, "2 true").into();
    assert_eq!(test.get(&at).await["data"], data);

    submit(&test, json!({"image": "web:broken"})).await;
    test.stalled(&addon, "RolledBack").await;
    test.assert_quiet().await;
    assert_eq!(test.get(&at).await["data"], data);
}

#[tokio::test]
async fn lookup_and_capabilities_follow_the_cluster_but_not_the_charts_own_output() {
    let facts = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: facts, annotations: {helm.sh/resource-policy: keep}}
data:
  own: '{{ empty (lookup "v1" "ConfigMap" .Release.Namespace "facts") }}'
  secrets: '{{ len (lookup "v1" "Secret" .Release.Namespace "").items }}'
  widgets: '{{ .Capabilities.APIVersions.Has (printf "%s.example.com/v1" .Release.Namespace) }}'
  core: '{{ .Capabilities.APIVersions.Has "v1/Pod" }} {{ .Capabilities.KubeVersion.Major }}'
"#;
    let packages = chart(&[("facts.yaml", facts)]);
    let mut test = serving(&packages).await;
    let (addon, at) = (submit(&test, json!({"a": 1})).await, test.at("ConfigMap", "facts"));
    test.ready(&addon).await;
    test.assert_quiet().await;
    assert_eq!(
        test.get(&at).await["data"],
        json!({"own": "true", "secrets": "0", "widgets": "false", "core": "true 1"})
    );

    test.create("{apiVersion: v1, kind: Secret, metadata: {name: theirs}}").await;
    test.until(&at, |facts| facts["data"]["secrets"] == "1" && facts["data"]["own"] == "false").await;
    test.create(&widget_crd(&["v1"], "")).await;
    test.until(&at, |facts| facts["data"]["widgets"] == "true").await;
    test.uninstall(&addon).await;
    assert_eq!(test.names("ConfigMap").await, ["facts"]);
}

#[tokio::test]
async fn a_wrong_or_endless_template_stalls_its_resource_alone() {
    let template = r#"{{ define "a" }}{{ include "a" . }}{{ end }}
{{- if .Values.endless }}{{ include "a" . }}{{ end }}{{ if .Values.wrong }}{{ .Values.absent.port }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: a}
"#;
    let packages = chart(&[("a.yaml", template)]);
    let test = serving(&packages).await;
    let cases = [
        ("endless", "InvalidChart", "nested more than"),
        ("wrong", "InvalidChart", ".Values.absent is not set"),
    ];
    for (value, reason, cause) in cases {
        assert_has(
            &test.stalled(&submit(&test, json!({value: true})).await, reason).await,
            &["app/templates/a.yaml", cause],
        );
    }
    assert_eq!(test.names("ConfigMap").await, [""; 0]);
    test.ready(&submit(&test, json!({"a": 1})).await).await;
}

#[tokio::test]
async fn a_template_error_quotes_no_secret() {
    let template = r#"{{ $stored := (lookup "v1" "Secret" .Release.Namespace "theirs").data.password }}
{{ fail (printf "refused [%s] [%s] [%s] [%s]" .Values.auth.rootPassword $stored (b64dec $stored) (randAlphaNum 16)) }}"#;
    let packages = chart(&[("a.yaml", template)]);
    let test = serving(&packages).await;
    test.create(
        "{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {password: swordfish}}",
    )
    .await;
    let message = test
        .stalled(&submit(&test, json!({"auth": {"rootPassword": "hunter2"}})).await, "InvalidChart")
        .await;
    assert_has(&message, &["app/templates/a.yaml", &format!("refused{}", " [[redacted]]".repeat(4))]);
}

/// Go counts a certificate's days in nanoseconds, which wrap. This many make it last 9 seconds.
const FEW_SECONDS: u64 = 173_685_878_206_446;

#[tokio::test]
async fn a_generated_certificate_is_renewed_under_the_same_authority_even_if_the_chart_looks_it_up() {
    let secret = r#"{{ $ca := genCA "ca" 365 }}{{ $old := (lookup "v1" "Secret" .Release.Namespace "tls").data }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data:
{{- if $old }}{{ toYaml $old | nindent 2 }}{{ else }}
  ca: {{ b64enc $ca.Cert }}
  cert: {{ (genSignedCert "web" nil nil DAYS $ca).Cert | b64enc }}
{{- end }}
---
{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {password: {{ randAlpha 16 }} }}
"#;
    let packages = chart(&[("secret.yaml", &secret.replace("DAYS", &FEW_SECONDS.to_string()))]);
    let mut test = serving(&packages).await;
    test.ready(&submit(&test, json!({"a": 1})).await).await;
    let (at, password) = (test.at("Secret", "tls"), test.get(&test.at("Secret", "password")).await);
    let mut data = test.get(&at).await["data"].clone();
    for restart in [false, true] {
        if restart {
            test.restart().await;
        }
        let renewed = test.until(&at, |secret| secret["data"]["cert"] != data["cert"]).await["data"].clone();
        assert_eq!(renewed["ca"], data["ca"]);
        data = renewed;
    }
    assert_eq!(test.get(&test.at("Secret", "password")).await, password);
}

#[tokio::test]
async fn a_generated_password_stays_with_the_volume_that_it_opens() {
    let secrets =
        "{apiVersion: v1, kind: Secret, metadata: {name: made}, data: {a: {{ randAlpha 10 | b64enc }} }}
---
{apiVersion: v1, kind: Secret, metadata: {name: typed}, stringData: {a: typed-by-hand}}";
    let packages = chart(&[("secrets.yaml", secrets), ("claim.yaml", CLAIM)]);
    let test = serving(&packages).await;
    let addon = submit_with(&test, json!({})).await;
    test.ready(&addon).await;
    let made = test.get(&test.at("Secret", "made")).await;
    test.uninstall(&addon).await;
    assert_eq!(test.names("Secret").await, ["made"]);
    test.ready(&submit_with(&test, json!({})).await).await;
    assert_eq!(test.get(&test.at("Secret", "made")).await, made);
}

#[tokio::test]
async fn five_mebibytes_in_two_thousand_objects_install_upgrade_roll_back_and_uninstall() {
    // CI has as many bytes, in fewer objects.
    let count = if is_exhaustive() { 2000 } else { 250 };
    let maps = "{{ range until COUNT }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: m{{ . }} }, binaryData: {noise: '{{ randBytes (int (div 5400000 COUNT)) }}'},
 data: {image: '{{ if lt . 100 }}{{ $.Values.image }}{{ end }}'}}
{{ end }}";
    let web = deployment("web", "IMAGE", "").replace("IMAGE", "{{ .Values.image }}");
    let packages = chart(&[("maps.yaml", &maps.replace("COUNT", &count.to_string())), ("web.yaml", &web)]);
    let test = Test::alone(Options::default()).await;
    let test = test.with_flags(&["--packages", packages.path().to_str().unwrap()]).started().await;
    let records = async || test.list("/api/v1/namespaces/parrel-system/secrets").await;
    let addon = submit_with(&test, json!({})).await;
    test.reason(&addon, "Progressing").await;
    test.ready(&addon).await;
    let (at, first) = (test.at("ConfigMap", "m99"), records().await.len());
    let noise = test.get(&at).await["binaryData"].clone();
    assert!(first > 7, "the record is in only {first} Secrets");

    test.ready(&submit_with(&test, json!({"values": {"image": "web:2"}})).await).await;
    test.set_fate("broken", Fate::ImagePullBackOff);
    for image in ["broken:1", "broken:2", "broken:3"].into_iter().take(if is_exhaustive() { 3 } else { 1 }) {
        let addon = submit_with(&test, json!({"values": {"image": image}, "timeout": "20s"})).await;
        let status = test.reason(&addon, "RolledBack").await["status"].clone();
        assert!(status["objects"] == count + 1 && status.to_string().len() < 4096, "{status}");
    }
    let map = test.get(&at).await;
    assert_eq!((&map["data"]["image"], &map["binaryData"]), (&json!("web:2"), &noise));
    assert!(records().await.len() <= 3 * first, "{} Secrets, from {first}", records().await.len());

    test.uninstall(&submit_with(&test, json!({"suspend": true})).await).await;
    assert_eq!((test.names("ConfigMap").await, records().await), (vec![], vec![]));
}

#[test]
fn template_takes_helms_flags_and_shows_an_errors_line() {
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }} }\ndata: {a: '{{ .Values.a.b }} {{ .Capabilities.KubeVersion.Minor }}'}";
    let packages =
        chart(&[("a.yaml", map), ("b.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: b}}")]);
    let template = |flags: &[&str]| {
        parrel().current_dir(packages.path()).args(["template", "r", "app"]).args(flags).output().unwrap()
    };
    let output = template(&[
        "-n",
        "web",
        "--set-string",
        "a.b=last",
        "--set",
        "a.b=1",
        "--kube-version",
        "1.31.0",
        "-s",
        "templates/a.yaml",
    ]);
    let expected = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "r", "namespace": "web"}, "data": {"a": "last 31"}});
    assert_eq!(objects(&String::from_utf8(output.stdout).unwrap()), [expected]);

    let output = template(&[]);
    assert!(!output.status.success() && output.stdout.is_empty());
    assert_has(
        &String::from_utf8(output.stderr).unwrap(),
        &[".Values.a is not set", "--> app/templates/a.yaml:4:15", "data: {a: '{{ .Values.a.b }}", "^"],
    );
}

#[tokio::test]
async fn a_password_that_is_looked_up_survives_an_upgrade() {
    let secret = r#"{{ $old := (lookup "v1" "Secret" .Release.Namespace "db").data | default dict }}
apiVersion: v1
kind: Secret
metadata: {name: db, labels: {seed: {{ .Values.seed }} }}
data: {password: {{ $old.password | default (b64enc .Values.seed) }} }"#;
    let packages = chart(&[("secret.yaml", secret)]);
    let test = serving(&packages).await;
    for seed in ["one", "two"] {
        test.ready(&submit(&test, json!({"seed": seed})).await).await;
        let live = test.get(&test.at("Secret", "db")).await;
        assert_eq!(
            (&live["metadata"]["labels"]["seed"], &live["data"]["password"]),
            (&json!(seed), &json!("b25l"))
        );
    }
}
