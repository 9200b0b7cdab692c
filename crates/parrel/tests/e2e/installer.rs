//! Every way to install the operator, with the real tool for each. Its Pod is simulated here.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use parrel_manifest::items;
use parrel_sandbox::{Fate, Options, PodMatch};
use serde_json::{Value, json};

use crate::{
    fixtures::podinfo,
    harness::{
        Ref, Test, assert_has, container, eventually, helm, kustomize, objects, parrel, read, repository,
        run, shared, uid,
    },
};

const HOME: &str = "parrel-system";
const EVERYTHING: [&str; 9] = [
    "--monitoring-label=release=1",
    "--image=example.test/parrel:2",
    "--replicas=2",
    "--monitoring",
    "--metrics-secure",
    "--cert-manager",
    "--charts-host-path=/srv/my charts",
    "--",
    "--mirror=/a: b $(C)",
];

fn manifests(flags: &[&str]) -> String {
    run(parrel().arg("manifests").args(flags), "").unwrap()
}

fn by_id(text: &str) -> BTreeMap<String, Value> {
    objects(text).into_iter().map(|it| (format!("{} {}", it["kind"], it["metadata"]["name"]), it)).collect()
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// A control plane with nothing of Parrel's but a namespace that enforces the restricted standard.
async fn bare() -> Test {
    let test = Test::alone(Options::default()).await;
    test.uninstall(&test.at_in(HOME, "ServiceAccount", "parrel")).await;
    test.kubectl(&["label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted"]);
    test
}

fn operator(test: &Test) -> Ref {
    test.at_in(HOME, "Deployment", "parrel")
}

fn leftovers(test: &Test) -> String {
    let types = "deploy,svc,sa,pdb,role,rolebinding,clusterrole,clusterrolebinding,\
                 mutatingwebhookconfiguration,validatingwebhookconfiguration";
    test.kubectl(&["get", types, "-A", "-o=name", "-l=app.kubernetes.io/name=parrel"])
}

#[test]
fn the_layout_in_config_is_current() {
    let fresh = tempfile::tempdir().unwrap();
    manifests(&["--kustomize", text(fresh.path())]);
    for directory in fs::read_dir(&fresh).unwrap().map(|it| it.unwrap().file_name()) {
        let files = |root: &Path| {
            let (mut pending, mut files) = (vec![root.join(&directory)], BTreeMap::new());
            while let Some(path) = pending.pop() {
                match fs::read_dir(&path) {
                    Ok(entries) => pending.extend(entries.map(|it| it.unwrap().path())),
                    Err(_) => drop(files.insert(path.strip_prefix(root).unwrap().to_owned(), read(&path))),
                }
            }
            files
        };
        let is_current = files(fresh.path()) == files(&repository().join("config"));
        assert!(is_current, "config/{} is out of date: run `make manifests`", directory.display());
    }
}

#[test]
fn the_installer_the_chart_and_the_layout_give_the_same_objects() {
    let (Some(helm), Some(kustomize)) = (helm(), kustomize()) else { return };
    let narrow =
        ["--kinds=myappresource,coredns", "--shard=123", "--watch-namespace=a,on", "-n=1", "--no-webhooks"];
    for (flags, namespace) in [(&[][..], HOME), (&EVERYTHING, HOME), (&narrow, "1")] {
        let directory = tempfile::tempdir().unwrap();
        let (chart, layout) = (directory.path().join("parrel"), directory.path().join("config"));
        manifests(&[&["--chart", text(&chart)], flags].concat());
        manifests(&[&["--kustomize", text(&layout)], flags].concat());
        let mut installer = by_id(&manifests(flags));
        let built = run(Command::new(&kustomize).arg("build").arg(layout.join("default")), "").unwrap();
        assert!(by_id(&built) == installer, "{flags:?}");

        run(Command::new(&helm).args(["lint", "--strict"]).arg(&chart), "").unwrap();
        let rendered =
            run(Command::new(&helm).args(["template", "a", text(&chart), "-n", namespace]), "").unwrap();
        // Helm never deletes a release's namespace, so the chart has neither that nor its guard.
        installer
            .retain(|id, _| !id.starts_with("\"Namespace") && !id.starts_with("\"ValidatingAdmissionPolicy"));
        assert!(by_id(&rendered) == installer, "{flags:?}");
    }
    assert_eq!(
        by_id(&manifests(&EVERYTHING))[r#""PrometheusRule" "parrel""#]["metadata"]["labels"]["release"],
        "1"
    );
    let deployment = &by_id(&manifests(&EVERYTHING))[r#""Deployment" "parrel""#];
    assert_eq!(items(&container(deployment)["args"]).last().unwrap(), "--mirror=/a: b $$(C)");
}

#[test]
fn only_kinds_that_can_hold_anything_get_a_wildcard() {
    let kinds = [
        "addon",
        "addonkind",
        "clusteraddon",
        "coredns",
        "fruitscatalogg",
        "fruitscatalogg1",
        "istio",
        "knativeserving",
    ];
    let has_wildcard = |kind: &&str| {
        let all = objects(&manifests(&["--kinds", kind]));
        assert_eq!(all.iter().filter(|it| it["kind"] == "CustomResourceDefinition").count(), 1);
        all.iter()
            .filter(|it| it["kind"].as_str().unwrap().contains("Role"))
            .any(|it| it.to_string().contains('*'))
    };
    let wide: Vec<_> = kinds.into_iter().chain(["myappresource"]).filter(has_wildcard).collect();
    assert_eq!(wide, ["addon", "addonkind", "clusteraddon", "istio", "knativeserving"]);
}

#[test]
fn wrong_flags_are_named_and_no_file_of_the_users_is_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    let (chart, own) = (text(directory.path()), directory.path().join("values.yaml"));
    fs::write(&own, "mine: true").unwrap();
    let cases: [(&[&str], &str); 5] = [
        (&["--chart", chart], "values.yaml exists and was not generated"),
        (&["--image", "a b"], "image"),
        (&["--charts-host-path", "charts"], "chartsHostPath"),
        (&["--kinds", "podinfo"], "there is no kind podinfo"),
        (&["--name", "My Parrel"], "--name"),
    ];
    for (flags, cause) in cases {
        assert_has(&run(parrel().arg("manifests").args(flags), "").unwrap_err(), &[cause]);
    }
    assert_eq!((read(own), directory.path().read_dir().unwrap().count()), ("mine: true".into(), 1));
}

#[tokio::test]
async fn kubectl_applies_the_installer_and_parrel_install_upgrades_and_prunes_it() {
    let test = bare().await;
    let mut kubectl = Command::new(test.sandbox.kubectl());
    kubectl.env("KUBECONFIG", test.sandbox.kubeconfig()).args(["apply", "--warnings-as-errors", "-f", "-"]);
    test.kubectl(&["annotate", "namespace", HOME, "kubectl.kubernetes.io/last-applied-configuration={}"]);
    run(&mut kubectl, &manifests(&["--image=parrel:1", "--replicas=2"])).unwrap();
    test.kubectl(&["rollout", "status", "-n", HOME, "deployment/parrel", "--timeout=2m"]);
    let before = test.get(&operator(&test)).await;

    run(&mut test.cli(&["install", "--image=parrel:2", "--kinds=myappresource", "--no-webhooks"]), "")
        .unwrap();
    let after = test.get(&operator(&test)).await;
    assert_eq!((uid(&after), &container(&after)["image"]), (uid(&before), &json!("parrel:2")));
    let left = leftovers(&test);
    assert_has(&left, &["parrel-myappresource-editor", "parrel-myappresource-viewer"]);
    assert!(!["istio", "webhook", "disruption"].iter().any(|gone| left.contains(gone)), "{left}");
    assert!(!test.get(&test.at("ClusterRole", "parrel")).await["rules"].to_string().contains('*'));
    test.get(&test.at("CustomResourceDefinition", "istios.operator.ccp.cisco.com")).await;

    test.sandbox.node().set_fate(PodMatch::any().image("parrel:3"), Fate::ImagePullBackOff);
    test.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: theirs, namespace: parrel-system}}")
        .await;
    let refusals: [(&[&str], &str); 4] = [
        (&["--watch-namespace=a"], "parrel in parrel-system serves some of the same resources"),
        (&["--name=theirs", "--shard=a"], "theirs exists and is not of this installation"),
        (&["--monitoring", "--image=parrel:4"], "the cluster does not serve monitoring.coreos.com/v1"),
        (&["--image=a b"], "image"),
    ];
    for (flags, cause) in refusals {
        assert_has(&run(test.cli(&["install"]).args(flags), "").unwrap_err(), &[cause]);
    }
    let elsewhere =
        run(parrel().args(["install", "-n=other"]).env("KUBECONFIG", test.sandbox.kubeconfig()), "");
    assert_has(&elsewhere.unwrap_err(), &["installed in the namespace parrel-system"]);
    assert_eq!(test.get(&operator(&test)).await["spec"], after["spec"]);
    eventually(async || {
        let said = run(&mut test.cli(&["install", "--image=parrel:3", "--kinds=addon", "--timeout=1s"]), "")
            .unwrap_err();
        if said.contains("ImagePullBackOff") { Ok(()) } else { Err(said) }
    })
    .await;
}

