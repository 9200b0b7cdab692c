//! `ClusterAddon`: any manifests, applied with the operator's rights.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use parrel_engine::{Api, Context, Kind, NoStatus, Plan, Problem, Report, Resource};
use parrel_manifest::read_objects;
use parrel_source::Depth;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::sources::{self, Sources};

/// What to install, and where.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Spec {
    /// The namespace of objects that name none. It is created if it is absent. The default is `default`.
    namespace: Option<String>,
    /// Where the manifests are. Give exactly one field.
    source: Source,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Source {
    /// A file or directory, relative to one of the operator's `--packages` directories.
    path: Option<String>,
    /// The manifests themselves, as YAML text.
    inline: Option<String>,
}

pub struct ClusterAddon {
    pub sources: Arc<Sources>,
}

impl Kind for ClusterAddon {
    type Spec = Spec;
    type Status = NoStatus;

    fn api(&self) -> Api {
        Api::cluster_scoped("parrel.dev/v1alpha1", "ClusterAddon", "clusteraddons")
            .describe("Installs manifests and keeps them as they are declared, with the operator's rights.")
            .controls_in_spec()
    }

    fn plan(&self, resource: &Resource<Spec>, _: &mut Context) -> Result<Plan, Problem> {
        let Spec { namespace, source } = &resource.spec;
        let mut plan = Plan::new();
        if let Some(namespace) = namespace.as_deref().filter(|namespace| !namespace.is_empty()) {
            check_namespace(namespace)?;
            plan.set_namespace(namespace);
        }
        match (&source.path, &source.inline) {
            (Some(path), None) => {
                plan.extend(sources::read(
                    &self.sources.packages,
                    "spec.source.path",
                    path,
                    Depth::Recursive,
                )?);
            }
            (None, Some(text)) => plan.extend(read_objects("spec.source.inline", text.as_bytes())?),
            _ => return Err(Problem::invalid("spec.source", "give exactly one of path and inline")),
        }
        Ok(plan)
    }

    fn status(&self, _: &Report) -> NoStatus {
        NoStatus {}
    }
}

fn check_namespace(name: &str) -> Result<(), Problem> {
    let is_label = name.len() <= 63
        && name.trim_matches('-') == name
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let rule = "must be at most 63 lower-case letters, digits and inner hyphens";
    if is_label { Ok(()) } else { Err(Problem::invalid("spec.namespace", rule)) }
}
