//! `parrel render`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use parrel_engine::Facts;
use parrel_manifest::{Object, read_objects};

use super::{Sources, kind_names, read_input};
use crate::output::{self, Format};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A file of resources, or - for standard input; may be repeated
    #[arg(short, long, required = true, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// The namespace of resources that name none
    #[arg(short, long, default_value = "default", value_name = "NAME")]
    namespace: String,
    #[command(flatten)]
    sources: Sources,
    /// A file of objects to treat as live; may be repeated
    #[arg(long, value_name = "FILE")]
    facts: Vec<PathBuf>,
    /// The form of the result
    #[arg(short, long, value_enum, default_value_t = Format::Yaml, value_name = "FORMAT")]
    output: Format,
}

/// Prints nothing unless every resource renders.
pub fn render(args: &Args) -> anyhow::Result<()> {
    let kinds = args.sources.kinds()?;
    let facts = Facts::new(read_all(&args.facts)?);
    let mut objects = Vec::new();
    for mut resource in read_all(&args.filename)? {
        let place = resource.origin().map(|origin| format!("{origin}: ")).unwrap_or_default();
        let subject = format!("{place}{} {}", resource.kind(), resource.name());
        let Some(kind) = kinds.iter().find(|kind| kind.api().kind() == resource.kind()) else {
            eprintln!("warning: {subject} is not of one of Parrel's kinds, and is skipped");
            continue;
        };
        if resource.namespace().is_none() {
            resource.set_namespace(Some(&args.namespace));
        }
        let rendered = kind.render(&resource, &facts).context(subject)?;
        for warning in &rendered.warnings {
            eprintln!("warning: {warning}");
        }
        objects.extend(rendered.objects.into_iter().map(Object::into_body));
    }
    ensure!(!objects.is_empty(), "there is no resource to render; the kinds are {}", kind_names(&kinds));
    Ok(output::print(&match args.output {
        Format::Yaml => {
            objects.iter().map(|object| output::value(object, Format::Yaml)).collect::<Vec<_>>().join("---\n")
        }
        Format::Json => output::value(&output::list(&objects), Format::Json),
    })?)
}

fn read_all(files: &[PathBuf]) -> anyhow::Result<Vec<Object>> {
    let mut objects = Vec::new();
    for file in files {
        let name = if file.as_os_str() == "-" { "standard input".into() } else { file.display().to_string() };
        let bytes = read_input(file);
        objects.extend(read_objects(&name, &bytes.with_context(|| format!("cannot read {name}"))?)?);
    }
    Ok(objects)
}
