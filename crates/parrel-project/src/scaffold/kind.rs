//! A new kind, in one of three ways.

use std::{fs, path::PathBuf};

use parrel_sdk::{
    charts::Chart,
    json,
    manifest::{read_text, yaml},
    sources::File,
};

use super::{Draft, entry, fill};
use crate::{Error, FILE_NAME, Project, definition::plural_of};

/// The lines of `main.rs` above which a kind is added.
const MODULES: &str = "// New kinds' modules go above this line.";
const KINDS: &str = "// New kinds go above this line.";

/// A kind to add to a project.
#[derive(Clone, Debug)]
pub struct NewKind {
    /// It gets the project's domain, unless it has a dot.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `WebApp`.
    pub kind: String,
    /// The default is made from `kind`.
    pub plural: Option<String>,
    /// Whether its resources live in namespaces.
    pub is_namespaced: bool,
    /// What says which objects they stand for.
    pub way: Way,
}

/// How a kind is written.
#[derive(Clone, Debug)]
pub enum Way {
    /// A chart's files, by their paths from its root.
    Chart(Vec<File>),
    /// Channels and versioned packages.
    Addon,
    /// A type in Rust. The dependency is needed only for a project's first.
    Rust(Option<Dependency>),
}

/// Where Cargo finds the `parrel` crate.
#[derive(Clone, Debug)]
pub enum Dependency {
    /// A published version.
    Version(String),
    /// A repository, and perhaps a tag.
    Git(String, Option<String>),
    /// The crate's directory.
    Path(PathBuf),
}

/// `WebApp` is `web_app`, and `CoreDNS` is `core_dns`.
fn snake_case(kind: &str) -> String {
    let letters: Vec<_> = kind.chars().collect();
    let starts_word = |at: usize| {
        let is_lower = |at: usize| letters.get(at).is_some_and(char::is_ascii_lowercase);
        at > 0 && letters[at].is_ascii_uppercase() && (is_lower(at - 1) || is_lower(at + 1))
    };
    let each =
        (0..letters.len()).flat_map(|at| starts_word(at).then_some('_').into_iter().chain([letters[at]]));
    each.collect::<String>().to_lowercase()
}

/// Adds `item`, lines of YAML, to the list `kinds`. All else stays as it was written.
fn with_item(text: &str, item: &str) -> String {
    let text = if text.ends_with('\n') { text.into() } else { format!("{text}\n") };
    let mut lines: Vec<_> = text.split_inclusive('\n').map(String::from).collect();
    let start = lines.iter().position(|line| line.starts_with("kinds:")).unwrap_or_else(|| {
        lines.push("kinds:\n".into());
        lines.len() - 1
    });
    lines[start] = lines[start].replacen(" []", "", 1);
    let length = lines[start + 1..].iter().take_while(|line| !line.starts_with(char::is_alphabetic)).count();
    let list = &lines[start + 1..=start + length];
    let indent =
        list.iter().find_map(|line| line.trim_start().starts_with('-').then(|| line.find('-'))?).unwrap_or(2);
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let marks = std::iter::once("- ").chain(std::iter::repeat("  "));
    let added: Vec<_> =
        item.lines().zip(marks).map(|(line, mark)| format!("{:indent$}{mark}{line}{ending}", "")).collect();
    lines.insert(start + 1 + length, added.concat());
    lines.concat()
}

fn above(text: &str, mark: &str, line: &str) -> Option<String> {
    let at = text.find(mark)?;
    let indent = &text[text[..at].rfind('\n').map_or(0, |end| end + 1)..at];
    Some(format!("{}{line}\n{indent}{}", &text[..at], &text[at..]))
}

impl NewKind {
    /// What its sample and its first test are called.
    pub fn file_stem(&self) -> String {
        self.kind.to_lowercase()
    }

    /// Returns the files that it wrote or added to. Of a kind with no code, the first test's result is still empty.
    pub fn write(&self, project: &Project) -> Result<Vec<PathBuf>, Error> {
        let (stem, mut draft) = (self.file_stem(), Draft::default());
        let group = if self.group.contains('.') {
            self.group.clone()
        } else {
            format!("{}.{}", self.group, project.domain)
        };
        let (api_version, plural) =
            (format!("{group}/{}", self.version), self.plural.clone().unwrap_or_else(|| plural_of(&stem)));
        let mut item = entry("group", &group) + &entry("version", &self.version) + &entry("kind", &self.kind);
        item.extend(self.plural.iter().map(|plural| entry("plural", plural)));
        item.extend((!self.is_namespaced).then_some("namespaced: false\n"));
        let words = [
            ("KIND", self.kind.as_str()),
            ("API_VERSION", &api_version),
            ("PLURAL", &plural),
            ("STEM", &stem),
        ];
        let spec = match &self.way {
            Way::Chart(files) => {
                item += &add_chart(&mut draft, files, &stem)?;
                json!({})
            }
            Way::Addon => {
                item += &entry("channels", &format!("channels/{stem}"));
                draft.add(format!("channels/{stem}/stable"), "manifests:\n  - version: 0.1.0\n");
                let package = fill(include_str!("../../templates/manifest.yaml"), &words);
                draft.add(format!("channels/{stem}/packages/{stem}/0.1.0/manifest.yaml"), package);
                json!({"channel": "stable"})
            }
            Way::Rust(_) => {
                item += "rust: true\n";
                json!({"replicas": 1})
            }
        };

        let file = project.directory.join(FILE_NAME);
        let text = fs::read(&file).map_err(|error| Error::at(&file, error))?;
        let text = with_item(&read_text(&text).map_err(|cause| Error::at(&file, cause))?, &item);
        if Project::read(&project.directory, &text)?.definitions().len() != project.definitions().len() + 1 {
            return Err(Error::at(
                &file,
                "a kind cannot be added to its list; write that as lines that begin with `- `",
            ));
        }
        draft.add(format!("tests/{stem}.out.yaml"), "");
        draft.extended.insert(FILE_NAME.into(), text);
        if let Way::Rust(dependency) = &self.way {
            self.add_rust(&mut draft, project, dependency.as_ref(), &words)?;
        }
        let sample = json!({"apiVersion": api_version, "kind": self.kind, "metadata": {"name": "sample"}, "spec": spec});
        draft.add(format!("config/samples/{stem}.yaml"), yaml::to_string(&sample));
        draft.add(format!("tests/{stem}.in.yaml"), yaml::to_string(&sample));
        draft.write(&project.directory)
    }

