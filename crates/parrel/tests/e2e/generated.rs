//! What becomes of a chart's random values, certificates and times from one revision to the next.

use std::{collections::BTreeSet, fs};

use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    charts::{chart, serving, submit_with},
    fixtures::{CLAIM, deployment},
    harness::{Helm, Ref, Test, objects, output, shared, uid},
    records::lose_records,
};

async fn upgrade(test: &Test, values: Value) -> Ref {
    let addon = submit_with(test, json!({"values": values})).await;
    test.ready(&addon).await;
    addon
}

pub fn web_with(annotations: &str) -> String {
    let marked = format!("template: {{metadata: {{annotations: {{ {annotations} }}, ");
    deployment("web", "{{ .Values.image }}", "").replace("template: {metadata: {", &marked)
}

pub async fn pod_template(test: &Test) -> Value {
    test.get(&test.at("Deployment", "web")).await["spec"]["template"].take()
}

/// An operator for the corpus, and an add-on of one of its charts.
async fn corpus_chart(name: &str) -> Option<(Test, Value)> {
    let corpus = shared("corpus/charts")?;
    let test = Test::shared().await.with_flags(&["--packages", corpus.to_str().unwrap()]).started().await;
    let spec = json!({"namespace": test.name, "releaseName": "r", "source": {"path": format!("{name}.tgz")}});
    let metadata = json!({"name": test.name});
    Some((
        test,
        json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": spec}),
    ))
}

const USERS: &str = r#"{{ $old := (lookup "v1" "Secret" .Release.Namespace "known").data | default dict }}
apiVersion: v1
kind: Secret
metadata: {name: known}
data:
{{- range .Values.users }}
  {{ . }}: {{ get $old . | default (randAlphaNum 16 | b64enc) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: blind}
stringData:
{{- range .Values.users }}
  {{ . }}: x{{ randAlphaNum 16 }}
  {{ . }}-hashed: x{{ randAlphaNum 16 | sha256sum }}
{{- end }}
  file: |
{{- range .Values.users }}
    {{ . }}:{{ randAlphaNum 16 }}
{{- end }}
"#;

#[tokio::test]
async fn a_new_user_gets_a_password_of_its_own_and_the_others_keep_theirs() {
    let packages = chart(&[("users.yaml", USERS)]);
    let mut test = serving(&packages).await;
    let passwords = async |test: &Test, user: &str| {
        let (known, blind) = (test.secret("known").await, test.secret("blind").await);
        let in_file = blind["file"].lines().find_map(|line| line.strip_prefix(user)).unwrap().to_owned();
        [known[user].clone(), blind[user].clone(), blind[&format!("{user}-hashed")].clone(), in_file]
    };
    upgrade(&test, json!({"users": ["admin"]})).await;
    let admin = passwords(&test, "admin").await;
    upgrade(&test, json!({"users": ["admin", "guest"]})).await;
    let guest = passwords(&test, "guest").await;
    let many = ["a", "b", "c", "d", "e", "f", "g", "h", "guest", "admin"];
    for users in [&many[..], &many[7..]] {
        upgrade(&test, json!({"users": users})).await;
        assert_eq!((&passwords(&test, "admin").await, &passwords(&test, "guest").await), (&admin, &guest));
        let all = [admin.clone(), guest.clone(), passwords(&test, "h").await].concat();
        assert_eq!(all.iter().collect::<BTreeSet<_>>().len(), 12, "{all:?}");
    }
    test.assert_quiet().await;
}

#[tokio::test]
async fn each_new_replica_of_kafka_gets_an_id_of_its_own() {
    let Some((test, mut addon)) = corpus_chart("bitnami-kafka").await else { return };
    test.ready(&test.submit(addon.clone()).await).await;
    let before = test.secret("r-kafka-kraft").await;
    addon["spec"]["values"] = json!({"controller": {"replicaCount": 5}});
    test.ready(&test.submit(addon).await).await;
    let after = test.secret("r-kafka-kraft").await;
    assert_eq!(after.values().collect::<BTreeSet<_>>().len(), 6, "{after:?}");
    assert!(before.iter().all(|(key, id)| after[key] == *id));
}

pub const ROTATING: &str = r#"{{ $old := (lookup "v1" "Secret" .Release.Namespace "db").data | default dict }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  ignored: {{ if and $old (not .Values.rotate) }}{{ $old.ignored }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
  blind: {{ randAlphaNum 16 | b64enc }}
---
{{ $old := dict }}{{ if not .Values.rotate }}{{ $old = (lookup "v1" "Secret" .Release.Namespace "api").data | default dict }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: api}
data: {skipped: {{ $old.skipped | default (randAlphaNum 16 | b64enc) }} }
"#;

#[tokio::test]
async fn a_value_that_makes_the_chart_skip_its_lookup_rotates_the_password_once() {
    let packages = chart(&[("secrets.yaml", ROTATING), ("web.yaml", &web_with(""))]);
    let test = serving(&packages).await;
    let passwords = async |values: Value| {
        upgrade(&test, values).await;
        let (db, api) = (test.secret("db").await, test.secret("api").await);
        [db["ignored"].clone(), api["skipped"].clone(), db["blind"].clone()]
    };
    let mut last = passwords(json!({"rotate": false})).await;
    for (rotate, image, is_rotated) in [(true, 1, true), (true, 2, false), (false, 2, false), (true, 2, true)]
    {
        let now = passwords(json!({"rotate": rotate, "image": format!("web:{image}")})).await;
        assert_eq!([0, 1, 2].map(|index| now[index] != last[index]), [is_rotated, is_rotated, false]);
        last = now;
    }
}

#[tokio::test]
async fn what_exists_only_in_order_to_differ_differs_at_each_revision_and_at_no_other_time() {
    let web = web_with("rollme: x{{ randAlphaNum 5 }}, id: x{{ uuidv4 }}, at: {{ now | quote }}");
    let rest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: '{{ .Values.a }}', at: '{{ now }}'}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: 'migrate-{{ randAlpha 5 | lower }}'},
 spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: job}] }} }}";
    let packages = chart(&[("web.yaml", &web), ("rest.yaml", rest)]);
    let mut test = serving(&packages).await;
    let mut seen = BTreeSet::new();
    for a in 1..=3 {
        let addon = upgrade(&test, json!({"a": a})).await;
        let marks = pod_template(&test).await["metadata"]["annotations"].take();
        seen.extend(marks.as_object().unwrap().values().map(ToString::to_string));
        seen.insert(test.get(&test.at("ConfigMap", "settings")).await["data"]["at"].to_string());
        seen.extend(test.names("Job").await);
        assert_eq!((seen.len(), &test.ready(&addon).await["status"]["revision"]), (5 * a, &json!(a)));
    }
    test.assert_quiet().await;
}

