//! Which kinds the cluster serves. It is read once, and again only after a CRD or an APIService changed.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use super::{Client, Endpoint};
use crate::{
    Problem,
    api::{ApiError, ApiResource},
};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// How long discovery is given to catch up with a CRD. One that is never established never shows.
const LONGEST_LAG: Duration = Duration::from_secs(10);

/// One reading of discovery.
#[derive(Debug, Default)]
pub struct Apis {
    groups: HashMap<String, HashMap<String, ApiResource>>,
    /// Groups and versions whose server is down: what is missing from them may well exist.
    unreachable: Vec<(String, String)>,
}

impl Apis {
    pub fn find(&self, group: &str, kind: &str) -> Option<&ApiResource> {
        self.groups.get(group)?.get(kind)
    }

    /// Each kind as group, kind and how it is served.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str, &ApiResource)> {
        self.groups.iter().flat_map(|(group, kinds)| {
            kinds.iter().map(|(kind, served)| (group.as_str(), kind.as_str(), served))
        })
    }

    /// Each version of one group or of all, and each kind at it, in order.
    pub fn names(&self, only: Option<&str>) -> Vec<String> {
        let is_asked = |group: &str| only.is_none_or(|only| only == group);
        let down = self.unreachable.iter().filter(|(group, _)| is_asked(group));
        let mut names: BTreeSet<_> = down.map(|(group, version)| join_api_version(group, version)).collect();
        for (group, kind, served) in self.all().filter(|(group, ..)| is_asked(group)) {
            for api_version in served.versions.iter().map(|version| join_api_version(group, version)) {
                names.extend([format!("{api_version}/{kind}"), api_version]);
            }
        }
        names.into_iter().collect()
    }

    pub fn is_unreachable(&self, group: &str) -> bool {
        self.unreachable.iter().any(|(down, _)| down == group)
    }

    pub fn has_crd(&self, name: &str) -> bool {
        let (plural, group) = name.split_once('.').unwrap_or_default();
        self.groups.get(group).is_some_and(|kinds| kinds.values().any(|served| served.plural == plural))
    }

    fn add(&mut self, list: GroupList) {
        for group in list.items {
            let name = group.metadata.name;
            for version in group.versions {
                if version.freshness == "Stale" {
                    self.unreachable.push((name.clone(), version.version.clone()));
                }
                for resource in one_of_each_kind(version.resources) {
                    let served = ApiResource {
                        plural: resource.resource,
                        namespaced: resource.scope == "Namespaced",
                        versions: Vec::new(),
                        is_parrels: resource.categories.iter().any(|it| it == crate::names::CATEGORY),
                        listable: ["list", "watch", "patch"]
                            .iter()
                            .all(|verb| resource.verbs.iter().any(|has| has == verb)),
                    };
                    let kinds = self.groups.entry(name.clone()).or_default();
                    let kind = resource.response_kind.unwrap_or_default().kind;
                    kinds.entry(kind).or_insert(served).versions.push(version.version.clone());
                }
            }
        }
    }
}

/// Of several resources of one kind, the objects are in the one that allows most. OpenShift's `processedtemplates` only
/// answers a `Template` with another, and `templates` stores them. Among equals the last counts, as in kubectl.
fn one_of_each_kind(mut resources: Vec<ResourceEntry>) -> impl Iterator<Item = ResourceEntry> {
    resources.sort_by_key(|resource| resource.verbs.len());
    let mut kinds = HashSet::new();
    resources
        .into_iter()
        .rev()
        .filter(move |it| kinds.insert(it.response_kind.as_ref().map(|it| it.kind.clone())))
}

pub struct Discovery {
    client: Client,
    state: Mutex<State>,
    /// Held while reading, so that many askers cause one reading.
    reading: tokio::sync::Mutex<()>,
}

struct State {
    apis: Arc<Apis>,
    outdated: bool,
    version: Option<String>,
    /// CRDs that came (true) or went, and that discovery does not yet agree with.
    lagging: HashMap<String, (bool, Instant)>,
}

