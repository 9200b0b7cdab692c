//! Other projects' published files, kept in the folder `shared/upstream` beside the repository.

use std::fs;
use std::path::{Path, PathBuf};

use parrel_manifest::{read_objects, yaml};

fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(yaml_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml") {
            files.push(path);
        }
    }
    files
}

#[test]
fn published_files_are_read_and_survive_rewriting() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/upstream");
    if !folder.is_dir() {
        let is_set = |name| std::env::var_os(name).is_some();
        assert!(!is_set("CI") || is_set("PARREL_TEST_WITHOUT_SHARED"), "{} is missing", folder.display());
        // Written past the test harness, which would hide it.
        let note = format!("skipped: {} is missing\n", folder.display());
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
        return;
    }
    let mut objects_read = 0;
    for path in yaml_files(&folder) {
        let (name, text) = (path.display().to_string(), fs::read_to_string(&path).unwrap());
        let documents = match yaml::documents(&text) {
            Ok(documents) => documents,
            Err(error) => {
                // Some are templates, which must be named as such.
                assert!(error.to_string().contains("template"), "{name}: {error}");
                continue;
            }
        };
        for yaml::Document { value, line } in &documents {
            assert!(yaml::from_str(&yaml::to_string(value)).as_ref() == Ok(value), "{name}:{line}");
        }
        // Kustomizations, values files and the like are YAML but not manifests.
        if documents.iter().all(|document| document.value["metadata"]["name"].is_string()) {
            let objects = read_objects(&name, text.as_bytes()).unwrap();
            let kinds = text.lines().filter(|line| line.starts_with("kind:")).count();
            assert_eq!(objects.len(), kinds, "{name}");
            objects_read += objects.len();
        }
    }
    assert!(objects_read > 0, "{} holds no manifests", folder.display());
}
