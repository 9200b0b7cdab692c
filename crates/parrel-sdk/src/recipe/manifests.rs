//! Manifests as an add-on's package, with any kustomizations among them.

use parrel_engine::{Context, Problem};
use parrel_kustomize::{Amendment, Overlay};
use parrel_manifest::{Object, read_objects};
use parrel_source::File;

use super::{
    Job,
    directory::{self, HOW_TO_IGNORE},
    downloads::Downloads,
    finishing::Finishing,
    kustomization::{self, Kustomization},
    overlay,
    package::Found,
    tree::{self, Tree},
};
use crate::{charts::Output, given};

impl Job<'_> {
    pub(super) fn render_manifests(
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
