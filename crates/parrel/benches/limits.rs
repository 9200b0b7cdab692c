//! Each kind of input at a usual size, at ten times that, and past its limit, through the real binary.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::{
    env,
    fs::{self, File},
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use wait4::Wait4;

/// What the installer gives the operator's Pod.
const MEMORY_CAP: u64 = 512 << 20;
const LONGEST_REFUSAL: Duration = Duration::from_secs(10);
/// Ten times the input may cost this many times as much. A quadratic step would show as a hundred.
const STEEPEST: f64 = 20.0;

struct Input {
    arguments: &'static str,
    files: Vec<(String, String)>,
}

struct Cost {
    cpu: Duration,
    peak: u64,
    error: Option<String>,
}

impl Input {
    fn with(mut self, name: &str, text: String) -> Self {
        self.files.push((name.into(), text));
        self
    }

    fn cost(&self) -> Cost {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in &self.files {
            let path = directory.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let errors = tempfile::NamedTempFile::new().unwrap();
        let binary = env::var_os("PARREL_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_parrel").into());
        let mut command = Command::new(binary);
        command.args(self.arguments.split(' ')).current_dir(&directory).stdout(Stdio::null());
        let used = command.stderr(File::create(&errors).unwrap()).spawn().unwrap().wait4().unwrap();
        assert!(used.status.code().is_some_and(|code| code < 2), "{}", used.status);
        Cost {
            cpu: used.rusage.utime + used.rusage.stime,
            peak: used.rusage.maxrss,
            error: (!used.status.success()).then(|| fs::read_to_string(errors).unwrap()),
        }
    }

    fn least_cpu(&self) -> Duration {
        let cpu = |cost: Cost| cost.error.map_or(Ok(cost.cpu), Err).unwrap();
        (0..5).map(|_| cpu(self.cost())).min().unwrap()
    }
}

/// `text` so many times, with each `#` counting up.
fn numbered(count: usize, text: &str) -> String {
    (0..count).map(|number| text.replace('#', &number.to_string())).collect()
}

fn resource(kind: &str, spec: &str) -> Input {
    let text = format!("{kind}\nmetadata: {{name: a}}\nspec:\n  {spec}");
    Input { arguments: "render -f resource.yaml --packages .", files: vec![("resource.yaml".into(), text)] }
}

fn manifests(text: String) -> Input {
    resource("apiVersion: parrel.dev/v1alpha1\nkind: ClusterAddon", "source: {path: app}")
        .with("app/all.yaml", text)
}

fn corefile(text: &str) -> Input {
    let whole = format!(".:53 {{\n health\n ready\n kubernetes cluster.local\n}}\n{text}");
    resource("apiVersion: addons.x-k8s.io/v1alpha1\nkind: CoreDNS", &format!("corefile: {whole:?}"))
}

fn chart(template: &str) -> Input {
    Input { arguments: "template a .", files: Vec::new() }
        .with("Chart.yaml", DESCRIPTION.into())
        .with("templates/all.yaml", template.into())
}

fn kustomization(text: &str) -> Input {
    Input { arguments: "kustomize", files: vec![("kustomization.yaml".into(), text.into())] }
}

const DESCRIPTION: &str = "{apiVersion: v2, name: a, version: 1.0.0}";
const CONFIG_MAP: &str = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c#}, data: {a: b}}\n";
const WORKLOAD: &str = "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: d#}, spec: {template: {spec: \
    {containers: [{name: a, image: a, envFrom: [{configMapRef: {name: c#}}]}]}}}}\n";

fn application(size: usize) -> String {
    numbered(size / 2, &[CONFIG_MAP, WORKLOAD].concat())
}

