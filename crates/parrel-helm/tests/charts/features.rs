//! Small charts, each compared with helm.

use crate::judge::{CHART, assert_refused, assert_same, directory};

const SHOW: &str = "# {{ .Chart.Name }} {{ .Template.Name }} {{ toJson .Values }}";
const SHOWN: (&str, &str) = ("templates/a.yaml", SHOW);
const SUB: (&str, &str) = ("charts/s/Chart.yaml", "{apiVersion: v2, name: s, version: 1.2.0}");
const SUB_SHOWN: (&str, &str) = ("charts/s/templates/a.yaml", SHOW);

fn parent(dependencies: &str) -> String {
    format!("{{apiVersion: v2, name: c, version: 1.0.0, dependencies: [{dependencies}]}}")
}

#[test]
fn flags_build_values() {
    let given =
        directory(&[("v", "a: {b: 1000000, c: on}\n---\na: {d: 0755, e: 9007199254740993}\nl: [1, 2]")]);
    let file = given.path().join("v");
    let file = file.to_str().unwrap();
    assert_same(
        &[
            CHART,
            ("templates/a.yaml", "# {{ toJson .Values }} {{ typeOf (.Values.a).b }} {{ (.Values.a).b }}"),
        ],
        &[
            &[("-f", file)],
            &[("-f", file), ("--set", "a.b=1000000,l[3]=x,a.c=null")],
            &[("--set", r"a.b=007,t=TRUE,f=1.5,n=-3,e=,k\.k=x\,y,l={1,b},m[1][1].x=0,o={},z=a=b,")],
            &[("--set-string", "a.b=1,l={true,null}")],
            &[("--set-json", r#"a={"b":1000000} ,l[1]=[null],e=,s="x,y""#)],
            &[("--set-json", r#"{"a":{"b":2}}"#), ("--set-literal", r"a.c[0]=x,y=\z")],
            &[("--set-file", &format!("a.c={file}"))],
        ],
    );
    for (text, words) in [
        ("a", "no value"),
        ("a[-1]=1", "index"),
        ("a[70000]=1", "index"),
        ("a={x", "}"),
        ("a=1,a.b=2", "not a map"),
    ] {
        assert_refused(&[CHART], &[("--set", text)], words);
    }
}

#[test]
fn nulls_remove_defaults() {
    for chart in [CHART.1, &parent("{name: s, version: 1.x}")] {
        assert_same(
            &[
                ("Chart.yaml", chart),
                ("values.yaml", "{o: null, m: {a: null, b: 1, l: [{x: null}]}, s: {a: null, z: null}, u: 1}"),
                ("charts/s/values.yaml", "{a: 1, b: null, c: {d: null, e: 1}, f: 1}"),
                SHOWN,
                SUB,
                SUB_SHOWN,
            ],
            &[
                &[],
                &[("--set", "u=null,w=null,s.f=null,m.q=null")],
                &[("--set", "m.a=null,m.b=null,o=null,s.c.e=null")],
                &[("--set", "m=1,u.x=1,s=null")],
            ],
        );
    }
}

#[test]
fn globals_go_down() {
    assert_same(
        &[
            CHART,
            ("values.yaml", "global: {a: 1, t: {x: 1, deep: {p: 1}}, clash: 1}"),
            ("charts/s/values.yaml", "global: {a: 2, b: 2, t: {y: 2, deep: {q: 2}}, clash: {x: 1}}"),
            ("charts/s/charts/g/Chart.yaml", "{name: g, version: 1.0.0}"),
            ("charts/s/charts/g/templates/a.yaml", SHOW),
            SHOWN,
            SUB,
            SUB_SHOWN,
        ],
        &[&[], &[("--set", "global.a=null,s.global.t.x=3,s.global.t.deep.r=3")]],
    );
}

#[test]
fn aliases_conditions_and_tags_choose_subcharts() {
    let chart = parent(
        "{name: s, version: ^1, alias: one, condition: 'one.on1,all'}, {name: s, version: '*', alias: two, tags: [x, z]}",
    );
    assert_same(
        &[
            ("Chart.yaml", &chart),
            (
                "templates/a.yaml",
                "# {{ keys .Subcharts | sortAlpha }} {{ toJson .Values }} {{ toJson .Chart }}",
            ),
            ("charts/s/Chart.yaml", "{name: s, version: 1.2.0}"),
            ("charts/s/requirements.yaml", "dependencies: [{name: g, version: 1.0.0, condition: g.use}]"),
            ("charts/s/values.yaml", "g: {use: false}"),
            ("charts/s/crds/a.yaml", "kind: X\n"),
            ("charts/s/charts/g/Chart.yaml", "{name: g, version: 1.0.0}"),
            ("charts/s/charts/g/templates/a.yaml", SHOW),
            SUB_SHOWN,
        ],
        &[
            &[],
            &[("--set", "all=false,tags.x=false")],
            &[("--set", "all=false,one.on1=true,tags.x=false,tags.z=true")],
            &[("--set", "one.on1=text,two.g.use=true")],
        ],
    );
}

#[test]
fn values_are_imported() {
    let chart = parent(
        "{name: s, version: 1.2.0, import-values: [e, {child: t.u, parent: p.q}, {child: absent, parent: r}]}",
    );
    assert_same(
        &[
            ("Chart.yaml", &chart),
            ("values.yaml", "{p: {q: {a: parent}}, s: {t: {u: {c: 3}}}}"),
            ("charts/s/values.yaml", "{exports: {e: {k: 1}}, t: {u: {a: 1, b: 2}}}"),
            SHOWN,
            SUB,
        ],
        &[&[], &[("--set", "s.t.u.b=9,k=null")]],
    );
}

#[test]
fn a_library_only_defines_and_the_parent_wins() {
    let library = "{apiVersion: v2, name: s, version: 1.0.0, type: library}";
    assert_same(
        &[
            CHART,
            ("charts/s/Chart.yaml", library),
            ("charts/s/templates/_h", r#"{{ define "x" }}sub{{ end }}{{ define "y" }}sub{{ end }}"#),
            ("templates/_a", r#"{{ define "x" }}a{{ end }}"#),
            ("templates/_b", r#"{{ define "x" }}b{{ end }}"#),
            (
                "templates/a.yaml",
                r#"# {{ include "x" . }} {{ include "y" . }} {{ .Values.seen }} {{ .Subcharts.s.Chart.Type }}"#,
            ),
            ("templates/b.yaml", r#"{{ $_ := set .Values "seen" "b" }}"#),
            SUB_SHOWN,
        ],
        &[&[]],
    );
    assert_refused(&[("Chart.yaml", library)], &[], "library");
}

#[test]
fn files_are_ignored_found_and_read() {
    let template = r#"
all: {{ range $path, $_ := .Files }}{{ $path }} {{ end }}
{{- range list "f/*" "**.txt" "f/{a,d/b}.t?t" "f/[!a]*" "f/[a-c].txt" "[" }}
# {{ range $path, $_ := $.Files.Glob . }}{{ $path }} {{ end }}.
{{- end }}
# {{ .Files.Lines "f/a.txt" }} {{ .Files.Lines "none" }} {{ .Files.GetBytes "f/c" }} {{ .Files.Get "none" | quote }}
config: {{ (.Files.Glob "f/**").AsConfig | nindent 2 }}
secrets: {{ (.Files.Glob "f/*").AsSecrets | nindent 2 }}
empty: {{ (.Files.Glob "none").AsConfig }}"#;
    assert_same(
        &[
            CHART,
            (".helmignore", "# note\n*.bak\nskip/\n/top\nf/d/x*\n"),
            ("templates/.hidden", "{{ broken"),
            ("templates/a.yaml", template),
            ("f/a.txt", "one\n\ntwo\n"),
            ("f/c", "\u{feff}yes"),
            ("f/d/b.txt", "b"),
            ("f/d/x1", ""),
            ("f/a.bak", ""),
            ("f/skip/a", ""),
            ("f/top", ""),
            ("top", ""),
            ("charts/_off/anything", ""),
        ],
        &[&[]],
    );
}

#[test]
fn built_in_objects_are_helms() {
    let chart = "{name: c, version: 1.0.0, appVersion: 1.10, kubeVersion: '>=1.30.0', description: \"a\\nb\", \
                 keywords: [k], annotations: {a: b}, maintainers: [{name: m, url: u}]}";
    let template = r#"
# {{ toJson .Chart }} {{ toJson .Release }} {{ toJson .Template }} {{ typeOf .Values }} {{ typeOf .Values.AsMap }}
# {{ (.Values.Table "a").PathValue "b" }} {{ .Values.YAML | quote }}
{{- with .Capabilities }}
# {{ .KubeVersion }} {{ .KubeVersion.Version }} {{ .KubeVersion.GitVersion }} {{ .KubeVersion.Minor }}
# {{ .APIVersions.Has "apps/v1" }} {{ .APIVersions.Has "x/v1/Y" }} {{ sortAlpha .APIVersions }}
{{- end }}"#;
    let files = [("Chart.yaml", chart), ("values.yaml", "a: {b: 1}"), ("templates/a.yaml", template)];
    assert_same(&files, &[&[("--api-versions", "x/v1/Y")], &[("--kube-version", "v1.33.4-gke.12")]]);
    assert_refused(&files, &[("--kube-version", "1.29.0")], "kubeVersion requires >=1.30.0");
}

#[test]
fn documents_are_split_and_ordered() {
    let hook = |events| format!("kind: Job\nmetadata: {{annotations: {{helm.sh/hook: '{events}'}}}}\n\n");
    assert_same(
        &[
            CHART,
            ("crds/b.yaml", "---\nkind: B\n"),
            ("crds/README.md", "no"),
            ("templates/NOTES.txt", "not: [yaml"),
            (
                "templates/a.yaml",
                "\n---\nkind: Zebra\n\n---  \n\nkind: Service\n--- # c\nkind: Ant\nx: |\n  ---\n\n",
            ),
            ("templates/b.yaml", "kind: Namespace\n---\n---\nkind: Service\n---\n# only\n---\n"),
            (
                "templates/c.yaml",
                "kind: Service\n---kind: Secret\r\n---\r\nkind: ValidatingWebhookConfiguration\n\n",
            ),
            ("templates/h.yaml", &hook("pre-install, Post-Upgrade")),
        ],
        &[&[], &[("--show-only", "templates/h.yaml"), ("--show-only", "templates/[ab].yaml")]],
    );
    assert_same(&[CHART], &[&[]]);
    assert_refused(&[CHART, SHOWN], &[("--show-only", "templates/none")], "templates/none");
}

#[test]
fn schemas_check_each_charts_own_values() {
    let schema = r##"{"$schema": "http://json-schema.org/schema#", "required": ["a"],
        "properties": {"a": {"$ref": "#/$defs/whole"}}, "$defs": {"whole": {"type": "integer"}}}"##;
    let files =
        [CHART, SUB, SUB_SHOWN, ("charts/s/values.yaml", "a: 1"), ("charts/s/values.schema.json", schema)];
    assert_same(&files, &[&[], &[("--set", "a=text,s.a=2")]]);
    assert_refused(
        &files,
        &[("--set", "s.a=text")],
        "c/charts/s/values.schema.json: the values do not fit: at '/a'",
    );
    assert_refused(&files, &[("--set", "s.a=null")], "required");
}

#[test]
fn broken_charts_are_refused() {
    assert_refused(&[SHOWN], &[], "Chart.yaml: the file is missing");
    assert_refused(&[("Chart.yaml", "{name: c, version: one}")], &[], "version");
    assert_refused(&[("Chart.yaml", &parent("{name: s, version: 1.0.0}"))], &[], "missing from charts/: s");
    assert_refused(&[("Chart.yaml", &parent("{name: s}, {name: s}")), SUB], &[], "more than one");
    assert_refused(
        &[CHART, SUB, ("charts/s/values.yaml", "[1]")],
        &[],
        "charts/s/values.yaml: values must be a map",
    );
    assert_refused(&[CHART, SUB], &[("--set", "s=1")], "s must be a map");
    assert_refused(&[CHART, (".helmignore", "a/**")], &[], ".helmignore:1");
    for output in ["a: [", "text", "metadata: {annotations: {a: {b: c}}}"] {
        assert_refused(&[CHART, ("templates/a.yaml", output)], &[], "c/templates/a.yaml: document 1");
    }
}
