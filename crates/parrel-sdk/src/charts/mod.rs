//! Helm charts as a part of plans.

mod cache;
mod certificates;
mod hooks;
mod host;
mod inherit;
mod redaction;

pub use cache::Charts;
use host::{Generation, Host};
pub(crate) use inherit::render_inheriting;
use parrel_engine::{Context, Occasion, Plan, Problem, names};
use parrel_helm::{Chart, Release, Rendered, Values};
use parrel_kustomize::Overlay;
use parrel_manifest::{Object, items, read_objects};
use serde_json::Value;

/// One release of a chart.
pub struct Installation {
    /// As the `parrel.dev/owner` annotation names the resource.
    pub owner: String,
    /// Its name and namespace.
    pub release: Release,
    /// From [`Context::occasion`].
    pub occasion: Occasion,
    /// Over the chart's own.
    pub values: Value,
    /// Those of the values that came from Secrets.
    pub secrets: Value,
}

/// What a chart gave. Objects that named no namespace are in the release's.
pub struct Output {
    /// Without its hooks.
    pub objects: Vec<Object>,
    hooks: Vec<hooks::Hook>,
    warnings: Vec<String>,
    /// What it took from Secrets.
    pub(crate) secrets: Vec<String>,
}

fn invalid(message: &str) -> Problem {
    Problem::new("InvalidChart", message)
}

/// With the cluster's facts, and the values that were generated before. Also returns what gave them.
fn run<'h, 'c>(
    chart: &Chart,
    installation: &Installation,
    generation: Generation<'h>,
    context: &'h mut Context<'c>,
) -> Result<(Rendered, Host<'h, 'c>), Problem> {
    let Installation { owner, release, occasion, values, secrets } = installation;
    let mut release = release.clone();
    (release.revision, release.is_upgrade) = (occasion.revision.into(), occasion.is_upgrade);
    let mut host = Host::new(context, owner.clone(), occasion.revision, generation);
    host.redaction.hide_credentials(values);
    host.redaction.hide(secrets);
    match chart.render(&release, &Values::from_json(values.clone()), &mut host) {
        Ok(rendered) => Ok((rendered, host)),
        Err(error) => {
            Err(host.take_problem().unwrap_or_else(|| invalid(&host.redaction.apply(&error.to_string()))))
        }
    }
}

/// For a kustomization, which takes the chart's output as text. Also returns what it took from Secrets.
pub(crate) fn render_text(
    chart: &Chart,
    installation: &Installation,
    context: &mut Context,
) -> Result<(Rendered, Vec<String>), Problem> {
    // Text cannot be pinned, but the values that were solved are recalled.
    inherit::once(
        &format!("{} of {}", inherit::PINS, installation.release.name),
        chart,
        installation,
        context,
    )?;
    let (rendered, host) = run(chart, installation, Generation::Recorded, context)?;
    let secrets = host.secrets_in(&rendered);
    Ok((rendered, secrets))
}

/// Renders with the cluster's facts. What the chart generates is remembered, and given to it again.
pub fn render(chart: &Chart, installation: &Installation, context: &mut Context) -> Result<Output, Problem> {
    render_as(chart, installation, Generation::Recorded, context).map(|(output, _)| output)
}

/// Also returns the keys of the values that it generated or recalled.
fn render_as(
    chart: &Chart,
    installation: &Installation,
    generation: Generation,
    context: &mut Context,
) -> Result<(Output, Vec<String>), Problem> {
    let ((rendered, host), release) = (run(chart, installation, generation, context)?, &installation.release);
    let mut output =
        Output { secrets: host.secrets_in(&rendered), ..Output::of_objects(Vec::new(), Vec::new()) };
    for manifest in rendered.crds.iter().chain(&rendered.crd_hooks) {
        output.objects.extend(read_objects(&manifest.path, manifest.text.as_bytes())?);
    }
    for manifest in &rendered.manifests {
        // Helm adds a newline, which a block of text at the end takes as its own.
        output.objects.extend(read_objects(&manifest.path, format!("{}\n", manifest.text).as_bytes())?);
    }
    output.add_hooks(&rendered.hooks)?;
    let has_volumes = output.objects.iter().any(claims_a_volume);
    for object in output.with_hooks_mut() {
        if object.namespace().is_none() {
            object.set_namespace(Some(&release.namespace));
        }
        // Volumes outlive an uninstall, so what opens them must too.
        if has_volumes && object.is("", "Secret") && host.holds_a_password(object.body()) {
            object.set_annotation(names::KEEP, "true");
        }
    }
    Ok((output, host.generated))
}

impl Output {
    pub(crate) fn of_objects(objects: Vec<Object>, warnings: Vec<String>) -> Self {
        Self { objects, hooks: Vec::new(), warnings, secrets: Vec::new() }
    }

    fn with_hooks(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().chain(self.hooks.iter().map(|hook| &hook.object))
    }

    fn with_hooks_mut(&mut self) -> impl Iterator<Item = &mut Object> {
        self.objects.iter_mut().chain(self.hooks.iter_mut().map(|hook| &mut hook.object))
    }

    /// Hooks are edited too.
    pub fn edit(&mut self, overlay: &Overlay) -> Result<(), parrel_kustomize::Error> {
        let (count, hooks) = (self.objects.len(), std::mem::take(&mut self.hooks));
        let mut all: Vec<_> =
            self.objects.drain(..).chain(hooks.iter().map(|it| it.object.clone())).map(Some).collect();
        self.warnings.extend(overlay.apply(&mut all)?);
        let edited = all.split_off(count).into_iter().zip(hooks);
        self.hooks =
            edited.filter_map(|(object, hook)| Some(hooks::Hook { object: object?, ..hook })).collect();
        self.objects = all.into_iter().flatten().collect();
        Ok(())
    }

    /// Adds its objects, hooks and warnings.
    pub fn add_to(self, plan: &mut Plan) {
        plan.conceal(&self.secrets.into());
        plan.extend(self.objects);
        for hook in self.hooks {
            plan.add_hook(hook.object, &hook.moments, &hook.deletion);
        }
        for warning in self.warnings {
            plan.warn(warning);
        }
    }
}

fn claims_a_volume(object: &Object) -> bool {
    object.is("", "PersistentVolumeClaim")
        || !items(&object.body()["spec"]["volumeClaimTemplates"]).is_empty()
}