/// What it is, its usual size, and the input of a size.
type Growth = (&'static str, usize, fn(usize) -> Input);

const GROWTHS: [Growth; 8] = [
    ("objects of manifests", 500, |size| manifests(application(size))),
    ("keys of one object", 2000, |size| {
        manifests(CONFIG_MAP.replace('#', "").replace("a: b", &numbered(size, "k#: v, ")))
    }),
    ("objects of a chart", 500, |size| {
        chart(&format!("{{{{ range until {size} }}}}\n{}{{{{ end }}}}", CONFIG_MAP.replace('#', "{{ . }}")))
    }),
    ("files of a chart", 100, |size| {
        (0..size).fold(chart(""), |input, number| {
            let text = CONFIG_MAP.replace('#', &format!("{number}-{{{{ tpl .Release.Name . }}}}"));
            input.with(&format!("templates/{number}.yaml"), text)
        })
    }),
    ("values of a chart", 2000, |size| {
        chart("values: {{ toYaml .Values | nindent 2 }}")
            .with("values.yaml", numbered(size, "k#: {a: [1]}\n"))
    }),
    ("objects of a kustomization", 500, |size| {
        kustomization("{resources: [all.yaml], namePrefix: a-, namespace: b, commonLabels: {c: d}}")
            .with("all.yaml", application(size))
    }),
    ("patched objects of a kustomization", 100, |size| {
        kustomization("{resources: [all.yaml], patches: [{path: patch.yaml}]}")
            .with("all.yaml", numbered(size, CONFIG_MAP))
            .with("patch.yaml", numbered(size, &CONFIG_MAP.replace("a: b", "a: c")))
    }),
    ("zones of a Corefile", 200, |size| corefile(&numbered(size, "z#.test:53 {\n forward . 192.0.2.1\n}\n"))),
];

/// What it is, a part of the refusal, and the input.
type Excess = (&'static str, &'static str, fn() -> Input);

const EXCESSES: [Excess; 20] = [
    ("templates that are each within the limits", "192 MiB", || {
        let list = CONFIG_MAP.replace("{a: b}", r#"[{{ repeat 300000 "{a: 1}," }}]"#);
        let input = (0..12).fold(manifests(String::new()), |input, number| {
            input.with(&format!("app/templates/{number}.yaml"), list.replace('#', &number.to_string()))
        });
        input.with("app/Chart.yaml", DESCRIPTION.into())
    }),
    ("files of aliases", "192 MiB", || {
        let list =
            CONFIG_MAP.replace("{a: b}", &format!("[&a [{}], {}]", "{a: 1},".repeat(200), "*a,".repeat(200)));
        (0..20).fold(manifests(String::new()), |input, number| {
            input.with(&format!("app/{number}.yaml"), list.clone())
        })
    }),
    ("bcrypt without end", "steps", || chart("{{ range 9999 }}# {{ bcrypt (toString .) }}{{ end }}")),
    ("scrypt without end", "steps", || {
        chart(r#"{{ range 9999 }}# {{ derivePassword 1 "long" (toString .) "a" "b" }}{{ end }}"#)
    }),
    ("certificates without end", "steps", || chart(r#"{{ range 9999 }}{{ $a := genCA "a" 1 }}{{ end }}"#)),
    ("large keys without end", "steps", || {
        chart(r#"{{ range 9999 }}{{ $a := genPrivateKey "rsa" }}{{ end }}"#)
    }),
    ("a long range", "512 bytes", || chart(&format!(r#"{{{{ semverCompare "{:513}" "1.0.0" }}}}"#, "1"))),
    ("subcharts within subcharts", "limit of 16 deep", || {
        (0..=18).fold(manifests(String::new()), |input, level| {
            input.with(&format!("app/{}Chart.yaml", "charts/a/".repeat(level)), DESCRIPTION.into())
        })
    }),
    ("YAML nesting", "256", || manifests("[".repeat(1_000_000))),
    ("aliases of aliases", "alias", || {
        let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
        manifests(format!("a0: &a0 x\n{}", (0..20).map(level).collect::<String>()))
    }),
    ("bytes of a directory", "64 MiB", || manifests(" ".repeat(65 << 20))),
    ("Corefile nesting", "nest", || corefile(&"a {\n".repeat(100_000))),
    ("template nesting", "nest", || chart(&"{{ if 1 }}".repeat(100_000))),
    ("template recursion", "1000", || {
        chart(r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#)
    }),
    ("a loop without end", "steps", || chart("{{ range 1000000000000 }}{{ end }}")),
    ("a string that doubles", "limit", || {
        chart(r#"{{ $a := "a" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}"#)
    }),
    ("strings that pile up", "limit", || {
        chart(r#"{{ $a := list }}{{ range 999 }}{{ $a = repeat 9999999 "a" | append $a }}{{ end }}"#)
    }),
    ("output without end", "limit", || chart(r#"{{ range 9999999 }}{{ repeat 999 "a" }}{{ end }}"#)),
    ("small values that fill a file", "limit", || {
        chart(r#"a: [{{ range 15000 }}{{ repeat 1000 "[1]," }}{{ end }}]"#)
    }),
    ("bases that double", "192 MiB", || {
        let level = |input: Input, n: usize| {
            ["a", "b"].iter().fold(input, |input, side| {
                let text = format!("{{namePrefix: {side}, resources: [../a{}, ../b{0}]}}", n + 1);
                input.with(&format!("{side}{n}/kustomization.yaml"), text)
            })
        };
        (0..30)
            .fold(kustomization("resources: [a0]"), level)
            .with("a30/kustomization.yaml", "resources: [all.yaml]".into())
            .with("a30/all.yaml", application(200))
            .with("b30/kustomization.yaml", "resources: []".into())
    }),
];

fn main() -> ExitCode {
    let mut holds = true;
    let mut report = |is_good: bool, line: String| {
        holds &= is_good;
        println!("{line}{}", if is_good { "" } else { "  FAILS" });
    };
    for (what, size, input) in GROWTHS {
        let [least, usual, tenfold] = [2, size, 10 * size].map(|size| input(size).least_cpu());
        // Starting the process would hide a slope.
        let ratio = tenfold.saturating_sub(least).div_duration_f64(usual.saturating_sub(least));
        report(
            ratio < STEEPEST,
            format!("{size} {what}: {usual:.1?}; tenfold {tenfold:.1?}, {ratio:.1} times"),
        );
    }
    for (what, refusal, input) in EXCESSES {
        let Cost { cpu, peak, error } = input().cost();
        let error = error.unwrap_or_default();
        let is_good = error.contains(refusal) && cpu < LONGEST_REFUSAL && peak < MEMORY_CAP;
        let said = error.lines().next().unwrap_or("accepted");
        report(is_good, format!("{what}: {cpu:.1?}, {} MiB, {said:.160}", peak >> 20));
    }
    if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
