//! The resource's fields.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What to run. It has no `Debug`, since it may hold a password.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    /// The start of every object's name. The default is `fruits-catalog`.
    pub app_name: String,
    /// The web application.
    pub webapp: Webapp,
    /// Its database.
    pub mongodb: MongoDb,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Webapp {
    /// The default is 1.
    #[schemars(range(min = 0))]
    pub replica_count: Option<i32>,
    /// The default is `quay.io/lbroudoux/fruits-catalog:latest`.
    pub image: String,
    /// A Route where the cluster has them, else an Ingress.
    pub ingress: Ingress,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Ingress {
    /// The default is true.
    pub enabled: Option<bool>,
    /// With none, the router assigns a Route's host, and an Ingress answers for every host.
    pub host: Option<String>,
    /// The class of an Ingress. The default is the cluster's.
    pub class_name: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.install) || self.install || (has(self.uri) && self.uri != '')",
    "fieldPath": ".uri",
    "message": "must name the server, as host:port, when install is false",
}]))]
pub struct MongoDb {
    /// Whether to run MongoDB. The default is true. If not, give `uri`.
    pub install: Option<bool>,
    /// The official `mongo` image, or one in the style of `centos/mongodb-34-centos7`. The default is `mongo:7.0`
    /// for a new database.
    pub image: String,
    /// Whether the data is on a claim. The default is true.
    pub persistent: Option<bool>,
    /// The claim's size, which can only grow. The default is `2Gi`.
    pub volume_size: String,
    /// The default is `myusername`.
    pub username: String,
    /// With none, one is generated once and kept. Prefer that, or `secretRef`: this field is not secret.
    pub password: String,
    /// An external server: `host:port`, or a `mongodb://` URI without credentials.
    pub uri: String,
    /// The default is `appName`.
    pub database: String,
    /// A Secret in this namespace with the credentials, in place of `username` and `password`.
    pub secret_ref: Option<SecretRef>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretRef {
    /// The Secret's name.
    pub secret: String,
    /// The key that has the user's name.
    pub username_key: String,
    /// The key that has the password.
    pub password_key: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Status {
    /// Names the Secret with the credentials, once it exists.
    pub secret: String,
    /// Names MongoDB's Deployment, once it exists.
    pub mongodb: String,
    /// Names the web application's Deployment, once it exists.
    pub webapp: String,
    /// The host or address at which the application can be reached.
    pub route: String,
}

/// `text`, unless it is empty.
pub fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}
