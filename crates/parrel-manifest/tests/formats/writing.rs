//! Values and the exact text written for them.

use parrel_manifest::yaml;
use serde_json::{Value, json};

#[track_caller]
fn check(value: &Value, expected: &str) {
    assert_eq!(yaml::to_string(value), expected, "{value}");
}

/// Each value stands after `k: `.
#[track_caller]
fn check_values<T: Into<Value> + Copy>(cases: &[(T, &str)]) {
    for &(value, expected) in cases {
        check(&json!({ "k": value.into() }), &format!("k: {expected}\n"));
    }
}

#[test]
fn lists_are_level_with_their_key() {
    let value = json!({"a": [1, [true, null], {"b": {}, "c": [[]]}], "d": {"e": "f"}});
    check(&value, "a:\n- 1\n- - true\n  - null\n- b: {}\n  c:\n  - []\nd:\n  e: f\n");
    check(&json!(null), "null\n");
    check(&json!({}), "{}\n");
    check(&json!("a\nb"), "|-\n  a\n  b\n");
}

#[test]
fn keys_are_in_natural_order() {
    for keys in [&["_u", "B", "a2", "a10", "b"][..], &["a", "a-", "a1", "a01", "a2", "a19", "a100", "é"]] {
        let value = keys.iter().map(|&key| (key, 1)).collect();
        check(&value, &(keys.join(": 1\n") + ": 1\n"));
    }
}

#[test]
fn awkward_keys_are_quoted_or_explicit() {
    check(&json!({"": 1, "1": 1, "a: b": 1, "on": 1}), "\"\": 1\n\"1\": 1\n'a: b': 1\n\"on\": 1\n");
    check(&json!({"a\nb": [1, 2]}), "? |-\n  a\n  b\n: - 1\n  - 2\n");
    let key = "k".repeat(128);
    check(&json!({ &key: 1, format!("{key}k"): {"a": 1} }), &format!("{key}: 1\n? {key}k\n: a: 1\n"));
}

#[test]
fn numbers_are_printed_as_go_prints_them() {
    check_values(&[
        (1e6, "1000000"),
        (1e19, "10000000000000000000"),
        (1e20, "1e+20"),
        (1e21, "1e+21"),
        (-0.0, "0"),
        (0.0001, "0.0001"),
        (0.00001, "1e-05"),
        (100_000.5, "100000.5"),
        (1_000_000.5, "1.0000005e+06"),
        (936_971_963_999_981.2, "9.369719639999812e+14"),
    ]);
}

#[test]
fn integers_are_exact() {
    let text = yaml::to_string(&json!([i64::MIN, 9_007_199_254_740_993_i64, u64::MAX]));
    assert_eq!(text, "- -9223372036854775808\n- 9007199254740993\n- 18446744073709551615\n");
}

#[test]
fn strings_are_quoted_only_when_needed() {
    for text in ["a b", "a:b", "a#b", "-a", "it's", "1.2.3", "2001-02-30", "1:60", "é日本", "a,[b]", "<<"]
    {
        check_values(&[(text, text)]);
    }
    for text in ["", "y", "no", "~", "0755", "1e3", "1_0", "1:30", ".inf", "2001-1-2", "2001-01-02T03:04:05Z"]
    {
        check_values(&[(text, &format!("\"{text}\""))]);
    }
    for text in ["a: b", "a:", "a #b", "- a", "-", "---a", "*", "{a}", "@a", " a", "a ", "\"a\""] {
        check_values(&[(text, &format!("'{text}'"))]);
    }
    check_values(&[
        ("'a'", "'''a'''"),
        ("a\t\"b\\", r#""a\t\"b\\""#),
        ("😀\x01\u{FEFF}", r#""\U0001F600\x01\uFEFF""#),
        ("\u{FEFF}a", r#""\uFEFF\x61""#),
    ]);
}

#[test]
fn several_lines_are_a_block_unless_one_ends_in_a_space() {
    check_values(&[
        ("a\n\n b\n", "|\n  a\n\n   b"),
        ("a\nb", "|-\n  a\n  b"),
        ("a\n\n", "|+\n  a\n"),
        (" a\n", "|2\n   a"),
        ("\n", "|2+\n"),
        ("a \nb", r#""a \nb""#),
        ("a\nb ", r#""a\nb ""#),
        ("a\r\nb", r#""a\r\nb""#),
    ]);
}

#[test]
fn long_strings_fold_at_the_first_space_past_column_80() {
    let x = "é".repeat(77);
    check_values(&[
        (&*format!("{x} a b c"), &*format!("{x} a\n  b c")),
        (&format!("{x}x  a b"), &format!("{x}x  a\n  b")),
        (&format!("*{x} a"), &format!("'*{x}\n  a'")),
        (&format!("\t{x}  a"), &format!("\"\\t{x}\n  \\ a\"")),
        (&format!("{x} a b\n"), &format!("|\n  {x} a b")),
    ]);
}

#[test]
fn departs_by_escaping_what_helm_loses() {
    assert_eq!(yaml::to_string(&json!("\x7F\u{85}\u{FFFF}")), "\"\\x7F\\N\\uFFFF\"\n");
}
