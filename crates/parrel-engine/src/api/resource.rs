//! How the cluster serves one kind.

use parrel_manifest::{Object, items};

use crate::names;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiResource {
    pub plural: String,
    pub namespaced: bool,
    /// The preferred version comes first.
    pub versions: Vec<String>,
    pub listable: bool,
    /// It is a kind of Parrel, or of an operator that is built with it.
    pub is_parrels: bool,
}

impl ApiResource {
    pub fn by_crd(crd: &Object, group: &str, kind: &str) -> Option<Self> {
        let spec = &crd.outline()["spec"];
        let defines = crd.is("apiextensions.k8s.io", "CustomResourceDefinition")
            && spec["group"] == group
            && spec["names"]["kind"] == kind;
        let versions = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
        defines.then(|| Self {
            plural: spec["names"]["plural"].as_str().unwrap_or_default().into(),
            namespaced: spec["scope"] != "Cluster",
            versions: versions.filter_map(|version| version["name"].as_str()).map(Into::into).collect(),
            listable: true,
            is_parrels: items(&spec["names"]["categories"]).iter().any(|it| it == names::CATEGORY),
        })
    }

    pub fn has_version(&self, version: &str) -> bool {
        self.versions.iter().any(|served| served == version)
    }
}
