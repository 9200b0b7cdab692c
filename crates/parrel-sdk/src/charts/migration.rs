//! Reads a record from before there were transcripts. It has each generated value under the key of its call, the
//! objects that lookups saw, and the fields that an adoption pinned, all among the resource's remembered values.

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_engine::Context;
use parrel_manifest::{Object, ObjectId, items};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Output,
    fields::{leaves, secret_texts},
    pins::Pin,
    supply::SHORTEST_PASSWORD,
    transcript::Transcript,
};

const PINS: &str = "inherited fields";
const LOOKUP: &str = "lookup ";

/// It held for as long as the chart gave `ours` there.
#[derive(Deserialize)]
struct OldPin {
    object: ObjectId,
    pointer: String,
    ours: String,
    theirs: String,
}

#[derive(Default)]
pub struct OldRecord {
    /// With only `generated` and `seen`.
    pub transcript: Transcript,
    pins: Vec<OldPin>,
}

fn is_of_a_call(key: &str) -> bool {
    let number = key.trim_end_matches(" before").rsplit_once(" #");
    number.is_some_and(|(call, number)| call.contains(": ") && number.parse::<u32>().is_ok())
}

impl OldRecord {
    /// Takes its parts out of the remembered values. They go from the record only if this plan is used.
    pub fn take(context: &mut Context) -> Self {
        let is_old = |key: &str| key.starts_with(PINS) || key.starts_with(LOOKUP) || is_of_a_call(key);
        let old = context.remembered().filter(|(key, _)| is_old(key));
        let old: Vec<(_, Value)> =
            old.map(|(key, text)| (key.to_owned(), serde_json::from_str(text).unwrap_or_default())).collect();
        let mut record = Self::default();
        for (key, value) in old {
            context.forget(&key);
            if key == PINS {
                record.pins = serde_json::from_value(value).unwrap_or_default();
            } else if key.starts_with(LOOKUP) && value["revision"] == context.occasion().revision {
                for object in items(&value["objects"]) {
                    let seen = &mut record.transcript.seen;
                    if seen.iter().all(|it| it["metadata"]["uid"] != object["metadata"]["uid"]) {
                        seen.push(object.clone());
                    }
                }
            } else if is_of_a_call(&key) {
                record.transcript.generated.insert(key, value);
            }
        }
        record
    }

    pub fn pins(&self, output: &Output) -> Vec<Pin> {
        let pin = |old: &OldPin| {
            let stored = |text: &str| {
                if old.pointer.starts_with("/stringData/") { STANDARD.encode(text) } else { text.into() }
            };
            let object = output.with_hooks().find(|object| object.id() == old.object)?;
            let name = old.pointer.rsplit('/').next()?;
            let (path, _) = leaves(object.body())
                .into_iter()
                .find(|(path, leaf)| path.ends_with(name) && leaf.text == stored(&old.ours))?;
            Some(Pin { object: old.object.clone(), path, text: stored(&old.theirs) })
        };
        self.pins.iter().filter_map(pin).collect()
    }

    /// The Secrets that got a keep marker as a part of their content: those with a random text, beside a claim.
    pub fn marked(&self, output: &Output) -> Vec<ObjectId> {
        let has_claim = output.objects.iter().any(|object| {
            object.is("", "PersistentVolumeClaim")
                || !items(&object.body()["spec"]["volumeClaimTemplates"]).is_empty()
        });
        let is_random = |key: &str| [": rand", ": shuffle", ": uuidv4"].iter().any(|it| key.contains(it));
        let passwords = self.transcript.generated.iter().filter(|(key, _)| is_random(key));
        let passwords =
            passwords.filter_map(|(_, value)| value.as_str()).filter(|it| it.len() >= SHORTEST_PASSWORD);
        let forms: Vec<_> =
            passwords.flat_map(|password| [STANDARD.encode(password), password.into()]).collect();
        let holds = |secret: &&Object| {
            secret_texts(secret.body()).iter().any(|it| forms.iter().any(|form| it.contains(form)))
        };
        output
            .with_hooks()
            .filter(|it| has_claim && it.is("", "Secret"))
            .filter(holds)
            .map(Object::id)
            .collect()
    }
}