#[tokio::test]
async fn uninstalling_parrel_and_its_crds_leaves_the_software_running() {
    let mut test = Test::alone(Options::default()).await;
    let install =
        |test: &Test| run(&mut test.cli(&["install", "--no-webhooks", "--kinds=myappresource"]), "").unwrap();
    install(&test);
    test = test.only("myappresource").started().await;
    let mut resources = Vec::new();
    for name in ["deleted", "resumed"] {
        resources.push(test.submit(podinfo(&test.name, name, json!({}))).await);
        test.ready(resources.last().unwrap()).await;
    }
    let software = async |test: &Test| {
        let all = test.list(&test.at("Deployment", "").collection).await;
        all.iter().map(|it| (uid(it).clone(), it["metadata"]["generation"].clone())).collect::<Vec<_>>()
    };
    let before = software(&test).await;
    test.kill();
    run(&mut test.cli(&["uninstall", "--name=typo"]), "").unwrap();
    assert!(test.get(&resources[0]).await["metadata"]["finalizers"].is_array());
    run(&mut test.cli(&["uninstall", "--kinds=coredns"]), "").unwrap();
    assert_eq!(leftovers(&test), "");
    test.delete(&resources[0]).await;
    test.until_gone(&resources[0]).await;

    install(&test);
    test.user = test.sandbox.service_account(HOME, "parrel").await.unwrap();
    test.restart().await;
    let resumed = test.until(&resources[1], |it| it["metadata"]["finalizers"].is_array()).await;
    assert_eq!(resumed["status"]["revision"], 1);

    test.kill();
    run(&mut test.cli(&["uninstall", "--crds"]), "").unwrap();
    assert_eq!(test.kubectl(&["get", "crd", "-o=name"]) + &leftovers(&test), "");
    assert_eq!((software(&test).await, before.len()), (before.clone(), 2));
    run(&mut test.cli(&["uninstall", "--crds"]), "").unwrap();
}

