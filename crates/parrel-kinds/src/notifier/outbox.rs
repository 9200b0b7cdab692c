//! One notifier's messages, sent in order on a thread that lasts only while there are any.

use std::{collections::VecDeque, sync::Arc, thread};

use parking_lot::Mutex;
use parrel_sdk::{
    Notice, Replan,
    sources::{Post, Sources},
};

use super::receiver::Receiver;

/// Beyond this the oldest are dropped, since the newest say how things stand.
const MOST_WAITING: usize = 256;

pub struct Outbox {
    sources: Arc<Sources>,
    /// Has the notifier's status say what has become of the last message.
    replan: Option<Replan>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<(Arc<Receiver>, Post)>,
    is_sending: bool,
    failure: Option<String>,
}

impl Outbox {
    pub fn new(sources: Arc<Sources>, replan: Option<Replan>) -> Arc<Self> {
        Arc::new(Self { sources, replan, state: Mutex::default() })
    }

    pub fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    /// It does not block.
    pub fn send(self: &Arc<Self>, receiver: &Arc<Receiver>, notice: &Notice) {
        let Some(message) = receiver.message(notice) else { return };
        let mut state = self.state.lock();
        state.waiting.push_back((receiver.clone(), message));
        if state.waiting.len() > MOST_WAITING {
            state.waiting.pop_front();
        }
        if !state.is_sending {
            let outbox = self.clone();
            state.is_sending =
                thread::Builder::new().name("notifier".into()).spawn(move || outbox.drain()).is_ok();
        }
    }

    fn drain(&self) {
        while let Some((receiver, message)) = self.next() {
            let sent = self.sources.post(
                &message,
                receiver.authorities.clone().map(Into::into),
                receiver.is_tenants,
            );
            let failure = sent.err().map(|error| error.to_string());
            let before = std::mem::replace(&mut self.state.lock().failure, failure.clone());
            self.replan.iter().filter(|_| before != failure).for_each(Replan::now);
        }
    }

    fn next(&self) -> Option<(Arc<Receiver>, Post)> {
        let mut state = self.state.lock();
        state.is_sending = !state.waiting.is_empty();
        state.waiting.pop_front()
    }
}
