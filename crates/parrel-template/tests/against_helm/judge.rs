//! Runs templates here and in the real helm, and tells where they differ.

use std::{env, fs, io::Write, path::PathBuf, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_template::{Error, Host, Library, Limits, Parsed, Render, Templates, Value};
use serde_json::json;

pub struct Plain;

impl Host for Plain {}

fn data() -> serde_json::Value {
    json!({"Values": parrel_manifest::yaml::from_str(include_str!("../cases/values.yaml")).unwrap()})
}

pub fn render_within(template: &str, limits: Limits) -> Result<Vec<u8>, Error> {
    let mut templates = Templates::default();
    templates.add(&Parsed::new(Library::helm(), "case", template.as_bytes())?);
    Render::new(Library::helm(), &templates, &mut Plain, limits).template("case", Value::from_json(&data()))
}

pub fn render(template: &str) -> Result<Vec<u8>, Error> {
    render_within(template, Limits::default())
}

/// Helm 4.2, which `make test` installs. Without it the comparison is skipped, unless this is CI.
fn helm() -> Option<PathBuf> {
    let helm = env::var_os("PARREL_TEST_HELM").map(PathBuf::from).filter(|helm| helm.exists());
    if helm.is_none() {
        assert!(env::var_os("CI").is_none(), "PARREL_TEST_HELM does not name helm");
        // Written past the test harness, which would hide it.
        std::io::stderr().write_all(b"skipped: PARREL_TEST_HELM does not name helm\n").unwrap();
    }
    helm
}

/// Each template's output, or helm's complaint if any fails.
fn by_helm(helm: &PathBuf, templates: &[&str]) -> Result<Vec<Vec<u8>>, String> {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(chart.path().join(name), text).unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    write("Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    write("data.json", &data().to_string());
    let mut calls = Vec::new();
    for (index, template) in templates.iter().enumerate() {
        write(&format!("templates/_{index}"), template);
        calls.push(format!(r#"- "={{{{ include "c/templates/_{index}" (.Files.Get "data.json" | fromJson) | replace "<no value>" "" | b64enc }}}}""#));
    }
    write("templates/all.yaml", &format!("results:\n{}", calls.join("\n")));
    let output = Command::new(helm)
        .arg("template")
        .arg(chart.path())
        .env("KUBECONFIG", chart.path().join("none"))
        .env("TZ", "UTC")
        .output()
        .unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" "));
    }
    let printed = String::from_utf8(output.stdout).unwrap();
    Ok(printed
        .lines()
        .filter_map(|line| line.strip_prefix("- \"="))
        .map(|line| STANDARD.decode(line.trim_end_matches('"')).unwrap())
        .collect())
}

/// Those that should work go to helm together, and are halved until one that fails is found.
fn compare(helm: &PathBuf, cases: &[(&str, Result<Vec<u8>, Error>)], differences: &mut Vec<String>) {
    let show = |output: &[u8]| output.escape_ascii().to_string();
    match (by_helm(helm, &cases.iter().map(|(template, _)| *template).collect::<Vec<_>>()), cases) {
        (Ok(outputs), _) => {
            assert_eq!(outputs.len(), cases.len());
            for ((template, ours), theirs) in
                cases.iter().zip(outputs).filter(|((_, ours), theirs)| ours.as_ref() != Ok(theirs))
            {
                let ours =
                    ours.as_ref().map_or_else(|error| format!("fails: {error}"), |output| show(output));
                differences.push(format!("{template}\n  helm: {}\n  ours: {ours}", show(&theirs)));
            }
        }
        (Err(_), [(_, Err(_))]) => {}
        (Err(theirs), [(template, Ok(ours))]) => {
            differences.push(format!("{template}\n  helm: fails: {theirs}\n  ours: {}", show(ours)));
        }
        (Err(_), _) => {
            cases.chunks(cases.len().div_ceil(2)).for_each(|half| compare(helm, half, differences));
        }
    }
}

/// Each template must give the same bytes in both, or fail in both. One that fails costs a run of helm.
pub fn assert_same(templates: &[String]) {
    assert!(!templates.is_empty());
    let Some(helm) = helm() else { return };
    let cases = templates.iter().map(|template| (template.as_str(), render(template)));
    let (working, failing): (Vec<_>, Vec<_>) = cases.partition(|(_, ours)| ours.is_ok());
    let mut differences = Vec::new();
    for batch in working.chunks(500).chain(failing.chunks(1)) {
        compare(&helm, batch, &mut differences);
    }
    assert!(
        differences.is_empty(),
        "{} of {} differ:\n{}",
        differences.len(),
        templates.len(),
        differences.join("\n")
    );
}

/// A table has one template on each line, in which `⏎` is a line break. Lines that start with `#` are comments.
pub fn assert_table(table: &str) {
    let cases = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    assert_same(&cases.map(|line| line.replace('⏎', "\n")).collect::<Vec<_>>());
}
