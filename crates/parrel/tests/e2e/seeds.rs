//! Random changes and faults. Once they stop, the cluster equals the plan and the operator falls quiet.

use std::{env, ops::Range, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use fastrand::Rng;
use futures::{FutureExt, StreamExt, stream};
use parrel_sandbox::Sandbox;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use crate::{
    harness::{Test, condition, is_exhaustive},
    model::{Step, World},
};

const STEPS_PER_RELEASE: usize = 8;
const AT_ONCE: usize = 12;
/// A control plane is replaced before what the seeds leave behind slows it down.
const SEEDS_PER_SANDBOX: usize = 100;
/// So many seeds have one that compacts etcd and restarts the API server. Those that run beside it feel that too.
const RESTART_EVERY: u64 = 25;

/// `PARREL_TEST_SEEDS` is one seed, or a range such as `300..400`.
fn seeds() -> Range<u64> {
    let Ok(given) = env::var("PARREL_TEST_SEEDS") else { return if is_exhaustive() { 0..300 } else { 0..3 } };
    let number = |text: &str| text.parse::<u64>().unwrap();
    given
        .split_once("..")
        .map_or_else(|| number(&given)..number(&given) + 1, |(from, to)| number(from)..number(to))
}

/// An API server that is stopped just as it establishes a CRD takes that up again only when the CRD next changes.
async fn nudge_crds(test: &Test) {
    let crds = test.list(&test.at("CustomResourceDefinition", "").collection).await;
    for crd in crds.iter().filter(|crd| condition(crd, "Established")["status"] != "True") {
        for note in [json!("yes"), Value::Null] {
            test.edit(
                &test.at("CustomResourceDefinition", crd["metadata"]["name"].as_str().unwrap()),
                json!({"metadata": {"annotations": {"nudged": note}}}),
            )
            .await;
        }
    }
}

/// `server` is held for reading by whoever needs the API server to answer.
async fn play(seed: u64, sandbox: &Arc<Sandbox>, server: &RwLock<()>, story: &mut Vec<String>) {
    let mut dice = Rng::with_seed(seed);
    let releases = if seed % 4 == 2 { 3 } else { 2 };
    let mut world = {
        let _up = server.read().await;
        World::start(Test::beside_others(sandbox.clone()).await, releases).await
    };
    let mut steps = world.opening(&mut dice);
    for number in releases..releases * (1 + STEPS_PER_RELEASE) {
        let step = Step::random(&mut dice, number, releases);
        let may_crash = matches!(step, Step::Edit(..) | Step::Delete(_));
        steps.push(if may_crash && dice.u8(..4) == 0 { step.then_crash(&mut dice) } else { step });
    }
    let restart = seed.is_multiple_of(RESTART_EVERY).then(|| dice.usize(releases..steps.len()));

    story.push(format!("in the namespace {}", world.test.name));
    for (index, step) in steps.into_iter().enumerate() {
        if restart == Some(index) {
            story.push("Compact and restart".into());
            let _down = server.write().await;
            sandbox.compact().await.unwrap();
            nudge_crds(&world.test).await;
        }
        story.push(format!("{step:?}"));
        let up = server.read().await;
        world.take(step).await;
        drop(up);
        // The pause is part of the story: it decides what the next step interrupts.
        tokio::time::sleep(Duration::from_millis([0, 50, 300, 600, 2500][dice.usize(..5)])).await;
    }

    let _up = server.read().await;
    world.take(Step::Calm).await;
    world.settle().await;
    world.test.assert_quiet().await;
    world.settle().await;
    // The story deletes too little for a delete that fails to be likely in it.
    world.take(Step::Fail(dice.u64(..))).await;
    world.uninstall_and_judge().await;
}

#[tokio::test]
async fn whatever_happened_the_cluster_ends_as_planned() {
    let (seeds, mut failed) = (seeds().collect::<Vec<_>>(), Vec::new());
    for some in seeds.chunks(SEEDS_PER_SANDBOX) {
        let (sandbox, server) = (Arc::new(Sandbox::start().await.unwrap()), RwLock::new(()));
        let passes = async |seed: u64| {
            let mut story = Vec::new();
            let outcome =
                AssertUnwindSafe(Box::pin(play(seed, &sandbox, &server, &mut story))).catch_unwind().await;
            let told =
                if outcome.is_ok() { "passed".into() } else { format!("failed, {}", story.join("\n  ")) };
            eprintln!("seed {seed} {told}");
            outcome.is_err().then_some(seed)
        };
        let outcomes = stream::iter(some.iter().copied()).map(passes).buffer_unordered(AT_ONCE);
        failed.extend(outcomes.collect::<Vec<_>>().await.into_iter().flatten());
    }
    assert_eq!(failed, [0; 0], "PARREL_TEST_SEEDS replays one of these");
}
