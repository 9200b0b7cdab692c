//! Sprig's strings, numbers, collections and patterns.

use std::collections::BTreeMap;

use fastrand::Rng;
use parrel_template::{Element, Library, Limits, Map, Parsed, Render, Templates, Type};

use crate::judge::{Plain, assert_same, assert_table, render};

#[test]
fn strings() {
    assert_table(include_str!("../cases/strings.txt"));
}

#[test]
fn numbers() {
    assert_table(include_str!("../cases/numbers.txt"));
}

#[test]
fn collections() {
    assert_table(include_str!("../cases/collections.txt"));
}

#[test]
fn patterns() {
    assert_table(include_str!("../cases/patterns.txt"));
}

#[test]
fn merges_of_every_pair_of_kinds() {
    let values = [
        "nil",
        "0",
        "1",
        "false",
        r#""""#,
        r#""s""#,
        "(list)",
        "(list 1)",
        "(until 2)",
        "(concat)",
        "(dict)",
        r#"(dict "x" 1)"#,
        r#"(dict "x" 0 "y" nil)"#,
    ];
    let maps: Vec<_> =
        values.iter().map(|value| format!(r#"(dict "k" {value})"#)).chain(["(dict)".into()]).collect();
    let mut cases = Vec::new();
    for function in ["merge", "mustMergeOverwrite"] {
        for target in &maps {
            cases
                .extend(maps.iter().map(|source| format!("{{{{ {function} {target} {source} | toJson }}}}")));
        }
    }
    assert_same(&cases);
}

/// Functions by their parameters: `s`tring, `i`nt, `l`ist, `m`ap, `p`attern, `u`rl, or `a`nything.
const SIGNATURES: &[(&str, &str)] = &[
    ("s", "trim upper lower title untitle swapcase snakecase kebabcase camelcase initials nospace atoi"),
    ("s", "snakecase camelcase base dir clean ext isAbs regexQuoteMeta"),
    ("ss", "trimAll trimPrefix trimSuffix contains hasPrefix hasSuffix split splitList"),
    ("is", "repeat trunc abbrev wrap indent nindent"),
    ("iis", "substr abbrevboth"),
    ("iss", "wrapWith"),
    ("sss", "replace"),
    ("sis", "splitn"),
    ("sa", "join"),
    (
        "a",
        "toString toStrings sortAlpha int int64 float64 toDecimal add1 add1f ceil floor empty kindOf deepCopy",
    ),
    ("aa", "sub div mod default deepEqual"),
    ("aaa", "quote squote cat add mul max min addf subf mulf divf maxf minf coalesce all any dict list"),
    ("ai", "round"),
    ("iii", "seq untilStep"),
    ("l", "first mustLast rest mustInitial reverse mustUniq compact"),
    ("la", "push mustPrepend without"),
    ("al", "has"),
    ("ll", "concat"),
    ("il", "chunk"),
    ("mmm", "merge mergeOverwrite"),
    ("ms", "get hasKey unset pick omit"),
    ("ps", "regexMatch regexFind"),
    ("psi", "regexFindAll regexSplit"),
    ("pss", "regexReplaceAll"),
    ("u", "urlParse"),
];

fn pick<'a>(rng: &mut Rng, choices: &'a str, separator: char) -> &'a str {
    rng.choice(choices.split(separator).collect::<Vec<_>>()).unwrap()
}

fn argument(rng: &mut Rng, kind: char) -> String {
    let mut text = |parts, most| {
        format!("\"{}\"", (0..rng.usize(..most)).map(|_| pick(rng, parts, ';')).collect::<String>())
    };
    match kind {
        's' => text(r"a;b;ab;A;BC;1;20; ; ;_;-;.;/;..;é;É;中;\n;$1;+", 9),
        'p' => text(r"a;b;.;*;+;?;|;(a);(b|);[^a];\\w;\\b;^;$;{2};{;(?i);é;[;]", 5),
        'u' => text("a;x:;//;/;@;:1;?;#;%20;é;.", 7),
        'i' => rng.i32(-1..10).to_string(),
        'l' if rng.bool() => {
            pick(rng, ".Values.list;.Values.none;(until 3);(concat);(splitList `` `aba`)", ';').into()
        }
        'l' => format!("(list {} {})", argument(rng, 'a'), argument(rng, 'a')),
        // Copied, since a merge of maps that share parts depends on Go's random order.
        'm' if rng.bool() => format!("(deepCopy .Values.{})", pick(rng, "map other blank", ' ')),
        'm' => format!("(dict `a` {} `nested` {})", argument(rng, 'a'), argument(rng, 'm')),
        _ => match rng.choice(['s', 'i', 'l', 'm', 'f', 'c', 'c']).unwrap() {
            'f' => format!("{:.3}", rng.f64() * 200.0 - 100.0),
            'c' => {
                pick(rng, "nil;true;false;0.0;`1.5`;`012`;(add 1 1);.Values.nope;.Values.million", ';').into()
            }
            kind => argument(rng, kind),
        },
    }
}

