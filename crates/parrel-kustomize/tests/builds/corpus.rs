//! Real trees.

use std::{fs, path::Path};

use crate::judge::{Judge, needed};

#[test]
fn every_tree_gives_the_bytes_that_kustomize_prints() {
    if std::env::var_os("PARREL_TEST_WITHOUT_SHARED").is_some() {
        return;
    }
    let corpus =
        Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).unwrap().join("shared/corpus/kustomize");
    let (Some(corpus), Some(judge)) = (needed(Some(corpus), "the corpus is missing"), Judge::find()) else {
        return;
    };
    let cases = fs::read_to_string(corpus.join("cases.tsv")).unwrap();
    let differences = cases.lines().skip(1).filter_map(|case| {
        let (columns, root) = (case.split('\t').collect::<Vec<_>>(), tempfile::tempdir().unwrap());
        let archive = fs::File::open(corpus.join(columns[0])).unwrap();
        tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(&root).unwrap();
        Some(format!("{}: {}", columns[0], judge.difference(root.path(), columns[1])?))
    });
    let differences: Vec<_> = differences.collect();
    assert!(differences.is_empty() && cases.lines().count() > 1, "{}", differences.join("\n\n"));
}
