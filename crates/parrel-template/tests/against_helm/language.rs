//! Go's template language and its own functions.

use fastrand::Rng;
use parrel_template::Limits;

use crate::judge::{assert_same, assert_table, render, render_within};

const VALUES: [&str; 20] = [
    "0",
    "1",
    "-42",
    "1234567",
    "0.0",
    "0.5",
    "-2.5e-7",
    "123456.789",
    "1e21",
    "'é'",
    "\"\"",
    "\"a b\"",
    "\"é\\n\\xff`\"",
    "true",
    "nil",
    "$.Values.million",
    "$.Values.nope",
    "$.Values.list",
    "$.Values.map",
    "$.Values.texts",
];

fn pick<'a>(dice: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[dice.usize(..choices.len())]
}

#[test]
fn syntax_and_builtins() {
    assert_table(include_str!("../cases/language.txt"));
}

#[test]
fn random_printf_directives() {
    let mut dice = Rng::with_seed(1);
    let mut case = || {
        let flags = ["+", "-", "#", " ", "0"].map(|flag| if dice.u8(..5) == 0 { flag } else { "" }).concat();
        let (width, precision) =
            (pick(&mut dice, &["", "", "3", "12"]), pick(&mut dice, &["", "", ".", ".2", ".9"]));
        let verb = dice.choice("vvTtdbocOxXqUeEfFgGs".chars().collect::<Vec<_>>()).unwrap();
        format!("{{{{ printf \"%{flags}{width}{precision}{verb}\" {} }}}}", pick(&mut dice, &VALUES))
    };
    assert_same(&(0..3000).map(|_| case()).collect::<Vec<_>>());
}

fn expression(dice: &mut Rng, depth: u8) -> String {
    if depth == 0 || dice.bool() {
        return if dice.u8(..4) == 0 {
            pick(dice, &[".", "$x", "$x.a", "(.).a"])
        } else {
            pick(dice, &VALUES)
        }
        .into();
    }
    let (a, b) = (expression(dice, depth - 1), expression(dice, depth - 1));
    match pick(dice, &["and", "or", "print", "eq", "lt", "index", "not", "len"]) {
        unary @ ("not" | "len") => format!("({unary} {a})"),
        binary if dice.bool() => format!("({binary} {a} {b})"),
        binary => format!("({b} | {binary} {a})"),
    }
}

fn block(dice: &mut Rng, depth: u8) -> String {
    let (value, open, close) =
        (expression(dice, 2), pick(dice, &["{{", "{{- "]), pick(dice, &["}}", " -}}"]));
    match pick(dice, &["", "", "$x =", "$x :=", "if", "with", "with $x :=", "range", "range $i, $x :="]) {
        head @ ("" | "$x =" | "$x :=") => format!(" {open} {head} {value} {close} "),
        _ if depth == 0 => " text ".into(),
        head => {
            let over = if head.starts_with("range") {
                pick(dice, &["$.Values.list", "$.Values.map", "$.Values.nope", "$x"])
            } else {
                &value
            };
            format!(
                "{open}{head} {over}{close}{}{}{{{{ else }}}}{}{{{{ end }}}}",
                block(dice, depth - 1),
                block(dice, depth - 1),
                block(dice, depth - 1)
            )
        }
    }
}

#[test]
fn random_templates() {
    let mut dice = Rng::with_seed(2);
    let cases = (0..1500).map(|_| format!("{{{{ $x := .Values.map }}}}{}{{{{ $x }}}}", block(&mut dice, 2)));
    let (mut working, mut failing): (Vec<_>, Vec<_>) = cases.partition(|case| render(case).is_ok());
    assert!(working.len() > 500);
    failing.truncate(60);
    working.append(&mut failing);
    assert_same(&working);
}

#[test]
fn mutated_templates_never_panic() {
    let mut dice = Rng::with_seed(3);
    let seeds: Vec<_> = include_str!("../cases/language.txt").lines().collect();
    let mut failures = 0;
    for _ in 0..20_000 {
        let mut characters: Vec<_> = pick(&mut dice, &seeds).chars().collect();
        let at = dice.usize(..characters.len());
        characters[at] = dice.choice("{}()|$.\"'`\\%-_0x*[]é ".chars().collect::<Vec<_>>()).unwrap();
        failures += usize::from(
            render(&String::from_iter(characters))
                .inspect_err(|error| assert!(!error.report().is_empty()))
                .is_err(),
        );
    }
    assert!((5_000..20_000).contains(&failures), "{failures}");
}

#[test]
fn an_error_shows_the_line_the_chain_and_the_missing_path() {
    let error = render(
        "{{ define \"inner\" }}\n\tport: {{ $.Values.service.port }}\n{{ end }}{{ include \"inner\" . }}",
    )
    .unwrap_err();
    let expected = "$.Values.service is not set, so it has no field port
  --> case:2:11
   | \tport: {{ $.Values.service.port }}
   | \t         ^
  included from case:3:13";
    assert_eq!(error.report(), expected);
    assert_eq!(
        error.to_string(),
        "case:2:11: $.Values.service is not set, so it has no field port; included from case:3:13"
    );
    assert!(!render(r#"{{ tpl (print "{{ hunter" "2 }}") . }}"#).unwrap_err().report().contains("hunter2"));
}

#[test]
fn what_never_ends_meets_a_limit_and_honest_recursion_does_not() {
    let cases = [
        (
            r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#,
            "\"a\" is nested more than the limit",
        ),
        (
            r#"{{ define "a" }}{{ template "a" . }}{{ end }}{{ template "a" . }}"#,
            "\"a\" is nested more than the limit",
        ),
        (r#"{{ tpl "{{ tpl . . }}" "{{ tpl . . }}" }}"#, "is nested more than the limit"),
        ("{{ range 9000000000000 }}{{ end }}", "steps"),
        ("{{ $x := \"a\" }}{{ range 99 }}{{ $x = print $x $x }}{{ end }}", "larger than the limit"),
        ("{{ $x := printf \"%99999d\" 1 }}{{ range 99999 }}{{ $x }}{{ end }}", "larger than the limit"),
    ];
    let mut limits = Limits::default();
    (limits.steps, limits.bytes_in_one) = (100_000, 1 << 20);
    for (template, cause) in cases {
        let error = render_within(template, limits.clone()).unwrap_err();
        assert!(
            error.is_limit() && error.message().contains(cause) && error.to_string().contains("case:1:"),
            "{template}: {error}"
        );
    }
    assert!(
        render(&format!("{{{{ {}1{} }}}}", "(".repeat(100_000), ")".repeat(100_000)))
            .unwrap_err()
            .message()
            .contains("nested")
    );
    assert!(render(r#"{{ env "HOME" }}"#).unwrap_err().message().contains("there is no function env"));

    let honest = r#"{{ define "a" }}{{ if lt (len .) 100 }}{{ include "a" (print . "x") }}{{ else }}{{ len . }}{{ end }}{{ end }}{{ include "a" "" }}"#;
    assert_eq!(render(honest).unwrap(), b"100");

    assert_eq!(render(r#"{{ getHostByName "localhost" }}"#).unwrap(), b"");
    assert!(render(r#"{{ expandenv "$HOME" }}"#).unwrap_err().message().contains("there is no function"));
}