#[tokio::test]
async fn a_plan_with_random_values_is_approved_and_rolled_back_as_it_was_made() {
    let packages = chart(&[("web.yaml", &web_with("rollme: x{{ randAlphaNum 5 }}"))]);
    let mut test = serving(&packages).await;
    let addon = upgrade(&test, json!({"image": "web:1"})).await;
    let first = pod_template(&test).await;
    submit_with(&test, json!({"values": {"image": "web:2"}, "approval": "Manual"})).await;
    let id = test.reason(&addon, "AwaitingApproval").await["status"]["pending"]["id"].take();
    test.restart().await;
    test.annotate(&addon, "approved", id).await;
    assert_eq!(test.ready(&addon).await["status"]["revision"], 2);

    upgrade(&test, json!({"image": "web:3"})).await;
    test.annotate(&addon, "rollback-to", "1").await;
    test.reason(&addon, "RolledBack").await;
    test.assert_quiet().await;
    assert_eq!(pod_template(&test).await, first);
}

#[tokio::test]
async fn kong_finds_helms_marks_on_its_own_ingress_class() {
    let Some((test, mut addon)) = corpus_chart("kong").await else { return };
    let (class, mut uids) =
        (Ref::new("networking.k8s.io/v1", "IngressClass", "", &test.name), BTreeSet::new());
    let class = Ref { collection: "/apis/networking.k8s.io/v1/ingressclasses".into(), ..class };
    for replicas in 1..=3 {
        let controller = json!({"ingressClass": test.name, "admissionWebhook": {"enabled": false}});
        addon["spec"]["values"] = json!({"replicaCount": replicas, "ingressController": controller});
        test.ready(&test.submit(addon.clone()).await).await;
        uids.insert(uid(&test.get(&class).await).to_string());
    }
    assert_eq!(uids.len(), 1);
}

/// Values in every form: printed, within a text, hashed, in a hash of a password, and in certificates.
pub const EVERY_FORM: &str = r#"{{ $password := randAlphaNum 16 }}{{ $token := randAlphaNum 16 | sha256sum }}
{{ $ca := genCA "ca" 36500 }}{{ $leaf := genSignedCert "web" nil (list .Values.name) 36500 $ca }}
{{ $lone := genSignedCert "lone" nil nil 36500 (genCA "unseen" 36500) }}
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData:
  password: {{ quote $password }}
  url: db://app:{{ $password }}@{{ .Values.host }}/x
  htpasswd: {{ htpasswd "app" $password | quote }}
  settings: "token = {{ $token }}; host = {{ .Values.host }}"
  tokenHash: {{ htpasswd "app" $token | quote }}
  sealed: {{ printf "%s%s" (randAlpha 4) .Values.typed | sha256sum | quote }}
  twice: {{ randAlphaNum 32 | b64enc | quote }}
  pin: "{{ randInt 1000 9999 }}"
  key: {{ genPrivateKey "ecdsa" | quote }}
