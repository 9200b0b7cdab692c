use super::*;
use crate::{Phase, lifecycle::status::summarize};

#[test]
fn status_says_first_what_matters_most() {
    use Phase::{Ready, Reconciling, Stalled, Suspended, Uninstalling};
    fn invalid() -> Decision {
        Decision::Refused(Problem::invalid("spec.a", "is wrong"))
    }
    let rows: [(Edit, Phase, &str, &str); 17] = [
        (|_| {}, Ready, "Healthy", "revision 1 is healthy, with 1 object"),
        (|it| _ = it.upgrading().unhealthy(false), Reconciling, "Progressing", "Deployment ns/web: 0 of 1"),
        (|it| _ = it.unhealthy(false), Reconciling, "Degraded", "Deployment ns/web: 0 of 1"),
        (|it| _ = it.unhealthy(true), Stalled, "Failed", "Deployment ns/web: 0 of 1"),
        (|it| it.current().about.step = true, Reconciling, "Progressing", "objects are being applied"),
        (|it| it.current().about.hold = Some(Problem::new("Held", "why")), Stalled, "Held", "why"),
        (|it| _ = it.problem(away()), Reconciling, "ServerUnavailable", "no answer"),
        (|it| _ = it.decide(invalid()).problem(away()), Stalled, "InvalidSpec", "spec.a: is wrong"),
        (
            |it| _ = it.controls(&json!({"suspend": true})).decide(invalid()),
            Stalled,
            "InvalidSpec",
            "spec.a: is wrong",
        ),
        (
            |it| _ = it.controls(&json!({"suspend": true})).unhealthy(true),
            Suspended,
            "Suspended",
            "nothing is",
        ),
        (
            |it| _ = it.rolling_back(Outcome::Pending),
            Reconciling,
            "RollingBack",
            "going back to revision 1; revision 2 failed",
        ),
        (
            |it| _ = it.rolling_back(Outcome::Healthy),
            Stalled,
            "RolledBack",
            "went back to revision 1; revision 2 failed",
        ),
        (
            |it| _ = it.rolling_back(Outcome::Failed(away())),
            Stalled,
            "RollbackFailed",
            "revision 2 failed: too slow; going",
        ),
        (
            |it| _ = it.revision(Outcome::Failed(Problem::of(Cause::TimedOut, "then"))).unhealthy(false),
            Stalled,
            "TimedOut",
            "not healthy within 5m: Deployment ns/web: 0 of 1",
        ),
        (|it| _ = it.deleting().unhealthy(true), Uninstalling, "Uninstalling", "objects are"),
        (|it| _ = it.deleting().problem(away()), Reconciling, "ServerUnavailable", "no answer"),
        (|it| _ = it.deleting().problem(Problem::new("HookFailed", "guard")), Stalled, "HookFailed", "guard"),
    ];
    for (edit, phase, reason, start) in rows {
        let case = Case::new(edit);
        let unready = crate::lifecycle::status::waited_for(&case.at()).into_iter();
        let unready: Vec<_> =
            unready.map(|(id, it)| Unready { object: id.to_string(), message: it.message }).collect();
        let summary = summarize(&case.at(), &unready);
        assert_eq!((summary.phase, summary.reason.as_str()), (phase, reason));
        assert!(summary.message.starts_with(start), "{reason}: {}", summary.message);
    }
}

#[test]
fn an_object_is_written_only_when_the_watch_shows_it_out_of_step() {
    let rows: [(&str, Edit, Need); 8] = [
        ("in sync", |_| {}, Need::Nothing),
        ("unhealthy", |it| _ = it.unhealthy(true), Need::Nothing),
        ("edited", |it| it.web().generation = 2, Need::Write),
        ("made again", |it| it.web().uid = "other".into(), Need::Write),
        ("deleted", |it| it.seen.clear(), Need::Write),
        ("new content", |it| it.record.inventory[0].target.content = Digest::of(&2), Need::Write),
        ("ignored", |it| (it.web().generation, it.web().is_ignored) = (2, true), Need::Nothing),
        (
            "new content, but terminating",
            |it| (it.record.inventory[0].target.content, it.web().terminating) = (Digest::of(&2), true),
            Need::Patience,
        ),
    ];
    for (name, edit, need) in rows {
        let case = Case::new(edit);
        assert_eq!(case.at().observed.need(&case.record.inventory[0], &case.record, false), need, "{name}");
    }
}
