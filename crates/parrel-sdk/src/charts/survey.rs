//! Finds the fields in which each random value of a render ends up.
//!
//! Most values are printed as they are, and are found by their text. The others are *opaque*: they are too short to
//! search for, or the chart hashes or cuts them. Each of those is changed in a further render, to see what follows.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
};

use parrel_engine::Problem;

use super::{
    align::{Spot, spots},
    fields::{Field, Purpose, differing, layers},
    renderer::{Departure, Renderer, Run, disturbing},
    supply::{Call, Part, SHORTEST_PASSWORD, Supply},
};

/// Up to this many opaque values are changed one at a time, and more than that in overlapping halves.
const FEW: usize = 8;

#[derive(Default)]
pub struct Survey {
    /// The fields that depend on any random value.
    pub varying: Vec<Field>,
    /// The lasting fields that print values as they are.
    pub printed: Vec<Printed>,
    /// For each slot that gave a printed text, which part it was and that text.
    pub texts: HashMap<String, Vec<(Part, String)>>,
    /// The opaque values that last, by slot in the order of the calls, with the lasting fields that depend on each.
    pub opaque: Vec<(String, Vec<Field>)>,
    /// The slots whose arguments depend on an opaque value.
    pub dependents: HashSet<String>,
}

pub struct Printed {
    pub field: Field,
    /// How many times the values are in base64.
    pub depth: usize,
    pub holes: Vec<Spot>,
}

impl Survey {
    pub fn of(renderer: &mut Renderer, run: &Run) -> Result<Self, Problem> {
        if !run.has_random_values() {
            return Ok(Self::default());
        }
        let other = renderer.probe(run, disturbing(Call::is_random), Departure::NONE).or_else(|_| {
            // The chart checks its own values, so it takes real ones.
            let kept = std::mem::take(&mut renderer.shared.stock);
            let other = renderer.run(Supply::New, Departure::NONE);
            renderer.shared.stock = kept;
            other
        })?;
        let mut survey = Self { varying: differing(&run.output, &other.output), ..Self::default() };
        let named = survey.find_printed(run);
        let is_opaque = |call: &&Call| {
            call.is_random() && !survey.texts.contains_key(&call.slot) && !named.contains(&call.slot)
        };
        let opaque: Vec<_> = run.trace.calls.iter().filter(is_opaque).collect();
        survey.trace_opaque(renderer, run, &opaque);
        Ok(survey)
    }

    /// Returns the slots whose values are in the name of an object. Those are new each time, wherever else they are.
    fn find_printed(&mut self, run: &Run) -> HashSet<String> {
        let mut sources = HashMap::<String, Vec<(&Call, Part)>>::new();
        for call in run.trace.calls.iter().filter(|call| call.is_random()) {
            for (part, text) in call.texts().filter(|(_, text)| text.len() >= SHORTEST_PASSWORD) {
                // What is already in one case stays as it is when the chart changes its case again.
                let cases = call.is_plain_text().then(|| [text.to_lowercase(), text.to_uppercase()]);
                for form in cases.into_iter().flatten().chain([text.into()]).collect::<BTreeSet<_>>() {
                    sources.entry(form).or_default().push((call, part));
                }
            }
        }
        let mut index = HashMap::<&[u8], Vec<&str>>::new();
        for text in sources.keys() {
            index.entry(&text.as_bytes()[..SHORTEST_PASSWORD]).or_default().push(text);
        }
        let holes_of = |field: &Field| {
            layers(&field.text).iter().enumerate().find_map(|(depth, text)| {
                let ranges = find_all(text, &index);
                (!ranges.is_empty()).then(|| Printed {
                    field: field.clone(),
                    depth,
                    holes: spots(text, &ranges),
                })
            })
        };
        let slots = |hole: &Spot| sources[&hole.text].iter().map(|(call, _)| call.slot.clone());
        let in_names =
            self.varying.iter().filter(|field| field.purpose == Purpose::Name).filter_map(holes_of);
        let named: HashSet<_> =
            in_names.flat_map(|it| it.holes).flat_map(|hole| slots(&hole).collect::<Vec<_>>()).collect();
        for mut printed in self.varying.iter().filter(|field| field.purpose.is_lasting()).filter_map(holes_of)
        {
            printed.holes.retain(|hole| !slots(hole).any(|slot| named.contains(&slot)));
            for hole in &printed.holes {
                for (call, part) in &sources[&hole.text] {
                    self.texts.entry(call.slot.clone()).or_default().push((*part, hole.text.clone()));
                }
            }
            self.printed.push(printed);
        }
        // Where the fields disagree, a Secret is the one that counts.
        self.printed.sort_by_key(|printed| !printed.field.object.is("", "Secret"));
        named
    }

