//! What a chart sees of the cluster. The same inputs give the same answers, so that a chart renders the same.

use std::collections::{BTreeSet, HashMap};

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_engine::{Context, Problem, names};
use parrel_helm::{Cluster, NoCluster, Rendered};
use parrel_manifest::{Object, items, split_api_version};
use parrel_template::Failure;
use serde_json::{Value, json};

use super::{certificates::renewal, redaction::Redaction};

/// Shorter random text is a suffix or a salt.
const SHORTEST_PASSWORD: usize = 8;

#[derive(Clone, Copy)]
pub enum Generation<'a> {
    /// Values are made once, and then recalled.
    Recorded,
    /// All but these are made anew, and not recorded.
    FreshExcept(&'a BTreeSet<String>),
    /// All are made anew, and `lookup` finds no Secret or `ConfigMap`.
    FirstInstall,
}

pub struct Host<'h, 'c> {
    generation: Generation<'h>,
    /// The keys of the values that were asked for.
    pub generated: Vec<String>,
    context: &'h mut Context<'c>,
    owner: String,
    revision: u32,
    /// How often each call has been made at each place.
    calls: HashMap<String, u32>,
    /// Why the cluster gave no answer. It says when to try again, which a template error cannot.
    problem: Option<Problem>,
    offline: NoCluster,
    pub redaction: Redaction,
    /// The values of the Secrets that it looked up.
    looked_up: Vec<String>,
}

impl<'h, 'c> Host<'h, 'c> {
    pub fn new(
        context: &'h mut Context<'c>,
        owner: String,
        revision: u32,
        generation: Generation<'h>,
    ) -> Self {
        Self {
            generation,
            generated: Vec::new(),
            context,
            owner,
            revision,
            calls: HashMap::new(),
            problem: None,
            offline: NoCluster::new(None, Vec::new()),
            redaction: Redaction::default(),
            looked_up: Vec::new(),
        }
    }

    pub fn take_problem(&mut self) -> Option<Problem> {
        self.problem.take()
    }

    fn ask<T>(&mut self, question: impl FnOnce(&Context<'c>) -> Result<T, Problem>) -> Result<T, Failure> {
        question(self.context).map_err(|problem| Failure::new(self.problem.insert(problem).message()))
    }

    fn recalled(&self, key: &str) -> Option<Value> {
        serde_json::from_str(self.context.recall(key)?).ok()
    }

    /// Whether a Secret holds random text that the chart has made, now or for an earlier revision.
    pub fn holds_a_password(&self, secret: &Value) -> bool {
        let random = self.context.remembered().filter(|(key, _)| {
            [": rand", ": shuffle", ": uuidv4"].iter().any(|function| key.contains(function))
        });
        let contents = contents(secret);
        random
            .filter_map(|(_, value)| serde_json::from_str::<String>(value).ok())
            .filter(|password| password.len() >= SHORTEST_PASSWORD)
            .flat_map(|password| [STANDARD.encode(&password), password])
            .any(|password| contents.iter().any(|text| text.contains(&password)))
    }

    /// Those values of the Secrets that it looked up which the chart has put into its output.
    pub fn secrets_in(&self, rendered: &Rendered) -> Vec<String> {
        let texts = || rendered.manifests.iter().chain(rendered.hooks.iter().map(|hook| &hook.manifest));
        let is_used = |secret: &&String| {
            let encoded = STANDARD.encode(secret);
            let forms = || secret.lines().map(str::trim).filter(|line| !line.is_empty()).chain([&*encoded]);
            texts().any(|manifest| forms().any(|form| manifest.text.contains(form)))
        };
        self.looked_up.iter().filter(is_used).cloned().collect()
    }

    fn is_due(&mut self, certificate: &str) -> bool {
        renewal(certificate.as_bytes()).is_some_and(|time| self.context.is_past(time))
    }

    /// A chart that looks up its own certificate makes no new one while it finds the old. A Secret that holds
    /// anything else could not be made again, nor could a certificate that someone supplied.
    fn awaits_renewal(&mut self, secret: &Value) -> bool {
        let mut contents = contents(secret);
        if !contents.iter().all(|text| text.starts_with("-----BEGIN ")) {
            return false;
        }
        let generated: Vec<_> = self
            .context
            .remembered()
            .filter(|(key, _)| key.contains(": gen"))
            .filter_map(|(_, value)| serde_json::from_str::<Value>(value).ok())
            .collect();
        contents.retain(|text| {
            generated.iter().any(|made| made["cert"].as_str().map(str::trim) == Some(text.trim()))
        });
        contents.iter().any(|certificate| self.is_due(certificate))
    }

    /// The resource's own objects, as they were when this revision was first planned. Seeing its own output would
    /// make a chart plan again and again.
    fn own_objects(&mut self, key: &str, live: &[Value]) -> Vec<Value> {
        let recorded = self.recalled(key).filter(|recorded| recorded["revision"] == self.revision);
        let mut objects = recorded.as_ref().map_or(live, |recorded| items(&recorded["objects"])).to_vec();
        objects.retain(|object| object["kind"] != "Secret" || !self.awaits_renewal(object));
        self.context.remember(key, &json!({"revision": self.revision, "objects": objects}).to_string());
        objects
    }
}

/// A Secret's values, as text.
fn contents(secret: &Value) -> Vec<String> {
    let values = |field: &str| {
        secret[field].as_object().into_iter().flat_map(|it| it.values()).filter_map(Value::as_str)
    };
    let decoded = values("data")
        .map(|value| String::from_utf8_lossy(&STANDARD.decode(value).unwrap_or_default()).into());
    decoded.chain(values("stringData").map(String::from)).collect()
}

impl parrel_template::Host for Host<'_, '_> {
    fn has_api(&mut self, api: &str) -> Result<bool, Failure> {
        // `v1/Pod` is a kind of the core group, and `apps/v1` a version of another.
        let of_kind = api.rsplit_once('/').filter(|(_, last)| last.starts_with(char::is_uppercase));
        let api_version = of_kind.map_or(api, |(before, _)| before);
        match self.ask(|context| context.apis(Some(split_api_version(api_version).0)))? {
            Some(served) if served.iter().any(|name| name == api) => Ok(true),
            // A group that is down lists no kinds. This fails then, so that what the chart made for them is not pruned.
            Some(_) => {
                of_kind.map_or(Ok(false), |(_, kind)| self.ask(|context| context.serves(api_version, kind)))
            }
            None => self.offline.has_api(api),
        }
    }