#[test]
fn random_calls() {
    let mut rng = Rng::with_seed(1);
    let mut cases = Vec::new();
    for (kinds, names) in SIGNATURES {
        for name in names.split(' ').flat_map(|name| [name; 25]) {
            let arguments: Vec<_> = kinds
                .chars()
                .map(|kind| {
                    let kind = if rng.u8(..20) == 0 { 'a' } else { kind };
                    argument(&mut rng, kind)
                })
                .collect();
            cases.push(format!(r#"{{{{ {name} {} | printf "%#v" }}}}"#, arguments.join(" ")));
        }
    }
    // Each failure costs a run of helm, so only a sample of them is compared.
    let (mut working, mut failing): (Vec<_>, Vec<_>) =
        cases.into_iter().partition(|case| render(case).is_ok());
    assert!(working.len() > 4 * failing.len());
    rng.shuffle(&mut failing);
    working.extend(failing.into_iter().take(10));
    assert_same(&working);
}

#[test]
fn what_would_be_huge_or_endless_reaches_a_limit() {
    let cycles = r#"{{ $a := dict }}{{ $b := dict }}{{ $_ := set $a "k" $a }}{{ $_ := set $b "k" $b }}"#;
    for call in [
        r#"repeat 9223372036854775807 "ab""#,
        r#"nindent 9223372036854775807 "a\nb""#,
        "until 9223372036854775807",
        "seq -9223372036854775807 9223372036854775806",
        r#"replace "" (repeat 100000 "a") (repeat 100000 "a")"#,
        r#"join (repeat 100000 "a") (until 100000)"#,
        r#"wrapWith 1 (repeat 100000 "a") (repeat 100000 "a")"#,
        r#"regexReplaceAll "" (repeat 100000 "a") (repeat 100000 "a")"#,
        "deepCopy $a",
        "deepEqual $a $b",
        "merge $a $b",
        "toString $a",
    ] {
        assert!(render(&format!("{cycles}{{{{ {call} }}}}")).unwrap_err().is_limit(), "{call}");
    }
}

#[test]
fn keys_and_values_come_in_the_order_of_the_keys() {
    let output = render(r#"{{ $m := dict "b" 1 "c" 2 "a" 3 }}{{ keys $m }}{{ values $m }}"#).unwrap();
    assert_eq!(output, b"[a b c][3 1 2]");
}

#[test]
fn errors_do_not_quote_values() {
    for call in [r#"urlParse "x://a:hunter2@h:p""#, r#"regexFind "(hunter2" """#, r#"first "hunter2""#] {
        assert!(!render(&format!("{{{{ {call} }}}}")).unwrap_err().message().contains("hunter2"), "{call}");
    }
}

#[test]
fn a_named_map_comes_back_plain_and_still_shared() {
    const NAMED: &Type = &Type::new("common.Values", Element::Any);
    let text = br#"{{ typeOf . }}|{{ set . "a" 1 | typeOf }}|{{ merge . (dict) | dig "a" 0 }}|{{ .a }}"#;
    let mut templates = Templates::default();
    templates.add(&Parsed::new(Library::helm(), "case", text).unwrap());
    let output = Render::new(Library::helm(), &templates, &mut Plain, Limits::default())
        .template("case", Map::new(NAMED, BTreeMap::new()).into());
    assert_eq!(output.unwrap(), b"common.Values|map[string]interface {}|1|1");
}
