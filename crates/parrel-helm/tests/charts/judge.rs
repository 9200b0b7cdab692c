//! Runs `helm template` and its like here, on the same chart and flags.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use flate2::{Compression, write::GzEncoder};
use parrel_helm::{Chart, Error, NoCluster, Release, Rendered, Values};

pub const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");

pub type Flags<'a> = &'a [(&'a str, &'a str)];

/// Without it the test is skipped, unless this is CI.
pub fn needed(path: Option<PathBuf>, lack: &str) -> Option<PathBuf> {
    let path = path.filter(|path| path.exists());
    if path.is_none() {
        assert!(env::var_os("CI").is_none(), "{lack}");
        // Written past the test harness, which would hide it.
        std::io::stderr().write_all(format!("skipped: {lack}\n").as_bytes()).unwrap();
    }
    path
}

pub fn helm() -> Option<PathBuf> {
    needed(env::var_os("PARREL_TEST_HELM").map(PathBuf::from), "PARREL_TEST_HELM does not name helm")
}

pub fn by_helm(helm: &Path, chart: &Path, flags: Flags) -> Result<String, String> {
    let home = tempfile::tempdir().unwrap();
    let output = Command::new(helm)
        .args(["template", "rel", "--namespace", "ns", "--kube-version", "1.34.0", "--include-crds"])
        .arg(chart)
        .args(flags.iter().flat_map(|(flag, argument)| [flag, argument]))
        .env_clear()
        .env("HOME", home.path())
        .env("KUBECONFIG", home.path().join("none"))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub fn by_us(chart: &Path, flags: Flags) -> Result<String, Error> {
    let (mut values, mut version, mut apis, mut shown) = (Values::default(), "1.34.0", vec![], vec![]);
    for &(flag, argument) in flags {
        match flag {
            "-f" => values.merge_file(argument, &fs::read(argument).unwrap())?,
            "--set" => values.set(argument)?,
            "--set-string" => values.set_string(argument)?,
            "--set-json" => values.set_json(argument)?,
            "--set-literal" => values.set_literal(argument)?,
            "--set-file" => values.set_file(argument, |path| fs::read(path))?,
            "--kube-version" => version = argument,
            "--api-versions" => apis.push(argument.into()),
            "--show-only" => shown.push(argument.into()),
            _ => panic!("no flag {flag}"),
        }
    }
    Chart::from_path(chart)?
        .render(&Release::new("rel", "ns"), &values, &mut NoCluster::new(Some(version), apis))?
        .to_text(true, &shown)
}

pub fn directory(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

/// With each set of flags, both must print the same bytes.
pub fn assert_same(files: &[(&str, &str)], runs: &[Flags]) {
    let (chart, helm) = (directory(files), helm());
    for flags in runs {
        let ours = by_us(chart.path(), flags).unwrap_or_else(|error| panic!("{flags:?}: {error}"));
        if let Some(helm) = &helm {
            assert_eq!(Ok(ours), by_helm(helm, chart.path(), flags), "{flags:?}");
        }
    }
}

/// Both must refuse, and our error must have `words`.
pub fn assert_refused(files: &[(&str, &str)], flags: Flags, words: &str) {
    let chart = directory(files);
    let error = by_us(chart.path(), flags).unwrap_err().to_string();
    assert!(error.contains(words) && !error.contains('\n'), "{error}");
    if let Some(helm) = helm() {
        assert!(by_helm(&helm, chart.path(), flags).is_err(), "only we refuse: {error}");
    }
}

pub fn load(files: &[(&str, &str)]) -> Result<Chart, Error> {
    Chart::from_files(files.iter().map(|(path, text)| ((*path).into(), text.as_bytes().into())).collect())
}

pub fn render(chart: &Chart) -> Result<Rendered, Error> {
    chart.render(&Release::new("rel", "ns"), &Values::default(), &mut NoCluster::new(None, vec![]))
}

/// Names are written as they are, however bad.
pub fn archive(entries: &[(&str, tar::EntryType, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, kind, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, *content).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}
