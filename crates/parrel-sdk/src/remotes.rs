//! Downloads for add-ons. They run in the background, so that no server can hold up a pass, and each serves all who
//! ask for the same thing with the same access.

use std::{
    collections::HashMap,
    sync::Arc,
    thread,
    time::{Duration, SystemTime},
};

use parking_lot::{Condvar, Mutex};
use parrel_engine::{Context, Problem, Replan};
use parrel_retry::Pace;
use parrel_source::{Access, Content, Error, Fetched, Fetcher, Location, Reach};

use crate::sources;

/// A cached or unchanged source answers sooner than this, which saves a second plan.
const PATIENCE: Duration = Duration::from_millis(300);
/// Many resources may retry one broken source.
const PACE: Pace = Pace { first: Duration::from_secs(1), longest: Duration::from_secs(30) };
const RETRY_OF_A_POLL: Duration = Duration::from_mins(1);
const KEPT_UNUSED: Duration = Duration::from_mins(10);
/// Past this many bytes, copies are given up, the longest unused first. The disk's cache may still have them.
const BUDGET: usize = 128 << 20;
/// A plan that needs several downloads must find the first still there.
const ALWAYS_KEPT: Duration = Duration::from_mins(1);
/// Each is a thread. Others' downloads never wait for these.
const MOST_OF_TENANTS: usize = 32;

pub struct Remotes {
    fetcher: Arc<Fetcher>,
    slots: Mutex<HashMap<(Location, Access), Slot>>,
    finished: Condvar,
}

#[derive(Default)]
struct Slot {
    good: Option<Arc<Fetched>>,
    bytes: usize,
    /// Of the last try.
    error: Option<Error>,
    checked: Option<SystemTime>,
    is_running: bool,
    waiting: Vec<Replan>,
    /// How many tries have ended.
    tries: u64,
    /// How many have failed in a row.
    failures: u32,
    /// How long after the last try the next may be made, while there is no copy.
    pause: Duration,
    used: Option<SystemTime>,
    /// For each resource, the request that it last made, and the try that answers it.
    requests: HashMap<String, (String, u64)>,
    unused_after: Option<SystemTime>,
}

/// How new a copy must be.
pub struct Freshness<'a> {
    pub interval: Duration,
    pub resource: &'a str,
    /// A new value asks for a look at the source now.
    pub request: Option<&'a str>,
}

pub struct Copy {
    pub fetched: Arc<Fetched>,
    /// Why it may be out of date.
    pub warning: Option<String>,
}

impl Slot {
    /// Nothing if never.
    fn due(&self, location: &Location, interval: Duration) -> Option<SystemTime> {
        let pause = match (&self.good, &self.error) {
            (None, _) => self.pause,
            (_, Some(_)) => interval.min(RETRY_OF_A_POLL),
            _ if location.is_pinned() => return None,
            _ => interval,
        };
        Some(self.checked.map_or(SystemTime::UNIX_EPOCH, |checked| checked + pause))
    }

    fn end_try(&mut self, now: SystemTime) {
        (self.is_running, self.checked, self.used) = (false, Some(now), Some(now));
        self.tries += 1;
        self.failures = if self.error.is_some() { self.failures.saturating_add(1) } else { 0 };
        self.pause = PACE.pause(self.failures);
    }

    /// Whether a request is unanswered. One that comes during a try is answered by the next.
    fn is_asked(&mut self, Freshness { resource, request, .. }: &Freshness) -> bool {
        let Some(request) = request else { return false };
        if self.requests.get(*resource).is_none_or(|(last, _)| last != request) {
            self.requests
                .insert((*resource).into(), ((*request).into(), self.tries + 1 + u64::from(self.is_running)));
        }
        self.requests.get(*resource).is_some_and(|(_, answer)| *answer > self.tries)
    }
}

impl Remotes {
    pub fn new(fetcher: Arc<Fetcher>) -> Arc<Self> {
        Arc::new(Self { fetcher, slots: Mutex::default(), finished: Condvar::new() })
    }

