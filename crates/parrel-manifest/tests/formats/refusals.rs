//! Malformed texts, and where and how each is reported.

use parrel_manifest::yaml;

/// A text, the line and column of its error, and part of the message.
type Case<'a> = (&'a str, usize, usize, &'a str);

#[track_caller]
fn check(cases: &[Case]) {
    for &(text, line, column, cause) in cases {
        let error = yaml::from_str(text).expect_err(text);
        assert_eq!((error.line, error.column), (line, column), "{text:?}: {error}");
        assert!(error.to_string().contains(cause), "{text:?}: {error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
    }
}

#[test]
fn common_slips_get_a_hint() {
    check(&[
        ("a:\n\tb: hunter2", 2, 1, "a tab is used for indentation"),
        ("a: hunter2\n\tb: 1", 2, 1, "a tab is used for indentation"),
        ("a: |\n  hunter2\n\tb", 3, 1, "a tab is used for indentation"),
        ("é: hunter2: b", 1, 11, "`: ` is not allowed inside an unquoted value"),
        ("a: hunter2\r\n  b: 1", 2, 4, "check the indentation"),
        ("a: 1\nb:hunter2\nc: 1", 2, 1, "a space follows the colon"),
        ("a:\n    b: 1\n  hunter2: 1", 3, 3, "does not line up"),
        ("a: 1\n- hunter2", 2, 1, "a list item is among the keys"),
        ("a:\n  - b\n  hunter2: 1", 3, 3, "expected a list item"),
        ("a: - hunter2", 1, 4, "start it on its own line"),
        ("a: 'hunter2\nb: 1\n", 1, 4, "quote is never closed"),
        ("a: \"hunter2\n---\nb: \"", 1, 4, "quote is never closed"),
        ("a: 'it's hunter2'", 1, 8, "check its quotes"),
        ("a: [hunter2,\n", 1, 4, "bracket is never closed"),
        ("a: {b: hunter2]", 1, 15, "expected `,` or `}`"),
        ("a: [hunter2,,]", 1, 13, "expected a value"),
        ("a: {{ .hunter2 }}", 1, 5, "looks like a `{{ }}` template"),
        ("a: 1\n{{- if .hunter2 }}\nb: 1", 2, 1, "looks like a `{{ }}` template"),
        ("```yaml\na: hunter2\n```", 1, 1, "Markdown code fence"),
        ("a:\u{A0}hunter2\nb: 1", 2, 2, "no-break space"),
        ("// hunter2\n{\n\"a\": 1}", 3, 4, "not `//`"),
        ("a: @hunter2", 1, 4, "put the value in quotes"),
        ("a: *.hunter2", 1, 4, "put it in quotes"),
        ("a: !hunter2^", 1, 4, "put it in quotes"),
        ("a: >=hunter2", 1, 5, "may follow `|` or `>`"),
        (r#"a: "hunter2\/""#, 1, 12, "unknown escape"),
        (r#"a: "hunter2\ud83d\ude00""#, 1, 12, "not the hexadecimal code"),
        ("a: hunter2\x1B", 1, 11, "control characters"),
        ("a: 1\n%hunter2\nb: 1", 2, 1, "`%YAML 1.1`"),
        ("%YAML 1.2\n---\na: 1", 1, 1, "`%YAML 1.1`"),
    ]);
}

#[test]
fn what_json_cannot_hold_is_refused() {
    check(&[
        ("a: .inf", 1, 4, "infinity or not-a-number"),
        ("a: [.NaN]", 1, 5, "infinity or not-a-number"),
        ("null: hunter2", 1, 1, "a key cannot be empty or null"),
        ("[hunter2]: 1", 1, 1, "a key cannot be a list or a mapping"),
        ("a: &x [1]\n*x : 1", 2, 1, "a key cannot be a list or a mapping"),
        (&format!("{}: 1", "k".repeat(1025)), 1, 1, "longer than 1024"),
    ]);
}

#[test]
fn anchors_merges_and_tags_are_checked() {
    check(&[
        ("a: *hunter2", 1, 4, "has no anchor"),
        ("a: &hunter2 [*hunter2]", 1, 14, "inside the value that it refers to"),
        ("a: &b &hunter2 c", 1, 7, "one anchor and one tag"),
        ("<<: hunter2", 1, 5, "`<<` needs a mapping"),
        ("a: &x [{}]\n<<: *x", 2, 5, "`<<` needs a mapping"),
        ("a: !!int hunter2", 1, 4, "not of the type"),
        ("a: !!timestamp 2001-02-29", 1, 4, "not of the type"),
        ("a: !!binary hunter2", 1, 4, "must be base64"),
        ("a: !x!hunter2 1", 1, 4, "undeclared"),
    ]);
}

#[test]
fn documents_checks_the_whole_text() {
    let message = |text| yaml::documents(text).unwrap_err().to_string();
    assert!(message("  a: 1\nb: 2").starts_with("line 2, column 1: text follows the end of the document"));
    assert!(message("{} x").starts_with("line 1, column 4: text follows a complete value"));
    assert!(message("a: &x 1\n---\nb: *x").starts_with("line 3, column 4: this alias has no anchor"));
}
