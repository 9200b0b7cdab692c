//! Releases that came out after Parrel, from servers that list them as Knative's bucket and Istio's repository do.

use std::{
    fmt::Write,
    sync::{Arc, Mutex},
};

use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    harness::{Test, assert_has, message, parrel, run, web},
    servers::Charts,
};

/// Each release is one Job, named as Knative names its own. `published` are such as `serving/previous/v1.23.0`.
fn bucket(published: Arc<Mutex<Vec<&'static str>>>) -> String {
    web::serve(move |path| {
        let published = published.lock().unwrap();
        if let Some(query) = path.strip_prefix('?') {
            let prefix =
                query.split('&').find_map(|pair| pair.strip_prefix("prefix=")).unwrap().replace("%2F", "/");
            let mut xml = String::from("<ListBucketResult xmlns='http://doc.s3.amazonaws.com/2006-03-01'>");
            for release in
                published.iter().filter(|it| it.starts_with(&prefix) && query.contains("delimiter=%2F"))
            {
                write!(xml, "<CommonPrefixes><Prefix>{release}/</Prefix></CommonPrefixes>").unwrap();
            }
            return web::Reply::File((xml + "</ListBucketResult>").into());
        }
        let (release, file) = path.rsplit_once('/').unwrap();
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "job"}]});
        let metadata = json!({"generateName": file.replace(".yaml", "-"), "namespace": "knative-serving"});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}});
        published.contains(&release).then(|| job.to_string().into_bytes()).into()
    })
}

#[tokio::test]
async fn knative_takes_the_newest_listed_release_that_runs_on_the_cluster() {
    let published = Arc::new(Mutex::new(vec![
        "net-kourier/previous/v1.23.0",
        "net-kourier/previous/v1.23.2",
        "net-kourier/previous/v1.24.0",
        "serving/previous/v1.23.10",
        "serving/previous/v1.23.11-rc.1",
        "serving/previous/v1.23.9",
        "serving/previous/v1.24.0",
    ]));
    let test = Test::alone(Options::default()).await.only("knativeserving");
    let mut test = test.with_flags(&["--knative-releases", &bucket(published.clone())]).started().await;
    let submit = async |test: &Test, version: &str| {
        let spec = json!({"version": version, "ingress": {"kourier": {"enabled": true}}});
        let metadata = json!({"name": "serving", "namespace": test.name});
        test.submit(json!({"apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing", "metadata": metadata, "spec": spec})).await
    };
    let has = |serving: &Value, releases: &[&str]| {
        assert_has(&serving["status"]["manifests"].to_string(), releases);
    };

    let (mark, serving) = (test.mark().await, submit(&test, "1.24").await);
    let refusal = test.stalled(&serving, "VersionNotEligible").await;
    assert_has(&refusal, &["Serving 1.24.0 exits on Kubernetes before 1.35", "this cluster has 1.34"]);
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    submit(&test, "1.25").await;
    test.until(&serving, |it| message(it).contains("the newest that the source has are 1.24.0, 1.23.10"))
        .await;

    submit(&test, "").await;
    has(&test.ready(&serving).await, &["serving/previous/v1.23.10", "net-kourier/previous/v1.23.2"]);
    assert_eq!(test.events(&serving, "Installed", 1).await.len(), 1);
    assert!(!test.operator().log().contains("ServerWarning"));

    // Nothing moves unasked, and a short version follows its minor.
    published.lock().unwrap().extend(["serving/previous/v1.23.12", "net-kourier/previous/v1.23.3"]);
    test.assert_quiet().await;
    submit(&test, "1.23").await;
    has(&test.ready(&serving).await, &["serving/previous/v1.23.12", "net-kourier/previous/v1.23.3"]);
    published.lock().unwrap().push("serving/previous/v1.23.13");
    test.annotate(&serving, "reconcile", "1").await;
    test.until(&serving, |it| it["status"]["version"] == "1.23.13").await;
}

#[tokio::test]
async fn istio_is_found_in_its_index_and_a_gateway_needs_a_namespace_that_injects() {
    let Some(charts) = Charts::new() else { return };
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {version: v{{ .Chart.Version }}}}";
    for version in ["1.27.1", "1.40.2", "1.41.0-beta.0"] {
        for chart in ["base", "istiod", "gateway"] {
            charts.add(chart, version, &[("templates/a.yaml", template)]);
        }
    }
    charts.index(&[]);
    let directory = charts.directory();
    let repository = web::serve(move |file| std::fs::read(directory.join(file)).ok().into());
    let istio = |version: &str| {
        let spec = json!({"version": version, "gateways": [{"name": "ingress", "namespace": "edge"}]});
        json!({"apiVersion": "operator.ccp.cisco.com/v1alpha1", "kind": "Istio", "metadata": {"name": "mesh", "namespace": "default"}, "spec": spec})
    };
    for version in ["1.40", "latest"] {
        let rendered = run(
            parrel().args(["render", "-f", "-", "--istio-releases", &repository]),
            &istio(version).to_string(),
        );
        assert_has(&rendered.unwrap(), &["version: v1.40.2"]);
    }

    let test = Test::alone(Options::default()).await.only("istio");
    let test = test.with_flags(&["--istio-releases", &repository]).started().await;
    test.create("{apiVersion: v1, kind: Namespace, metadata: {name: edge, labels: {istio-injection: disabled, istio.io/rev: gone}}}").await;
    let (mark, mesh, edge) =
        (test.mark().await, test.submit(istio("1.27")).await, test.at("Namespace", "edge"));
    assert_has(
        &test.stalled(&mesh, "InjectionDisabled").await,
        &["ingress", "istio-injection=disabled", "edge"],
    );
    test.edit(&edge, json!({"metadata": {"labels": {"istio-injection": null}}})).await;
    test.until(&mesh, |it| message(it).contains("istio.io/rev=gone")).await;
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    test.edit(&edge, json!({"metadata": {"labels": {"istio-injection": "enabled"}}})).await;
    let status = test.ready(&mesh).await["status"].take();
    assert_eq!(status["version"], "1.27.1");
    assert_has(&status["warnings"].to_string(), &["Istio 1.27 supports Kubernetes 1.29 to 1.33"]);
}
