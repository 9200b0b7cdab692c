//! `parrel bundle`

use std::path::PathBuf;

use anyhow::bail;
use parrel_engine::{AnyKind, Api};
use parrel_ship::{Bundle, Installation};

use super::{read_all, shipping::Basics};
use crate::cli::catalog::Catalog;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to write the bundle, the catalogue, their Dockerfiles and subscribe.yaml
    #[arg(default_value = "dist", value_name = "DIR")]
    directory: PathBuf,
    /// Where the bundle's image will be [default: the operator's, with -bundle after its name]
    #[arg(long, value_name = "IMAGE")]
    bundle_image: Option<String>,
    /// Where the catalogue's image will be [default: the operator's, with -catalog after its name]
    #[arg(long, value_name = "IMAGE")]
    catalog_image: Option<String>,
    /// A file or a directory of resources for a console to offer as examples; may be repeated
    #[arg(long, value_name = "FILE")]
    samples: Vec<PathBuf>,
    #[command(flatten)]
    basics: Basics,
}

pub fn bundle(args: &Args, catalog: &Catalog) -> anyhow::Result<()> {
    let mut installation = args.basics.installation(catalog)?;
    leave_out_exposed_kinds(&mut installation)?;
    let beside = |suffix| sibling(&installation.values.image, suffix, &installation.product.version);
    let bundle = Bundle {
        image: args.bundle_image.clone().unwrap_or_else(|| beside("bundle")),
        catalog_image: args.catalog_image.clone().unwrap_or_else(|| beside("catalog")),
        samples: read_all(&args.samples)?,
    };
    Ok(installation.bundle(&bundle)?.write(&args.directory)?)
}

/// OLM lets the editors of every namespace write each kind of a bundle. So a kind whose resources can give any right
/// is in one only if `--kinds` names it.
fn leave_out_exposed_kinds(installation: &mut Installation) -> anyhow::Result<()> {
    let kinds = installation.kinds();
    let (exposed, safe): (Vec<_>, Vec<_>) =
        kinds.iter().map(AnyKind::api).partition(|api| api.is_namespaced() && api.is_privileged());
    if exposed.is_empty() {
        return Ok(());
    }
    let names = |apis: &[&Api]| apis.iter().map(|api| api.kind().to_lowercase()).collect::<Vec<_>>();
    let (all, exposed) = (names(&[&safe[..], &exposed].concat()).join(","), names(&exposed).join(", "));
    let danger =
        format!("OLM lets every namespace's editors write {exposed}, which amounts to cluster admin");
    let way_in = format!("For a cluster where all of them may have that, pass --kinds {all}");
    if !installation.values.kinds.is_empty() {
        eprintln!("warning: {danger}");
    } else if safe.is_empty() {
        bail!("{danger}. {way_in}");
    } else {
        eprintln!("note: {danger}, so the bundle leaves that out. {way_in}");
        installation.values.kinds = names(&safe);
    }
    Ok(())
}

/// It keeps the image's tag. A digest cannot be kept, so with no tag it gets `version`.
fn sibling(image: &str, suffix: &str, version: &str) -> String {
    let image = image.split('@').next().unwrap_or_default();
    let (name, tag) =
        image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, version));
    format!("{name}-{suffix}:{tag}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_port_is_no_tag_and_a_digest_is_dropped() {
        let sibling = |image| super::sibling(image, "bundle", "1.0.0");
        assert_eq!(sibling("host:5000/a:v2@sha256:00"), "host:5000/a-bundle:v2");
        assert_eq!(sibling("host:5000/a"), "host:5000/a-bundle:1.0.0");
    }
}
