//! Real charts as kinds: the real API server takes the CRD and the chart's own values, and helm judges the objects.

use std::{collections::BTreeMap, env, path::Path, process::Command};

use parrel_manifest::yaml;
use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::harness::{Test, helm, is_exhaustive, objects, parrel, read, run, shared};

/// CI takes every so many.
const STEP: usize = 37;

/// By identity, and without what Parrel adds.
fn comparable(rendered: &str) -> BTreeMap<String, Value> {
    let tidy = |mut object: Value| {
        for part in ["labels", "annotations"] {
            object["metadata"][part]
                .as_object_mut()
                .unwrap()
                .retain(|key, _| !key.starts_with("parrel.dev/"));
        }
        (
            format!("{} {} {}", object["kind"], object["metadata"]["namespace"], object["metadata"]["name"]),
            object,
        )
    };
    objects(rendered).into_iter().filter(|it| it["kind"] != "Namespace").map(tidy).collect()
}

/// Where `ours` differs from `theirs`, apart from where that differs from `again`.
fn difference(ours: &Value, theirs: &Value, again: &Value) -> Option<String> {
    match theirs {
        _ if ours == theirs => None,
        Value::Object(fields) if ours.is_object() => {
            let mut names = fields.keys().chain(ours.as_object().unwrap().keys());
            names.find_map(|name| {
                Some(format!(".{name}{}", difference(&ours[name], &theirs[name], &again[name])?))
            })
        }
        Value::Array(list) if ours.as_array().is_some_and(|it| it.len() == list.len()) => (0..list.len())
            .find_map(|at| Some(format!("[{at}]{}", difference(&ours[at], &theirs[at], &again[at])?))),
        _ => (theirs == again).then(String::new),
    }
}

/// A values file can invent a value, and use it in another that the chart passes to `tpl`. No schema could foresee
/// that, so this does what the manual tells the author to. Returns whether there was any.
fn declare_own_values(project: &Path, crd: &Value, files: &str) -> bool {
    let known = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    let named = files
        .split(".Values.")
        .skip(1)
        .filter_map(|rest| rest.split(|it: char| !it.is_alphanumeric()).next());
    let own: Vec<_> =
        named.filter(|name| known[name].is_null() && files.contains(&format!("\n{name}:"))).collect();
    let fields: Value =
        own.iter().map(|name| (*name, json!({"x-kubernetes-preserve-unknown-fields": true}))).collect();
    let values: Value = own.iter().map(|name| (*name, format!("spec.{name}"))).collect();
    let file = project.join("parrel.yaml");
    std::fs::write(&file, format!("{}    fields: {fields}\n    values: {values}\n", read(&file))).unwrap();
    !own.is_empty()
}

struct Case<'a> {
    helm: &'a Path,
    chart: &'a Path,
    values: Option<&'a Path>,
    is_deterministic: bool,
}

