//! Which control planes there should be, and which of them serves. Each step follows from the last healthy one.

use parrel_sdk::{Context, Plan, Problem, Resource, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    components::{node_agents, pinned_tag, proxy_image},
    releases::Releases,
    restarts::{Progress, Restarts},
    spec::Spec,
    takeover::Found,
    usage::Usage,
};
use crate::versions::{Known, NOT_ELIGIBLE, Position, Version, list};

pub const NOTE: &str = "mesh";
/// Istio's name for the revision that has none, and for the tag that plain injection follows.
pub const DEFAULT: &str = "default";

/// It is stored in the record, so a field may be added with a default and none may change its meaning.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mesh {
    /// It has the default tag. The node agents and gateways follow its version and its spec.
    pub active: Plane,
    /// Those that are coming, or still in use.
    pub others: Vec<Plane>,
    /// The revision that had the tag before.
    previous: Option<String>,
    restarts: Restarts,
    pub abandoned: Option<Abandoned>,
    pub found: Option<Found>,
    /// Gateways are rolled when the proxy's image departs from this.
    pub first_proxy_image: String,
}

/// One istiod. It keeps the spec that it was made with for as long as another is the goal.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Plane {
    pub revision: String,
    pub version: Version,
    pub spec: Spec,
}

/// A canary that workloads failed on. It is not tried again until the resource changes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Abandoned {
    pub plane: Plane,
    back_to: String,
    reconcile: Option<String>,
    cause: String,
}

pub struct Step {
    pub mesh: Mesh,
    is_last: bool,
    hold: Option<Problem>,
    warning: Option<String>,
}

impl Step {
    pub fn add_to(self, plan: &mut Plan) {
        plan.set_version(&self.mesh.active.version.to_string());
        plan.note(NOTE, json!(self.mesh));
        self.mesh.restarts.add_to(plan);
        if !self.is_last {
            plan.mark_step();
        }
        self.warning.into_iter().for_each(|warning| plan.warn(warning));
        self.hold.into_iter().for_each(|hold| plan.hold(hold));
    }
}

/// A revision's name must be a DNS label.
fn revision_for(version: &Version) -> String {
    version.to_string().replace(['.', '+'], "-").to_lowercase()
}

pub fn next(
    resource: &Resource<Spec>,
    releases: &Releases,
    usage: &Usage,
    context: &mut Context,
) -> Result<Step, Problem> {
    let spec = &resource.spec;
    let read = |note: Option<&Value>| note.and_then(|note| Mesh::deserialize(note).ok());
    let (healthy, current) = (read(context.noted_when_healthy(NOTE)), read(context.noted(NOTE)));
    let Some(healthy) = healthy else {
        let found = current
            .map_or_else(|| Found::on_cluster(spec.namespace(), context), |current| Ok(current.found))?;
        return first(resource, found, releases, context);
    };
    let current = current.unwrap_or_else(|| healthy.clone());
    let mut mesh =
        Mesh { restarts: current.restarts.clone(), abandoned: current.abandoned.clone(), ..healthy.clone() };
    // An unfinished step may have brought a plane into use.
    mesh.others.extend(current.planes().filter(|plane| healthy.plane(&plane.revision).is_none()).cloned());
    let reconcile = resource.annotations.get(names::RECONCILE).cloned();
    mesh.abandoned.take_if(|abandoned| (&abandoned.plane.spec, &abandoned.reconcile) != (spec, &reconcile));

    let mut hold = None;
    // While the tag moves, it cannot be told where a restart would lead.
    let is_same_goal =
        mesh.active.spec.version == spec.version && current.active.revision == mesh.active.revision;
    if mesh.abandoned.is_none() && is_same_goal && spec.is_canary() && spec.restart_workloads == Some(true) {
        mesh.active.spec = spec.clone();
        match (mesh.restart(usage, context)?, mesh.previous.clone()) {
            (Progress::Done, _) => {}
            (Progress::Failed(cause), Some(back_to)) => {
                mesh.abandoned = Some(Abandoned { plane: mesh.active.clone(), back_to, reconcile, cause });
            }
            (Progress::Failed(cause), None) => hold = Some(Problem::new("RestartFailed", cause)),
            (Progress::Waiting(message), _) => hold = Some(Problem::new("Restarting", message).retry_soon()),
        }
    } else if mesh.abandoned.is_none() {
        mesh.restarts = Restarts::default();
    }
    let (mut candidate, mut warning) = (None, None);
    let is_last = if let Some(abandoned) = mesh.abandoned.clone() {
        hold = Some(mesh.go_back(&abandoned, usage, context)?);
        mesh.active.revision == healthy.active.revision
    } else if hold.is_none() {
        let attempted = Some(current.active.version).filter(|_| !spec.is_canary());
        let position = Position { reached: Some(mesh.active.version.clone()), attempted, found: None };
        let mut known = releases.known(position.needs_releases(spec.asked_version()), resource, context)?;
        // A canary that has begun goes on though the source cannot be listed.
        known.versions.extend(mesh.others.iter().filter(|it| it.spec == *spec).map(|it| it.version.clone()));
        let way = way(&position, spec, &mesh.active.spec, releases, &known)?;
        warning = known.warning;
        candidate = mesh.advance(&way[0], spec, &healthy);
        way.len() == 1 && candidate.is_none() && mesh.active.revision == healthy.active.revision
    } else {
        true
    };
    let way_back =
        mesh.previous.clone().filter(|_| mesh.restarts.are_under_way() && mesh.abandoned.is_none());
    let needed = [Some(healthy.active.revision), candidate, way_back];
    mesh.others.retain(|plane| {
        needed.contains(&Some(plane.revision.clone())) || !usage.of(&plane.revision).is_empty()
    });
    mesh.previous.take_if(|previous| mesh.others.iter().all(|plane| plane.revision != *previous));
    Ok(Step { mesh, is_last, hold, warning })
}

