//! Public charts, with their authors' values files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value as Json;

use crate::judge::{Flags, by_helm, by_us, helm, needed};

/// A choice among few, such as the order of a map, can come out the same many times over.
const MOST_RUNS: usize = 12;

/// Gives each row of a table to `compare`, which tells how it differs.
fn assert_rows(table: &str, compare: fn(&Path, &Path, Flags, &str) -> Result<(), String>) {
    if std::env::var_os("PARREL_TEST_WITHOUT_SHARED").is_some() {
        return;
    }
    let corpus = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus/charts");
    let (Some(corpus), Some(helm)) = (needed(Some(corpus), "there is no shared/corpus"), helm()) else {
        return;
    };
    let table = fs::read_to_string(corpus.join(table)).unwrap();
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    assert!(!rows.is_empty());
    let difference = |row: &Vec<&str>| {
        let values = corpus.join(row[1]);
        let flags: Flags = if row[1] == "-" { &[] } else { &[("-f", values.to_str().unwrap())] };
        compare(&helm, &corpus.join(row[0]), flags, row[2])
            .err()
            .map(|how| format!("{} {}: {how:.600}", row[0], row[1]))
    };
    let differences: Vec<_> = std::thread::scope(|scope| {
        let shares = rows.chunks(rows.len().div_ceil(4));
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().filter_map(difference).collect::<Vec<_>>()))
            .collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(
        differences.is_empty(),
        "{} of {} differ:\n{}",
        differences.len(),
        rows.len(),
        differences.join("\n")
    );
}

fn objects(text: &str) -> Json {
    parrel_manifest::yaml::documents(text).unwrap().into_iter().map(|document| document.value).collect()
}

/// The pointers at which two values differ.
fn differences(one: &Json, other: &Json, at: &str) -> Vec<String> {
    match (one, other) {
        _ if one == other => Vec::new(),
        (Json::Object(one), Json::Object(other)) if one.keys().eq(other.keys()) => one
            .iter()
            .flat_map(|(key, value)| differences(value, &other[key], &format!("{at}/{key}")))
            .collect(),
        (Json::Array(one), Json::Array(other)) if one.len() == other.len() => (0..one.len())
            .flat_map(|index| differences(&one[index], &other[index], &format!("{at}/{index}")))
            .collect(),
        _ => vec![at.into()],
    }
}

#[test]
fn every_case_gives_what_helm_gives() {
    assert_rows("cases.tsv", |helm, chart, flags, deterministic| {
        let ours = by_us(chart, flags).map_err(|error| error.to_string())?;
        let theirs = by_helm(helm, chart, flags)?;
        if ours == theirs {
            return Ok(());
        }
        let theirs = objects(&theirs);
        let mut unexplained = differences(&objects(&ours), &theirs, "");
        if deterministic == "yes" {
            return Err(format!("the bytes differ, and the objects at {unexplained:?}"));
        }
        for _ in 0..MOST_RUNS {
            let varying = differences(&theirs, &objects(&by_helm(helm, chart, flags)?), "");
            unexplained
                .retain(|at| !varying.iter().any(|free| format!("{at}/").starts_with(&format!("{free}/"))));
            if unexplained.is_empty() {
                return Ok(());
            }
        }
        Err(format!("the objects differ at {unexplained:?}"))
    });
}

#[test]
fn what_helm_refuses_is_refused_for_the_same_reason() {
    assert_rows("refused.tsv", |helm, chart, flags, reason| {
        let expected = reason.strip_prefix("required/fail: ").unwrap_or("schema");
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let has_reason = |error: &str| words(error).contains(&words(expected));
        match (by_us(chart, flags), by_helm(helm, chart, flags)) {
            // The table has Helm 3's reason, and Helm 4 may fail earlier.
            (Err(ours), Err(theirs)) if has_reason(&ours.to_string()) == has_reason(&theirs) => Ok(()),
            (Ok(ours), Ok(theirs)) if ours == theirs => Ok(()),
            (ours, theirs) => Err(format!("ours: {:?}; helm: {:?}", ours.err(), theirs.err())),
        }
    });
}
