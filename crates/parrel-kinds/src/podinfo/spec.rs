//! The resource's fields.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::quantity::Quantity;

/// What to run.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    /// How many podinfo Pods to run. The default is 1.
    #[schemars(range(min = 0))]
    pub replica_count: Option<i32>,
    /// The podinfo image. The default is `ghcr.io/stefanprodan/podinfo` with the tag `6.14.1`.
    pub image: Option<Image>,
    /// The look of podinfo's page.
    pub ui: Option<Ui>,
    /// What each podinfo Pod asks for and may use.
    pub resources: Option<Resources>,
    /// A Redis server as podinfo's cache.
    pub redis: Option<Redis>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Image {
    /// The image's name, with no tag.
    pub repository: Option<String>,
    /// A tag, a digest such as `sha256:...`, or `tag@digest`.
    pub tag: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Ui {
    /// The background colour, such as `#34577c`.
    pub color: Option<String>,
    /// The greeting.
    pub message: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    /// The CPU request, such as `100m`.
    pub cpu_request: Option<Quantity>,
    /// The memory limit, such as `64Mi`.
    pub memory_limit: Option<Quantity>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Redis {
    /// Whether to run Redis. It is always one server, and only podinfo's Pods may connect to it.
    pub enabled: bool,
    /// The Redis image. The default is `docker.io/library/redis` with the tag `7.4.12-alpine`.
    pub image: Option<Image>,
    /// What the Redis Pod asks for and may use.
    pub resources: Option<Resources>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Status {
    /// Whether the current spec is fully rolled out and healthy, Redis included.
    pub ready: bool,
}
