//! What a field held before this revision. The live object says so, or else the last transcript.

use std::collections::{HashMap, HashSet};

use parrel_engine::Problem;
use parrel_manifest::ObjectId;

use super::{
    align::{self, Spot},
    fields::{Field, Leaves, layers, leaves},
    renderer::{Renderer, Run},
    sight::namesake,
    transcript::{Home, Transcript},
};

pub struct Earlier<'a> {
    pub basis: &'a Transcript,
    homes: HashMap<&'a str, Vec<&'a Home>>,
    live: HashMap<ObjectId, Option<Leaves>>,
    /// The fields that the chart means to generate anew.
    pub deliberate: HashSet<String>,
    renewing: HashSet<(String, String)>,
    /// The current revision may not have reached the cluster, so its values are newer than the live ones.
    prefers_record: bool,
}

impl<'a> Earlier<'a> {
    pub fn new(basis: &'a Transcript, run: &Run, is_healthy: Option<bool>) -> Self {
        let mut homes = HashMap::<_, Vec<_>>::new();
        basis.homes.iter().for_each(|home| homes.entry(home.field.as_str()).or_default().push(home));
        // Nobody asks for a new password by changing only the chart, nor by installing it again.
        let is_unasked =
            is_healthy.is_none() || (basis.values == run.trace.values && basis.charts != run.trace.charts);
        Self {
            basis,
            homes,
            live: HashMap::new(),
            deliberate: basis.deliberate.iter().filter(|_| !is_unasked).cloned().collect(),
            renewing: run.trace.renewing.iter().map(namesake).collect(),
            prefers_record: is_healthy == Some(false),
        }
    }

    pub fn live(
        &mut self,
        renderer: &Renderer,
        api_version: &str,
        id: &ObjectId,
    ) -> Result<Option<&Leaves>, Problem> {
        if !self.live.contains_key(id) {
            let namespace = id.namespace.as_deref().unwrap_or(renderer.namespace);
            let live = renderer
                .context
                .peek(api_version, &ObjectId::new(&id.group, &id.kind, Some(namespace), &id.name))?;
            self.live.insert(id.clone(), live.map(|live| leaves(live.body())));
        }
        Ok(self.live[id].as_ref())
    }

    pub fn live_text(&mut self, renderer: &Renderer, field: &Field) -> Result<Option<String>, Problem> {
        let live = self.live(renderer, &field.api_version, &field.object)?;
        Ok(live.and_then(|leaves| leaves.get(&field.path)).map(|leaf| leaf.text.clone()))
    }

    /// Whether the field should keep what it had. A chart that finds no object to look up cannot mean to replace it.
    pub fn may_keep(&mut self, renderer: &Renderer, field: &Field) -> Result<bool, Problem> {
        Ok(!self.deliberate.contains(&field.id)
            || self.renewing.contains(&(field.object.kind.clone(), field.object.name.clone()))
            || self.live(renderer, &field.api_version, &field.object)?.is_none())
    }

    pub fn homes(&self, field: &Field) -> &[&'a Home] {
        self.homes.get(field.id.as_str()).map_or(&[], Vec::as_slice)
    }

    /// What stood where `holes` are now, which are `depth` times in base64.
    pub fn values_at(
        &mut self,
        renderer: &Renderer,
        field: &Field,
        depth: usize,
        holes: &[Spot],
    ) -> Result<Vec<Option<String>>, Problem> {
        if !self.may_keep(renderer, field)? {
            return Ok(vec![None; holes.len()]);
        }
        let recorded = self.recorded_at(field, holes);
        let is_recorded = recorded.iter().any(Option::is_some);
        let text = match self.live_text(renderer, field)? {
            Some(live) if !(self.prefers_record && is_recorded) => Some(live),
            _ if is_recorded => None,
            _ => self.text_as_seen(field),
        };
        let Some(text) = text.and_then(|text| layers(&text).into_iter().nth(depth)) else {
            return Ok(recorded);
        };
        Ok(owned(align::assign(holes, &align::candidates(holes, &text))))
    }

    /// As [`Self::values_at`], by the last transcript alone.
    pub fn recorded_at(&self, field: &Field, holes: &[Spot]) -> Vec<Option<String>> {
        let spot = |(index, home): (usize, &&Home)| {
            let (part, before, after) = home.printed.clone()?;
            let text = part.of(self.basis.generated.get(&home.key)?)?.into();
            Some(Spot { before, text, after, range: index..index + 1 })
        };
        let candidates: Vec<_> = self.homes(field).iter().enumerate().filter_map(spot).collect();
        owned(align::assign(holes, &candidates))
    }

    /// A value that the chart looked up was not generated, so only the object that it saw has it.
    fn text_as_seen(&self, field: &Field) -> Option<String> {
        let ObjectId { kind, name, namespace, .. } = &field.object;
        let seen = self.basis.seen.iter().find(|seen| {
            let is_there = namespace.as_ref().is_none_or(|it| seen["metadata"]["namespace"] == *it);
            seen["kind"] == *kind && seen["metadata"]["name"] == *name && is_there
        })?;
        leaves(seen).remove(&field.path).map(|leaf| leaf.text)
    }
}

fn owned(texts: Vec<Option<&str>>) -> Vec<Option<String>> {
    texts.into_iter().map(|text| text.map(String::from)).collect()
}
