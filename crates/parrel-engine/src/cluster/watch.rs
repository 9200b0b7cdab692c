//! List, then watch, for as long as someone holds the handle.
//!
//! `kube`'s watcher reconnects every five minutes and needs typed objects. This one is silent for as long as the
//! server allows, and hands each object to a sink that keeps only what it needs.

use std::{collections::HashSet, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use parrel_retry::Pace;
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{self, Instant},
};

use super::{Client, Detail, Endpoint, Query, client::decode};
use crate::api::{ApiError, Version};

const PACE: Pace = Pace { first: Duration::from_millis(75), longest: Duration::from_secs(8) };
/// After this many failures in a row, the pause is at its longest and the log says so.
const MANY_FAILURES: u32 = 8;

/// An object's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name(Box<str>);

impl Name {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self(format!("{}/{name}", namespace.unwrap_or_default()).into())
    }

    pub fn of(object: &Value) -> Self {
        Self::new(
            object["metadata"]["namespace"].as_str(),
            object["metadata"]["name"].as_str().unwrap_or_default(),
        )
    }

    pub fn parts(&self) -> (Option<&str>, &str) {
        let (namespace, name) = self.0.split_once('/').unwrap_or_default();
        (Some(namespace).filter(|namespace| !namespace.is_empty()), name)
    }
}

pub trait Sink: Send + Sync + 'static {
    /// Asked at each connection, since the version in it may stop being served.
    fn collection(&self) -> Endpoint;
    /// An object was listed or changed.
    fn put(&self, object: Value);
    /// An object was deleted, or stopped matching the query.
    fn remove(&self, object: Value);
    /// A list ended: at `version`, there was nothing but `names`.
    fn listed(&self, names: HashSet<Name>, version: Version);
}

/// A running watch. Dropping it ends the watch.
pub struct Watch {
    task: JoinHandle<()>,
    first_list: watch::Receiver<Option<Result<(), ApiError>>>,
}

impl Watch {
    /// A connection that sends nothing for `silence`, not even the server's bookmarks, is taken for dead.
    pub fn start(
        client: Client,
        query: Query,
        detail: Detail,
        silence: Duration,
        sink: Arc<impl Sink>,
    ) -> Self {
        let (report, first_list) = watch::channel(None);
        let follower = Follower { client, query, detail, silence, sink, report, position: None };
        Self { task: tokio::spawn(follower.run()), first_list }
    }

    /// Waits until the sink has had a whole list, or the list has failed. The watch keeps trying either way.
    pub async fn listed(&self) -> Result<(), ApiError> {
        let mut first_list = self.first_list.clone();
        let outcome =
            first_list.wait_for(Option::is_some).await.map_err(|error| ApiError::unanswered(&error))?;
        outcome.clone().unwrap_or(Ok(()))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Follower {
    client: Client,
    query: Query,
    detail: Detail,
    silence: Duration,
    sink: Arc<dyn Sink>,
    report: watch::Sender<Option<Result<(), ApiError>>>,
    position: Option<String>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Value,
}

impl Follower {
    async fn run(mut self) {
        let _counted = self.client.metrics().count_watch();
        let mut failures = 0u32;
        loop {
            let started = Instant::now();
            let outcome = self.connect().await;
            failures =
                if started.elapsed() > Duration::from_secs(1) { 1 } else { failures.saturating_add(1) };
            if let Err(error) = outcome {
                if error.is_expired() || error.is_not_found() {
                    self.position = None;
                } else if failures >= MANY_FAILURES {
                    tracing::warn!(collection = ?self.sink.collection(), %error, "a watch keeps failing");
                }
                self.report.send_if_modified(|first| {
                    !matches!(first, Some(Ok(()))) && first.insert(Err(error)).is_err()
                });
            }
            time::sleep(PACE.pause(failures)).await;
        }
    }

    async fn connect(&mut self) -> Result<(), ApiError> {
        let collection = self.sink.collection();
        let position = match self.position.clone() {
            Some(position) => position,
            None => self.list(&collection).await?,
        };
        let mut body = self.client.watch(&collection, &self.query, self.detail, &position).await?;
        let mut line = Vec::new();
        while let Ok(Some(frame)) = time::timeout(self.silence, body.frame()).await {
            let data = frame.map_err(|error| ApiError::unanswered(&error))?.into_data().unwrap_or_default();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.deliver(decode(&std::mem::take(&mut line))?)?;
                }
            }
        }
        Ok(())
    }

    async fn list(&mut self, collection: &Endpoint) -> Result<String, ApiError> {
        let mut names = HashSet::new();
        let each = |object: Value| {
            names.insert(Name::of(&object));
            self.sink.put(object);
        };
        let position = self.client.list(collection, &self.query, self.detail, each).await?;
        self.sink.listed(names, Version::parse(&position));
        self.report.send_replace(Some(Ok(())));
        Ok(self.position.insert(position).clone())
    }

    fn deliver(&mut self, Event { r#type, object }: Event) -> Result<(), ApiError> {
        if r#type == "ERROR" {
            let code = object["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
            return Err(ApiError::from_response(code, object.to_string().as_bytes()));
        }
        self.position = object["metadata"]["resourceVersion"].as_str().map(Into::into);
        match r#type.as_str() {
            "BOOKMARK" => {}
            "DELETED" => self.sink.remove(object),
            _ => self.sink.put(object),
        }
        Ok(())
    }
}
