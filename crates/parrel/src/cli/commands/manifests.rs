//! `parrel manifests`

use std::path::PathBuf;

use parrel_manifest::{Object, yaml};

use super::shipping::Description;
use crate::cli::{
    catalog::Catalog,
    output::{self, Format},
};

const HOW_TO_REMOVE: &str = "# Remove this with `parrel uninstall`. `kubectl delete` would delete the namespace, with all that is in it.\n";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Write a kustomize layout into this directory; DIR/default is the whole
    #[arg(long, value_name = "DIR", conflicts_with_all = ["chart", "crds_only", "output"])]
    kustomize: Option<PathBuf>,
    /// Write a Helm chart into this directory, with the other flags as its default values
    #[arg(long, value_name = "DIR", conflicts_with_all = ["crds_only", "output"])]
    chart: Option<PathBuf>,
    /// Print only the CRDs
    #[arg(long)]
    crds_only: bool,
    /// How to print them
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    description: Description,
}

pub fn manifests(args: &Args, catalog: &Catalog) -> anyhow::Result<()> {
    let installation = args.description.installation(catalog)?;
    // Also for a chart, so that none is written whose values it would refuse.
    let mut objects = installation.objects()?;
    if let Some(directory) = &args.kustomize {
        return Ok(parrel_ship::layout(&installation)?.write(directory)?);
    }
    if let Some(directory) = &args.chart {
        return Ok(installation.chart().write(directory)?);
    }
    objects.retain(|object| !args.crds_only || object.kind() == "CustomResourceDefinition");
    let bodies: Vec<_> = objects.into_iter().map(Object::into_body).collect();
    Ok(output::print(&match args.output {
        Some(Format::Json) => output::value(&output::list(&bodies), Format::Json),
        _ => {
            String::from(HOW_TO_REMOVE)
                + &bodies.iter().map(yaml::to_string).collect::<Vec<_>>().join("---\n")
        }
    })?)
}