data: {ca: {{ b64enc $ca.Cert }}, cert: {{ b64enc $leaf.Cert }}, certKey: {{ b64enc $leaf.Key }},
  lone: {{ b64enc $lone.Cert }}, loneKey: {{ b64enc $lone.Key }} }
"#;

/// Upgrades one value at a time, and checks that just what depends on it changes.
pub async fn assert_follows_its_values(test: &Test, has_authoritys_key: bool) {
    let mut values = json!({"host": "one", "name": "a", "typed": "a"});
    let certificates: &[&str] =
        if has_authoritys_key { &["cert", "certKey"] } else { &["ca", "cert", "certKey"] };
    for (key, changing) in
        [("host", &["settings", "url"][..]), ("typed", &["sealed"]), ("name", certificates)]
    {
        let before = test.secret("keys").await;
        values[key] = "two".into();
        upgrade(test, values.clone()).await;
        let after = test.secret("keys").await;
        let changed: Vec<_> = after.keys().filter(|key| after[*key] != before[*key]).collect();
        assert_eq!(changed, changing, "after {key}");
        for field in ["settings", "url"] {
            assert_eq!(after[field], before[field].replace("= one", "= two").replace("@one", "@two"));
        }
    }
}

#[tokio::test]
async fn generated_values_stay_in_every_form_while_what_is_declared_follows() {
    let packages = chart(&[("keys.yaml", EVERY_FORM)]);
    let mut test = serving(&packages).await;
    upgrade(&test, json!({"host": "one", "name": "a", "typed": "a"})).await;
    assert_follows_its_values(&test, true).await;
    test.assert_quiet().await;
}

#[tokio::test]
async fn with_no_record_the_live_objects_keep_their_values_and_nothing_runs_again() {
    let hook = crate::fixtures::job("hook", "job", "")
        .replace("{name: hook}", "{name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}");
    let web = web_with("rollme: x{{ randAlphaNum 5 }}, at: {{ now | quote }}");
    let packages = chart(&[("keys.yaml", EVERY_FORM), ("web.yaml", &web), ("hook.yaml", &hook)]);
    let mut test = serving(&packages).await;
    let values = json!({"host": "one", "name": "a", "typed": "a"});
    let addon = submit_with(&test, json!({"values": values, "deletionPolicy": "Orphan"})).await;
    test.ready(&addon).await;
    let state = async |test: &Test| {
        (
            test.secret("keys").await,
            pod_template(test).await,
            uid(&test.get(&test.at("Job", "hook")).await).clone(),
        )
    };
    let before = state(&test).await;
    test.uninstall(&addon).await;
    upgrade(&test, values).await;
    assert_eq!(state(&test).await, before);

    test.kill();
    lose_records(&test).await;
    test.restart().await;
    test.until(&addon, |live| live["status"]["revision"] == 2).await;
    test.ready(&addon).await;
    test.assert_quiet().await;
    assert_eq!(state(&test).await, before);
    assert_follows_its_values(&test, false).await;
}

#[tokio::test]
async fn the_password_of_a_volume_that_parrel_did_not_make_outlives_an_uninstall() {
    let Some((test, addon)) = corpus_chart("bitnami-postgresql").await else { return };
    let Some(helm) = Helm::on(&test) else { return };
    let reinstall = async |addon: &Value, secret: &str| {
        let at = test.submit(addon.clone()).await;
        test.ready(&at).await;
        let password = test.secret(secret).await;
        test.uninstall(&at).await;
        test.ready(&test.submit(addon.clone()).await).await;
        assert_eq!(test.secret(secret).await, password);
        test.uninstall(&at).await;
        password
    };
    test.create(CLAIM).await;
    let mut with_claim = addon.clone();
    with_claim["spec"]["releaseName"] = "claim".into();
    with_claim["spec"]["values"] = json!({"primary": {"persistence": {"existingClaim": "data"}}});
    reinstall(&with_claim, "claim-postgresql").await;

    let archive = shared("corpus/charts/bitnami-postgresql.tgz").unwrap();
    helm.run(&["install", "r", archive.to_str().unwrap()], &Value::Null).await;
    let helms = test.secret("r-postgresql").await;
    let import = test.cli(&["import", "helm", "r", "-n", &test.name, "--path", "bitnami-postgresql.tgz"]);
    let mut imported = objects(&output(import, String::new()).await.unwrap()).remove(0);
    imported["metadata"] = addon["metadata"].clone();
    assert_eq!(reinstall(&imported, "r-postgresql").await, helms);
}

