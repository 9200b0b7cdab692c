//! Gives a chart the values that its fields already have, in place of those that it would blindly generate again.
//!
//! The values go into the render, so all that the chart derives from them follows: URLs, hashes and signatures.

use std::collections::{HashMap, HashSet};

use parrel_engine::Problem;
use serde_json::{Value, json};

use super::{
    earlier::Earlier,
    renderer::{Departure, Renderer, Run},
    supply::{Call, Part, Supply},
    survey::Survey,
    transcript::Home,
};

/// For each text that the chart printed, the one that stood in its place.
type Replacements = HashMap<String, String>;

pub struct Kept {
    pub run: Run,
    /// The slots that took the value which a field had.
    pub restored: HashSet<String>,
    /// Those that could not, because the chart would not take such a text. Their fields are pinned instead.
    pub refused: HashSet<String>,
}

/// `fresh` is the render that `survey` is of. `by_key` says that the basis was left by an uninstall before there
/// were transcripts, so that a value whose object has gone is known only by its call.
pub fn keep_values(
    renderer: &mut Renderer,
    fresh: Run,
    survey: &Survey,
    earlier: &mut Earlier,
    by_key: bool,
) -> Result<Kept, Problem> {
    let (mut had, mut recorded) = (Replacements::new(), Replacements::new());
    for printed in &survey.printed {
        let values = earlier.values_at(renderer, &printed.field, printed.depth, &printed.holes)?;
        let stand_ins = earlier.recorded_at(&printed.field, &printed.holes);
        for ((hole, value), stand_in) in printed.holes.iter().zip(values).zip(stand_ins) {
            let Some(value) = value else { continue };
            had.entry(hole.text.clone()).or_insert(value);
            recorded.extend(stand_in.map(|text| (hole.text.clone(), text)));
        }
    }
    let mut offers = opaque_offers(renderer, &fresh, survey, earlier)?;
    if by_key && had.is_empty() && fresh.own_objects_seen().next().is_none() {
        let calls = fresh.trace.calls.iter().filter(|call| survey.texts.contains_key(&call.slot));
        let known =
            |call: &Call| Some((call.slot.clone(), vec![earlier.basis.generated.get(&call.key)?.clone()]));
        offers.extend(calls.filter_map(known));
    }
    let mut wanted = HashSet::new();
    for call in &fresh.trace.calls {
        let Some(offer) = printed_offer(call, survey, &had, earlier, &fresh) else { continue };
        // The hash of a pinned password does not fit the password's stand-in, but the hash's own stand-in does.
        let stand_in = printed_offer(call, survey, &recorded, earlier, &fresh);
        let stand_in = stand_in.filter(|_| survey.dependents.contains(&call.slot));
        offers.insert(call.slot.clone(), [offer].into_iter().chain(stand_in).collect());
        wanted.insert(call.slot.clone());
    }
    let run = render_with(renderer, offers, survey, fresh);
    let slots = |picks: fn(&Call) -> bool| {
        let calls = run.trace.calls.iter().filter(|call| wanted.contains(&call.slot) && picks(call));
        calls.map(|call| call.slot.clone()).collect()
    };
    let restored = slots(|call| call.offer == Some(0));
    let refused = slots(|call| call.offer.is_none() && call.is_plain_text());
    Ok(Kept { run, restored, refused })
}

/// If the chart fails with the earlier values, they are given up in steps, so that as many as possible stay.
fn render_with(
    renderer: &mut Renderer,
    offers: HashMap<String, Vec<Value>>,
    survey: &Survey,
    fresh: Run,
) -> Run {
    let printed = |call: &Call| survey.texts.get(&call.slot).map_or(&[][..], Vec::as_slice);
    let steps: [&dyn Fn(&Call) -> bool; 4] = [
        &|_| false,
        // An authority whose key was never stored cannot sign a new certificate.
        &|call| call.is_certificate() && printed(call).iter().all(|(part, _)| *part != Part::Key),
        &Call::is_certificate,
        // The fields of these are pinned instead.
        &|call| !printed(call).is_empty(),
    ];
    renderer.shared.stock.offers = offers;
    for gives_up in steps {
        for call in fresh.trace.calls.iter().filter(|call| gives_up(call)) {
            renderer.shared.stock.offers.remove(&call.slot);
        }
        if renderer.shared.stock.offers.is_empty() {
            break;
        }
        if let Ok(run) = renderer.run(Supply::Offered, Departure::NONE) {
            return run;
        }
    }
    fresh
}

fn printed_offer(
    call: &Call,
    survey: &Survey,
    had: &Replacements,
    earlier: &Earlier,
    fresh: &Run,
) -> Option<Value> {
    let texts = survey.texts.get(&call.slot)?;
    let printed = |part: Part| texts.iter().filter(move |(it, _)| *it == part).map(|(_, text)| text);
    let find = |part: Part| {
        let text = printed(part).find_map(|text| had.get(text))?;
        Some(if text.starts_with("-----BEGIN ") { format!("{text}\n") } else { text.clone() })
    };
    if !call.is_certificate() {
        return find(Part::Whole).map(Value::from);
    }
    // A part that no field shows may as well be the new one.
    let unshown = |part: Part, name: &str| printed(part).next().is_none().then(|| call.value[name].clone());
    let cert = find(Part::Cert).map(Value::from).or_else(|| unshown(Part::Cert, "cert"))?;
    let known = earlier.basis.known_certificates().find(|known| known["cert"] == cert);
    let key = find(Part::Key).map(Value::from).or_else(|| Some(known?["key"].clone()));
    let mut offer = json!({"cert": cert, "key": key.or_else(|| unshown(Part::Key, "key"))?});
    if survey.dependents.contains(&call.slot) {
        offer["anyIssuer"] = (!shows_an_opaque_authority(survey, fresh)).into();
        offer["anyKey"] = printed(Part::Key).next().is_none().into();
    }
    Some(offer)
}

/// Whether a certificate that is not printed as it is still shows in a field, other than by what it has signed.
fn shows_an_opaque_authority(survey: &Survey, fresh: &Run) -> bool {
    let is_certificate =
        |slot: &String| fresh.trace.calls.iter().any(|it| it.slot == *slot && it.is_certificate());
    let mut homes =
        survey.opaque.iter().filter(|(slot, _)| is_certificate(slot)).flat_map(|(_, homes)| homes);
    homes.any(|home| survey.printed.iter().all(|printed| printed.field.id != home.id))
}

/// An opaque value cannot be read from its field, so it is the one that the last transcript has for that field.
fn opaque_offers(
    renderer: &Renderer,
    fresh: &Run,
    survey: &Survey,
    earlier: &mut Earlier,
) -> Result<HashMap<String, Vec<Value>>, Problem> {
    let calls: HashMap<_, _> = fresh.trace.calls.iter().map(|call| (&call.slot, call)).collect();
    let (mut offers, mut given) = (HashMap::new(), HashSet::new());
    for (slot, fields) in &survey.opaque {
        for field in fields {
            let is_free = |home: &&&Home| {
                home.printed.is_none()
                    && home.function == calls[slot].function()
                    && !given.contains(&home.key)
            };
            let Some(home) = earlier.homes(field).iter().find(is_free).copied() else { continue };
            if let Some(value) = earlier.basis.generated.get(&home.key)
                && earlier.may_keep(renderer, field)?
            {
                offers.insert(slot.clone(), vec![value.clone()]);
                given.insert(&home.key);
                break;
            }
        }
    }
    Ok(offers)
}
