//! Files, and the objects read from them.

use parrel_manifest::read_objects;
use serde_json::{Value, json};

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn json_config_map(name: &str) -> String {
    format!(r#"{{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "{name}"}}}}"#)
}

/// `expected` has each object's name and line, as in `a:1 b:6`.
#[track_caller]
fn check(bytes: impl AsRef<[u8]>, expected: &str) {
    let objects = read_objects("app.yaml", bytes.as_ref()).unwrap();
    let found: Vec<_> =
        objects.iter().map(|object| format!("{}:{}", object.name(), object.origin().unwrap().line)).collect();
    assert_eq!(found.join(" "), expected);
}

#[track_caller]
fn check_error(bytes: impl AsRef<[u8]>, expected: &str) {
    let message = read_objects("app.yaml", bytes.as_ref()).unwrap_err().to_string();
    assert!(message.starts_with(expected), "{message}");
}

fn only_body(text: &str) -> Value {
    let [object] = read_objects("app.yaml", text.as_bytes()).unwrap().try_into().unwrap();
    assert_eq!(object.origin().unwrap().file, "app.yaml");
    object.into_body()
}

#[test]
fn documents_are_separated_in_many_ways() {
    let (a, b) = (config_map("a"), config_map("b"));
    check("", "");
    check("# nothing\n---\n---\nnull\n", "");
    check(format!("{a}---\n{}", b.trim_end()), "a:1 b:6");
    check(format!("---#x\n# a\n{a}--- # empty\n---#x\n{b}---"), "a:3 b:9");
    check(format!("{a}---\u{A0}\n{b}"), "a:1 b:6");
    check(format!("{a}...\n---\n{b}...\n"), "a:1 b:7");
    check(format!("{a}---\n{b}").replace('\n', "\r\n"), "a:1 b:6");
}

#[test]
fn byte_order_marks_are_skipped_where_files_were_joined() {
    let (a, b) = (config_map("a"), config_map("b"));
    check(format!("\u{FEFF}{a}---\n\u{FEFF}{b}"), "a:1 b:6");
    check(format!("\u{FEFF}---\n{a}\u{FEFF}---\n{b}"), "a:2 b:7");
    check(format!("\u{FEFF}{}\n\u{FEFF}{}", json_config_map("a"), json_config_map("b")), "a:1 b:2");
}

#[test]
fn utf_16_needs_a_byte_order_mark() {
    let text = format!("\u{FEFF}# 😀\r\n{}", config_map("é"));
    let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    check(&little, "é:2");
    check(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), "é:2");
    check_error(&little[2..], "app.yaml:1: the text is neither UTF-8 nor UTF-16");
    check_error(&little[..little.len() - 1], "app.yaml:5: the text is neither UTF-8 nor UTF-16");
    check_error(b"a: 1\n# caf\xE9\n", "app.yaml:2: the text is neither UTF-8 nor UTF-16");
}

#[test]
fn a_block_on_an_unended_last_line_gets_its_newline() {
    assert_eq!(only_body(&(config_map("a") + "data:\n  k: |\n    text"))["data"]["k"], "text\n");
}

#[test]
fn json_is_read_as_json() {
    let text = "{\n\t\"apiVersion\": \"v1\",\n\t\"kind\"\n\t: \"A\",\n\t\"metadata\": {\"name\": \"a\"},\n\t\"spec\": \
                [\"\\/\\ud83d\\ude00\", 2.0, 1e3, 0.5, 9007199254740993]\n}";
    assert_eq!(only_body(text)["spec"], json!(["/😀", 2, 1000, 0.5, 9_007_199_254_740_993_i64]));
}

#[test]
fn json_objects_may_follow_each_other_or_yaml_may_follow_them() {
    let (a, b) = (json_config_map("a"), json_config_map("b"));
    check(format!("\n{a}{b}\n\n\t{a}\n\t"), "a:2 b:2 a:4");
    check(format!("{a} # comment\n---\n{}", config_map("b")), "a:1 b:3");
    check(format!("{}---\n{b}", config_map("a")), "a:1 b:6");
    check("{apiVersion: v1, kind: A, metadata: {name: a},}", "a:1");
}

#[test]
fn lists_give_their_items_with_their_own_lines() {
    let (a, b) = (json_config_map("a"), json_config_map("b"));
    let nested =
        format!("items:\n- {a}\n- kind: List\n  items:\n\n  - {b}\n- {{kind: List, items: []}}\nkind: List");
    check(format!("{}---\n{nested}", config_map("c")), "c:1 a:7 b:11");
    check(
        format!("{{\"kind\": \"List\", \"items\": [\n{a},\n{{\"kind\": \"List\", \"items\": [\n{b}]}}]}}"),
        "a:2 b:4",
    );
    check(format!("\nkind: List\nspare: &all [{a}]\nitems: *all"), "a:2");
    check("apiVersion: v1\nkind: List\nitems:\n", "");
}

#[test]
fn items_of_a_typed_list_take_its_type() {
    let body = only_body("apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}");
    assert_eq!(body, json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}));
}

#[test]
fn a_list_needs_both_the_kind_and_the_items() {
    check("apiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: a}", "a:1");
    // This departs from kubectl, which takes anything with `items` for a list.
    check("apiVersion: example.com/v1\nkind: Menu\nmetadata: {name: a}\nitems: [soup]", "a:1");
}

#[test]
fn errors_name_the_file_and_the_place() {
    let (a, json) = (config_map("a"), json_config_map("a"));
    check_error(format!("{a}---\nb: c: d"), "app.yaml:6:5: `: ` is not allowed");
    check_error(format!("{a}---\n\nkind: A"), "app.yaml:7: apiVersion is missing");
    check_error("- a", "app.yaml:1: an object must be a mapping, not a list");
    check_error("kind: List", "app.yaml:1: items is missing");
    check_error("kind: List\nitems: a", "app.yaml:1: items must be a list, not a string");
    check_error("kind: List\nitems:\n- 1", "app.yaml:3: an object must be a mapping, not a number");
    check_error("{\n\"é\": \"\\/\" \"b\"}", "app.yaml:2:11: the JSON is malformed: expected `,` or `}`");
    check_error(format!("{json}\n---\n\ta"), "app.yaml:3:1: a tab is used");
    check_error(
        "{{- if .a }}\nb: 1",
        "app.yaml:1:2: a key cannot be a list or a mapping; this line looks like",
    );
}
