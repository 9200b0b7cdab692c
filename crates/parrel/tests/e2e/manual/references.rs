//! The pages that are written from the code. `make docs` writes them again.

use std::{env, fmt::Write, fs};

use parrel_manifest::items;
use serde_json::Value;

use crate::harness::{objects, parrel, repository, run};

const NOTICE: &str = "<!-- `make docs` writes this page from the code. -->";
/// They have the fields of the other.
const TWINS: [(&str, &str); 2] = [("ClusterAddon", "Addon"), ("FruitsCatalogG", "FruitsCatalogG1")];
/// Its status has no field of its own.
const PLAINEST: &str = "AddonKind";

fn assert_current(page: &str, text: &str) {
    let path = repository().join("docs/reference").join(page);
    if env::var_os("PARREL_TEST_UPDATE").is_some() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
    }
    assert!(
        fs::read_to_string(&path).is_ok_and(|it| it == text),
        "docs/reference/{page} is stale: run `make docs`"
    );
}

fn help(command: &str) -> String {
    run(parrel().env_clear().args(command.split_whitespace()).arg("-h"), "").unwrap()
}

#[test]
fn that_of_the_commands_is_current() {
    let overview = help("");
    let mut page = format!(
        "{NOTICE}\n\n# Commands\n\n\
         Results go to standard output, and progress, logs and errors to standard error. The exit code is 0 for success, 1 for an\n\
         error and 2 for wrong usage; `parrel diff` [has its own](../guides/changes.md). Colour is used on a terminal. `NO_COLOR` turns it\n\
         off, and `CLICOLOR_FORCE` turns it on.\n\n\
         `KUBECONFIG`, `--kubeconfig` and `--context` work as in kubectl. In a Pod with no kubeconfig, Parrel uses the ServiceAccount.\n\n\
         In a [project](../guides/projects.md), the commands are about that project's operator. Those that follow or steer a resource work\n\
         for the kinds of any operator that is built on Parrel.\n\n```text\n{overview}```\n"
    );
    let listed =
        overview.lines().take_while(|line| *line != "Options:").filter_map(|line| line.strip_prefix("  "));
    for name in listed.filter_map(|line| line.split(' ').next()) {
        let inner: Vec<_> = help(name)
            .lines()
            .skip_while(|it| *it != "Commands:")
            .skip(1)
            .map_while(|it| Some(it.strip_prefix("  ")?.split(' ').next()?.to_owned()))
            .filter(|it| it != "help" && !it.is_empty())
            .collect();
        let commands = if inner.is_empty() {
            vec![name.into()]
        } else {
            inner.iter().map(|it| format!("{name} {it}")).collect()
        };
        for command in commands {
            let text = help(&command);
            // The overview has them.
            let own: Vec<_> =
                text.split("\n\n").filter(|part| !part.starts_with("Global options:")).collect();
            write!(page, "\n## parrel {command}\n\n```text\n{}\n```\n", own.join("\n\n").trim_end()).unwrap();
        }
    }
    assert_current("cli.md", &page);
}

fn type_of(schema: &Value) -> String {
    let choices: Vec<_> =
        items(&schema["enum"]).iter().filter_map(Value::as_str).map(|it| format!("`{it}`")).collect();
    match schema["type"].as_str() {
        _ if !choices.is_empty() => choices.join(", "),
        Some("array") => format!("list of {}", type_of(&schema["items"])),
        Some("object") if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        Some(plain) => plain.into(),
        None if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        None => "any".into(),
    }
}

/// A row for each field below `schema` that `others` lacks.
fn rows(path: &str, schema: &Value, others: &Value, table: &mut String) {
    for (inner, suffix) in [(&schema["items"], "[]"), (&schema["additionalProperties"], ".*")] {
        if inner.is_object() {
            rows(&format!("{path}{suffix}"), inner, &Value::Null, table);
        }
    }
    let fields = schema["properties"].as_object().into_iter().flatten();
    for (name, field) in fields.filter(|(name, _)| others["properties"][name].is_null()) {
        let (path, is_required) =
            (format!("{path}.{name}"), items(&schema["required"]).contains(&name.as_str().into()));
        let words: Vec<_> = field["description"].as_str().unwrap_or_default().split_whitespace().collect();
        assert!(!words.is_empty(), "{path} has no description");
        let required = if is_required { ", required" } else { "" };
        writeln!(
            table,
            "| `{path}` | {}{required} | {} |",
            type_of(field),
            words.join(" ").replace('|', "\\|")
        )
        .unwrap();
        rows(&path, field, &Value::Null, table);
    }
}

fn table(path: &str, schema: &Value, others: &Value) -> String {
    let mut body = String::new();
    rows(path, schema, others, &mut body);
    if body.is_empty() { body } else { format!("\n| field | type | meaning |\n|---|---|---|\n{body}") }
}

#[test]
fn those_of_the_fields_are_current() {
    let crds = objects(&run(parrel().args(["manifests", "--crds-only"]), "").unwrap());
    let spec_of = |kind: &str| &crds.iter().find(|crd| crd["spec"]["names"]["kind"] == kind).unwrap()["spec"];
    let schema_of = |kind: &str| &spec_of(kind)["versions"][0]["schema"]["openAPIV3Schema"];
    let common = &schema_of(PLAINEST)["properties"]["status"];
    let introduction =
        "Every kind has these fields in its status. [Controls and status](../resources.md) explains them.";
    assert_current(
        "fields/status.md",
        &format!("{NOTICE}\n\n# Status\n\n{introduction}\n{}", table("status", common, &Value::Null)),
    );

    let kinds = crds.iter().filter_map(|crd| crd["spec"]["names"]["kind"].as_str());
    for kind in kinds.filter(|kind| TWINS.iter().all(|(twin, _)| twin != kind)) {
        let twins = TWINS.iter().filter(|(_, of)| *of == kind).map(|(twin, _)| *twin);
        let named: Vec<_> = [kind].into_iter().chain(twins).collect();
        let mut page = format!(
            "{NOTICE}\n\n# {}\n\n| kind | apiVersion | scope | short name | what it does |\n|---|---|---|---|---|\n",
            named.join(" and ")
        );
        for kind in &named {
            let (spec, text) = (spec_of(kind), |value: &Value| value.as_str().unwrap_or_default().to_owned());
            let versions: Vec<_> = items(&spec["versions"])
                .iter()
                .map(|it| format!("`{}/{}`", text(&spec["group"]), text(&it["name"])))
                .collect();
            let cells = [
                versions.join(", "),
                text(&spec["scope"]),
                text(&spec["names"]["shortNames"][0]),
                text(&schema_of(kind)["description"]),
            ];
            writeln!(page, "| `{kind}` | {} |", cells.join(" | ")).unwrap();
        }
        let fields = &schema_of(kind)["properties"];
        write!(page, "\n## Spec\n{}", table("spec", &fields["spec"], &Value::Null)).unwrap();
        let own = table("status", &fields["status"], common);
        let more = if own.is_empty() { "." } else { ", and these:" };
        write!(page, "\n## Status\n\nThe status has the [fields of every kind](status.md){more}\n{own}")
            .unwrap();
        assert_current(&format!("fields/{}.md", kind.to_lowercase()), &page);
    }
}