impl Case<'_> {
    /// They pass through an add-on, so that they are normalised as ours are.
    fn helms_objects(&self) -> BTreeMap<String, Value> {
        let mut helm = Command::new(self.helm);
        helm.env("KUBECONFIG", "none")
            .args(["template", "rel", "--namespace=ns", "--include-crds"])
            .arg(self.chart);
        let text = run(helm.args(self.values.iter().flat_map(|it| [Path::new("-f"), it])), "").unwrap();
        let spec = json!({"namespace": "ns", "source": {"inline": text}});
        let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": "a"}, "spec": spec});
        comparable(&run(parrel().args(["render", "-f-", "-ojson"]), &addon.to_string()).unwrap())
    }

    /// Returns whether the values have a field that the chart does not know, which the server has then dropped.
    async fn check(&self, test: &Test, project: &Path, group: &str) -> Result<bool, String> {
        let file = self.values.map(|it| std::fs::read(it).unwrap()).unwrap_or_default();
        let mut values = parrel_helm::Values::default();
        values.merge_file("values", &file).unwrap();
        let spec = yaml::from_str(&yaml::to_string(&values.into_json())).unwrap();
        let resource = json!({"apiVersion": format!("{group}/v1"), "kind": "App", "metadata": {"name": "rel", "namespace": "ns"}, "spec": spec});
        let uri = format!("/apis/{group}/v1/namespaces/ns/apps?dryRun=All");
        let stored =
            test.send(http::Method::POST, &uri, "application/json", &resource).await.map_err(|it| it.1)?;
        let has_stale = difference(&stored["spec"], &spec, &spec);
        if let Some(field) = &has_stale {
            eprintln!("{}: the chart does not know {field}", self.values.unwrap().display());
        }
        let ours = comparable(&run(
            parrel().current_dir(project).args(["render", "-f-", "-ojson"]),
            &stored.to_string(),
        )?);
        let theirs = self.helms_objects();
        let again = if self.is_deterministic { theirs.clone() } else { self.helms_objects() };
        if ours.len() != theirs.len() {
            return Err(format!("{} objects, and helm has {}", ours.len(), theirs.len()));
        }
        for (id, object) in theirs.iter().filter(|(id, _)| again.contains_key(*id)) {
            let found = difference(ours.get(id).unwrap_or(&Value::Null), object, &again[id]);
            found.map_or(Ok(()), |field| Err(format!("{id} differs at {field}")))?;
        }
        Ok(has_stale.is_some())
    }
}

#[tokio::test]
async fn each_yields_a_crd_that_takes_its_values_and_renders_as_helm_does() {
    let (Some(corpus), Some(helm)) = (shared("corpus/charts"), helm()) else { return };
    let test = Test::alone(Options::default()).await;
    test.create("{apiVersion: v1, kind: Namespace, metadata: {name: ns}}").await;
    let table = read(corpus.join("cases.tsv"));
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    let mut charts: Vec<_> = corpus.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    let named = env::var("PARREL_TEST_CHARTS").ok();
    charts.retain(|it| it.extension().is_some_and(|it| it == "tgz"));
    charts.retain(|it| {
        named.as_ref().is_none_or(|named| named.split(' ').any(|name| it.file_stem().unwrap() == name))
    });
    charts.sort();

    let (mut failures, mut cases, mut stale, mut extended) = (Vec::new(), 0, 0, 0);
    for (index, chart) in charts.iter().enumerate().step_by(if is_exhaustive() { 1 } else { STEP }) {
        let (project, group) = (tempfile::tempdir().unwrap(), format!("c{index}.example.com"));
        let within = |words: &[&str]| run(parrel().current_dir(&project).args(words), "").unwrap();
        within(&["init", "--domain=example.com", "--name=a"]);
        within(&[
            "create",
            "api",
            "--group",
            &group,
            "--version=v1",
            "--kind=App",
            "--chart",
            chart.to_str().unwrap(),
        ]);
        let crd = || objects(&within(&["manifests", "--crds-only", "-ojson"])).remove(0);
        let files = rows
            .iter()
            .filter(|row| chart.ends_with(row[0]) && row[1] != "-")
            .map(|row| read(corpus.join(row[1])));
        extended += usize::from(declare_own_values(project.path(), &crd(), &files.collect::<String>()));
        let crd = crd();
        test.create_object("test", &crd).await;
        for row in rows.iter().filter(|row| chart.ends_with(row[0])) {
            let values = Some(corpus.join(row[1])).filter(|_| row[1] != "-");
            let one =
                Case { helm: &helm, chart, values: values.as_deref(), is_deterministic: row[2] == "yes" };
            cases += 1;
            match one.check(&test, project.path(), &group).await {
                Ok(has_stale) => stale += usize::from(has_stale),
                Err(cause) => failures.push(format!("{} {}: {cause}", row[0], row[1])),
            }
        }
        test.delete(&test.ref_of(&crd)).await;
    }
    eprintln!(
        "{cases} cases; {stale} have a field that no template reads; {extended} charts needed `fields`"
    );
    assert!(failures.is_empty() && cases > 0, "{} of {cases}:\n{}", failures.len(), failures.join("\n"));
}
