//! Bad input ends in an error.

use parrel_helm::{Chart, Error};
use serde_json::json;
use tar::EntryType::{Fifo, GNULongName, Regular};

use crate::judge::{CHART, archive, directory, load, render};

fn assert_error<T: std::fmt::Debug>(outcome: Result<T, Error>, words: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn entries_cannot_lead_out_of_the_chart() {
    for (name, kind) in [("c/../x", Regular), (r"c\..\x", Regular), ("/c/x", Regular), ("c/x", Fifo)] {
        let bytes = archive(&[("c/Chart.yaml", Regular, CHART.1.as_bytes()), (name, kind, b"")]);
        assert_error(Chart::from_archive(&bytes), &format!("the entry {}", name.replace('\\', "/")));
    }
    assert_error(Chart::from_archive(b"<html>"), "not a readable gzipped tar archive");
}

#[test]
fn bytes_are_counted_over_nested_archives() {
    let (zeros, chart) = (vec![0; 101 << 20], ("c/Chart.yaml", Regular, CHART.1.as_bytes()));
    let half = archive(&[chart, ("c/zeros", Regular, &zeros[..51 << 20])]);
    assert!(Chart::from_archive(&half).is_ok());
    let both = archive(&[chart, ("c/charts/a.tgz", Regular, &half), ("c/charts/b.tgz", Regular, &half)]);
    assert_error(Chart::from_archive(&both), "charts/b.tgz: the chart is larger than the limit of 100 MiB");
    assert_error(Chart::from_archive(&archive(&[("name", GNULongName, &zeros), chart])), "limit of 100 MiB");
}

#[test]
fn entries_depth_and_aliases_are_counted() {
    assert_error(Chart::from_archive(&archive(&vec![("c/a", Regular, &[][..]); 20_001])), "20000 entries");
    let nested = |depth, text: &str| {
        Chart::from_files(
            (0..depth).map(|level| ("charts/c/".repeat(level) + CHART.0, text.into())).collect(),
        )
    };
    assert_error(nested(18, CHART.1), "16 deep");
    let aliases = ["a", "b", "d", "e"].map(|alias| json!({"name": "c", "version": "1.0.0", "alias": alias}));
    let chart = nested(8, &json!({"name": "c", "version": "1.0.0", "dependencies": aliases}).to_string());
    assert_error(render(&chart.unwrap()), "2000 times");
}

#[test]
fn a_schema_reads_no_other_file() {
    let beside = directory(&[("other.json", "{}")]);
    let schema = json!({"$ref": format!("file://{}/other.json", beside.path().display())}).to_string();
    assert_error(render(&load(&[CHART, ("values.schema.json", &schema)]).unwrap()), "is not followed");

    let mock = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    mock.set_nonblocking(true).unwrap();
    let schema = json!({"$ref": format!("http://{}/other.json", mock.local_addr().unwrap())}).to_string();
    assert_error(render(&load(&[CHART, ("values.schema.json", &schema)]).unwrap()), "is not followed");
    assert!(mock.accept().is_err());
}

#[test]
fn references_do_not_overflow_the_stack() {
    let chain = |length: usize, end: serde_json::Value| {
        let mut links: serde_json::Map<_, _> = (0..length)
            .map(|link| (link.to_string(), json!({"allOf": [{"$ref": format!("#/$defs/{}", link + 1)}]})))
            .collect();
        links.insert(length.to_string(), end);
        let schema = json!({"$ref": "#/$defs/0", "$defs": links}).to_string();
        render(&load(&[CHART, ("values.schema.json", &schema)]).unwrap())
    };
    assert_error(chain(4990, json!({"required": ["a"]})), "required");
    assert_error(chain(5001, json!({})), "5000 references");
    assert_error(chain(2, json!({"$ref": "#/$defs/0", "required": ["a"]})), "values.schema.json");
}

#[test]
fn references_that_branch_do_not_run_for_ever() {
    let doubling = |keyword: &str, end: serde_json::Value| {
        let next = |level: usize| json!({"$ref": format!("#/$defs/{}", level + 1)});
        let mut levels: serde_json::Map<_, _> =
            (0..60).map(|level| (level.to_string(), json!({keyword: [next(level), next(level)]}))).collect();
        levels.insert("60".into(), end);
        let schema = json!({"$ref": "#/$defs/0", "$defs": levels}).to_string();
        render(&load(&[CHART, ("values.schema.json", &schema)]).unwrap())
    };
    assert_error(doubling("allOf", false.into()), "c/values.schema.json: the values do not fit: at ''");
    assert_error(
        doubling("anyOf", false.into()),
        "c/values.schema.json: the values do not fit: finding where",
    );
    // Inside a cycle the validator cannot reuse a result.
    assert_error(
        doubling("allOf", json!({"$ref": "#/$defs/0"})),
        "c/values.schema.json: checking the values takes more than the limit of 10000000 steps",
    );
}

#[test]
fn references_between_ids_do_not_fill_the_memory() {
    let doubling = |draft: &str, depth: usize| {
        let part = |name: &str, level: usize| {
            let next = ["a", "b"].map(|name| json!({"$ref": format!("{name}{}", level + 1)}));
            let end = json!([{"properties": {"m": {"const": {"k": 1}}}, "required": ["m"], "anyOf": vec![json!({}); 100]}]);
            let id = format!("https://schemas.test/{name}{level}");
            (
                format!("{name}{level}"),
                json!({"$id": id, "allOf": if level < depth { json!(next) } else { end }}),
            )
        };
        let parts: serde_json::Map<_, _> =
            (0..=depth).flat_map(|level| [part("a", level), part("b", level)]).collect();
        let schema =
            json!({"$schema": draft, "allOf": [{"$ref": "https://schemas.test/a0"}], "definitions": parts});
        render(
            &load(&[CHART, ("values.yaml", "m: {k: 1}"), ("values.schema.json", &schema.to_string())])
                .unwrap(),
        )
    };
    let latest = "https://json-schema.org/draft/2020-12/schema";
    for draft in [latest, "http://json-schema.org/draft-07/schema#"] {
        doubling(draft, 3).unwrap();
        assert_error(
            doubling(draft, 30),
            "c/values.schema.json: the schema cannot be used: its references expand",
        );
    }
}

#[test]
fn recursion_names_the_template() {
    let template = r#"{{ define "r" }}{{ include "r" . }}{{ end }}{{ include "r" . }}"#;
    assert_error(render(&load(&[CHART, ("templates/a", template)]).unwrap()), "\"r\" is nested more than");
}

#[test]
fn a_link_in_a_charts_archive_is_an_empty_file_as_it_is_to_helm() {
    let listing = "a: {{ range $name, $_ := .Files }}{{ $name }}={{ $.Files.Get $name }},{{ end }}";
    let chart = crate::judge::directory(&[
        ("c/Chart.yaml", CHART.1),
        ("c/file", "1"),
        ("c/templates/a.yaml", listing),
    ]);
    let pack = "ln -s file c/inside; ln -s /etc/passwd c/outside; tar -czf c.tgz c";
    assert!(
        std::process::Command::new("sh").args(["-ec", pack]).current_dir(&chart).status().unwrap().success()
    );
    let ours = crate::judge::by_us(&chart.path().join("c.tgz"), &[]).unwrap();
    assert!(ours.contains("a: file=1,inside=,outside=,"), "{ours}");
    if let Some(helm) = crate::judge::helm() {
        assert_eq!(crate::judge::by_helm(&helm, &chart.path().join("c.tgz"), &[]), Ok(ours));
    }
}
