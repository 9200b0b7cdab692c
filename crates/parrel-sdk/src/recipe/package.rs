//! From an add-on's source to its objects.

use std::sync::Arc;

use parrel_engine::{Cause, Context, Plan, Problem};
use parrel_helm::{Chart, Release};
use parrel_kustomize::{FILE_NAMES, Overlay};
use parrel_manifest::{Object, read_objects};
use parrel_source::Fetched;

use super::{
    Job, SOURCE_REVISION, dependencies,
    downloads::Downloads,
    kustomization, overlay,
    tree::{self, Tree},
    values,
};
use crate::{
    charts::{self, Installation, Output},
    given,
};

/// Where a source has the package.
struct Found<'a> {
    tree: Tree<'a>,
    /// The one that names `path`.
    field: &'static str,
    path: String,
    revision: Option<String>,
}

impl Found<'_> {
    fn is_chart(&self) -> Result<bool, Problem> {
        Ok(self.tree.has_file(&self.path, "Chart.yaml")? || self.tree.is_archive(&self.path)?)
    }

    fn is_kustomization(&self) -> Result<bool, Problem> {
        FILE_NAMES.iter().try_fold(false, |is_one, name| Ok(is_one || self.tree.has_file(&self.path, name)?))
    }
}

impl Job<'_> {
    /// Adds all that the recipe stands for.
    pub fn add_to(&self, plan: &mut Plan, context: &mut Context) -> Result<(), Problem> {
        if let Some(namespace) = given(self.spec.namespace.as_ref()) {
            plan.set_namespace(namespace);
        }
        if self.spec.convert_removed_apis {
            plan.convert_removed_apis();
        }
        let (overlay, mut downloads) =
            (overlay::of(self.spec, self.namespace)?, Downloads::new(self, context)?);
        let found = self.locate(&mut downloads, context)?;
        found.revision.iter().for_each(|revision| plan.note(SOURCE_REVISION, revision.as_str()));
        self.render(&found, &overlay, &mut downloads, plan, context)?.add_to(plan);
        if found.is_chart()? {
            plan.allow_empty();
        }
        downloads.warnings.into_iter().for_each(|warning| plan.warn(warning));
        Ok(())
    }

    /// The chart that its source holds, with its dependencies.
    pub fn chart(&self, context: &mut Context) -> Result<Arc<Chart>, Problem> {
        let mut downloads = Downloads::new(self, context)?;
        let found = self.locate(&mut downloads, context)?;
        if !found.is_chart()? {
            return Err(Problem::of(Cause::SourceMissing, "spec.source: there is no chart").retry_slowly());
        }
        self.parse_chart(&found, &mut downloads, context)
    }

    fn parse_chart(
        &self,
        found: &Found,
        downloads: &mut Downloads,
        context: &mut Context,
    ) -> Result<Arc<Chart>, Problem> {
        let files = dependencies::with_dependencies(
            &found.path,
            |path| found.tree.files(found.field, path),
            |subject, location| Ok(Fetched::clone(&downloads.further(subject, location, context)?.fetched)),
        )?;
        self.sources.charts.parse(if found.path.is_empty() { "the chart" } else { &found.path }, files)
    }

    fn locate(&self, downloads: &mut Downloads, context: &mut Context) -> Result<Found<'_>, Problem> {
        let (source, mut revision) = (&self.spec.source, None);
        let (tree, field, path) = if let Some(text) = &source.inline {
            (Tree::Text(text), "spec.source.inline", String::new())
        } else if let Some(path) = &source.path {
            (Tree::Disk(&self.sources.packages), "spec.source.path", path.clone())
        } else {
            let copy = downloads.source(context)?;
            revision = Some(copy.fetched.revision.clone());
            let (field, path) = match &source.git {
                Some(git) => ("spec.source.git.path", &git.path),
                None => ("spec.source.subPath", &source.sub_path),
            };
            let path = match (copy.fetched.content.name_of_plain_file(), given(path.as_ref())) {
                (Some(name), _) => name.into(),
                (None, Some(path)) => tree::join("", path)
                    .ok_or_else(|| Problem::invalid(field, "it leads out of the source"))?,
                (None, None) if source.git.is_none() => tree::only_directory(&copy)?,
                (None, None) => String::new(),
            };
            (Tree::Fetched(copy), field, path)
        };
        Ok(Found { tree, field, path, revision })
    }

    fn render(
        &self,
        found: &Found,
        overlay: &Overlay,
        downloads: &mut Downloads,
        plan: &mut Plan,
        context: &mut Context,
    ) -> Result<Output, Problem> {
        let (spec, Found { tree, field, path, .. }, is_chart) = (self.spec, found, found.is_chart()?);
        let has_values = spec.values.is_some() || !spec.values_from.is_empty() || !spec.unset.is_empty();
        if !is_chart && (has_values || spec.release_name.is_some()) {
            plan.warn(
                "spec.values, valuesFrom, unset and releaseName have no effect, since the source is no chart",
            );
        }
        let edit = |output: &mut Output| output.edit(overlay).map_err(|error| overlay::problem(&error));
        if is_chart {
            let chart = self.parse_chart(found, downloads, context)?;
            plan.set_version(chart.version());
            let release =
                Release::new(given(spec.release_name.as_ref()).unwrap_or(self.name), self.namespace);
            release.check_name().map_err(|error| Problem::invalid("spec.releaseName", error))?;
            let (values, secrets) = values::values(self, context)?;
            plan.conceal(&secrets);
            let installation = Installation {
                owner: self.owner.clone(),
                release,
                occasion: context.occasion(),
                values,
                secrets,
            };
            charts::render_whole(&chart, &installation, &edit, context)
        } else if found.is_kustomization()? {
            kustomization::build(self, tree, field, path, overlay, downloads, context)
        } else {
            let mut output = Output::default();
            for file in tree.manifests(field, path)? {
                let mut objects = read_objects(&file.name, &file.bytes)?;
                objects.iter_mut().for_each(Object::fold);
                output.objects.extend(objects);
            }
            edit(&mut output).map(|()| output)
        }
    }
}
