//! What is stored of a render: enough to repeat it, and to keep its values in the next revision.
//!
//! These types are a part of the record's format. A field may be added with a default; none may change its meaning.

use std::collections::{BTreeMap, BTreeSet};

use parrel_engine::Context;
use parrel_manifest::ObjectId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{names::Names, pins::Pin, predecessor::Heritage, supply::Part};

/// Leads the key of each transcript among a plan's memos.
pub const PREFIX: &str = "chart ";

/// It has no `Debug`, since it holds secrets.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Transcript {
    /// The digests of the charts and of their values. The render can be repeated only while both are the same.
    pub charts: String,
    pub values: String,
    /// The result of each call, by its key.
    pub generated: BTreeMap<String, Value>,
    /// The release's own objects, as `lookup` showed them.
    pub seen: Vec<Value>,
    pub pins: Vec<Pin>,
    /// The words that the pins replace, and what with.
    pub words: BTreeMap<String, String>,
    pub homes: Vec<Home>,
    pub names: Names,
    /// The fields that the chart does not generate blindly. If it generates one next time, it means to.
    pub deliberate: BTreeSet<String>,
    /// Certificates of earlier revisions that the chart still looks up, with their keys.
    pub certificates: Vec<Value>,
    /// The Secrets that stay on prune and uninstall.
    pub kept: Vec<ObjectId>,
    /// The Secrets whose content includes their keep marker, as it did before there were transcripts.
    pub marked: Vec<ObjectId>,
    pub helm: Option<Heritage>,
}

/// A field in which a generated value ended up.
#[derive(Serialize, Deserialize)]
pub struct Home {
    pub field: String,
    /// Of the value in `generated`.
    pub key: String,
    pub function: String,
    /// For a value that is printed as it is: which part of it, and the text before and after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub printed: Option<(Part, String, String)>,
}

impl Transcript {
    pub fn read(key: &str, context: &Context) -> Option<Self> {
        let (_, text) = context.memos().find(|(known, _)| known.strip_prefix(PREFIX) == Some(key))?;
        serde_json::from_str(text).ok()
    }

    /// One that stands for all the transcripts of the current revision, since a chart may have been renamed or moved.
    pub fn of_current_revision(context: &Context) -> Option<Self> {
        let texts = context.memos().filter(|(key, _)| key.starts_with(PREFIX));
        let mut all = texts.filter_map(|(_, text)| serde_json::from_str::<Self>(text).ok());
        let mut joined = all.next()?;
        for (index, other) in all.enumerate() {
            let rekeyed = |key: &str| format!("{index} {key}");
            joined.generated.extend(other.generated.into_iter().map(|(key, value)| (rekeyed(&key), value)));
            joined.homes.extend(other.homes.into_iter().map(|home| Home { key: rekeyed(&home.key), ..home }));
            joined.names.extend(other.names);
            joined.seen.extend(other.seen);
            joined.words.extend(other.words);
            joined.deliberate.extend(other.deliberate);
            joined.certificates.extend(other.certificates);
            joined.helm = joined.helm.or(other.helm);
        }
        Some(joined)
    }

    pub fn write(&self, key: &str, context: &mut Context) {
        let mut stored = json!(self);
        let is_empty = |field: &Value| field.is_null() || *field == json!([]) || *field == json!({});
        stored.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !is_empty(field)));
        let (key, text) = (format!("{PREFIX}{key}"), stored.to_string());
        if self.homes.is_empty() && self.kept.is_empty() && self.names.is_empty() {
            context.set_memo(&key, &text);
        } else {
            context.set_lasting_memo(&key, &text);
        }
    }

    pub fn known_certificates(&self) -> impl Iterator<Item = &Value> {
        self.generated.values().filter(|value| value.is_object()).chain(&self.certificates)
    }

    /// All that it holds which must not be shown.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let random =
            self.generated.iter().filter(|(key, _)| !key.contains(": now #")).map(|(_, value)| value);
        let texts =
            random.flat_map(|value| [Part::Whole, Part::Key].into_iter().filter_map(|part| part.of(value)));
        let texts = texts.chain(self.words.values().map(String::as_str));
        texts.filter(|text| text.len() >= super::supply::SHORTEST_PASSWORD).map(String::from)
    }
}
