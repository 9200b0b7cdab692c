//! From an add-on's source to its objects.

use std::sync::Arc;

use parrel_engine::{Cause, Context, Plan, Problem};
use parrel_helm::{Chart, Release};
use parrel_kustomize::{Amendment, FILE_NAMES, Overlay};
use parrel_manifest::{Object, read_objects};
use parrel_source::{Fetched, File};

use super::{
    Job, dependencies,
    directory::{self, HOW_TO_IGNORE},
    downloads::Downloads,
    finishing::Finishing,
    kustomization::{self, Kustomization},
    overlay,
    tree::{self, Tree},
    values,
};
use crate::{
    charts::{self, Installation, Output},
    given,
};

/// The notes with a chart's release name, and with whether that is a predecessor's.
const RELEASE: &str = "releaseName";
const IS_INHERITED: &str = "isReleaseNameInherited";

/// Where a source has the package.
struct Found<'a> {
    tree: Tree<'a>,
    /// The one that names `path`.
    field: &'static str,
    path: String,
}

impl Found<'_> {
    fn is_chart(&self) -> Result<bool, Problem> {
        Ok(self.tree.has_file(&self.path, "Chart.yaml")? || self.tree.is_archive(&self.path)?)
    }

    fn is_kustomization(&self) -> Result<bool, Problem> {
        FILE_NAMES.iter().try_fold(false, |is_one, name| Ok(is_one || self.tree.has_file(&self.path, name)?))
    }

    /// One of `valuesFiles`.
    fn values_file(&self, index: usize, path: &str) -> Result<Vec<File>, Problem> {
        let field = format!("spec.valuesFiles[{index}]");
        for whole in ["", &self.path].into_iter().filter_map(|base| tree::join(base, path)) {
            if !whole.is_empty() && self.tree.has_file("", &whole)? {
                return self.tree.read(&field, &[whole]);
            }
        }
        Err(Problem::of(Cause::SourceMissing, format!("{field}: the source has no file {path:?}"))
            .retry_slowly())
    }
}

