//! Manifests in the operator's `--packages` directories. Nothing outside those can be read.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use parrel_engine::Problem;

const MOST_BYTES: u64 = 64 << 20;
const MOST_FILES: usize = 10_000;
const DEEPEST: usize = 32;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// Read as plain manifests, these would install something other than what their authors meant.
const OTHER_FORMATS: [(&str, &str); 4] = [
    ("Chart.yaml", "a Helm chart"),
    ("kustomization.yaml", "a kustomization"),
    ("kustomization.yml", "a kustomization"),
    ("Kustomization", "a kustomization"),
];

pub struct Packages(Vec<PathBuf>);

pub struct Manifest {
    /// Relative to the packages directory.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Packages {
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self(directories)
    }

    /// The file at `path`, or the manifests in and below the directory there, in the order of their names.
    pub fn manifests(&self, field: &str, path: &str) -> Result<Vec<Manifest>, Problem> {
        let relative = Path::new(path);
        if path.is_empty()
            || !relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(Problem::invalid(field, "must be relative to a --packages directory, with no .."));
        }
        let Some(root) = self.0.iter().find(|root| root.join(relative).exists()) else {
            let cause = if self.0.is_empty() {
                "no --packages directory was given"
            } else {
                "it is in no --packages directory"
            };
            return Err(unreadable(field, relative, cause));
        };
        let root = root.canonicalize().map_err(|error| unreadable(field, relative, error))?;
        let mut reader = Reader { field, root, manifests: Vec::new(), bytes_left: MOST_BYTES, visited: 0 };
        reader.visit(relative, 0)?;
        Ok(reader.manifests)
    }
}

/// Files can appear or be mended with no change to the resource, so this is tried again.
fn unreadable(field: &str, path: &Path, cause: impl std::fmt::Display) -> Problem {
    Problem::new("SourceUnavailable", format!("{field}: cannot read {}: {cause}", path.display()))
        .retry_slowly()
}

struct Reader<'a> {
    field: &'a str,
    root: PathBuf,
    manifests: Vec<Manifest>,
    bytes_left: u64,
    visited: usize,
}

impl Reader<'_> {
    fn visit(&mut self, relative: &Path, depth: usize) -> Result<(), Problem> {
        let field = self.field;
        let failed = |error: io::Error| unreadable(field, relative, error);
        let refused = |cause: &str| Err(Problem::invalid(field, format!("{} {cause}", relative.display())));
        // Links are followed, since a mounted ConfigMap is made of them, but only within the directory.
        let path = self.root.join(relative).canonicalize().map_err(failed)?;
        self.visited += 1;
        if !path.starts_with(&self.root) {
            return refused("is a link that leads out of the --packages directory");
        }
        if depth > DEEPEST || self.visited > MOST_FILES {
            return refused(&format!(
                "is beyond the limit of {DEEPEST} levels and {MOST_FILES} files; is there a loop of links?"
            ));
        }
        if path.is_file() {
            let mut bytes = Vec::new();
            File::open(&path)
                .and_then(|file| file.take(self.bytes_left + 1).read_to_end(&mut bytes))
                .map_err(failed)?;
            let Some(left) = self.bytes_left.checked_sub(bytes.len() as u64) else {
                return refused(&format!("takes the package past {} MiB", MOST_BYTES >> 20));
            };
            self.bytes_left = left;
            self.manifests.push(Manifest { name: relative.display().to_string(), bytes });
            return Ok(());
        }
        if let Some((file, format)) = OTHER_FORMATS.iter().find(|(file, _)| path.join(file).exists()) {
            return refused(&format!(
                "is {format} (it has a {file}), and only plain manifests can be installed"
            ));
        }
        let entries =
            fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = entries.map_err(failed)?;
        names.sort();
        for name in
            names.iter().map(Path::new).filter(|name| !name.as_os_str().as_encoded_bytes().starts_with(b"."))
        {
            let is_manifest = name
                .extension()
                .is_some_and(|has| EXTENSIONS.iter().any(|known| has.eq_ignore_ascii_case(known)));
            if is_manifest || path.join(name).is_dir() {
                self.visit(&relative.join(name), depth + 1)?;
            }
        }
        Ok(())
    }
}
