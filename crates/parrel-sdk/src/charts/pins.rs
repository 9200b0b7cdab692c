//! Fields that are set after the render, because no value that could go into it would give what they hold.
//!
//! That is so when another tool generated a value and only its hash is left, and for the times and checksums of an
//! installation that is taken over as it is.

use std::collections::{BTreeMap, HashSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_engine::Problem;
use parrel_manifest::ObjectId;
use serde::{Deserialize, Serialize};

use super::{
    Output,
    align::{Spot, differing_words, spots},
    earlier::Earlier,
    fields::{Field, Purpose, differing, field_id, layers, leaves, set_text},
    keeping::Kept,
    renderer::{Departure, Renderer, Run, disturbing},
    supply::{Call, Treatment},
    survey::Survey,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Pin {
    /// As the render names it.
    pub object: ObjectId,
    pub path: String,
    pub text: String,
}

impl Pin {
    fn of(field: &Field, text: String) -> Self {
        Self { object: field.object.clone(), path: field.path.clone(), text }
    }

    pub fn field(&self) -> String {
        field_id(&self.object, &self.path)
    }
}

/// Of two pins of one field, the later counts.
pub fn apply(pins: &[Pin], output: &mut Output) {
    for object in output.with_hooks_mut().filter(|_| !pins.is_empty()) {
        let id = object.id();
        pins.iter().filter(|pin| pin.object == id).for_each(|pin| set_text(object, &pin.path, &pin.text));
    }
}

/// Keeps the words that the chart makes from opaque values, such as a password that is a hash. The value stays as a
/// stand-in, so the word is replaced for as long as nothing else that goes into it changes. Also returns each word
/// with its replacement.
pub fn pin_words(
    renderer: &mut Renderer,
    kept: &Kept,
    survey: &Survey,
    earlier: &mut Earlier,
) -> Result<(Vec<Pin>, BTreeMap<String, String>), Problem> {
    let held: HashSet<_> = survey.opaque.iter().map(|(slot, _)| slot).chain(&kept.refused).collect();
    // A certificate must match what it signs, so it is never pinned alone.
    let treat = |call: &Call| match call {
        _ if call.is_certificate() || kept.restored.contains(&call.slot) => Treatment::Fix,
        _ if held.contains(&call.slot) => Treatment::Disturb,
        _ => Treatment::Follow,
    };
    let probe = (!held.is_empty()).then(|| renderer.probe(&kept.run, treat, Departure::NONE).ok()).flatten();
    let fields = probe.map(|probe| differing(&kept.run.output, &probe.output)).unwrap_or_default();
    let worded: Vec<_> = fields.iter().filter_map(Worded::of).collect();

    let mut words = BTreeMap::new();
    for Worded { field, depth, holes, .. } in worded.iter().filter(|it| it.field.purpose.is_lasting()) {
        let is_recorded = earlier.homes(field).iter().any(|home| home.printed.is_none());
        let found =
            if is_recorded { Vec::new() } else { earlier.values_at(renderer, field, *depth, holes)? };
        for (index, hole) in holes.iter().enumerate() {
            let word = earlier.basis.words.get(&hole.text).or(found.get(index).and_then(Option::as_ref));
            if let Some(word) = word.filter(|word| **word != hole.text) {
                words.entry(hole.text.clone()).or_insert_with(|| word.clone());
            }
        }
    }
    Ok((worded.iter().filter_map(|it| it.pin(&words)).collect(), words))
}

/// A field, with the words in it that depend on opaque values.
struct Worded<'a> {
    field: &'a Field,
    depth: usize,
    text: String,
    holes: Vec<Spot>,
}

impl<'a> Worded<'a> {
    fn of(field: &'a Field) -> Option<Self> {
        let both = layers(&field.text).into_iter().zip(layers(field.other.as_ref()?));
        // Only a Secret is sure to be in base64. Any short word may look as if it were.
        let (depth, (text, other)) =
            both.enumerate().take(1 + usize::from(field.object.is("", "Secret"))).next_back()?;
        Some(Self { field, depth, holes: spots(&text, &differing_words(&text, &other)), text })
    }

    fn pin(&self, words: &BTreeMap<String, String>) -> Option<Pin> {
        let mut text = self.text.clone();
        for hole in self.holes.iter().rev() {
            // Whoever could write one field must not get a quote or a command into another.
            let is_safe = |word: &&String| self.field.object.is("", "Secret") || !word.contains(UNSAFE);
            if let Some(word) = words.get(&hole.text).filter(is_safe) {
                text.replace_range(hole.range.clone(), word);
            }
        }
        (text != self.text)
            .then(|| Pin::of(self.field, (0..self.depth).fold(text, |text, _| STANDARD.encode(text))))
    }
}

const UNSAFE: [char; 9] = ['\n', ' ', '"', '\'', '`', ';', '|', '&', '('];

/// How far a render may be taken to be what already runs.
#[derive(Clone, Copy)]
pub enum Likeness<'a> {
    /// Helm rendered the same chart with the same values, and made these objects.
    Certain(&'a [ObjectId]),
    /// Nothing is known of what runs.
    Possible,
}

/// Keeps even what exists only in order to differ, so that no Pod restarts for nothing. `generated` are the fields
/// that depend on what the chart has generated, now or for objects that it looks up.
pub fn pin_what_runs(
    renderer: &mut Renderer,
    run: &Run,
    generated: &[Field],
    likeness: Likeness,
    earlier: &mut Earlier,
    pins: &mut Vec<Pin>,
) -> Result<(), Problem> {
    let has_times = run.trace.calls.iter().any(|call| !call.is_random());
    let later =
        has_times.then(|| renderer.probe(run, disturbing(|it| !it.is_random()), Departure::NONE).ok());
    let timed = later.flatten().map(|later| differing(&run.output, &later.output)).unwrap_or_default();
    let mut restarts = Vec::new();
    for (field, is_timed) in generated.iter().map(|it| (it, false)).chain(timed.iter().map(|it| (it, true))) {
        let Some(live) = earlier.live_text(renderer, field)? else { continue };
        let pin = Pin::of(field, live);
        match (field.purpose, likeness) {
            (Purpose::Restart, _) => restarts.push(pin),
            (_, Likeness::Certain(_)) => pins.push(pin),
            (Purpose::Container, _) if differs_only_where_generated(field, &pin.text) => restarts.push(pin),
            _ if is_timed && differs_only_where_generated(field, &pin.text) => pins.push(pin),
            _ => {}
        }
    }
    if let Likeness::Certain(installed) = likeness {
        pins.extend(pin_names(run, &[generated, &timed].concat(), installed));
    }
    if !restarts.is_empty() && is_configured_alike(renderer, &run.output, pins, earlier)? {
        pins.extend(restarts);
    }
    Ok(())
}

fn differs_only_where_generated(field: &Field, live: &str) -> bool {
    let Some(Worded { depth, text, holes, .. }) = Worded::of(field) else { return false };
    let Some(live) = layers(live).into_iter().nth(depth) else { return false };
    let (start, end) = (holes.first().map(|it| it.range.start), holes.last().map(|it| it.range.end));
    let is_outside = |at: usize| holes.iter().all(|hole| !hole.range.contains(&at));
    match start.zip(end) {
        _ if live.len() == text.len() => {
            text.bytes().zip(live.bytes()).enumerate().all(|(at, (a, b))| a == b || !is_outside(at))
        }
        Some((start, end)) => {
            holes.len() == 1 && live.starts_with(&text[..start]) && live.ends_with(&text[end..])
        }
        None => false,
    }
}

/// Gives an object with a random name the name that it was installed with, wherever that is mentioned.
fn pin_names(run: &Run, fields: &[Field], installed: &[ObjectId]) -> Vec<Pin> {
    let is_planned =
        |id: &ObjectId| run.output.with_hooks().any(|it| it.kind() == id.kind && it.name() == id.name);
    let mut unmatched: Vec<_> = installed.iter().filter(|id| !is_planned(id)).collect();
    let mut pins = Vec::new();
    for name in fields.iter().filter(|field| field.purpose == Purpose::Name) {
        let is_like =
            |id: &&ObjectId| id.kind == name.object.kind && differs_only_where_generated(name, &id.name);
        let Some(old) = unmatched.iter().position(is_like).map(|index| unmatched.remove(index)) else {
            continue;
        };
        let mentions = fields.iter().filter(|field| field.text.contains(&name.text));
        pins.extend(mentions.map(|field| Pin::of(field, field.text.replace(&name.text, &old.name))));
    }
    pins
}

/// Whether every Secret and `ConfigMap` already holds what it should. If one changes, the Pods do need to restart.
fn is_configured_alike(
    renderer: &Renderer,
    output: &Output,
    pins: &[Pin],
    earlier: &mut Earlier,
) -> Result<bool, Problem> {
    for object in output.objects.iter().filter(|it| it.is("", "Secret") || it.is("", "ConfigMap")) {
        let mut object = object.clone();
        let id = object.id();
        pins.iter()
            .filter(|pin| pin.object == id)
            .for_each(|pin| set_text(&mut object, &pin.path, &pin.text));
        let Some(live) = earlier.live(renderer, "v1", &object.id())? else { return Ok(false) };
        let mut data = leaves(object.body()).into_iter().filter(|(path, _)| path.starts_with("/data/"));
        if data.any(|(path, leaf)| live.get(&path).is_none_or(|live| live.text != leaf.text)) {
            return Ok(false);
        }
    }
    Ok(true)
}
