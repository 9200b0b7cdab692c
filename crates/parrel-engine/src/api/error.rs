//! What the API server's refusals mean.

use std::fmt;

use serde::Deserialize;

use crate::problem::{self, Problem, shorten};

/// How the server reports a manifest that does not fit the schema, or etcd. It does so with a 500.
const MISFITS: [&str; 5] = [
    "failed to create typed patch object",
    "failed to convert new object",
    "failed to convert merged object",
    "request is too large",
    "message larger than max",
];

/// A failed request: the server's `Status`, or code 0 if there was no answer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ApiError {
    code: u16,
    message: String,
    details: Details,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Details {
    kind: String,
    causes: Vec<Cause>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Cause {
    field: String,
    message: String,
}

impl ApiError {
    pub fn unanswered(error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = parrel_net::explain(error);
        Self { message: format!("no answer from the API server: {cause}"), ..Self::default() }
    }

    pub fn from_response(code: u16, body: &[u8]) -> Self {
        let parsed = serde_json::from_slice::<Self>(body).ok().filter(|error| !error.message.is_empty());
        let plain = || {
            let message = format!(
                "the API server answered {code}: {}",
                shorten(String::from_utf8_lossy(body).trim(), 200)
            );
            Self { message, ..Self::default() }
        };
        Self { code, ..parsed.unwrap_or_else(plain) }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    pub fn is_conflict(&self) -> bool {
        // A precondition on the UID fails as a validation error.
        self.code == 409 || (self.code == 422 && self.fields().any(|field| field == "metadata.uid"))
    }

    /// The history that a watch or a paged list needs has been compacted away.
    pub fn is_expired(&self) -> bool {
        self.code == 410 || self.message.contains("Too large resource version")
    }

    /// The object failed validation.
    pub fn is_unprocessable(&self) -> bool {
        self.code == 422
    }

    /// The object is wrong in itself, whatever else is on the cluster.
    pub fn is_invalid(&self) -> bool {
        let misfit = self.code == 500 && MISFITS.iter().any(|words| self.message.contains(words));
        misfit || (matches!(self.code, 400 | 413 | 422) && !self.is_denied() && !self.is_conflict())
    }

    /// The server is busy, away, without its storage or no longer knows us, which says nothing about the request.
    pub fn is_overload(&self) -> bool {
        let lacks_storage = self.code == 500 && self.message.contains("etcdserver: ") && !self.is_invalid();
        lacks_storage || matches!(self.code, 0 | 401 | 429 | 502..=504)
    }

    pub fn is_missing_namespace(&self) -> bool {
        self.is_not_found() && self.details.kind == "namespaces"
    }

    /// The name of the admission webhook that did not answer.
    pub fn unreachable_webhook(&self) -> Option<&str> {
        self.message.split_once("failed calling webhook \"")?.1.split('"').next()
    }

    /// Whether an apply failed because an entry of the object's `managedFields` names another API version, which its
    /// CRD has dropped or which lacks a field that the object now has. The server then fails every apply.
    pub fn is_about_former_version(&self) -> bool {
        (self.code == 500 && self.message.contains("field not declared in schema") && !self.is_invalid())
            || self.message.contains("request to convert CR to an invalid group/version")
    }

    /// Whether a create was refused for naming a `resourceVersion`, as some aggregated API servers do.
    pub fn refuses_version_on_create(&self) -> bool {
        self.message.to_lowercase().replace(' ', "").contains("resourceversion")
    }

    /// The fields that failed validation, as the server writes them.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.details.causes.iter().map(|cause| cause.field.as_str())
    }

    /// Whether all that is wrong is a change to a field that is fixed at creation.
    pub fn is_immutable(&self) -> bool {
        let is_fixed = |cause: &Cause| {
            ["immutable", "may not change", "cannot change", "updates to statefulset spec"]
                .iter()
                .any(|words| without_dump(&cause.message).contains(words))
        };
        self.is_unprocessable() && !self.details.causes.is_empty() && self.details.causes.iter().all(is_fixed)
    }

    /// The server names only `spec` for a `StatefulSet`, and lists the fields that may change.
    pub fn allows_change_of(&self, field: &str) -> bool {
        self.details.causes.iter().any(|cause| cause.message.contains(&format!("'{field}'")))
    }

    /// The client's own user may not act as the user that the request named.
    pub fn is_impersonation_denied(&self) -> bool {
        self.is_forbidden() && self.message.contains("cannot impersonate")
    }

    /// Whether an admission webhook or an admission policy said no. Nothing tells what it went by.
    pub fn is_denied_by_policy(&self) -> bool {
        ["denied the request", "denied request"].iter().any(|words| self.message.contains(words))
    }

    /// Whether another Service holds the address or the port.
    pub fn is_allocated(&self) -> bool {
        self.message.contains("already allocated")
    }

    /// Whether the user lacks a right, as opposed to being stopped by a quota or a policy.
    pub fn is_unauthorized(&self) -> bool {
        self.is_forbidden() && self.message.contains("User \"") && self.message.contains(" cannot ")
    }

    /// Whether the message has this name as a whole word.
    pub fn mentions(&self, name: &str) -> bool {
        let is_of_name = |c: char| c.is_alphanumeric() || ['-', '.', '_'].contains(&c);
        self.message.split(|c| !is_of_name(c)).any(|word| word.trim_end_matches('.') == name)
    }

    /// A policy, or another holder of an address or a port, stands in the way.
    pub fn is_denied(&self) -> bool {
        self.is_denied_by_policy() || self.is_allocated()
    }

    pub fn problem(&self, subject: impl fmt::Display) -> Problem {
        let message = format!("{subject}: {self}");
        match self.code {
            _ if self.fields().any(|field| field.starts_with("status.storedVersions")) => {
                let cure = "objects may still be stored at a version that this drops; rewrite them all at the storage version, then take it out of status.storedVersions";
                Problem::new("StoredVersionInUse", format!("{message}: {cure}")).retry_slowly()
            }
            _ if self.is_invalid() => Problem::invalid_manifest(message),
            _ if self.is_overload() => Problem::of(problem::Cause::ServerUnavailable, message).retry_soon(),
            _ if self.is_forbidden() || self.is_denied() || self.is_missing_namespace() => {
                Problem::of(problem::Cause::Refused, message).retry_slowly()
            }
            _ => Problem::new("RequestFailed", message).retry_soon(),
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_unprocessable() && !self.details.causes.is_empty() {
            let causes: Vec<_> = self.details.causes.iter().map(Cause::to_string).collect();
            return f.write_str(&causes.join(", "));
        }
        match self.message.split_once(MISFITS[0]).and_then(|(_, rest)| rest.split_once("): ")) {
            Some((_, faults)) => {
                let faults = faults.trim_start_matches("errors:").trim().lines().map(misfit);
                f.write_str(&faults.collect::<Vec<_>>().join(", "))
            }
            None => f.write_str(&self.message),
        }
    }
}

/// The server follows a wrong type with a Go dump of the value, which is unreadable and may be a secret.
fn misfit(line: &str) -> &str {
    let line = line.trim().trim_start_matches('.');
    line.split_once(", got ").map_or(line, |(fault, _)| fault)
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() && self.field != "<nil>" {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(without_dump(&self.message))
    }
}

/// Drops the copy of a whole structure, such as a Pod template with its variables, from a validation message.
fn without_dump(message: &str) -> &str {
    let Some(rest) = message.strip_prefix("Invalid value: ") else { return message };
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde_json::Value>();
    match values.next() {
        Some(Ok(value)) if value.is_object() || value.is_array() => {
            rest[values.byte_offset()..].trim_start_matches([':', ' '])
        }
        Some(Ok(_)) => message,
        // Before Kubernetes 1.34 the copy is in Go's syntax.
        _ => rest.rsplit_once("}: ").map_or(message, |(_, cause)| cause),
    }
}

impl std::error::Error for ApiError {}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::problem::Retry;

    fn error(code: u16, status: &serde_json::Value) -> ApiError {
        ApiError::from_response(code, status.to_string().as_bytes())
    }

    #[test]
    fn refusals_are_sorted_by_what_could_end_them() {
        let cases = [
            (
                500,
                "failed to create typed patch object (a/b; apps/v1, Kind=Deployment): .spec.x: no",
                Retry::Never,
            ),
            (422, "is invalid", Retry::Never),
            (400, "admission webhook \"policy\" denied the request: no", Retry::Slowly),
            (403, "exceeded quota", Retry::Slowly),
            (500, "failed calling webhook \"policy\": refused", Retry::Soon),
            (429, "too many requests", Retry::Soon),
        ];
        for (code, message, retry) in cases {
            assert_eq!(error(code, &json!({"message": message})).problem("it").retry(), retry, "{message}");
        }
    }

    #[test]
    fn messages_name_fields_and_leave_out_dumps() {
        let invalid = |message: &str| {
            error(
                422,
                &json!({"message": "x", "details": {"causes": [{"field": "spec.t", "message": message}]}}),
            )
            .to_string()
        };
        assert_eq!(
            invalid(r#"Invalid value: {"env":"a}: b"}: field is immutable"#),
            "spec.t: field is immutable"
        );
        assert_eq!(
            invalid(r#"Invalid value: core.Pod{Env:"x"}: field is immutable"#),
            "spec.t: field is immutable"
        );
        assert_eq!(
            invalid("Invalid value: -1: must be positive"),
            "spec.t: Invalid value: -1: must be positive"
        );
        let typed = "failed to create typed patch object (a/b; /v1, Kind=Pod): errors:\n  .a: expected string, got &{7}\n  .b: field not declared in schema";
        assert_eq!(
            error(500, &json!({"message": typed})).to_string(),
            "a: expected string, b: field not declared in schema"
        );
    }
}