#[tokio::test]
async fn a_generated_secret_that_is_a_hook_stays_as_it_is() {
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: key, annotations: {helm.sh/hook: pre-install}},
      stringData: {a: x{{ randAlphaNum 16 }} }}";
    let packages = chart(&[("secret.yaml", secret), ("web.yaml", &web_with(""))]);
    let test = serving(&packages).await;
    let addon = upgrade(&test, json!({"a": 1})).await;
    let (at, key) = (test.at("Secret", "key"), test.secret("key").await);
    let first = test.get(&at).await;
    test.uninstall(&addon).await;
    assert_eq!(test.names("Secret").await, ["key"]);
    upgrade(&test, json!({"a": 1})).await;
    assert_eq!((test.secret("key").await, uid(&test.get(&at).await)), (key, uid(&first)));
}

#[tokio::test]
async fn a_password_whose_secret_has_gone_comes_from_the_record() {
    let packages = chart(&[("secrets.yaml", ROTATING), ("web.yaml", &web_with(""))]);
    let mut test = serving(&packages).await;
    upgrade(&test, json!({"image": "web:1"})).await;
    let before = test.secret("db").await;
    for image in ["web:2", "web:3"] {
        test.kill();
        test.delete(&test.at("Secret", "db")).await;
        let addon = submit_with(&test, json!({"values": {"image": image}})).await;
        test.restart().await;
        test.ready(&addon).await;
        assert_eq!(test.secret("db").await, before);
        upgrade(&test, json!({"image": format!("{image}.1")})).await;
    }
}

#[tokio::test]
async fn the_record_holds_only_the_values_that_are_in_use() {
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a},
      data: {a: 'x{{ randAlphaNum (int .Values.length) | sha256sum }}', b: '{{ .Values.length }}'}}";
    let packages = chart(&[("a.yaml", template)]);
    let test = serving(&packages).await;
    let mut sizes = Vec::new();
    for length in 300_000..300_004 {
        upgrade(&test, json!({"length": length})).await;
        let records = test.list(&test.at_in(&test.records_namespace(), "Secret", "").collection).await;
        sizes.push(records.iter().map(|record| record["data"].to_string().len()).sum::<usize>());
    }
    assert!(sizes[0] > 250_000 && sizes[3] < sizes[0] * 11 / 10, "{sizes:?}");
}

#[tokio::test]
async fn a_value_that_matters_only_on_upgrade_reaches_the_cluster() {
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a},
      data: {migrates: '{{ and .Release.IsUpgrade (eq .Values.migrate true) }}'}}";
    let packages = chart(&[("a.yaml", template)]);
    let test = serving(&packages).await;
    upgrade(&test, json!({"migrate": false})).await;
    upgrade(&test, json!({"migrate": true})).await;
    assert_eq!(test.get(&test.at("ConfigMap", "a")).await["data"]["migrates"], "true");
}

#[tokio::test]
async fn a_chart_that_a_kustomization_renames_keeps_each_password_with_its_user() {
    let packages = chart(&[("users.yaml", USERS)]);
    let test = Test::alone(Options::default()).await;
    let test = test.with_flags(&["--packages", packages.path().to_str().unwrap()]).started().await;
    fs::create_dir_all(packages.path().join("k/charts")).unwrap();
    fs::rename(packages.path().join("app"), packages.path().join("k/charts/app")).unwrap();
    let mut seen = Vec::new();
    for users in ["admin", "guest, admin"] {
        let charts =
            format!("helmCharts: [{{name: app, releaseName: r, valuesInline: {{users: [{users}]}}}}]");
        fs::write(packages.path().join("k/kustomization.yaml"), format!("namePrefix: p-\n{charts}")).unwrap();
        let spec =
            json!({"namespace": test.name, "source": {"path": "k"}, "timeout": format!("{}m", users.len())});
        let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": "k"}, "spec": spec});
        test.ready(&test.submit(addon).await).await;
        seen.push(test.secret("p-blind").await);
    }
    assert_eq!((&seen[1]["admin"], &seen[1]["admin-hashed"]), (&seen[0]["admin"], &seen[0]["admin-hashed"]));
    assert_ne!(seen[1]["guest"], seen[0]["admin"]);
}
