//! `parrel render`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use parrel_engine::{AnyKind, Facts, Rendered, names};
use parrel_manifest::Object;
use serde_json::Value;

use super::{Files, holds_values, kind_names, kind_of, read_all, subject_of, warn_of_skipping};
use crate::cli::{
    catalog::Catalog,
    output::{self, Format},
    settings::{Review, Settings},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// The form of the result
    #[arg(short, long, value_enum, default_value_t = Format::Yaml, value_name = "FORMAT")]
    output: Format,
}

#[derive(clap::Args)]
pub struct Input {
    #[command(flatten)]
    files: Files,
    /// The namespace of resources that name none
    #[arg(short, long, default_value = "default", value_name = "NAME")]
    namespace: String,
    #[command(flatten)]
    pub settings: Settings,
    /// A file of objects to treat as live; may be repeated
    #[arg(long, value_name = "FILE")]
    facts: Vec<PathBuf>,
    #[command(flatten)]
    review: Review,
}

/// Prints nothing unless every resource renders.
pub fn render(args: &Args, catalog: &Catalog) -> anyhow::Result<()> {
    let objects = args.input.render(catalog)?;
    Ok(output::print(&match args.output {
        Format::Yaml => {
            objects.iter().map(|object| output::value(object, Format::Yaml)).collect::<Vec<_>>().join("---\n")
        }
        Format::Json => output::value(&output::list(&objects), Format::Json),
    })?)
}

impl Input {
    pub fn render(&self, catalog: &Catalog) -> anyhow::Result<Vec<Value>> {
        let kinds = self.review.kinds(catalog, &self.settings)?;
        let (mut resources, mut facts) = (self.files.read()?, read_all(&self.facts)?);
        for resource in resources.iter_mut().filter(|it| it.namespace().is_none()) {
            let is_namespaced = kind_of(&kinds, resource).is_none_or(|kind| kind.api().is_namespaced());
            resource.set_namespace(is_namespaced.then_some(&self.namespace));
        }
        // They would be applied together with the resources that name them.
        facts.extend(resources.extract_if(.., |it| holds_values(it)));
        for other in resources.extract_if(.., |it| kind_of(&kinds, it).is_none()) {
            warn_of_skipping(&other);
        }
        // A child's kind says whether it has a namespace.
        let is_of_parrel = |kind: &&AnyKind| kind.api().group() == "parrel.dev";
        facts.extend(kinds.iter().filter(is_of_parrel).filter_map(|kind| Object::new(kind.crd()).ok()));
        let mut objects = Vec::new();
        for rendered in render_all(&kinds, &resources, facts, self.review.recursive) {
            let rendered = rendered?;
            rendered.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
            objects.extend(rendered.objects.into_iter().map(Object::into_body));
        }
        ensure!(!objects.is_empty(), "there is no resource to render; the kinds are {}", kind_names(&kinds));
        Ok(objects)
    }
}

/// A child may read what any other resource of the tree declares, so the tree is rendered until none finds more.
fn render_all(
    kinds: &[AnyKind],
    roots: &[Object],
    mut facts: Vec<Object>,
    is_recursive: bool,
) -> Vec<anyhow::Result<Rendered>> {
    loop {
        let (mut resources, mut outcomes, mut has_learnt) = (roots.to_vec(), Vec::new(), false);
        while let Some((resource, kind)) =
            resources.get(outcomes.len()).and_then(|it| Some((it, kind_of(kinds, it)?)))
        {
            let own = resource.id().to_string();
            let of_others =
                facts.iter().filter(|it| it.annotation(names::OWNER) != Some(&own)).cloned().collect();
            let outcome = kind.render(resource, &Facts::new(of_others)).with_context(|| subject_of(resource));
            for object in outcome.iter().flat_map(|it| &it.objects).filter(|_| is_recursive) {
                let is_new = |known: &[Object]| known.iter().all(|it| it.id() != object.id());
                if (holds_values(object) || object.kind() == "CustomResourceDefinition") && is_new(&facts) {
                    facts.push(object.clone());
                    has_learnt = true;
                } else if kind_of(kinds, object).is_some() && is_new(&resources) {
                    resources.push(object.clone());
                }
            }
            outcomes.push(outcome);
        }
        if !has_learnt {
            return outcomes;
        }
    }
}
