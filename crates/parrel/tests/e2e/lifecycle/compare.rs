//! What may differ between the two lives, and what may not.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    side::Step,
    snapshot::{Described, Objects, Snapshot},
};

/// The rows of the manual's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Departure {
    GeneratedValueStays,
    DataStays,
    HookObjectGoes,
    JobRunsOnce,
    /// Every snapshot leaves these out.
    Marks,
}

impl Departure {
    pub const ALL: [Self; 5] =
        [Self::GeneratedValueStays, Self::DataStays, Self::HookObjectGoes, Self::JobRunsOnce, Self::Marks];

    pub fn case(self) -> &'static str {
        match self {
            Self::GeneratedValueStays => "The chart generates a value again for the same field.",
            Self::DataStays => "An object that holds or opens data is dropped or uninstalled.",
            Self::HookObjectGoes => "A hook's object is left over at the uninstall.",
            Self::JobRunsOnce => "A plain Job has finished and expired.",
            Self::Marks => "An object is marked as the release's.",
        }
    }
}

/// An object and a path in it.
type Place = (String, String);

#[derive(Default)]
pub struct Comparison {
    /// The fields that differ between two runs of `helm template`.
    generated: BTreeSet<Place>,
    /// For helm and for Parrel, each object as it last existed.
    last: [Objects; 2],
    /// Parrel's objects after the step before.
    previous: BTreeSet<String>,
    /// The plain Jobs that have run under Parrel in this installation.
    finished: BTreeSet<String>,
    /// Volumes were left when the release was last uninstalled.
    left_volumes: bool,
    pub departures: BTreeSet<Departure>,
}

fn differing<'a>(one: &'a Objects, other: &'a Objects) -> impl Iterator<Item = Place> + 'a {
    let pairs = one.iter().filter_map(|(name, object)| Some((name, object, other.get(name)?)));
    pairs.filter(|(_, one, _)| !one.expires()).flat_map(|(name, one, other)| {
        let paths: BTreeSet<_> = one.fields.keys().chain(other.fields.keys()).collect();
        let paths = paths.into_iter().filter(|path| one.fields.get(*path) != other.fields.get(*path));
        paths.map(|path| (name.clone(), path.clone()))
    })
}

fn text<'a>(objects: &'a Objects, (name, path): &Place) -> Option<&'a String> {
    objects.get(name)?.fields.get(path)
}

fn is_pem(encoded: &str) -> bool {
    STANDARD.decode(encoded).is_ok_and(|text| text.trim_ascii().starts_with(b"-----BEGIN "))
}

/// Some charts add an empty line to a certificate each time that they look it up.
fn is_same_value(one: &str, other: &str) -> bool {
    let pem = |text| STANDARD.decode(text).ok().filter(|_| is_pem(text)).map(|it| it.trim_ascii().to_vec());
    one == other || pem(one).is_some_and(|one| Some(one) == pem(other))
}

impl Comparison {
    pub fn needs_generated_fields(&self, helms: &Snapshot, ours: &Snapshot) -> bool {
        differing(&helms.objects, &ours.objects).any(|place| !self.generated.contains(&place))
    }

    pub fn note_generated(&mut self, one: &Objects, other: &Objects) {
        self.generated.extend(differing(one, other));
    }

    /// Returns each difference that is not allowed.
    pub fn step(&mut self, step: Step, helms: Snapshot, ours: Snapshot) -> Vec<String> {
        if step == Step::Clear {
            *self = Self {
                generated: self.generated.clone(),
                departures: self.departures.clone(),
                ..Self::default()
            };
            return Vec::new();
        }
        let mut faults = self.existence(&helms, &ours);
        for place in differing(&helms.objects, &ours.objects) {
            let [theirs, own] = [&helms, &ours].map(|side| text(&side.objects, &place));
            if !self.generated.contains(&place) || theirs.is_none() || own.is_none() {
                faults.push(format!("{place:?} is {own:.80?}, and under helm {theirs:.80?}"));
            }
        }
        faults.extend(self.changes(step, &helms.objects, &ours.objects));
        faults.extend(equalities(&helms.objects, &ours.objects));
        faults.extend(self.jobs(step, &helms, &ours));
        self.left_volumes = ours.has_volumes;
        self.previous = ours.objects.keys().cloned().collect();
        self.last[0].extend(helms.objects);
        self.last[1].extend(ours.objects);
        faults
    }