    /// `subject` leads a problem.
    pub fn get(
        self: &Arc<Self>,
        subject: &str,
        key: &(Location, Access),
        freshness: &Freshness,
        context: &mut Context,
    ) -> Result<Copy, Problem> {
        let (location, now) = (&key.0, SystemTime::now());
        let Some(replan) = context.replan() else {
            let fetched =
                self.fetcher.fetch(location, &key.1).map_err(|error| sources::problem(subject, &error))?;
            return Ok(Copy { fetched: Arc::new(fetched), warning: None });
        };
        let mut slots = self.slots.lock();
        if !slots.contains_key(key) {
            slots.retain(|_, slot| slot.is_running || slot.unused_after > Some(now));
        }
        let is_tenants = |access: &Access| matches!(access.reach, Reach::Guarded { .. });
        let is_crowded = is_tenants(&key.1)
            && slots.iter().filter(|((_, access), slot)| slot.is_running && is_tenants(access)).count()
                >= MOST_OF_TENANTS;
        let slot = slots.entry(key.clone()).or_default();
        slot.used = Some(now);
        let kept = if location.is_pinned() { KEPT_UNUSED } else { KEPT_UNUSED + freshness.interval };
        slot.unused_after = slot.unused_after.max(Some(now + kept));
        let is_asked = slot.is_asked(freshness);
        if !slot.is_running
            && (is_asked || slot.due(location, freshness.interval).is_some_and(|due| due <= now))
        {
            if is_crowded {
                let message = format!("{subject}: {location} waits for other tenants' downloads");
                return Err(Problem::new("Downloading", message).retry_soon());
            }
            self.start(key.clone())?;
            slot.is_running = true;
            self.finished.wait_while_for(
                &mut slots,
                |slots| slots.get(key).is_some_and(|it| it.is_running),
                PATIENCE,
            );
        }

        let slot = slots.entry(key.clone()).or_default();
        if slot.is_running && !slot.waiting.contains(&replan) {
            slot.waiting.push(replan);
        }
        let is_awaited = slot.is_asked(freshness);
        let problem = slot.error.as_ref().map(|error| sources::problem(subject, error));
        match (slot.good.clone(), problem) {
            (Some(fetched), problem) if !is_awaited => {
                if let Some(due) = slot.due(location, freshness.interval).filter(|_| !slot.is_running) {
                    context.is_past(due.max(SystemTime::now() + PATIENCE));
                }
                Ok(Copy { fetched, warning: problem.map(|it| format!("the last copy is used; {it}")) })
            }
            (None, Some(problem)) if !is_awaited => Err(problem),
            (None, None) if !slot.is_running => {
                Err(Problem::new("InternalError", "a download panicked").retry_slowly())
            }
            _ => {
                Err(Problem::new("Downloading", format!("{subject}: {location} is being downloaded"))
                    .under_way())
            }
        }
    }

    fn start(self: &Arc<Self>, key: (Location, Access)) -> Result<(), Problem> {
        let remotes = self.clone();
        let work = move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                remotes.fetcher.fetch(&key.0, &key.1)
            }));
            let mut slots = remotes.slots.lock();
            let slot = slots.entry(key).or_default();
            match outcome {
                Ok(Ok(fetched)) => {
                    (slot.bytes, slot.good, slot.error) =
                        (size(&fetched.content), Some(Arc::new(fetched)), None);
                }
                Ok(Err(error)) => slot.error = Some(error),
                // The log has it, and the next plan tries again.
                Err(_) => {}
            }
            slot.end_try(SystemTime::now());
            slot.waiting.drain(..).for_each(|resource| resource.now());
            shed(slots.values_mut(), BUDGET);
            remotes.finished.notify_all();
        };
        let started = thread::Builder::new().name("download".into()).spawn(work);
        started
            .map(drop)
            .map_err(|error| Problem::new("InternalError", format!("no thread: {error}")).retry_soon())
    }
}

fn size(content: &Content) -> usize {
    match content {
        Content::File(file) => file.bytes.len(),
        Content::Tree(files) => files.iter().map(|file| file.bytes.len()).sum(),
    }
}

fn shed<'a>(slots: impl Iterator<Item = &'a mut Slot>, budget: usize) {
    let mut slots: Vec<_> = slots.collect();
    slots.sort_by_key(|slot| std::cmp::Reverse(slot.used));
    let (mut total, recently) = (0, Some(SystemTime::now() - ALWAYS_KEPT));
    for slot in slots {
        total += slot.bytes;
        if total > budget && slot.used < recently && slot.bytes > 0 {
            (slot.good, slot.bytes, slot.checked) = (None, 0, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_unused_copies_go_first_and_those_in_use_never() {
        let copy = |seconds| Slot {
            bytes: 10,
            used: Some(SystemTime::now() - Duration::from_secs(seconds)),
            ..Slot::default()
        };
        for (budget, kept) in [(30, [true; 3]), (20, [false, true, true]), (0, [false, true, false])] {
            let mut slots = [copy(900), copy(0), copy(300)];
            shed(slots.iter_mut(), budget);
            assert_eq!(slots.map(|slot| slot.bytes > 0), kept);
        }
    }

    #[test]
    fn a_source_that_keeps_failing_is_tried_less_often() {
        let (location, start) = (Location::Url("https://example.com/a".into()), SystemTime::UNIX_EPOCH);
        let mut slot = Slot { error: parrel_source::Address::parse("").err(), ..Slot::default() };
        for seconds in [1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0] {
            slot.end_try(start);
            let pause = slot.due(&location, KEPT_UNUSED).unwrap().duration_since(start).unwrap();
            assert!((0.75..=1.25).contains(&(pause.as_secs_f64() / seconds)), "{pause:?} for {seconds} s");
        }
    }
}