/// What was found is taken over as it is, and only then upgraded.
fn first(
    resource: &Resource<Spec>,
    found: Option<Found>,
    releases: &Releases,
    context: &mut Context,
) -> Result<Step, Problem> {
    let spec = &resource.spec;
    let position =
        Position { found: found.as_ref().map(|found| found.version.clone()), ..Position::default() };
    let known = releases.known(position.needs_releases(spec.asked_version()), resource, context)?;
    let target = position.target(spec.asked_version(), &known)?;
    let (revision, version) = match &found {
        Some(found) if found.version.minor == target.minor && !spec.is_canary() => {
            (found.revision.clone(), target.clone())
        }
        Some(found) => {
            way(
                &Position { reached: Some(found.version.clone()), ..position },
                spec,
                spec,
                releases,
                &known,
            )?;
            (found.revision.clone(), found.version.clone())
        }
        None if spec.is_canary() => (revision_for(&target), target.clone()),
        None => (DEFAULT.into(), target.clone()),
    };
    let is_last = version == target;
    let mesh = Mesh {
        active: Plane { revision, version, spec: spec.clone() },
        others: Vec::new(),
        previous: None,
        restarts: Restarts::default(),
        abandoned: None,
        found,
        first_proxy_image: proxy_image(spec),
    };
    Ok(Step { mesh, is_last, hold: None, warning: known.warning })
}

/// The versions still to install. Each has been loaded, so that a walk that cannot end does not begin.
fn way(
    position: &Position,
    spec: &Spec,
    running: &Spec,
    releases: &Releases,
    known: &Known,
) -> Result<Vec<Version>, Problem> {
    let mut way = position.way(position.target(spec.asked_version(), known)?, known)?;
    // Control planes may be two minors apart, but a node agent only one from either.
    if spec.is_canary() && [spec, running].iter().all(|spec| node_agents(spec).iter().all(Option::is_none)) {
        way = way.chunks(2).filter_map(<[_]>::last).cloned().collect();
    }
    let on_the_way = |cause: &str| format!("the way is {}, and {cause}", list(&way, ", then "));
    if let Some(field) = pinned_tag(spec).filter(|_| way.len() > 1) {
        let cause =
            format!("{field} names the images of one version; leave it out, or take the steps yourself");
        return Err(Problem::new(NOT_ELIGIBLE, on_the_way(&cause)));
    }
    let agents = node_agents(spec).into_iter().flatten().map(|agent| agent.chart);
    let gateway = spec.gateways().first().map(|_| "gateway");
    for chart in ["base", "istiod"].into_iter().chain(agents).chain(gateway).filter(|_| way.len() > 1) {
        way.iter().try_for_each(|version| {
            releases.chart(chart, version).map(drop).map_err(|it| it.reworded(on_the_way))
        })?;
    }
    Ok(way)
}

impl Mesh {
    pub fn planes(&self) -> impl Iterator<Item = &Plane> {
        [&self.active].into_iter().chain(&self.others)
    }

    fn plane(&self, revision: &str) -> Option<&Plane> {
        self.planes().find(|plane| plane.revision == revision)
    }

    fn restart(&mut self, usage: &Usage, context: &mut Context) -> Result<Progress, Problem> {
        let stale = usage.restartable(&self.others, &self.active);
        self.restarts.advance(&stale, &self.active, self.abandoned.is_none(), context)
    }

    fn move_tag(&mut self, revision: &str) {
        if let Some(plane) = self.others.iter_mut().find(|plane| plane.revision == revision) {
            std::mem::swap(plane, &mut self.active);
            self.previous = Some(plane.revision.clone());
        }
    }

    /// Takes one step toward `version`. Returns the revision that is being installed beside the active one.
    fn advance(&mut self, version: &Version, spec: &Spec, healthy: &Self) -> Option<String> {
        let existing = self.others.iter().find(|plane| plane.version == *version);
        let revision = existing.map_or_else(|| revision_for(version), |plane| plane.revision.clone());
        if !spec.is_canary() || *version == self.active.version || revision == self.active.revision {
            (self.active.version, self.active.spec) = (version.clone(), spec.clone());
            return None;
        }
        let wanted = Plane { revision: revision.clone(), version: version.clone(), spec: spec.clone() };
        if healthy.others.contains(&wanted) {
            self.move_tag(&revision);
            self.restarts = Restarts::default();
            return None;
        }
        self.others.retain(|plane| plane.revision != revision);
        self.others.push(wanted);
        Some(revision)
    }

    /// Moves the tag back, and once that is healthy, the workloads.
    fn go_back(
        &mut self,
        abandoned: &Abandoned,
        usage: &Usage,
        context: &mut Context,
    ) -> Result<Problem, Problem> {
        let Abandoned { plane, back_to, cause, .. } = abandoned;
        let failure = format!("a workload failed on revision {}: {cause}", plane.revision);
        let is_back = if self.active.revision == *back_to {
            self.restart(usage, context)? == Progress::Done
        } else {
            self.move_tag(back_to);
            self.restarts.turn_back();
            false
        };
        Ok(if is_back {
            Problem::new("CanaryFailed", format!("went back to revision {back_to}; {failure}"))
        } else {
            Problem::new("RollingBack", format!("going back to revision {back_to}; {failure}")).retry_soon()
        })
    }
}