impl Job<'_> {
    /// Adds all that the recipe stands for.
    pub fn add_to(&self, plan: &mut Plan, context: &mut Context) -> Result<(), Problem> {
        let target = given(self.spec.target_namespace.as_ref()).filter(|_| !self.is_tenants);
        if let Some(namespace) = target.or(given(self.spec.namespace.as_ref())) {
            plan.set_namespace(namespace);
        }
        if self.spec.convert_removed_apis {
            plan.convert_removed_apis();
        }
        let (overlay, mut downloads) =
            (overlay::of(self.spec, self.target_namespace())?, Downloads::new(self, context)?);
        let found = self.locate(&mut downloads, context)?;
        let finishing = Finishing::of(self, context)?;
        let output = if found.is_chart()? {
            plan.allow_empty();
            self.render_chart(&found, &overlay, &finishing, &mut downloads, plan, context)
        } else {
            self.warn_of_values(plan);
            self.render_manifests(&found, &overlay, &finishing, &mut downloads, context)
        };
        output.map_err(|problem| finishing.redact(problem))?.add_to(plan);
        plan.conceal(&finishing.secrets());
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
        let source = &self.spec.source;
        let (tree, field, path) = if let Some(text) = &source.inline {
            (Tree::Text(text), "spec.source.inline", String::new())
        } else if let Some(path) = &source.path {
            (Tree::Disk(&self.sources.packages), "spec.source.path", path.clone())
        } else {
            let copy = downloads.source(context)?;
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
        Ok(Found { tree, field, path })
    }

    fn warn_of_values(&self, plan: &mut Plan) {
        let spec = self.spec;
        let has_values =
            spec.values.is_some() || !spec.values_from.is_empty() || !spec.values_files.is_empty();
        if has_values || !spec.unset.is_empty() || spec.release_name.is_some() {
            plan.warn("spec.values, valuesFiles, valuesFrom, unset and releaseName have no effect, since the source is no chart");
        }
    }

    /// A chart names its objects after its release, so a renamed add-on goes on with the name that the release had.
    fn release(&self, plan: &mut Plan, context: &Context) -> Result<Release, Problem> {
        let is_inherited = context.predecessor().is_some() || context.noted(IS_INHERITED).is_some();
        let former = context
            .noted(RELEASE)
            .and_then(|it| it.as_str())
            .or(context.predecessor().map(|it| it.name.as_str()));
        let name = match (
            given(self.spec.release_name.as_ref()),
            former.filter(|it| is_inherited && *it != self.name),
        ) {
            (Some(name), _) => name,
            (None, Some(name)) => {
                plan.note(IS_INHERITED, true);
                plan.warn(format!(
                    "the release keeps the name {name}, which it had before this add-on was renamed; set spec.releaseName \
                     to that, so that a new cluster gets the same objects"
                ));
                name
            }
            (None, None) => self.name,
        };
        plan.note(RELEASE, name);
        let release = Release::new(name, self.target_namespace());
        release.check_name().map_err(|error| Problem::invalid("spec.releaseName", error)).map(|()| release)
    }

    fn render_chart(
        &self,
        found: &Found,
        overlay: &Overlay,
        finishing: &Finishing,
        downloads: &mut Downloads,
        plan: &mut Plan,
        context: &mut Context,
    ) -> Result<Output, Problem> {
        if !self.spec.components.is_empty() {
            return Err(Problem::invalid("spec.components", "they are not for a chart; use patches"));
        }
        let chart = self.parse_chart(found, downloads, context)?;
        plan.set_version(chart.version());
        plan.set_lineage(&[chart.name(), self.target_namespace()]);
        let release = self.release(plan, context)?;
        let files =
            self.spec.values_files.iter().enumerate().map(|(index, path)| found.values_file(index, path));
        let (values, secrets) =
            values::values(self, files.collect::<Result<Vec<_>, _>>()?.concat(), finishing, context)?;
        plan.conceal(&secrets);
        let installation = Installation {
            owner: self.owner.clone(),
            release,
            occasion: context.occasion(),
            values,
            secrets,
        };
        let edit = |output: &mut Output| {
            output.edit(overlay).map_err(|error| overlay::problem(&error))?;
            output.edit_each(|object| finishing.finish(object, true))
        };
        charts::render_whole(&chart, &installation, &edit, context)
    }

    fn render_manifests(
        &self,
        found: &Found,
        overlay: &Overlay,
        finishing: &Finishing,
        downloads: &mut Downloads,
        context: &mut Context,
    ) -> Result<Output, Problem> {
        let (Found { tree, field, path }, mut amendment) = (found, Amendment::default());
        amendment.components.clone_from(&self.spec.components);
        amendment.namespace = given(self.spec.target_namespace.as_ref()).map(Into::into);
        let (mut package, mut directory) = tree.package(field, path)?;
        if !found.is_kustomization()? {
            let listing = directory::list(tree, field, path, self.spec.source.ignore.as_deref())?;
            let files =
                tree.read(field, listing.as_ref().map_or(std::slice::from_ref(path), |it| &it.manifests))?;
            let base = tree::join("", &directory.to_string_lossy()).unwrap_or_default();
            let mut output =
                read_manifests(files.clone(), listing.as_ref().map(|_| (tree, base.as_str())), finishing)?;
            let has_more = listing.as_ref().is_some_and(|it| !it.kustomizations.is_empty());
            if !has_more && amendment.components.is_empty() && amendment.namespace.is_none() {
                output.edit(overlay).map_err(|error| overlay::problem(&error))?;
                return output.edit_each(|object| finishing.finish(object, false)).map(|()| output);
            }
            amendment.resources = Some(if let Some(listing) = listing {
                let all = listing.manifests.iter().chain(&listing.kustomizations);
                all.filter_map(|it| tree::below(it, &base)).map(Into::into).collect()
            } else {
                let only = files.into_iter().map(|file| ("manifests.yaml".into(), file.bytes));
                (package, directory) = (parrel_kustomize::Package::of_files(only), "".into());
                vec!["manifests.yaml".into()]
            });
        }
        kustomization::build(
            self,
            Kustomization { package, directory, amendment, overlay },
            finishing,
            downloads,
            context,
        )
    }
}

/// `directory` is the one that the files were found in, unless the recipe names the file itself.
fn read_manifests(
    files: Vec<File>,
    directory: Option<(&Tree, &str)>,
    finishing: &Finishing,
) -> Result<Output, Problem> {
    let mut output = Output::default();
    for file in files {
        let name = match directory {
            Some((Tree::Fetched(_), base)) => tree::below(&file.name, base).unwrap_or(&file.name),
            _ => &file.name,
        };
        let bytes = finishing.open(name, file.bytes)?;
        let advise = |problem: Problem| match directory {
            Some(_) => {
                problem.reworded(|cause| format!("{cause}; if the file is no manifest, {HOW_TO_IGNORE}"))
            }
            None => problem,
        };
        let mut objects = read_objects(name, &bytes).map_err(|error| advise(error.into()))?;
        objects.iter_mut().for_each(Object::fold);
        output.objects.extend(objects);
    }
    Ok(output)
}
