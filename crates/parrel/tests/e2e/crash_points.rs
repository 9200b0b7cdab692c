//! Each change, with hooks, is cut off before and after each of its writes, and resumed with and without a new spec.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, deployment, service},
    harness::{Test, is_exhaustive, uid},
    model::{Release, Spec, World},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Install,
    Upgrade,
    Rollback,
    Adoption,
    Uninstall,
}

#[derive(Clone, Copy, Debug)]
struct Crash {
    write: usize,
    /// Whether the server did that write.
    is_done: bool,
    spec_changes: bool,
}

impl Change {
    /// The hooks and Jobs that it runs when the spec stays.
    fn runs(self) -> &'static [&'static str] {
        match self {
            Self::Install => &["pre-install-s2", "job-s2", "post-install-s2"],
            Self::Upgrade | Self::Adoption => &["pre-upgrade-s2", "job-s2", "post-upgrade-s2"],
            Self::Rollback => &["pre-upgrade-s2", "job-s2", "pre-rollback-s1", "post-rollback-s1"],
            Self::Uninstall => &["pre-delete-s1", "post-delete-s1"],
        }
    }

    async fn prepare(self, world: &mut World, name: String) {
        let (test, mut release) = (&world.test, Release::new(name.clone()));
        match self {
            Self::Install => {}
            Self::Adoption => {
                release.adopts = true;
                let (main, web) = (format!("{name}-main"), format!("{name}-web"));
                let running =
                    [config_map(&main, "old"), service(&web, ""), deployment(&web, "web:0", "")].concat();
                test.create_as("helm", &running.replace(&format!("app: {web}"), &format!("app: {name}")))
                    .await;
            }
            Self::Upgrade | Self::Rollback | Self::Uninstall => release.submit(test, Spec::sound(1)).await,
        }
        world.releases.push(release);
        if self != Self::Adoption {
            world.settle().await;
        }
    }

    /// False if the change had fewer writes.
    async fn survives(self, world: &mut World, crash: Crash) -> bool {
        let last = world.releases.len();
        self.prepare(world, format!("w{}", crash.write)).await;
        let (before, mark) = (world.live().await, world.test.mark().await);
        let proxy = world.test.proxy();
        let barrier = if crash.is_done {
            proxy.hold_after_writes(crash.write)
        } else {
            proxy.hold_before_write(crash.write)
        };
        match self {
            Self::Uninstall => world.releases[last].delete(&world.test).await,
            _ => {
                world.releases[last]
                    .submit(&world.test, Spec { fails: self == Self::Rollback, edition: 1, ..Spec::sound(2) })
                    .await;
            }
        }
        let crashed = tokio::select! {
            () = barrier.reached() => true,
            () = world.settle() => false,
        };
        world.test.kill();
        world.test.proxy().reset();

        let (test, release) = (&world.test, &mut world.releases[last]);
        match (crash.spec_changes, self) {
            (false, _) => {}
            (true, Self::Uninstall) if test.find(&release.resource(test)).await.is_none() => {}
            (true, Self::Uninstall) => {
                test.edit(&release.resource(test), json!({"spec": {"values": Spec::sound(3)}})).await;
            }
            (true, _) => release.submit(test, Spec { edition: 2, ..Spec::sound(3) }).await,
        }
        world.test.restart().await;
        world.settle().await;

        let requests = world.test.requests_since(mark).await;
        let ran = world.releases[last].made(&requests, &["jobs", "pods"]);
        if crash.spec_changes && self != Self::Uninstall {
            let newest: Vec<_> =
                ran.iter().filter(|name| name.ends_with("s3")).map(|name| &name[..3]).collect();
            assert_eq!(newest, ["pre", "job", "pos"], "{self:?}, {crash:?}: {ran:?}");
        } else {
            assert_eq!(ran, self.runs(), "{self:?}, {crash:?}");
        }
        for (key, after) in world.live().await {
            let was = before.get(&key).map_or(&Value::Null, uid);
            assert!(was.is_null() || was == uid(&after), "{self:?}, {crash:?}: {key} was made again");
        }
        world.uninstall_and_judge().await;
        crashed
    }

    /// Tries every write, or else the one in `sample`.
    async fn survives_crashes(self, sample: Crash) {
        if !is_exhaustive() {
            let mut world = World::start(Test::shared().await, 0).await;
            return assert!(self.survives(&mut world, sample).await, "there is no such write");
        }
        let lane = async |(is_done, spec_changes)| {
            let (mut world, mut write) = (World::start(Test::shared().await, 0).await, 1);
            while self.survives(&mut world, Crash { write, is_done, spec_changes }).await {
                write += 1;
            }
            assert!(write > sample.write, "{self:?} took only {write} writes");
            write - 1
        };
        let points = join_all([(false, false), (false, true), (true, false), (true, true)].map(lane)).await;
        eprintln!("{self:?}: {} crash points", points.iter().sum::<usize>());
    }
}

#[tokio::test]
async fn an_install_resumes() {
    Box::pin(Change::Install.survives_crashes(Crash { write: 4, is_done: true, spec_changes: false })).await;
}

#[tokio::test]
async fn an_upgrade_resumes() {
    Box::pin(Change::Upgrade.survives_crashes(Crash { write: 9, is_done: true, spec_changes: true })).await;
}

#[tokio::test]
async fn a_rollback_resumes() {
    Box::pin(Change::Rollback.survives_crashes(Crash { write: 14, is_done: false, spec_changes: false }))
        .await;
}

#[tokio::test]
async fn an_adoption_resumes() {
    Box::pin(Change::Adoption.survives_crashes(Crash { write: 10, is_done: false, spec_changes: true }))
        .await;
}

#[tokio::test]
async fn an_uninstall_resumes() {
    Box::pin(Change::Uninstall.survives_crashes(Crash { write: 8, is_done: true, spec_changes: false }))
        .await;
}
