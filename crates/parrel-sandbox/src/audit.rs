//! The API server's audit log, folded into one entry per request.
//!
//! The server may answer a request before it logs the outcome, but it logs the arrival before it
//! does anything else. A reader that waits for the outcome of each arrival has therefore caught up.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{BufRead, BufReader},
    path::PathBuf,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    Error, Result,
    users::{ADMINS_GROUP, GUESTS_GROUP},
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn policy() -> String {
    let rule =
        json!({ "level": "Metadata", "userGroups": [ADMINS_GROUP, GUESTS_GROUP, "system:serviceaccounts"] });
    json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule] }).to_string()
}

/// One request, as the API server saw it. A part that does not apply is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The API group; empty for the core group.
    pub group: String,
    /// The plural resource name; empty for discovery, `/version` and the like.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// The user that the sender acted as, if it impersonated one.
    pub impersonated: Option<String>,
    /// Whether the query asked for a dry run. The log does not show one asked for in a delete's body.
    pub dry_run: bool,
    /// The HTTP status, once there is one.
    pub code: Option<u16>,
    /// How far the request has got.
    pub stage: Stage,
    /// When it arrived.
    pub received: Timestamp,
    /// When it ended.
    pub completed: Option<Timestamp>,
}

/// How far a request has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Stage {
    /// Not answered yet.
    RequestReceived,
    /// Answered, and still streaming, as an open watch is.
    ResponseStarted,
    /// Over.
    ResponseComplete,
    /// Ended by a restart of the API server, or by a panic in it.
    #[serde(rename = "Panic")]
    Interrupted,
}

impl Request {
    /// Whether it asked to change something, and not as a dry run. It may have been refused.
    pub fn is_write(&self) -> bool {
        !self.dry_run && matches!(&*self.verb, "create" | "update" | "patch" | "delete" | "deletecollection")
    }

    /// Whether it is a watch that has started and not ended.
    pub fn is_open_watch(&self) -> bool {
        self.verb == "watch" && self.stage == Stage::ResponseStarted && self.code == Some(200)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.verb, self.uri)?;
        self.code.map_or(Ok(()), |code| write!(formatter, " -> {code}"))
    }
}

/// The value of a parameter in a URI's query.
pub(crate) fn query_value<'a>(uri: &'a str, name: &str) -> Option<&'a str> {
    uri.split_once('?')?.1.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

pub(crate) struct AuditLog {
    path: PathBuf,
    reader: Mutex<Reader>,
}

struct Reader {
    file: BufReader<File>,
    /// What has been read of a line that the server is still writing.
    line: Vec<u8>,
    by_user: HashMap<String, Vec<Request>>,
    /// From audit ID to place in the user's list, for requests that have not ended.
    unfinished: HashMap<String, usize>,
}

impl AuditLog {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(&path);
        let file = BufReader::new(file.map_err(Error::file("open", &path))?);
        let reader = Reader { file, line: Vec::new(), by_user: HashMap::new(), unfinished: HashMap::new() };
        Ok(Self { path, reader: Mutex::new(reader) })
    }

    pub async fn requests_of(&self, user: &str) -> Result<Vec<Request>> {
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        let arrived = self.with_requests(user, <[Request]>::len)?;
        let unanswered =
            |all: &[Request]| all[..arrived].iter().any(|request| request.stage == Stage::RequestReceived);
        while self.with_requests(user, unanswered)? && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
        self.with_requests(user, |all| all[..arrived].to_vec())
    }

    /// Ends every request in progress, which a killed server cannot do itself.
    pub fn server_was_killed(&self) -> Result<()> {
        let mut reader = self.reader.lock();
        reader.read_new_lines().map_err(Error::file("read", &self.path))?;
        reader.line.clear();
        reader.unfinished.clear();
        for request in reader.by_user.values_mut().flatten().filter(|request| request.completed.is_none()) {
            request.stage = Stage::Interrupted;
            request.completed = Some(Timestamp::now());
        }
        Ok(())
    }

    fn with_requests<T>(&self, user: &str, look: impl FnOnce(&[Request]) -> T) -> Result<T> {
        let mut reader = self.reader.lock();
        reader.read_new_lines().map_err(Error::file("read", &self.path))?;
        Ok(look(reader.by_user.get(user).map_or(&[], Vec::as_slice)))
    }
}

impl Reader {
    fn read_new_lines(&mut self) -> std::io::Result<()> {
        while self.file.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            let event = serde_json::from_slice(&self.line);
            self.line.clear();
            self.record(event?);
        }
        Ok(())
    }

    fn record(&mut self, event: Event) {
        let ended = matches!(event.stage, Stage::ResponseComplete | Stage::Interrupted);
        let request = Request {
            verb: event.verb,
            group: event.object_ref.api_group,
            resource: event.object_ref.resource,
            subresource: event.object_ref.subresource,
            namespace: event.object_ref.namespace,
            name: event.object_ref.name,
            dry_run: query_value(&event.uri, "dryRun").is_some(),
            uri: event.uri,
            impersonated: event.impersonated_user.map(|user| user.username),
            code: event.response_status.and_then(|status| status.code),
            stage: event.stage,
            received: event.request_received_timestamp,
            completed: ended.then_some(event.stage_timestamp),
        };
        let requests = self.by_user.entry(event.user.username).or_default();
        let place = self.unfinished.remove(&event.id).unwrap_or(requests.len());
        match requests.get_mut(place) {
            Some(earlier) => *earlier = request,
            None => requests.push(request),
        }
        if !ended {
            self.unfinished.insert(event.id, place);
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(rename = "auditID")]
    id: String,
    #[serde(rename = "requestURI")]
    uri: String,
    stage: Stage,
    verb: String,
    user: UserInfo,
    impersonated_user: Option<UserInfo>,
    #[serde(default)]
    object_ref: ObjectRef,
    response_status: Option<ResponseStatus>,
    request_received_timestamp: Timestamp,
    stage_timestamp: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectRef {
    api_group: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
struct ResponseStatus {
    code: Option<u16>,
}
