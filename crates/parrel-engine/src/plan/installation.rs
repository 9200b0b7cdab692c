//! The operator's own objects, which a plan may declare and must never remove.

use parrel_manifest::{Object, items};
use serde_json::Value;

use crate::names;

#[derive(Clone, Debug)]
pub struct Installation {
    pub product: String,
    pub name: String,
    pub namespace: String,
}

impl Installation {
    /// Whether the object has the installation's labels, and is in no other namespace.
    pub fn has(&self, object: &Value) -> bool {
        let (labels, namespace) = (&object["metadata"]["labels"], object["metadata"]["namespace"].as_str());
        labels["app.kubernetes.io/name"] == self.product
            && labels["app.kubernetes.io/instance"] == self.name
            && namespace.is_none_or(|it| it == self.namespace)
    }

    /// Whether it is one of the objects that an installation needs and does not label, since others may share them.
    pub fn shares(&self, object: &Object) -> bool {
        let categories = items(&object.outline()["spec"]["names"]["categories"]);
        (object.is("", "Namespace") && object.name() == self.namespace)
            || (object.kind() == "CustomResourceDefinition"
                && categories.iter().any(|it| it == names::CATEGORY))
    }
}