    fn trace_opaque(&mut self, renderer: &mut Renderer, run: &Run, opaque: &[&Call]) {
        let mut change = |picks: &dyn Fn(usize) -> bool| {
            let picked = opaque.iter().enumerate().filter(|(index, _)| picks(*index));
            let slots: HashSet<_> = picked.map(|(_, call)| &call.slot).collect();
            renderer.probe(run, disturbing(|call| slots.contains(&call.slot)), Departure::NONE).ok()
        };
        if opaque.is_empty() || self.varying.iter().all(|field| !field.purpose.is_lasting()) {
            return;
        }
        let Some(all) = change(&|_| true) else { return };
        let signatures: HashMap<_, _> = run.trace.calls.iter().map(|it| (&it.slot, &it.signature)).collect();
        let has_changed = |call: &&Call| signatures.get(&call.slot).is_some_and(|it| **it != call.signature);
        self.dependents = all.trace.calls.iter().filter(has_changed).map(|call| call.slot.clone()).collect();
        let mut fields = differing(&run.output, &all.output);
        fields.retain(|field| field.purpose != Purpose::Restart);
        if fields.iter().all(|field| !field.purpose.is_lasting()) {
            return;
        }
        // A field depends on a value only if it changes in every render in which that value does.
        let groups = groups(opaque.len());
        let changed: Vec<Option<HashSet<_>>> = (groups.iter())
            .map(|group| {
                Some(differing(&run.output, &change(group)?.output).into_iter().map(|it| it.id).collect())
            })
            .collect();
        let mut homes = Vec::<Vec<&Field>>::new();
        for index in 0..opaque.len() {
            let own = || {
                groups
                    .iter()
                    .zip(&changed)
                    .filter(|(group, _)| group(index))
                    .filter_map(|(_, it)| it.as_ref())
            };
            homes.push(
                fields.iter().filter(|field| own().all(|changed| changed.contains(&field.id))).collect(),
            );
        }
        for (call, homes) in opaque.iter().zip(homes) {
            let lasts = |field: &&Field| field.purpose == Purpose::Value || !call.is_short();
            if homes.iter().any(lasts) && homes.iter().all(|field| field.purpose != Purpose::Name) {
                self.opaque.push((call.slot.clone(), homes.into_iter().cloned().collect()));
            }
        }
    }

    pub fn lasting(&self) -> impl Iterator<Item = &Field> {
        self.varying.iter().filter(|field| field.purpose.is_lasting())
    }
}

/// Sets of indices below `count`, such that for any two indices, one set has the first and lacks the second.
fn groups(count: usize) -> Vec<Box<dyn Fn(usize) -> bool>> {
    let mut groups = Vec::<Box<dyn Fn(usize) -> bool>>::new();
    match count {
        0 | 1 => {}
        2..=FEW => (0..count).for_each(|only| groups.push(Box::new(move |index| index == only))),
        _ => {
            for (bit, value) in (0..=(count - 1).ilog2()).flat_map(|bit| [(bit, 0), (bit, 1)]) {
                groups.push(Box::new(move |index| (index >> bit) & 1 == value));
            }
        }
    }
    groups
}

/// Where the texts of `index`, which has them by their first bytes, stand in `text`.
fn find_all(text: &str, index: &HashMap<&[u8], Vec<&str>>) -> Vec<Range<usize>> {
    let (bytes, mut ranges, mut at) = (text.as_bytes(), Vec::new(), 0);
    while let Some(start) = bytes.get(at..at + SHORTEST_PASSWORD) {
        let found =
            index.get(start).into_iter().flatten().filter(|it| bytes[at..].starts_with(it.as_bytes()));
        let length = found.map(|it| it.len()).max();
        ranges.extend(length.map(|length| at..at + length));
        at += length.unwrap_or(1);
    }
    ranges
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_groups_tell_any_two_values_apart() {
        for count in [2, 8, 9, 16, 17, 100] {
            let groups = super::groups(count);
            for (one, other) in (0..count).flat_map(|one| (0..count).map(move |other| (one, other))) {
                assert_eq!(
                    groups.iter().any(|has| has(one) && !has(other)),
                    one != other,
                    "{one}, {other} of {count}"
                );
            }
        }
    }
}