    fn now(&mut self) -> jiff::Timestamp {
        self.context.now().try_into().unwrap_or_default()
    }

    fn listed_apis(&mut self) -> Result<Vec<String>, Failure> {
        self.ask(|context| context.apis(None))?.map_or_else(|| self.offline.listed_apis(), Ok)
    }

    fn generated(
        &mut self,
        call: &str,
        place: &str,
        generate: &mut dyn FnMut() -> Result<Value, Failure>,
    ) -> Result<Value, Failure> {
        let count = self.calls.entry(format!("{place}: {call}")).and_modify(|count| *count += 1).or_insert(1);
        let key = format!("{place}: {call} #{count}");
        let is_fresh = match self.generation {
            Generation::Recorded => false,
            Generation::FreshExcept(kept) => !kept.contains(&key),
            Generation::FirstInstall => true,
        };
        if is_fresh {
            return generate().inspect(|value| self.redaction.hide(value));
        }
        self.generated.push(key.clone());
        let mut value = self.recalled(&key).map_or_else(&mut *generate, Ok)?;
        if value["cert"].as_str().is_some_and(|certificate| self.is_due(certificate)) {
            // It stays known as generated, in case the renewal is rolled back.
            self.context.remember(&format!("{key} before"), &value.to_string());
            value = generate()?;
            // Sets the time of the next renewal.
            self.is_due(value["cert"].as_str().unwrap_or_default());
        }
        self.context.remember(&key, &value.to_string());
        self.redaction.hide(&value);
        Ok(value)
    }

    fn lookup(
        &mut self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Failure> {
        if matches!((self.generation, kind), (Generation::FirstInstall, "Secret" | "ConfigMap"))
            && !name.is_empty()
        {
            return Ok(None);
        }
        let within = Some(namespace).filter(|namespace| !namespace.is_empty());
        let found = self.ask(|context| match name {
            "" => context.list(api_version, kind, within),
            _ => context.get(api_version, kind, within, name).map(Vec::from_iter),
        })?;
        let (own, others): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|object| object.annotation(names::OWNER) == Some(&self.owner));
        let own = own.into_iter().map(|mut object| {
            object.remove(&["metadata", "managedFields"]);
            object.into_body()
        });
        let mut objects = self.own_objects(
            &format!("lookup {api_version} {kind} {namespace}/{name}"),
            &own.collect::<Vec<_>>(),
        );
        objects.extend(others.into_iter().map(Object::into_body));
        if kind == "Secret" {
            for secret in &objects {
                self.redaction.hide(&secret["data"]);
                self.looked_up.extend(contents(secret));
            }
        }
        objects
            .sort_by_key(|object| ["namespace", "name"].map(|field| object["metadata"][field].to_string()));
        Ok(match name {
            "" => Some(json!({"apiVersion": api_version, "kind": format!("{kind}List"), "items": objects})),
            _ => objects.pop(),
        })
    }
}

impl Cluster for Host<'_, '_> {
    fn kube_version(&mut self) -> Result<String, Failure> {
        self.ask(Context::kubernetes_version)?.map_or_else(|| self.offline.kube_version(), Ok)
    }
}
