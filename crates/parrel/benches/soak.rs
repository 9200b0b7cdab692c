//! One operator, 200 resources, and changes and faults without end: its memory, tasks and files must stay flat. Linux only.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/e2e/harness/mod.rs"]
mod harness;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/e2e/model/mod.rs"]
mod model;

use std::{
    env, fs,
    time::{Duration, Instant},
};

use harness::{Operator, Test};
use model::{Step, World};

const RESOURCES: usize = 200;
const PACE: Duration = Duration::from_millis(200);
const GAUGES: [&str; 4] = ["anonymous KiB", "tasks", "open files", "threads"];
const PERIODS: usize = 10;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let minutes = env::var("PARREL_TEST_MINUTES").map_or(20, |given| given.parse().unwrap());
    let period = Duration::from_mins(minutes) / u32::try_from(PERIODS).unwrap();
    let (mut world, mut dice) =
        (World::start(Test::shared().await, RESOURCES).await, fastrand::Rng::with_seed(0));
    for step in world.opening(&mut dice) {
        world.take(step).await;
    }
    world.settle().await;

    println!("the median in each {} s of: {}", period.as_secs(), GAUGES.join(", "));
    let (mut number, mut medians, mut pace) = (RESOURCES, Vec::new(), tokio::time::interval(PACE));
    for _ in 0..PERIODS {
        let (started, mut samples) = (Instant::now(), Vec::new());
        while started.elapsed() < period {
            pace.tick().await;
            number += 1;
            world.take(Step::random(&mut dice, number, RESOURCES)).await;
            if number % 5 == 0 {
                samples.push(gauges(world.test.operator()).await);
            }
        }
        let median: [usize; 4] = std::array::from_fn(|gauge| {
            samples.sort_by_key(|sample| sample[gauge]);
            samples[samples.len() / 2][gauge]
        });
        println!("{median:?}");
        medians.push(median);
    }
    let operator = world.test.operator();
    let (passes, requests) =
        (operator.metric("parrel_reconciles_total").await, operator.metric("parrel_api_requests").await);
    println!("{} steps, {passes} passes, {requests} requests", number - RESOURCES);

    // In the first periods the histories of the resources still fill up.
    for (gauge, name) in GAUGES.iter().enumerate() {
        let highest = |periods: &[[usize; 4]]| periods.iter().map(|median| median[gauge]).max().unwrap();
        let (early, late) = (highest(&medians[2..6]), highest(&medians[6..]));
        assert!(late <= early + early / 10 + 8, "{name} grew from {early} to {late}");
    }
    world.take(Step::Calm).await;
    world.settle().await;
    world.uninstall_and_judge().await;
    println!("the cluster ended as planned");
}

async fn gauges(operator: &Operator) -> [usize; 4] {
    let process = format!("/proc/{}", operator.id());
    let count = |directory: &str| fs::read_dir(format!("{process}/{directory}")).unwrap().count();
    let tasks = operator.metric("parrel_tasks").await.try_into().unwrap();
    // Pages of the program's file come and go, and would hide a leak.
    [operator.kibibytes("RssAnon").try_into().unwrap(), tasks, count("fd"), count("task")]
}
