//! The commands of the README and of Getting started, typed into one shell as a reader would type them.

use std::{env, fmt::Write, fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use super::Page;
use crate::harness::{parrel, repository, run, shared};

const END_OF_BLOCK: &str = "@@ end of block";
const FAILED: &str = "@@ failed";

/// Stand-ins for what has already happened, since this test is running: the build, and `make test` itself.
/// `scripts/test-install.sh` runs the real `cargo install`.
const STAND_INS: [(&str, &str); 2] = [
    (
        "cargo",
        r#"case "$*" in
            "run -- "*) shift 2; exec "$BUILT" "$@" ;;
            "install --locked --path crates/parrel") ln -s "$BUILT" "$(dirname "$0")/parrel" ;;
            *) exit 1 ;;
        esac"#,
    ),
    ("make", r#"PATH="${PATH#*:}" exec make --directory "$REPOSITORY" --dry-run "$@""#),
];

/// Times, ports and counts differ from run to run.
fn shape(line: &str) -> String {
    line.split(|it: char| it.is_whitespace() || it.is_ascii_digit()).collect()
}

/// A block of text after one of commands has lines that those must print. They may fail only if it shows an error, or
/// if they are a diff. `before` is run first.
fn follow(page: &Page, directory: &Path, before: &str) {
    let tools = tempfile::tempdir().unwrap();
    for (name, script) in STAND_INS {
        fs::write(tools.path().join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(tools.path().join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    // A shell that a command opens reads this too, and then the rest of the script.
    fs::write(tools.path().join("rc"), format!("exec 2>&1; trap 'echo {FAILED}' ERR")).unwrap();
    let (mut script, mut steps) = (format!("{before}\n"), Vec::new());
    for (index, (_, commands)) in page.blocks.iter().enumerate().filter(|(_, (info, _))| info == "sh") {
        writeln!(script, "{commands}echo {END_OF_BLOCK}").unwrap();
        let shown = page.blocks.get(index + 1).filter(|(info, _)| info == "text");
        steps.push((commands, shown.map_or("", |(_, text)| text)));
    }
    let mut shell = Command::new("bash");
    shell.current_dir(directory).env("SHELL", "bash").env("BASH_ENV", tools.path().join("rc"));
    shell.env("PATH", format!("{}:{}", tools.path().display(), env::var("PATH").unwrap()));
    shell.env("BUILT", parrel().get_program()).env("REPOSITORY", repository());
    // Nothing may reach a cluster of the machine's own.
    shell.env("KUBECONFIG", tools.path().join("none")).env_remove("MAKEFLAGS");
    let transcript = run(&mut shell, &script).unwrap();
    let outputs: Vec<_> = transcript.split(END_OF_BLOCK).collect();
    assert_eq!(outputs.len(), steps.len() + 1, "{transcript}");
    for ((commands, shown), output) in steps.into_iter().zip(outputs) {
        let may_fail = shown.contains("error:") || commands.contains("parrel diff");
        assert_eq!(output.contains(FAILED), may_fail, "{commands}\n{output}");
        for line in shown.lines().flat_map(|line| line.split("...")) {
            assert!(
                shape(output).contains(&shape(line)),
                "{commands}\ndoes not print\n{line}\nbut\n{output}"
            );
        }
    }
}

#[test]
fn the_readme_does_what_it_says() {
    let Some(chart) = shared("upstream/podinfo/podinfo-6.14.1.tgz") else { return };
    let (page, directory) = (Page::open(&repository().join("README.md")), tempfile::tempdir().unwrap());
    let shelf = directory.path().join("mirror/sources/charts/stefanprodan.github.io/podinfo/podinfo");
    fs::create_dir_all(&shelf).unwrap();
    fs::copy(chart, shelf.join("@6.14.1.tgz")).unwrap();
    let (_, resource) = page.blocks.iter().find(|(info, _)| info == "yaml").unwrap();
    fs::write(directory.path().join("podinfo.yaml"), resource).unwrap();
    follow(&page, directory.path(), r#""$BUILT" sandbox --operator --mirror mirror"#);
}

#[test]
fn getting_started_does_what_it_says() {
    let directory = tempfile::tempdir().unwrap();
    follow(&Page::open(&repository().join("docs/getting-started.md")), directory.path(), "");
}
