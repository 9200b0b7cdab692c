//! What people, other controllers and the network do. A seed gives the same steps each time.

use std::time::Duration;

use fastrand::Rng;
use http::Method;
use parrel_sandbox::Fate;
use serde_json::{Value, json};

use super::{
    Spec, World,
    release::{CONTESTED, EDITIONS, FOREIGN},
};

/// A crash waits this long for its write, and then kills the operator wherever it is.
const CRASH_WITHIN: Duration = Duration::from_secs(2);

/// A number is that of a release.
#[derive(Clone, Debug)]
pub enum Step {
    Edit(usize, Spec),
    Delete(usize),
    /// The kind, the end of the name, and a merge patch. Null deletes the object.
    ByHand(usize, &'static str, &'static str, Value),
    CopyLabels(usize),
    /// The operator is killed so many writes after another step.
    Crash {
        writes: usize,
        is_done: bool,
        after: Box<Step>,
    },
    Throttle(u64),
    Fail(u64),
    LoseReplies(u64),
    DelayWatches(Duration),
    CutWatches,
    ExpireWatches,
    /// Hooks take their time from now on, until it is calm again.
    SlowHooks,
    Calm,
}

impl Step {
    /// `number` differs for each step.
    pub fn random(dice: &mut Rng, number: usize, releases: usize) -> Self {
        let release = dice.usize(..releases);
        match dice.u8(..23) {
            0..=6 => Self::Edit(release, random_spec(dice, number)),
            7 => Self::Delete(release),
            8..=11 => {
                let (kind, name, patch) = random_change(dice);
                Self::ByHand(release, kind, name, patch)
            }
            12 => Self::CopyLabels(release),
            13 => Self::Throttle(dice.u64(..)),
            14 => Self::Fail(dice.u64(..)),
            15 => Self::LoseReplies(dice.u64(..)),
            16 => Self::DelayWatches(Duration::from_millis(dice.u64(200..2000))),
            17 => Self::CutWatches,
            18 => Self::ExpireWatches,
            19 | 20 => Self::SlowHooks,
            _ => Self::Calm,
        }
    }

    pub fn then_crash(self, dice: &mut Rng) -> Self {
        Self::Crash { writes: dice.usize(1..20), is_done: dice.bool(), after: Box::new(self) }
    }
}

pub fn random_spec(dice: &mut Rng, number: usize) -> Spec {
    let flaw = dice.u8(..16);
    Spec {
        maps: ["a", "b", "c"].into_iter().filter(|_| dice.bool()).collect(),
        image: format!("web:{}", dice.u8(..2)),
        replicas: if flaw == 0 { -1 } else { dice.i8(1..3) },
        fails: (1..4).contains(&flaw),
        shared: [None, None, Some(CONTESTED)][dice.usize(..3)].or((flaw == 4).then_some(FOREIGN)),
        edition: dice.usize(..EDITIONS),
        ..Spec::sound(number)
    }
}

fn random_change(dice: &mut Rng) -> (&'static str, &'static str, Value) {
    let (kind, name) = [("ConfigMap", "main"), ("Service", "web"), ("Deployment", "web")][dice.usize(..3)];
    let patch = match (dice.u8(..6), kind) {
        (0 | 1, _) => Value::Null,
        (2, _) => json!({"metadata": {"labels": {"parrel.dev/owner": null}}}),
        (3, _) => json!({"metadata": {"annotations": {"note": dice.u16(..).to_string()}}}),
        (_, "ConfigMap") => json!({"data": {"stamp": "edited"}}),
        (_, "Service") => json!({"spec": {"ports": [{"name": "http", "port": 81}]}}),
        _ => json!({"spec": {"replicas": 0}}),
    };
    (kind, name, patch)
}

impl World {
    pub async fn take(&mut self, step: Step) {
        let (test, proxy) = (&self.test, self.test.proxy());
        let of =
            |release: usize, kind, name| test.at(kind, &format!("{}-{name}", self.releases[release].name));
        match step {
            Step::Edit(release, spec) => self.releases[release].submit(test, spec).await,
            Step::Delete(release) => self.releases[release].delete(test).await,
            Step::ByHand(release, kind, name, patch) => {
                let uri = format!("{}?fieldManager=kubectl-edit", of(release, kind, name).path());
                let method = if patch.is_null() { Method::DELETE } else { Method::PATCH };
                let outcome = test.send(method, &uri, "application/merge-patch+json", &patch).await;
                assert!(matches!(outcome, Ok(_) | Err((404, _))), "{outcome:?}");
            }
            Step::CopyLabels(release) => {
                let Some(main) = test.find(&of(release, "ConfigMap", "main")).await else { return };
                let (labels, annotations) = (&main["metadata"]["labels"], &main["metadata"]["annotations"]);
                let name = format!("copy-{}", self.releases[release].name);
                let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
                test.apply_as(
                    "copier",
                    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
                )
                .await;
                self.others.insert(name);
            }
            Step::Crash { writes, is_done, after } => {
                let barrier =
                    if is_done { proxy.hold_after_writes(writes) } else { proxy.hold_before_write(writes) };
                Box::pin(self.take(*after)).await;
                let _ = tokio::time::timeout(CRASH_WITHIN, barrier.reached()).await;
                self.test.kill();
                self.test.proxy().reset();
                // It stands for the wait for the Lease. Nothing can call back a create that is under way.
                self.test.proxy().until_writes_end().await;
                self.test.restart().await;
            }
            Step::Throttle(seed) => proxy.throttle(0.15, 1, seed),
            Step::Fail(seed) => proxy.fail(0.15, seed),
            Step::LoseReplies(seed) => proxy.lose_replies(0.25, seed),
            Step::DelayWatches(delay) => proxy.delay_watch_events(delay),
            Step::CutWatches => proxy.cut_watches(),
            Step::ExpireWatches => proxy.expire_watches(),
            Step::SlowHooks => test.set_fate("hook", Fate::Hold),
            Step::Calm => {
                let pods = test.list(&test.at("Pod", "").collection).await;
                self.releases.iter().for_each(|release| release.assert_hooks_take_turns(&pods));
                test.set_fate("hook", Fate::Run);
                proxy.reset();
            }
        }
    }
}
