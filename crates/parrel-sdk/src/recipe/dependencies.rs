//! Fetches the dependencies that a chart's directory lacks, as `helm dependency build` would.

use parrel_engine::Problem;
use parrel_manifest::yaml::{self, Node};
use parrel_source::{Fetched, File, Location};

use super::tree;

/// As for subcharts that are already there.
const DEEPEST: usize = 16;
const MOST_FILES: usize = 20_000;

/// The files of the chart at `path`, with every dependency under `charts/`. `read` gives the files below a directory
/// by their paths from there, and `download` is given what to call a dependency in a problem.
pub fn with_dependencies(
    path: &str,
    read: impl Fn(&str) -> Result<Vec<File>, Problem>,
    mut download: impl FnMut(&str, &Location) -> Result<Fetched, Problem>,
) -> Result<Vec<File>, Problem> {
    let (mut all, mut pending) = (Vec::<File>::new(), vec![(path.to_owned(), String::new(), 0)]);
    while let Some((path, prefix, depth)) = pending.pop() {
        let mut files = read(&path)?;
        let (declared, locked) = (
            listed(&files, ["Chart.yaml", "requirements.yaml"]),
            listed(&files, ["Chart.lock", "requirements.lock"]),
        );
        let mut added = Vec::new();
        for dependency in declared.items() {
            let [name, range, repo] = ["name", "version", "repository"].map(|key| dependency[key].text());
            if repo.is_empty() || is_vendored(&files, name) || added.contains(&(name, range)) {
                continue;
            }
            added.push((name, range));
            let subject = format!("the chart's dependency {name}");
            let refused = |cause: &str| Problem::new("InvalidChart", format!("{subject}: {cause}"));
            // The name and the version are the chart's text, and the files may be written to disk.
            let place = |ending: &str| {
                let is_odd = |it: char| !it.is_ascii_alphanumeric() && !".+-".contains(it);
                format!("{prefix}charts/{}", format!("{name}-{ending}").replace(is_odd, "_"))
            };
            if let Some(relative) = repo.strip_prefix("file://") {
                let inner = tree::join(&path, relative).filter(|_| !relative.starts_with('/'));
                let inner = inner.ok_or_else(|| refused("its path leads out of the source"))?;
                pending.push((inner, place(&added.len().to_string()) + "/", depth + 1));
            } else if repo.contains("://") {
                let version = locked
                    .items()
                    .iter()
                    .filter(|it| it["name"].text() == name)
                    .map(|it| it["version"].text());
                let version = version.into_iter().find(|it| satisfies(it, range)).unwrap_or(range);
                let location =
                    Location::Chart { repo: repo.into(), name: name.into(), version: version.into() };
                let fetched = download(&subject, &location)?;
                let archive =
                    fetched.content.packed().map_err(|error| crate::sources::problem(&subject, &error))?;
                let file = place(&format!("{}.tgz", fetched.revision));
                all.retain(|earlier| earlier.name != file);
                all.extend(archive.map(|bytes| File::new(file, bytes)));
            } else {
                return Err(refused("its repository must be a URL, and not the name of one"));
            }
        }
        let too = |cause| Err(Problem::new("InvalidChart", format!("the chart's dependencies {cause}")));
        if depth > DEEPEST {
            return too(format!("are nested more than the limit of {DEEPEST} deep; is there a circle?"));
        } else if all.len() + files.len() > MOST_FILES {
            return too(format!("have more than the limit of {MOST_FILES} files; is there a circle?"));
        }
        for file in &mut files {
            file.name.insert_str(0, &prefix);
        }
        all.extend(files);
    }
    Ok(all)
}

fn document(file: &File) -> Option<Node> {
    Some(yaml::nodes(&parrel_manifest::read_text(&file.bytes).ok()?).ok()?.into_iter().next()?.0)
}

/// What cannot be read is left for the chart's loader to refuse.
fn listed(files: &[File], names: [&str; 2]) -> Node {
    let mut lists = files.iter().filter(|file| names.contains(&file.name.as_str()));
    lists.find_map(|file| document(file)?.remove("dependencies")).unwrap_or(Node::BLANK)
}

fn is_vendored(files: &[File], name: &str) -> bool {
    files.iter().any(|file| match file.name.split('/').collect::<Vec<_>>()[..] {
        ["charts", _, "Chart.yaml"] => document(file).is_some_and(|chart| chart["name"].text() == name),
        ["charts", archive] => archive.strip_prefix(name).is_some_and(|rest| {
            rest == ".tgz" || rest.trim_start_matches(['-', 'v']).starts_with(|it: char| it.is_ascii_digit())
        }),
        _ => false,
    })
}

fn satisfies(version: &str, range: &str) -> bool {
    use parrel_semver::{Range, Version};
    Version::parse(version)
        .is_ok_and(|version| Range::parse(range).map_or(range.is_empty(), |it| it.contains(&version)))
}