#[tokio::test]
async fn helm_installs_upgrades_and_uninstalls_the_chart_and_keeps_the_crds() {
    let (Some(helm), directory) = (helm(), tempfile::tempdir().unwrap()) else { return };
    let (test, chart) = (bare().await, directory.path().join("parrel"));
    manifests(&["--chart", text(&chart)]);
    let helm = |arguments: &[&str]| {
        let mut command = Command::new(&helm);
        command.env("HOME", directory.path()).env("KUBECONFIG", test.sandbox.kubeconfig());
        run(command.args(arguments).args(["-n", HOME]), "")
    };
    helm(&["install", "parrel", text(&chart), "--wait", "--set=kinds={coredns}"]).unwrap();
    helm(&["upgrade", "parrel", text(&chart), "--wait", "--set=image=parrel:2,replicas=2"]).unwrap();
    let mut expected = by_id(&manifests(&["--image=parrel:2", "--replicas=2"]));
    // Helm never deletes the namespace, so its chart needs no guard for it.
    let is_of_namespace = |kind: &str| kind == "Namespace" || kind.starts_with("ValidatingAdmissionPolicy");
    expected.retain(|_, object| !is_of_namespace(object["kind"].as_str().unwrap()));
    assert!(by_id(&helm(&["get", "manifest", "parrel"]).unwrap()) == expected);
    assert_eq!(test.get(&operator(&test)).await["status"]["readyReplicas"], 2);

    assert_has(&helm(&["upgrade", "parrel", text(&chart), "--set=replica=1"]).unwrap_err(), &["replica"]);
    assert_has(
        &helm(&["upgrade", "parrel", text(&chart), "--set=kinds={dns}"]).unwrap_err(),
        &["dns is not one of"],
    );
    assert_has(&run(&mut test.cli(&["uninstall"]), "").unwrap_err(), &["installed by helm"]);
    helm(&["uninstall", "parrel", "--wait"]).unwrap();
    assert_eq!(
        (leftovers(&test).as_str(), test.kubectl(&["get", "crd", "-o=name"]).lines().count()),
        ("", 10)
    );
}

