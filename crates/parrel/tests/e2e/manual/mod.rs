//! The README and the manual: their commands run, their examples are valid, and their links lead somewhere.

mod commands;
mod references;

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
};

use parrel_manifest::yaml;
use parrel_sandbox::Options;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::harness::{Test, objects, parrel, read, repository, run};

#[derive(Default)]
struct Page {
    path: PathBuf,
    /// Each with what follows its opening fence, such as `yaml`.
    blocks: Vec<(String, String)>,
    headings: Vec<String>,
    links: Vec<String>,
}

impl Page {
    fn open(path: &Path) -> Self {
        let (mut page, mut text) = (Self { path: path.into(), ..Self::default() }, String::new());
        let mut language = String::new();
        for event in Parser::new_ext(&read(path), pulldown_cmark::Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    (language, text) = (info.to_string(), String::new());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(more) | Event::Code(more) => text.push_str(&more),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push((std::mem::take(&mut language), text.clone()));
                }
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                _ => {}
            }
        }
        page
    }

    /// As GitHub makes them.
    fn anchors(&self) -> Vec<String> {
        let mut counts = HashMap::new();
        let anchor = |heading: &String| {
            let mut anchor = heading.to_lowercase().replace(' ', "-");
            anchor.retain(|it| it.is_alphanumeric() || "-_".contains(it));
            match *counts.entry(anchor.clone()).and_modify(|count| *count += 1).or_insert(0) {
                0 => anchor,
                count => format!("{anchor}-{count}"),
            }
        };
        self.headings.iter().map(anchor).collect()
    }
}

fn files_below(directory: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { files_below(&path, ending) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == ending) && !path.is_symlink()).collect()
}

fn pages() -> Vec<Page> {
    let root = repository().canonicalize().unwrap();
    let paths = files_below(&root.join("docs"), "md")
        .into_iter()
        .chain(["README.md", "CHANGELOG.md"].map(|it| root.join(it)));
    paths.map(|path| Page::open(&path)).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_index_to_every_page() {
    let (pages, mut broken, mut indexed) = (pages(), Vec::new(), BTreeSet::new());
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) =
                link.split_once('#').map_or((&**link, None), |(file, anchor)| (file, Some(anchor)));
            let target = if file.is_empty() {
                Ok(page.path.clone())
            } else {
                page.path.with_file_name(file).canonicalize()
            };
            let has = |target: &PathBuf, anchor: &str| {
                pages.iter().any(|it| it.path == *target && it.anchors().iter().any(|own| own == anchor))
            };
            match target.ok().filter(|target| anchor.is_none_or(|anchor| has(target, anchor))) {
                Some(target) => indexed.extend(page.path.ends_with("docs/README.md").then_some(target)),
                None => broken.push(format!("{}: {link}", page.path.display())),
            }
        }
    }
    let lost = pages.iter().filter(|page| !indexed.contains(&page.path) && !page.path.ends_with("README.md"));
    broken.extend(lost.map(|page| format!("{} is not in the index", page.path.display())));
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn troubleshooting_has_a_heading_for_every_reason_of_a_problem() {
    let headings = Page::open(&repository().join("docs/troubleshooting.md")).headings;
    let (mut reasons, explained) = (BTreeSet::new(), headings.join(", "));
    for name in ["engine", "sdk", "kinds", "project"] {
        let files = files_below(&repository().join(format!("crates/parrel-{name}/src")), "rs");
        for source in files.iter().filter(|path| !path.to_string_lossy().contains("tests")).map(read) {
            let calls =
                source.split("#[cfg(test)]\nmod tests {").next().unwrap().split("Problem::new(").skip(1);
            reasons.extend(
                calls.filter_map(|rest| {
                    Some(rest.trim_start().strip_prefix('"')?.split('"').next()?.to_owned())
                }),
            );
        }
    }
    assert!(reasons.len() > 20, "{reasons:?}");
    reasons.retain(|reason| !explained.split(", ").any(|it| it == reason));
    assert_eq!(reasons, BTreeSet::new());
}

/// A block with no title holds whole objects. The API server judges their form, and the kind's own checks their sense.
#[tokio::test]
async fn every_example_in_yaml_is_valid() {
    let (test, mut faults) = (Test::alone(Options::default()).await, Vec::new());
    run(parrel().args(["install", "--crds-only"]).env("KUBECONFIG", test.sandbox.kubeconfig()), "").unwrap();
    let kinds = parrel_kinds::all(
        &parrel_kinds::Settings::default(),
        &parrel::sources::Sources::new(&parrel::sources::Places::default()).into(),
    );
    for page in pages() {
        let mut note = |fault: String| faults.push(format!("{}: {fault}", page.path.display()));
        for (info, text) in
            page.blocks.iter().filter(|(info, _)| info.starts_with("yaml") && !info.contains("templates/"))
        {
            if info.contains("parrel.yaml") {
                let directory = tempfile::tempdir().unwrap();
                fs::write(directory.path().join("parrel.yaml"), text).unwrap();
                parrel_project::Project::open(directory.path())
                    .err()
                    .into_iter()
                    .for_each(|it| note(it.to_string()));
            } else if info != "yaml" {
                yaml::nodes(text).err().into_iter().for_each(|it| note(it.to_string()));
            }
            for mut object in if info == "yaml" { objects(text) } else { Vec::new() } {
                if let Some(kind) = kinds.iter().find(|kind| object["kind"] == kind.api().kind()) {
                    kind.admit(&object, &kinds).err().into_iter().for_each(|it| note(it.to_string()));
                }
                // The page need not make its namespace.
                object["metadata"].as_object_mut().unwrap().remove("namespace");
                let mut kubectl = std::process::Command::new(test.sandbox.kubectl());
                kubectl.env("KUBECONFIG", test.sandbox.kubeconfig());
                kubectl.args([
                    "apply",
                    "--server-side",
                    "--force-conflicts",
                    "--dry-run=server",
                    "--validate=strict",
                    "-f",
                    "-",
                ]);
                let refusal = run(&mut kubectl, &object.to_string()).err();
                // A kind that the example itself defines is not on this cluster.
                let is_own = object["apiVersion"].as_str().is_some_and(|it| it.contains("example.com/"));
                refusal.filter(|_| !is_own).into_iter().for_each(&mut note);
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The flags and the subcommands in the guides, whose commands need more than a test has.
#[test]
fn every_flag_that_an_example_gives_to_parrel_exists() {
    let (mut helps, mut faults) = (HashMap::new(), Vec::new());
    for page in pages() {
        for (_, script) in page.blocks.iter().filter(|(info, _)| info == "sh") {
            for line in script.replace("\\\n", " ").lines().filter_map(|line| line.strip_prefix("parrel ")) {
                let words: Vec<_> =
                    line.split(' ').take_while(|it| !["--", "|", "#", "&&"].contains(it)).collect();
                let command = words[..if ["create", "import"].contains(&words[0]) { 2 } else { 1 }].join(" ");
                let help = helps.entry(command.clone()).or_insert_with(|| {
                    run(parrel().args(command.split(' ')).arg("--help"), "").unwrap_or_default()
                });
                let mut flags =
                    words.iter().filter(|it| it.starts_with("--")).filter_map(|it| it.split('=').next());
                if help.is_empty()
                    || flags.any(|flag| !help.split([' ', '[', ',', ']', '\n']).any(|word| word == flag))
                {
                    faults.push(format!("{}: parrel {line}", page.path.display()));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
