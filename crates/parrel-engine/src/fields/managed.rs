//! An object's `managedFields`, to read and to rearrange.

use parrel_manifest::items;
use serde_json::{Value, json};

use super::{FieldPath, managers::is_bookkeeper, set::FieldSet};
use crate::{digest::Digest, names};

#[derive(Clone, Debug, PartialEq)]
pub struct Manager {
    /// The entry without its fields.
    header: Value,
    pub fields: FieldSet,
}

impl Manager {
    fn applier(name: &str, api_version: &str) -> Self {
        let header = json!({"manager": name, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1"});
        Self { header, fields: FieldSet::default() }
    }

    fn parse(entry: &Value) -> Self {
        let header = entry.as_object().into_iter().flatten().filter(|(key, _)| *key != "fieldsV1");
        let header = header.map(|(key, value)| (key.clone(), value.clone())).collect();
        Self { header, fields: FieldSet::parse(&entry["fieldsV1"]) }
    }

    pub fn name(&self) -> &str {
        self.header["manager"].as_str().unwrap_or("unknown")
    }

    pub fn api_version(&self) -> &str {
        self.header["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn writes_status(&self) -> bool {
        self.header["subresource"] == "status"
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ManagedFields {
    pub ours: Option<Manager>,
    pub others: Vec<Manager>,
}

impl ManagedFields {
    pub fn of(object: &Value) -> Self {
        let (ours, others): (Vec<_>, Vec<_>) = entries(object).iter().partition(|entry| is_ours(entry));
        Self {
            ours: ours.first().map(|entry| Manager::parse(entry)),
            others: others.into_iter().map(Manager::parse).collect(),
        }
    }

    pub fn applied_by_us(&self) -> bool {
        self.ours.is_some()
    }

    pub fn we_own(&self, path: &FieldPath) -> bool {
        self.ours.as_ref().is_some_and(|ours| ours.fields.at(path).is_some())
    }

    /// Whether an apply without the field would remove it.
    pub fn is_only_ours(&self, path: &FieldPath) -> bool {
        self.we_own(path) && self.others_owning(path).next().is_none()
    }

    pub fn others_owning(&self, path: &FieldPath) -> impl Iterator<Item = &Manager> {
        self.others.iter().filter(|manager| manager.fields.at(path).is_some())
    }

    /// Makes a field and all below it ours alone, so that an apply without it removes it.
    pub fn claim(&mut self, path: &FieldPath, api_version: &str) {
        self.our_fields(api_version).insert(path);
        for manager in &mut self.others {
            manager.fields.remove(path);
        }
    }

    /// Moves the fields of the other manager at `index` into our entry, but for those that `leave` picks.
    pub fn take_from(&mut self, index: usize, leave: impl Fn(&FieldPath) -> bool) {
        let former = &mut self.others[index];
        let api_version = former.api_version().to_owned();
        // The same path can mean another field in another version.
        if self.ours.as_ref().is_some_and(|ours| ours.api_version() != api_version) {
            return;
        }
        let (left, taken): (Vec<_>, Vec<_>) =
            std::mem::take(&mut former.fields).members().into_iter().partition(leave);
        for path in &left {
            former.fields.insert(path);
        }
        let ours = self.our_fields(&api_version);
        for path in &taken {
            ours.insert(path);
        }
    }

    /// Moves a field of ours to a manager that never writes, so that an apply without it leaves it as it is.
    pub fn hand_over(&mut self, path: &FieldPath) {
        let Some(ours) = &mut self.ours else { return };
        ours.fields.remove(path);
        let mut holder = Manager::applier(names::HANDOVER_MANAGER, ours.api_version());
        holder.fields.insert(path);
        self.others.retain(|manager| manager.name() != names::HANDOVER_MANAGER);
        self.others.push(holder);
    }

    /// Has every entry name this version, so that the server need not convert the object in order to merge. False if
    /// they all do already.
    pub fn relabel(&mut self, version: &str) -> bool {
        let stale = self.ours.iter_mut().chain(&mut self.others).filter(|it| it.api_version() != version);
        stale.map(|manager| manager.header["apiVersion"] = version.into()).count() > 0
    }

    pub fn to_value(&self) -> Value {
        let entry = |manager: &Manager| {
            let mut entry = manager.header.clone();
            entry["fieldsV1"] = manager.fields.to_value();
            entry
        };
        self.ours.iter().chain(&self.others).filter(|manager| !manager.fields.is_leaf()).map(entry).collect()
    }

    fn our_fields(&mut self, api_version: &str) -> &mut FieldSet {
        &mut self.ours.get_or_insert_with(|| Manager::applier(names::FIELD_MANAGER, api_version)).fields
    }
}

/// Changes when anyone alters or removes a field that we applied, because the server then takes it from our entry.
pub fn applied_digest(object: &Value) -> Option<Digest> {
    entries(object).iter().find(|entry| is_ours(entry)).map(|entry| Digest::of(&entry["fieldsV1"]))
}

/// Changes with each write by anyone but us and Kubernetes itself, to the second.
pub fn foreign_digest(object: &Value) -> Option<Digest> {
    let is_foreign = |entry: &&Value| {
        entry["subresource"] != "status" && !is_bookkeeper(entry["manager"].as_str().unwrap_or_default())
    };
    Digest::of_any(&entries(object).iter().filter(is_foreign).collect::<Vec<_>>())
}

pub fn entries(object: &Value) -> &[Value] {
    items(&object["metadata"]["managedFields"])
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == names::FIELD_MANAGER
        && entry["operation"] == "Apply"
        && entry["subresource"].is_null()
}
