//! A proxy that puts faults between a program and the real API server.

mod server;
mod state;
mod watch_stream;

use std::{
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{sync::watch, task::AbortHandle};

use crate::{Error, Result, User, endpoint::Endpoint};
use state::{Chance, State, Stop};
pub use state::{Outcome, ProxiedRequest};

/// A plain-HTTP listener on loopback that forwards to the API server as one [`User`].
///
/// It forwards faithfully until told otherwise, and every fault can be changed while it runs.
/// Dropping it closes the listener and all connections.
#[derive(Debug)]
pub struct Proxy {
    endpoint: Endpoint,
    kubeconfig: PathBuf,
    state: watch::Sender<State>,
    server: AbortHandle,
}

impl Proxy {
    /// Spawns the listener on the current runtime.
    pub(crate) fn start(user: &User, dir: &Path) -> Result<Self> {
        let listen = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?))
        };
        let (address, listener) = listen().map_err(Error::io("listen on loopback"))?;
        let endpoint = Endpoint::plain(address);
        let kubeconfig = dir.join(format!("proxy-{}.kubeconfig", address.port()));
        endpoint.write_kubeconfig(&kubeconfig, user.name(), None)?;

        let upstream = user.server.client_without_retries(Some(user.token()))?;
        let state = watch::Sender::new(State::default());
        let server = tokio::spawn(server::serve(listener, upstream, state.clone())).abort_handle();
        Ok(Self { endpoint, kubeconfig, state, server })
    }

    /// The proxy's address, as `http://127.0.0.1:port`.
    pub fn url(&self) -> &str {
        &self.endpoint.url
    }

    /// A kubeconfig file that points at the proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Settings that point at the proxy, for building a client with layers of one's own.
    pub fn config(&self) -> Result<kube::Config> {
        self.endpoint.config(None)
    }

    /// A new client that goes through the proxy, tied to the calling runtime.
    pub fn client(&self) -> Result<kube::Client> {
        self.endpoint.client(None)
    }

    /// Passes on each watch event this long after the server sent it, in order.
    /// Events already waiting follow the new delay, so zero releases them.
    pub fn delay_watch_events(&self, delay: Duration) {
        self.state.send_modify(|state| state.watch_delay = delay);
    }

    /// Breaks the connection of every open watch. Delayed events are lost.
    pub fn cut_watches(&self) {
        self.state.send_modify(|state| state.cuts += 1);
    }

    /// Ends every open watch with 410 Gone, as the server does when its reader has fallen behind.
    pub fn expire_watches(&self) {
        self.state.send_modify(|state| state.expiries += 1);
    }

    /// Sends nothing more on the open watches, not even their end. New watches work.
    pub fn silence_watches(&self) {
        self.state.send_modify(|state| state.silences += 1);
    }

    /// Answers new watches with 503 until [`resume_watches`](Self::resume_watches).
    pub fn refuse_watches(&self) {
        self.state.send_modify(|state| state.refuses_watches = true);
    }

    /// Accepts new watches again.
    pub fn resume_watches(&self) {
        self.state.send_modify(|state| state.refuses_watches = false);
    }

    /// Neither forwards nor answers new requests whose path has `part`, until [`reset`](Self::reset).
    pub fn cut_off(&self, part: &str) {
        self.state.send_modify(|state| state.cut_off = Some(part.into()));
    }

    /// Answers about `fraction` of all requests with 429 and a `Retry-After`: none at 0, all at 1.
    /// The same seed picks the same places in the sequence of requests.
    pub fn throttle(&self, fraction: f64, retry_after_seconds: u32, seed: u64) {
        self.state
            .send_modify(|state| state.throttle = Some((Chance::new(fraction, seed), retry_after_seconds)));
    }

    /// Answers about `fraction` of all requests with 500. The server does not see them.
    pub fn fail(&self, fraction: f64, seed: u64) {
        self.state.send_modify(|state| state.failures = Some(Chance::new(fraction, seed)));
    }

    /// Has the server do about `fraction` of the writes, and then breaks the connection or answers 504.
    pub fn lose_replies(&self, fraction: f64, seed: u64) {
        self.state.send_modify(|state| state.losses = Some(Chance::new(fraction, seed)));
    }

    /// Lets `count` more writes reach the server, keeps the reply to the last, and then lets nothing
    /// through in either direction until [`reset`](Self::reset). With zero it stops at the next
    /// write, which the server never sees.
    pub fn hold_after_writes(&self, count: usize) -> Barrier {
        self.stop_at(Stop { after: count.saturating_sub(1), is_done: count > 0 })
    }

    /// As [`hold_after_writes`](Self::hold_after_writes), but the server never sees the last of them.
    pub fn hold_before_write(&self, count: usize) -> Barrier {
        self.stop_at(Stop { after: count.saturating_sub(1), is_done: false })
    }

    fn stop_at(&self, stop: Stop) -> Barrier {
        self.state.send_modify(|state| state.stop = Some(stop));
        Barrier { state: self.state.subscribe(), resets: self.state.borrow().resets }
    }

    /// How many writes were forwarded since the last reset, whatever the server made of them.
    /// A write is a POST, PUT, PATCH or DELETE that is not a dry run.
    pub fn writes(&self) -> usize {
        self.state.borrow().writes
    }

    /// Waits until the server has answered every write that was forwarded. One goes on when its sender dies.
    pub async fn until_writes_end(&self) {
        // The sender is our own, so it cannot have gone.
        let _ = self.state.subscribe().wait_for(|state| state.writes_in_flight == 0).await;
    }

    /// Every request since the last reset, in order of arrival.
    pub fn log(&self) -> Vec<ProxiedRequest> {
        self.state.borrow().log.clone()
    }

    /// Lifts every fault, and clears the log and the count of writes. Requests held at the barrier
    /// lose their connection and are never forwarded. Silenced watches stay silent until cut.
    pub fn reset(&self) {
        self.state.send_modify(State::reset);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// The point at which [`Proxy::hold_after_writes`] stops a program.
#[derive(Debug)]
pub struct Barrier {
    state: watch::Receiver<State>,
    resets: u64,
}

impl Barrier {
    /// Resolves when the barrier has closed and the server has answered every write let through.
    /// It never resolves if the program makes fewer writes, or once the proxy is reset.
    pub async fn reached(&self) {
        let reached =
            |state: &State| state.resets == self.resets && state.closed && state.writes_in_flight == 0;
        if self.state.clone().wait_for(reached).await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}
