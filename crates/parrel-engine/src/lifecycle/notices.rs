//! Which changes of status are worth telling, and to whom.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use parrel_manifest::ObjectId;

use crate::{
    Notice, Source, Turn,
    kind::Listener,
    status::{CHILD_REASONS, Condition, PAUSE_REASONS, SOURCE_READY, Status},
};

/// A listener that is planned a moment after the others, as at a start, is told what it has just missed.
const RECENT: Duration = Duration::from_mins(1);
const MOST_RECENT: usize = 256;

/// The failure that has been told of a resource, until it recovers.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    reason: String,
    revision: Option<u32>,
    source: Option<Source>,
    /// It has been a child's all along.
    is_echo: bool,
}

fn attempted(status: &Status) -> Option<Source> {
    let revision = status.attempted_source_revision.as_ref().or(status.source_revision.as_ref())?;
    Some(Source::new(status.source.clone(), revision))
}

fn complaint(status: &Status) -> Option<&Condition> {
    let stalled =
        status.condition("Stalled").filter(|it| it.holds() && !PAUSE_REASONS.contains(&&*it.reason));
    stalled.or_else(|| status.condition(SOURCE_READY).filter(|it| it.status == "False"))
}

impl Trouble {
    pub fn of(status: &Status) -> Option<Self> {
        let reason = complaint(status)?.reason.clone();
        let is_echo = CHILD_REASONS.contains(&&*reason);
        Some(Self { reason, revision: status.revision, source: attempted(status), is_echo })
    }
}

/// What is to be told now that status has gone from `before` to `after`. `told` is brought up to date.
pub fn notice(
    resource: &ObjectId,
    [before, after]: [&Status; 2],
    told: &mut Option<Box<Trouble>>,
    time: SystemTime,
) -> Option<Notice> {
    let is_ready = |status: &Status| status.condition("Ready").is_some_and(Condition::holds);
    let (turn, condition, is_echo) = if let Some((now, condition)) = Trouble::of(after).zip(complaint(after))
    {
        let is_same =
            told.as_ref().is_some_and(|it| (&it.reason, it.revision) == (&now.reason, now.revision));
        if is_same && told.as_ref().is_some_and(|it| it.source == now.source || now.source.is_none()) {
            return None;
        }
        let is_echo =
            now.is_echo || (is_same && complaint(before).is_none_or(|it| it.message == condition.message));
        let was_echo = told.as_ref().is_none_or(|it| it.is_echo);
        *told = Some(Box::new(Trouble { is_echo: now.is_echo && was_echo, ..now }));
        (if condition.reason == "RolledBack" { Turn::RolledBack } else { Turn::Failed }, condition, is_echo)
    } else {
        let ready = after.condition("Ready").filter(|it| it.holds())?;
        match told.take() {
            Some(trouble) => (Turn::Recovered, ready, trouble.is_echo),
            None if is_ready(before) && attempted(before) == attempted(after) => return None,
            None => (Turn::Succeeded, ready, false),
        }
    };
    let (reason, message) = (condition.reason.clone(), condition.message.clone());
    Some(Notice {
        resource: resource.clone(),
        turn,
        reason,
        message,
        source: attempted(after),
        is_echo,
        time,
    })
}

/// The resources that listen.
pub struct Audience {
    /// A listener in this namespace hears of every resource.
    home: String,
    state: Mutex<(HashMap<ObjectId, Listener>, VecDeque<Notice>)>,
}

impl Audience {
    pub fn new(home: &str) -> Self {
        Self { home: home.into(), state: Mutex::default() }
    }

    fn hears(&self, listener: &ObjectId, notice: &Notice) -> bool {
        let is_in_reach = |own: &String| *own == self.home || notice.resource.namespace.as_ref() == Some(own);
        notice.resource != *listener && listener.namespace.as_ref().is_none_or(is_in_reach)
    }

    pub fn join(&self, resource: &ObjectId, listener: &Listener, now: SystemTime) {
        let (listeners, recent) = &mut *self.state.lock();
        if listeners.insert(resource.clone(), listener.clone()).is_none() {
            let missed = recent.iter().filter(|it| it.time + RECENT > now && self.hears(resource, it));
            missed.for_each(|notice| listener(notice));
        }
    }

    pub fn leave(&self, resource: &ObjectId) {
        self.state.lock().0.remove(resource);
    }

    pub fn tell(&self, notice: Notice) {
        let (listeners, recent) = &mut *self.state.lock();
        listeners
            .iter()
            .filter(|(id, _)| self.hears(id, &notice))
            .for_each(|(_, listener)| listener(&notice));
        recent.retain(|it| it.time + RECENT > notice.time);
        recent.push_back(notice);
        if recent.len() > MOST_RECENT {
            recent.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `reason@commit`, where an exclamation mark after the reason means that it is stalled.
    fn status(text: &str) -> Status {
        let (reason, commit) = text.split_once('@').unwrap();
        let (is_stalled, reason) = (reason.ends_with('!'), reason.trim_end_matches('!'));
        let condition = |name, holds| Condition::new(name, Some(holds), reason, "");
        let conditions = vec![condition("Ready", reason == "Healthy"), condition("Stalled", is_stalled)];
        Status { conditions, source_revision: Some(commit.into()), ..Status::default() }
    }

    #[test]
    fn each_turn_is_told_once() {
        for (statuses, expected) in [
            ("Progressing@a Healthy@a Healthy@a Healthy@b", "Succeeded Succeeded"),
            (
                "Healthy@a Progressing@b RolledBack!@b RolledBack!@b Progressing@c Healthy@c",
                "RolledBack Recovered",
            ),
            ("Healthy@a Failed!@b Failed!@c Refused!@c", "Failed (Failed) Failed"),
            ("Healthy@a ChildFailed!@b Healthy@c", "(Failed) (Recovered)"),
            ("Healthy@a Failed!@b ChildFailed!@c Healthy@d", "Failed (Failed) Recovered"),
            ("Healthy@a AwaitingApproval!@a ChildPaused!@a Suspended@a", ""),
            ("Failed!@a Failed!@a Healthy@b", "Recovered"),
        ] {
            let statuses: Vec<_> = statuses.split(' ').map(status).collect();
            let (id, mut told) =
                (ObjectId::new("", "App", None, "a"), Trouble::of(&statuses[0]).map(Box::new));
            let notices = statuses
                .windows(2)
                .filter_map(|it| notice(&id, [&it[0], &it[1]], &mut told, SystemTime::UNIX_EPOCH));
            let turns: Vec<_> = notices
                .map(|it| if it.is_echo { format!("({:?})", it.turn) } else { format!("{:?}", it.turn) })
                .collect();
            assert_eq!(turns.join(" "), expected);
        }
    }
}
