//! Where a render gets its random values, keys and times from.

use std::collections::{BTreeMap, HashMap};

use parrel_template::Failure;
use serde_json::{Value, json};

/// Shorter random text is a suffix or a salt, and could be found in other text by chance.
pub const SHORTEST_PASSWORD: usize = 8;

/// One call of a function whose result its arguments do not fix.
#[derive(Clone)]
pub struct Call {
    /// Names the call among the renders of one plan, whatever its arguments are.
    pub slot: String,
    /// Names the call in a transcript.
    pub key: String,
    /// The function's name, and the arguments that shape its result.
    pub signature: String,
    pub value: Value,
    /// Which of its slot's offers it took.
    pub offer: Option<usize>,
}

pub fn function_of(signature: &str) -> &str {
    signature.split(' ').next().unwrap_or_default()
}

impl Call {
    pub fn function(&self) -> &str {
        function_of(&self.signature)
    }

    pub fn is_random(&self) -> bool {
        self.function() != "now"
    }

    pub fn is_certificate(&self) -> bool {
        self.value.is_object()
    }

    /// Whether any text of the right length would do as its result, since nothing else is tied to it.
    pub fn is_plain_text(&self) -> bool {
        self.value.is_string()
            && matches!(self.function(), "shuffle" | "uuidv4") | self.function().starts_with("rand")
    }

    pub fn is_short(&self) -> bool {
        self.value.as_str().is_some_and(|text| text.len() < SHORTEST_PASSWORD)
    }

    /// The texts that a template can print: the value, or a certificate and its key.
    pub fn texts(&self) -> impl Iterator<Item = (Part, &str)> {
        [Part::Whole, Part::Cert, Part::Key]
            .into_iter()
            .filter_map(|part| Some((part, part.of(&self.value)?)))
    }

    /// Another result that is as good for the template, and costs nothing to make.
    fn disturbed(&self) -> Option<Value> {
        // A PEM reader skips what comes before the block.
        let pem = |text: &Value| format!("x\n{}", text.as_str().unwrap_or_default());
        Some(match (&self.value, self.function()) {
            (value @ Value::Object(_), _) => json!({"cert": pem(&value["cert"]), "key": pem(&value["key"])}),
            (value, "genPrivateKey") => pem(value).into(),
            (Value::String(time), "now") => {
                let later = jiff::SignedDuration::from_secs(400 * 86_400 + 3661);
                time.parse::<jiff::Timestamp>().ok()?.checked_add(later).ok()?.to_string().into()
            }
            (Value::String(hash), "bcrypt" | "htpasswd") => {
                let (cost, rest) = hash.split_at_checked(7)?;
                format!("{cost}{}", rotated(rest)).into()
            }
            (_, "encryptAES") => return None,
            (Value::String(text), _) => rotated(text).into(),
            (number, _) => {
                let mut bounds = self.signature.split(' ').filter_map(|it| it.parse::<i64>().ok());
                let (least, end, next) = (bounds.next()?, bounds.next()?, number.as_i64()?.checked_add(1)?);
                if next < end { next } else { least }.into()
            }
        })
    }
}

/// Each letter and digit becomes the next of its sort.
fn rotated(text: &str) -> String {
    let next = |it: char| match it {
        'z' => 'a',
        'Z' => 'A',
        '9' => '0',
        _ if it.is_ascii_alphanumeric() => char::from_u32(u32::from(it) + 1).unwrap_or(it),
        _ => it,
    };
    text.chars().map(next).collect()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Part {
    #[default]
    Whole,
    Cert,
    Key,
}

impl Part {
    /// PEM comes without its last newline, which templates often trim.
    pub fn of(self, value: &Value) -> Option<&str> {
        let text = match self {
            Self::Whole => value.as_str(),
            Self::Cert => value["cert"].as_str(),
            Self::Key => value["key"].as_str(),
        };
        text.map(|text| if text.starts_with("-----BEGIN ") { text.trim_end() } else { text })
    }
}

/// What a probe does with one call of the render that it is compared with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Disturb,
    /// It changes only if its arguments do.
    Follow,
    Fix,
}

#[derive(Clone, Copy)]
pub enum Supply<'a> {
    /// The values of a transcript, by key.
    Recorded(&'a BTreeMap<String, Value>),
    /// The first offer that fits, or else a new value.
    Offered,
    /// New values, whatever is offered.
    New,
    /// Those of an earlier render, by slot, with some of them changed.
    Probe(&'a HashMap<&'a str, &'a Call>, &'a dyn Fn(&Call) -> Treatment),
}

/// What the renders of one plan share, so that no key is made twice.
#[derive(Default)]
pub struct Stock {
    /// By slot and signature.
    made: HashMap<(String, String), Value>,
    /// Earlier values that a slot should have again if they fit, the best first.
    pub offers: HashMap<String, Vec<Value>>,
    /// The values that no probe changes, by slot.
    pub constants: HashMap<String, Value>,
}

impl Stock {
    /// `call` has no value yet.
    pub fn answer(
        &mut self,
        supply: Supply,
        call: &mut Call,
        fits: &dyn Fn(&Value) -> bool,
        generate: &mut dyn FnMut() -> Result<Value, Failure>,
    ) -> Result<(), Failure> {
        let known = match supply {
            _ if let Some(constant) = self.constants.get(&call.slot) => Some(constant.clone()),
            Supply::Recorded(values) => values.get(&call.key).cloned(),
            Supply::Offered => self.offers.get(&call.slot).and_then(|offers| {
                call.offer = offers.iter().position(fits);
                Some(offers[call.offer?].clone())
            }),
            Supply::New => None,
            Supply::Probe(base, treat) => {
                match base.get(call.slot.as_str()).map(|base| (base, treat(base))) {
                    Some((base, Treatment::Fix)) => Some(base.value.clone()),
                    Some((base, Treatment::Follow)) if base.signature == call.signature => {
                        Some(base.value.clone())
                    }
                    Some((base, _)) => Some(base.disturbed().map_or_else(&mut *generate, Ok)?),
                    None => None,
                }
            }
        };
        let name = (call.slot.clone(), call.signature.clone());
        call.value = if let Some(value) = known.or_else(|| self.made.get(&name).cloned()) {
            value
        } else {
            self.made.entry(name).or_insert(generate()?).clone()
        };
        Ok(())
    }
}
