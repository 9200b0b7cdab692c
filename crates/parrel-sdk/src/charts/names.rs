//! Objects with random names. Most are meant to be new at each revision, as a Job is. One that holds data or a
//! credential keeps its name, since under another it would start empty.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    digest,
    fields::{Field, Purpose, differing, leaves},
    renderer::{Departure, Renderer, Run, disturbing},
    supply::Call,
    survey::Survey,
};

/// The random values in names, each under a digest of what is known of its object without it.
pub type Names = BTreeMap<String, Value>;

/// A name may hold only the start of a value.
const START: usize = 4;

/// Fixes the values in such names for all later renders, as `earlier` has them if it does.
pub fn hold(renderer: &mut Renderer, run: &Run, survey: &Survey, earlier: &Names) -> Names {
    let holds_data = |field: &&Field| {
        let kinds = [("", "PersistentVolumeClaim"), ("", "Secret"), ("apps", "StatefulSet")];
        field.purpose == Purpose::Name && kinds.iter().any(|(group, kind)| field.object.is(group, kind))
    };
    let mut names = Names::new();
    for name in survey.varying.iter().filter(holds_data) {
        let is_in_name = |call: &&Call| {
            let text = call.value.as_str().map_or_else(|| call.value.to_string(), str::to_lowercase);
            call.is_random() && name.text.contains(&text[..text.floor_char_boundary(START)])
        };
        for call in run.trace.calls.iter().filter(is_in_name) {
            let probe = renderer.probe(run, disturbing(|it| it.slot == call.slot), Departure::NONE);
            let changed = probe.map(|probe| differing(&run.output, &probe.output)).unwrap_or_default();
            if changed.iter().any(|field| field.id == name.id) {
                let key = digest(&(&name.object.kind, &call.slot, given_content(run, survey, name)));
                let value = earlier.get(&key).unwrap_or(&call.value);
                renderer.shared.stock.constants.insert(call.slot.clone(), value.clone());
                names.insert(key, value.clone());
            }
        }
    }
    names
}

/// What a Secret holds that is not random. When that changes, the chart counts on a new name to restart its Pods.
fn given_content(run: &Run, survey: &Survey, name: &Field) -> Vec<(String, Option<String>)> {
    let secret = run.output.with_hooks().find(|object| object.id() == name.object && object.is("", "Secret"));
    let is_random = |path: &str| survey.varying.iter().any(|it| it.object == name.object && it.path == path);
    let data = secret.map(|secret| leaves(secret.body())).unwrap_or_default().into_iter();
    let data = data.filter(|(path, _)| path.starts_with("/data/"));
    data.map(|(path, leaf)| (path.clone(), (!is_random(&path)).then_some(leaf.text))).collect()
}