    fn add_rust(
        &self,
        draft: &mut Draft,
        project: &Project,
        dependency: Option<&Dependency>,
        words: &[(&str, &str)],
    ) -> Result<(), Error> {
        let (module, main) = (snake_case(&self.kind), project.directory.join("src/main.rs"));
        let is_first = project.rust_kinds().next().is_none();
        let text = if is_first {
            add_cargo_files(draft, project, dependency)?;
            include_str!("../../templates/main.rs.txt").into()
        } else {
            fs::read_to_string(&main).map_err(|error| Error::at(&main, error))?
        };
        // With the suffixes, no name can be a keyword, `main` or one of Parrel's.
        let added = above(&text, MODULES, &format!("mod {module}_kind;"))
            .and_then(|text| above(&text, KINDS, &format!(".kind({module}_kind::{}Kind)", self.kind)));
        let text =
            added.ok_or_else(|| Error::at(&main, format!("it needs the lines `{MODULES}` and `{KINDS}`")))?;
        if is_first {
            draft.add("src/main.rs", text);
        } else {
            draft.extended.insert("src/main.rs".into(), text);
        }
        let scope = [("SCOPE", if self.is_namespaced { "namespaced" } else { "cluster_scoped" })];
        draft.add(
            format!("src/{module}_kind.rs"),
            fill(include_str!("../../templates/kind.rs.txt"), &[words, &scope].concat()),
        );
        draft.add(
            format!("tests/{}.out.yaml", self.file_stem()),
            include_str!("../../templates/kind.out.yaml"),
        );
        Ok(())
    }
}

/// Returns its lines of the definition.
fn add_chart(draft: &mut Draft, files: &[File], stem: &str) -> Result<String, Error> {
    let chart = Chart::from_files(files.iter().map(|it| (it.name.clone(), it.bytes.clone())).collect());
    let chart = chart.map_err(|error| Error(format!("--chart: {error}")))?;
    chart.check_dependencies().map_err(|error| Error(format!("--chart: {error}")))?;
    let rules = files.iter().find(|it| it.name == ".helmignore").map(|it| it.bytes.as_slice());
    let is_ignored =
        Chart::ignored_by(rules.unwrap_or_default()).map_err(|error| Error(format!("--chart: {error}")))?;
    for file in files.iter().filter(|it| !is_ignored(&it.name)) {
        draft.add(format!("charts/{stem}/{}", file.name), file.bytes.clone());
    }
    let description = entry("description", &format!("Installs the chart {}.", chart.name()));
    Ok(format!("{description}source:\n  {}", entry("path", &format!("charts/{stem}"))))
}

fn add_cargo_files(
    draft: &mut Draft,
    project: &Project,
    dependency: Option<&Dependency>,
) -> Result<(), Error> {
    // A JSON string is a TOML one.
    let quoted = |text: &str| json!(text).to_string();
    let source = match dependency {
        None => {
            return Err(Error(
                "say where the parrel crate is, with --parrel-version, --parrel-git or --parrel-path".into(),
            ));
        }
        Some(Dependency::Version(version)) => format!("version = {}", quoted(version)),
        Some(Dependency::Git(url, None)) => format!("git = {}", quoted(url)),
        Some(Dependency::Git(url, Some(tag))) => format!("git = {}, tag = {}", quoted(url), quoted(tag)),
        Some(Dependency::Path(path)) => {
            // Cargo keeps the versions that Parrel was tested with, and drops the rest.
            draft.new.extend(fs::read(path.join("../../Cargo.lock")).map(|lock| ("Cargo.lock".into(), lock)));
            format!("path = {}", quoted(&path.to_string_lossy()))
        }
    };
    let license =
        project.license.as_deref().map(|it| format!("license = {}\n", quoted(it))).unwrap_or_default();
    let words = [("NAME", project.name.as_str()), ("LICENSE", &license), ("SOURCE", &source)];
    draft.add("Cargo.toml", fill(include_str!("../../templates/Cargo.toml.txt"), &words));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_joins_the_list_however_it_is_written() {
        let cases = [
            ("name: a\nkinds: []", "name: a\nkinds:\n  - x: 1\n    y: 2\n"),
            ("name: a\n", "name: a\nkinds:\n  - x: 1\n    y: 2\n"),
            (
                "kinds: # ours\r\n- a: 1\r\nname: a\r\n",
                "kinds: # ours\r\n- a: 1\r\n- x: 1\r\n  y: 2\r\nname: a\r\n",
            ),
        ];
        for (before, after) in cases {
            assert_eq!(with_item(before, "x: 1\ny: 2\n"), after);
        }
        assert_eq!(
            ["WebApp", "CoreDNS", "HTTPProxy", "S3"].map(snake_case),
            ["web_app", "core_dns", "http_proxy", "s3"]
        );
    }
}