#[tokio::test]
async fn the_real_crds_accept_the_bundle_and_the_objects_for_monitoring_and_cert_manager() {
    let (Some(olm), Some(charts)) = (shared("upstream/crds"), shared("corpus/charts")) else { return };
    let (test, directory) = (bare().await, tempfile::tempdir().unwrap());
    let olm = ["catalogsources", "clusterserviceversions", "operatorgroups", "subscriptions"]
        .map(|plural| read(olm.join(format!("operators.coreos.com_{plural}.yaml"))));
    let template =
        |chart: &str, flag| run(parrel().args(["template", text(&charts.join(chart)), flag]), "").unwrap();
    let others = [
        template("prometheus-kube-prometheus-stack.tgz", "--include-crds"),
        template("bitnami-cert-manager.tgz", "--set=installCRDs=true"),
    ];
    let wanted = ["ServiceMonitor", "PrometheusRule", "Issuer", "Certificate"];
    let others = others
        .iter()
        .flat_map(|it| objects(it))
        .filter(|it| wanted.iter().any(|kind| it["spec"]["names"]["kind"] == *kind));
    for crd in olm.iter().flat_map(|it| objects(it)).chain(others) {
        test.create_object("test", &crd).await;
    }

    let mut bundle = parrel();
    bundle.current_dir(repository()).args(["bundle", text(directory.path()), "--samples=config/samples"]);
    run(bundle.args(["--image=example.test/parrel:2", "--monitoring", "--replicas=2"]), "").unwrap();
    let of = |path: &str| objects(&read(directory.path().join(path)));
    let in_bundle = fs::read_dir(directory.path().join("bundle/manifests")).unwrap();
    let in_bundle: Vec<_> = in_bundle.flat_map(|it| objects(&read(it.unwrap().path()))).collect();
    for object in in_bundle.iter().chain(&of("subscribe.yaml")).chain(&objects(&manifests(&EVERYTHING))) {
        let checked = test.try_apply("test", object, "&dryRun=All&fieldValidation=Strict").await;
        checked
            .unwrap_or_else(|error| panic!("{} {}: {error:?}", object["kind"], object["metadata"]["name"]));
    }

    let csv = &in_bundle.iter().find(|it| it["kind"] == "ClusterServiceVersion").unwrap()["spec"];
    let safe = "--kinds=addon,clusteraddon,addonkind,myappresource,fruitscatalogg,fruitscatalogg1,notifier";
    let (installer, strategy) = (by_id(&manifests(&[safe])), &csv["install"]["spec"]);
    assert_eq!(strategy["clusterPermissions"][0]["rules"], installer[r#""ClusterRole" "parrel""#]["rules"]);
    assert_eq!(strategy["permissions"][0]["rules"], installer[r#""Role" "parrel""#]["rules"]);
    assert_has(&container(&strategy["deployments"][0])["args"].to_string(), &["--cert-dir="]);
    assert_eq!(
        (items(&csv["webhookdefinitions"]).len(), items(&csv["customresourcedefinitions"]["owned"]).len()),
        (2, 7)
    );
    let catalog = read(directory.path().join("catalog/parrel/catalog.yaml"));
    assert_has(
        &catalog,
        &["image: example.test/parrel-bundle:2", "kind: MyAppResource", "schema: olm.channel"],
    );
    assert_eq!(of("subscribe.yaml")[1]["spec"]["image"], "example.test/parrel-catalog:2");
}

#[test]
fn a_bundle_has_a_kind_that_gives_away_the_cluster_only_if_that_is_named() {
    let owned = |flags: &[&str]| {
        let directory = tempfile::tempdir().unwrap();
        run(parrel().args(["bundle", text(directory.path())]).args(flags), "").unwrap();
        let catalog = read(directory.path().join("catalog/parrel/catalog.yaml"));
        ["Addon", "CoreDNS", "Istio", "KnativeServing"]
            .map(|kind| catalog.contains(&format!("kind: {kind}\n")))
    };
    assert_eq!(owned(&[]), [true, false, false, false]);
    assert_eq!(owned(&["--kinds=addon,istio"]), [true, false, true, false]);
}
