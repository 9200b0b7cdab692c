//! A mesh as objects, in parts that each wait for the one before.

use parrel_sdk::{
    Context, Occasion, Plan, Problem, Resource,
    charts::{self, Installation, Output, Release},
    manifest::{Object, field_mut},
};
use serde_json::json;

use super::{
    add_crd,
    components::{self, Component},
    mesh::{DEFAULT, Mesh, Plane},
    owner,
    releases::{Releases, with_living_hub},
    spec::Spec,
    usage::Usage,
};

struct Renderer<'a, 'c> {
    mesh: &'a Mesh,
    owner: String,
    releases: &'a Releases,
    context: &'a mut Context<'c>,
}

/// CRDs; control planes; what points at the active one; the CNI agent; ztunnel; gateways.
pub fn plan(
    mesh: &Mesh,
    resource: &Resource<Spec>,
    releases: &Releases,
    usage: &Usage,
    context: &mut Context,
) -> Result<Plan, Problem> {
    let (mut renderer, active) = (Renderer { mesh, owner: owner(resource), releases, context }, &mesh.active);
    let mut plan = Plan::new();
    let is_crd = |object: &mut Object| object.kind() == "CustomResourceDefinition";

    let mut base = renderer.base(active)?;
    let mut crds: Vec<_> = base.objects.extract_if(.., is_crd).collect();
    // An older schema would drop what was stored for a newer control plane.
    let planes = mesh.planes().chain(mesh.abandoned.iter().map(|abandoned| &abandoned.plane));
    if let Some(newest) =
        planes.filter(|plane| plane.version > active.version).max_by_key(|plane| &plane.version)
    {
        crds = renderer.base(newest)?.objects.extract_if(.., is_crd).collect();
    }
    for crd in crds {
        add_crd(&mut plan, crd);
    }
    plan.then();

    let mut tag = Vec::new();
    for plane in mesh.planes() {
        let mut istiod = renderer.istiod(plane)?;
        tag.extend(istiod.objects.extract_if(.., |object| object.label("istio.io/tag").is_some()));
        if plane.revision == DEFAULT && active.revision != DEFAULT {
            // It takes the same Pods as the default tag.
            istiod.objects.retain(|object| object.kind() != "MutatingWebhookConfiguration");
        }
        istiod.add_to(&mut plan);
    }
    plan.then();
    plan.extend(tag);
    base.add_to(&mut plan);

    for agent in components::node_agents(&active.spec) {
        plan.then();
        if let Some(mut agent) = agent {
            if agent.chart == "ztunnel" && active.revision != DEFAULT {
                agent.values["revision"] = active.revision.as_str().into();
            }
            renderer.add(&mut plan, agent, active)?;
        }
    }
    plan.then();
    let proxy_image = components::proxy_image(&active.spec);
    for mut gateway in components::gateways(&active.spec) {
        if let Some(label) = usage.label_against_injection(&gateway.namespace, mesh) {
            let Component { release, namespace, .. } = gateway;
            let message = format!(
                "the gateway {release} gets its image by injection, which the label {label} of the namespace {namespace} \
                 prevents; remove that label, or give the gateway another namespace"
            );
            return Err(Problem::new("InjectionDisabled", message).retry_slowly());
        }
        // The image is `auto` until a Pod is injected. A new version rolls them by the chart's own labels.
        if proxy_image != mesh.first_proxy_image {
            *field_mut(&mut gateway.values, &["podAnnotations", "parrel.dev/proxy"]) =
                proxy_image.as_str().into();
        }
        renderer.add(&mut plan, gateway, active)?;
    }
    Ok(plan)
}

impl Renderer<'_, '_> {
    fn base(&mut self, plane: &Plane) -> Result<Output, Problem> {
        let mut base = components::base(&plane.spec);
        base.values["defaultRevision"] = plane.revision.as_str().into();
        self.render(base, plane)
    }

    fn istiod(&mut self, plane: &Plane) -> Result<Output, Problem> {
        let mut istiod = components::istiod(&plane.spec);
        let is_named = plane.revision != DEFAULT;
        if is_named {
            istiod.release = format!("istiod-{}", plane.revision);
            istiod.values["revision"] = plane.revision.as_str().into();
        }
        // The tag is rendered apart, since the values are also in ConfigMaps, which should not change when it moves.
        let tagged = (is_named && plane.revision == self.mesh.active.revision).then(|| {
            let mut values = istiod.values.clone();
            values["revisionTags"] = json!([DEFAULT]);
            Component {
                values,
                chart: istiod.chart,
                release: istiod.release.clone(),
                namespace: istiod.namespace.clone(),
            }
        });
        let mut output = self.render(istiod, plane)?;
        if let Some(tagged) = tagged {
            let objects = self.render(tagged, plane)?.objects.into_iter();
            output.objects.extend(objects.filter(|object| object.label("istio.io/tag").is_some()));
        }
        Ok(output)
    }

    fn add(&mut self, plan: &mut Plan, component: Component, plane: &Plane) -> Result<(), Problem> {
        if component.namespace != plane.spec.namespace() {
            plan.add_json(
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": component.namespace}}),
            )?;
        }
        self.render(component, plane).map(|output| output.add_to(plan))
    }

    fn render(&mut self, component: Component, plane: &Plane) -> Result<Output, Problem> {
        let found = self
            .mesh
            .found
            .as_ref()
            .filter(|it| component.chart != "istiod" || it.revision == plane.revision);
        let release =
            found.and_then(|found| found.releases.get(component.chart)).unwrap_or(&component.release);
        let chart = self.releases.chart(component.chart, &plane.version)?;
        let installation = Installation {
            owner: self.owner.clone(),
            release: Release::new(release, &component.namespace),
            // On an upgrade the charts leave out `failurePolicy: Ignore`, which a new revision needs too.
            occasion: Occasion::default(),
            values: with_living_hub(&chart, component.values),
            secrets: serde_json::Value::Null,
        };
        charts::render(&chart, &installation, self.context)
    }
}
