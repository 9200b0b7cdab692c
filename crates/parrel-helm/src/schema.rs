//! `values.schema.json`

use std::sync::OnceLock;

use jsonschema::{Retrieve, Uri, ValidationError, Validator};
use parrel_template::Text;
use serde_json::Value as Json;

use crate::{
    expansion,
    metered::{self, Metered},
};

/// The validator recurses along references, so they are counted and it gets a stack to match.
const MOST_REFERENCES: usize = 5000;
const STACK_BYTES: usize = 256 << 20;
const FAULTS_SHOWN: usize = 10;
/// References can branch so that the time doubles with each line of a schema.
const MOST_LOOKS: usize = 10_000_000;
/// Fewer, since the validator gathers all faults in memory before it gives the first.
const MOST_LOOKS_FOR_FAULTS: usize = 100_000;

const COMPILED_WEIGHT: usize = 3;

/// Compiled when it is first used, which for a disabled subchart is never.
pub(crate) struct Schema {
    pub text: Text,
    validator: OnceLock<Result<Validator<Metered>, String>>,
}

struct Offline;

impl Retrieve for Offline {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Json, Box<dyn std::error::Error + Send + Sync>> {
        // Helm lets anything pass for a URN, which it cannot fetch either.
        if uri.as_str().starts_with("urn:") {
            return Ok(true.into());
        }
        Err("a $ref to another file or to the network is not followed".into())
    }
}

impl Schema {
    pub fn new(text: Text) -> Self {
        Self { text, validator: OnceLock::new() }
    }

    /// Once it is compiled.
    pub fn weight(&self) -> usize {
        self.text.len() + COMPILED_WEIGHT * parrel_memory::weight_of_json(&self.text)
    }

    /// The error has the paths of the values at fault, but not the values.
    pub fn check(&self, values: &Json) -> Result<(), String> {
        stacker::grow(STACK_BYTES, || {
            let validator = self.validator.get_or_init(|| self.compile()).as_ref()?;
            let fits = metered::within(MOST_LOOKS, || validator.is_valid(values)).ok_or_else(|| {
                format!("checking the values takes more than the limit of {MOST_LOOKS} steps")
            })?;
            if fits { Ok(()) } else { Err(format!("the values do not fit: {}", faults(validator, values))) }
        })
    }

    fn compile(&self) -> Result<Validator<Metered>, String> {
        // The validator takes some times the memory of its schema.
        parrel_memory::expect(COMPILED_WEIGHT * parrel_memory::weight_of_json(&self.text));
        let mut schema: Json = serde_json::from_slice(&self.text).map_err(|error| error.to_string())?;
        if references(&schema) > MOST_REFERENCES {
            return Err(format!("there are more than the limit of {MOST_REFERENCES} references"));
        }
        if let Some(Json::String(draft)) = schema.get_mut("$schema") {
            // Helm takes either scheme, and no number for the latest draft.
            *draft = match draft.trim_end_matches('#').split_once("://json-schema.org/") {
                Some((_, "schema")) => "https://json-schema.org/draft/2020-12/schema".into(),
                Some((_, path)) if path.starts_with("draft-") => format!("http://json-schema.org/{path}#"),
                Some((_, path)) => format!("https://json-schema.org/{path}"),
                None => draft.clone(),
            };
        }
        expansion::bound(&mut schema, jsonschema::options_for())
            .with_retriever(Offline)
            .build(&schema)
            .map_err(|error| format!("the schema cannot be used: {:.300}", error.to_string()))
    }
}

fn faults(validator: &Validator<Metered>, values: &Json) -> String {
    let describe = |fault: ValidationError| format!("at '{}': {}", fault.instance_path(), fault.masked());
    let several =
        || validator.iter_errors(values).take(FAULTS_SHOWN).map(describe).collect::<Vec<_>>().join("; ");
    metered::within(MOST_LOOKS_FOR_FAULTS, several)
        .or_else(|| {
            metered::within(MOST_LOOKS_FOR_FAULTS, || validator.validate(values).err().map(describe))?
        })
        .unwrap_or_else(|| {
            format!("finding where takes more than the limit of {MOST_LOOKS_FOR_FAULTS} steps")
        })
}

impl Drop for Schema {
    fn drop(&mut self) {
        if let Some(validator) = self.validator.take() {
            stacker::grow(STACK_BYTES, || drop(validator));
        }
    }
}

pub(crate) fn references(schema: &Json) -> usize {
    match schema {
        Json::Array(items) => items.iter().map(references).sum(),
        Json::Object(fields) => fields
            .iter()
            .map(|(key, value)| {
                usize::from(matches!(&**key, "$ref" | "$dynamicRef" | "$recursiveRef")) + references(value)
            })
            .sum(),
        _ => 0,
    }
}