    fn existence(&mut self, helms: &Snapshot, ours: &Snapshot) -> Vec<String> {
        let mut faults = Vec::new();
        let only = |one: &Snapshot, other: &Snapshot| -> Vec<(String, Described)> {
            let alone =
                one.objects.iter().filter(|(name, it)| !other.objects.contains_key(*name) && !it.expires());
            alone.map(|(name, object)| (name.clone(), object.clone())).collect()
        };
        for (name, object) in only(ours, helms) {
            // No operator runs here to make the claim that a custom resource asks for.
            let mut fields = self.last[0].values().flat_map(|it| it.fields.keys());
            let asked_for_storage = fields.any(|path| path.ends_with("/resources/requests/storage"));
            let is_credential = object.kind == "Secret"
                && (ours.has_volumes || asked_for_storage || object.is_hook())
                && self.generated.iter().any(|(other, _)| *other == name);
            let kinds =
                ["CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"];
            if self.previous.contains(&name) && (is_credential || kinds.contains(&object.kind.as_str())) {
                self.departures.insert(Departure::DataStays);
            } else {
                faults.push(format!("{name} exists only under Parrel"));
            }
        }
        for (name, object) in only(helms, ours) {
            // It must have been there, and helm must not have made it again since.
            let is_left_over = self.last[1].contains_key(&name)
                && self.last[0].get(&name).is_some_and(|it| it.uid == object.uid);
            if object.is_hook() && (is_left_over || self.is_of_uninstall(&object)) {
                self.departures.insert(Departure::HookObjectGoes);
            } else {
                faults.push(format!("{name} exists only under helm"));
            }
        }
        faults
    }

    fn is_of_uninstall(&self, hook: &Described) -> bool {
        !self.previous.is_empty()
            && hook.annotations["helm.sh/hook"].as_str().is_some_and(|it| it.contains("pre-delete"))
    }

    /// Which generated values and which Pod templates changed, and which objects were made again.
    fn changes(&mut self, step: Step, helms: &Objects, ours: &Objects) -> Vec<String> {
        let (mut faults, mut has_kept) = (Vec::new(), false);
        for place in self.generated.iter().filter(|(_, path)| !path.contains("/template/metadata/")) {
            let changed =
                |last: &Objects, now: &Objects| Some(!is_same_value(text(last, place)?, text(now, place)?));
            let (Some(theirs), Some(own)) = (changed(&self.last[0], helms), changed(&self.last[1], ours))
            else {
                continue;
            };
            // New replicas can need new names in a certificate, and a certificate opens no volume.
            let must_stay = match step {
                Step::ChangeValue | Step::Adopt => true,
                Step::AddReplica | Step::RemoveReplica => !is_pem(&ours[&place.0].fields[&place.1]),
                Step::Reinstall => self.left_volumes && !is_pem(&ours[&place.0].fields[&place.1]),
                _ => false,
            };
            if own && (!theirs || (must_stay && place.0.starts_with("Secret "))) {
                faults.push(format!("{place:?} changed; under helm: {theirs}"));
            }
            has_kept |= theirs && !own;
        }
        self.departures.extend(has_kept.then_some(Departure::GeneratedValueStays));
        for (name, own) in ours.iter().filter(|(name, _)| self.previous.contains(*name)) {
            let (Some(theirs), [Some(their_last), Some(own_last)]) =
                (helms.get(name), self.last.each_ref().map(|it| it.get(name)))
            else {
                continue;
            };
            let restarts = [(theirs, their_last), (own, own_last)]
                .map(|(now, last)| now.pod_template() != last.pod_template());
            if restarts[0] != restarts[1] && (restarts[1] || !has_kept) {
                faults.push(format!(
                    "the Pods of {name} restart: {}; under helm: {}",
                    restarts[1], restarts[0]
                ));
            }
            if own.uid != own_last.uid && theirs.uid == their_last.uid {
                faults.push(format!("{name} was made again"));
            }
        }
        faults
    }

    fn jobs(&mut self, step: Step, helms: &Snapshot, ours: &Snapshot) -> Option<String> {
        if step == Step::Uninstall {
            self.finished.clear();
        }
        let sorted = |ran: &[String]| {
            let mut ran = ran.to_vec();
            ran.sort();
            ran
        };
        let (mut theirs, own) = (sorted(&helms.ran), sorted(&ours.ran));
        let is_repeated = |name: &mut String| self.finished.contains(name) && !own.contains(name);
        self.departures.extend(theirs.extract_if(.., is_repeated).last().map(|_| Departure::JobRunsOnce));
        let plain = own
            .iter()
            .filter(|name| ours.objects.get(&format!("Job {name}")).is_some_and(|it| !it.is_hook()));
        self.finished.extend(plain.cloned());
        (theirs != own).then(|| format!("{own:?} ran, and under helm {theirs:?}"))
    }
}

/// Two Secret values must be equal on one side just when they are on the other.
fn equalities(helms: &Objects, ours: &Objects) -> Option<String> {
    let secrets = ours.iter().filter(|(_, object)| object.kind == "Secret");
    let places =
        secrets.flat_map(|(name, secret)| secret.fields.keys().map(|path| (name.clone(), path.clone())));
    let places: Vec<_> =
        places.filter(|place| place.1.starts_with("/data/") && text(helms, place).is_some()).collect();
    let [theirs, own] = [helms, ours].map(|objects| {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for place in &places {
            groups.entry(text(objects, place)).or_default().push(place);
        }
        groups.into_values().filter(|group| group.len() > 1).collect::<BTreeSet<_>>()
    });
    (theirs != own)
        .then(|| format!("these are equal on one side alone: {:?}", theirs.symmetric_difference(&own)))
}