impl Discovery {
    pub fn new(client: Client) -> Self {
        let state = State { apis: Arc::default(), outdated: true, version: None, lagging: HashMap::new() };
        Self { client, state: Mutex::new(state), reading: tokio::sync::Mutex::default() }
    }

    /// The last reading, however old.
    pub fn last(&self) -> Arc<Apis> {
        self.state.lock().apis.clone()
    }

    pub fn mark_outdated(&self) {
        self.state.lock().outdated = true;
    }

    pub fn expect_crd(&self, name: &str, exists: bool) {
        let mut state = self.state.lock();
        state.outdated = true;
        state.lagging.insert(name.into(), (exists, Instant::now()));
    }

    pub fn is_lagging(&self) -> bool {
        !self.state.lock().lagging.is_empty()
    }

    pub async fn current(&self) -> Result<Arc<Apis>, ApiError> {
        let _reading = self.reading.lock().await;
        if std::mem::take(&mut self.state.lock().outdated) {
            let apis = self.read().await.inspect_err(|_| self.mark_outdated())?;
            let mut state = self.state.lock();
            state.lagging.retain(|name, (exists, since)| {
                apis.has_crd(name) != *exists && since.elapsed() < LONGEST_LAG
            });
            (state.apis, state.version) = (Arc::new(apis), None);
        }
        Ok(self.last())
    }

    /// Read when it is first asked for, and again after the APIs have changed.
    pub async fn version(&self) -> Result<String, ApiError> {
        let _reading = self.reading.lock().await;
        if let Some(known) = self.state.lock().version.clone() {
            return Ok(known);
        }
        let info: serde_json::Value =
            self.client.fetch(&Endpoint::root("/version"), "application/json").await?;
        Ok(self.state.lock().version.insert(info["gitVersion"].as_str().unwrap_or_default().into()).clone())
    }

    /// "Could not discover" is a problem, never "not served".
    pub async fn served(&self, group: &str, kind: &str) -> Result<Option<ApiResource>, Problem> {
        let apis = self.current().await.map_err(|error| error.problem("discovery"))?;
        let served = apis.find(group, kind).cloned();
        let arriving = || {
            let state = self.state.lock();
            state
                .lagging
                .iter()
                .any(|(name, (exists, _))| *exists && name.split_once('.').is_some_and(|(_, of)| of == group))
        };
        if served.is_none() && (apis.is_unreachable(group) || arriving()) {
            let message =
                format!("the API group {group} does not answer, so it is not known whether it serves {kind}");
            return Err(Problem::new("ApiUnavailable", message).retry_soon());
        }
        Ok(served)
    }

    /// `api_version` if the kind is still served at it, else a version at which it is.
    pub fn living_version(&self, api_version: &str, kind: &str) -> String {
        let (group, version) = parrel_manifest::split_api_version(api_version);
        let apis = self.last();
        match apis
            .find(group, kind)
            .filter(|served| !served.has_version(version))
            .and_then(|served| served.versions.first())
        {
            Some(living) if !apis.is_unreachable(group) => join_api_version(group, living),
            _ => api_version.into(),
        }
    }

    async fn read(&self) -> Result<Apis, ApiError> {
        let mut apis = Apis::default();
        for root in ["/api", "/apis"] {
            apis.add(self.client.fetch(&Endpoint::root(root), AGGREGATED).await?);
        }
        Ok(apis)
    }
}

pub fn join_api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.into() } else { format!("{group}/{version}") }
}

#[derive(Deserialize)]
struct GroupList {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupName,
    versions: Vec<GroupVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupName {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersion {
    version: String,
    freshness: String,
    resources: Vec<ResourceEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceEntry {
    resource: String,
    scope: String,
    verbs: Vec<String>,
    categories: Vec<String>,
    response_kind: Option<ResponseKind>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}
