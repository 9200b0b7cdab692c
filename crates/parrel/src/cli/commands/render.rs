//! `parrel render`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use parrel_engine::{AnyKind, Facts};
use parrel_manifest::Object;
use serde_json::Value;

use super::{Files, kind_names, kind_of, read_all, subject_of};
use crate::cli::{
    catalog::Catalog,
    output::{self, Format},
    settings::Settings,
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
}

/// Prints nothing unless every resource renders.
pub fn render(args: &Args, catalog: &Catalog) -> anyhow::Result<()> {
    let objects = args.input.render(&catalog.kinds(&args.input.settings)?)?;
    Ok(output::print(&match args.output {
        Format::Yaml => {
            objects.iter().map(|object| output::value(object, Format::Yaml)).collect::<Vec<_>>().join("---\n")
        }
        Format::Json => output::value(&output::list(&objects), Format::Json),
    })?)
}

impl Input {
    pub fn render(&self, kinds: &[AnyKind]) -> anyhow::Result<Vec<Value>> {
        let (mut resources, mut facts, mut objects) =
            (self.files.read()?, read_all(&self.facts)?, Vec::new());
        for resource in resources.iter_mut().filter(|it| it.namespace().is_none()) {
            resource.set_namespace(Some(&self.namespace));
        }
        // They would be applied together with the resources that name them.
        facts.extend(resources.extract_if(.., |it| it.is("", "ConfigMap") || it.is("", "Secret")));
        let facts = Facts::new(facts);
        for resource in resources {
            let subject = subject_of(&resource);
            let Some(kind) = kind_of(kinds, &resource) else {
                eprintln!(
                    "warning: {subject} is not of one of Parrel's kinds, and is skipped: its apiVersion is {}",
                    resource.api_version()
                );
                continue;
            };
            let rendered = kind.render(&resource, &facts).context(subject)?;
            for warning in &rendered.warnings {
                eprintln!("warning: {warning}");
            }
            objects.extend(rendered.objects.into_iter().map(Object::into_body));
        }
        ensure!(!objects.is_empty(), "there is no resource to render; the kinds are {}", kind_names(kinds));
        Ok(objects)
    }
}
