//! Each corpus chart's life, once under the real helm and once under Parrel, compared after every step.

mod compare;
mod edits;
mod side;
mod snapshot;

use std::{fs, path::Path};

use compare::{Comparison, Departure};
use edits::Edits;
use serde_json::Value;
use side::{Side, Step};

use crate::{
    corpus::with_each,
    harness::{helm, read, repository, shared},
};

/// Between them they have generated, looked-up and per-replica values, certificates, hooks and volumes.
const SAMPLE: [&str; 3] = ["bitnami-kafka", "kong", "stable-mysql"];

/// The charts that helm itself cannot take through the life, each with a part of its error.
const LEFT_OUT: &str = include_str!("left_out.tsv");

fn steps(edits: &Edits, upgrades_before_adoption: bool) -> Vec<(Step, &Value)> {
    let (base, changed) = (&edits.base, edits.changed.as_ref().unwrap_or(&edits.base));
    let mut steps = vec![(Step::Install, base)];
    steps.extend(edits.changed.as_ref().map(|values| (Step::ChangeValue, values)));
    if let Some(scaled) = &edits.scaled {
        steps.extend([(Step::AddReplica, scaled), (Step::RemoveReplica, changed)]);
    }
    steps.extend([(Step::Uninstall, changed), (Step::Reinstall, changed), (Step::Clear, base)]);
    let (adopted, next) = if upgrades_before_adoption { (changed, base) } else { (base, changed) };
    steps.push((Step::HelmInstalls, base));
    steps.extend(upgrades_before_adoption.then_some((Step::HelmUpgrades, changed)));
    steps.push((Step::Adopt, adopted));
    steps.extend(edits.changed.is_some().then_some((Step::ChangeValue, next)));
    steps.extend([(Step::Uninstall, next), (Step::Reinstall, next)]);
    steps
}

async fn live_twice(archive: &Path) {
    let name = archive.file_stem().unwrap().to_str().unwrap();
    let expected = LEFT_OUT.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('\t'));
    let edits = Edits::of(archive);
    let (mut judge, mut ours) = tokio::join!(Side::of_helm(archive), Side::of_parrel(archive));
    let (mut comparison, mut faults) = (Comparison::default(), Vec::new());
    let mut refusal = None;
    // Half the charts are adopted at Helm's first revision, and half at its second.
    for (step, values) in steps(&edits, name.len().is_multiple_of(2)) {
        let theirs = match judge.take(step, values).await {
            Ok(snapshot) => snapshot,
            Err(error) => {
                refusal = Some(format!("{step:?}: {}", error.trim()));
                break;
            }
        };
        let snapshot =
            ours.take(step, values).await.unwrap_or_else(|error| panic!("{step:?}: {error}\n{faults:#?}"));
        if comparison.needs_generated_fields(&theirs, &snapshot) {
            comparison.note_generated(&judge.template(values).await, &judge.template(values).await);
        }
        faults
            .extend(comparison.step(step, theirs, snapshot).into_iter().map(|it| format!("{step:?}: {it}")));
    }
    assert!(
        faults.is_empty(),
        "{} differences:\n{}",
        faults.len(),
        faults[..faults.len().min(30)].join("\n")
    );
    match (refusal, expected) {
        (Some(refusal), Some(expected)) if refusal.contains(expected) => {
            println!("{name} is left out: {expected}");
        }
        (None, None) => println!("{name} lives as under helm, but for {:?}", comparison.departures),
        (refusal, _) => panic!("left_out.tsv has {expected:?}, but helm gave {refusal:?}"),
    }
}

#[tokio::test]
async fn each_chart_lives_as_it_does_under_helm() {
    let (Some(_), Some(corpus)) = (helm(), shared("corpus/charts")) else { return };
    let files = fs::read_dir(corpus).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = files.filter_map(|file| Some(file.strip_suffix(".tgz")?.to_owned())).collect();
    names.sort_by_key(|name| (!SAMPLE.contains(&name.as_str()), name.clone()));
    with_each(&names.join(" "), SAMPLE.len(), async |archive| Box::pin(live_twice(archive)).await).await;
}

#[test]
fn the_manual_has_a_row_for_each_departure_that_is_allowed_and_no_other() {
    let manual = read(repository().join("docs/reference/helm.md"));
    let section =
        manual.split("## Where a chart's life differs").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows: Vec<_> =
        section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" |").next()).collect();
    assert_eq!(rows[1..], Departure::ALL.map(Departure::case));
}
