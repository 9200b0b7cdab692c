//! The URLs of the API.

use parrel_manifest::split_api_version;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// The path of a collection or of one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint(String);

impl Endpoint {
    pub fn collection(api_version: &str, plural: &str, namespace: Option<&str>) -> Self {
        let root = match split_api_version(api_version) {
            ("", version) => Self("/api".into()).join(version),
            (group, version) => Self("/apis".into()).join(group).join(version),
        };
        namespace.map_or(root.clone(), |namespace| root.join("namespaces").join(namespace)).join(plural)
    }

    pub fn crds() -> Self {
        Self::collection("apiextensions.k8s.io/v1", "customresourcedefinitions", None)
    }

    pub(super) fn root(path: &'static str) -> Self {
        Self(path.into())
    }

    /// An object of this collection, or a subresource of this object.
    pub fn join(&self, segment: &str) -> Self {
        Self(format!("{}/{}", self.0, utf8_percent_encode(segment, ESCAPED)))
    }

    pub(super) fn uri(&self, query: &Query) -> String {
        if query.0.is_empty() {
            return self.0.clone();
        }
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&query.0).finish();
        format!("{}?{query}", self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query(Vec<(&'static str, String)>);

impl Query {
    pub fn labels(selector: impl Into<String>) -> Self {
        Self::default().with("labelSelector", selector)
    }

    pub fn fields(selector: impl Into<String>) -> Self {
        Self::default().with("fieldSelector", selector)
    }

    pub(super) fn with(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.0.push((key, value.into()));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_selectors_stay_text() {
        let role = Endpoint::collection("rbac.authorization.k8s.io/v1", "roles", Some("web")).join("a:b?c/é");
        assert_eq!(
            role.uri(&Query::labels("a=b&c")),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/web/roles/a:b%3Fc%2F%C3%A9?labelSelector=a%3Db%26c"
        );
        assert_eq!(Endpoint::collection("v1", "pods", None).uri(&Query::default()), "/api/v1/pods");
    }
}
