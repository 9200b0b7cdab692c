//! The little that the sandbox says to etcd directly, through its JSON gateway.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{Error, Result, endpoint::Endpoint};

/// Succeeds once the etcd called `name` answers, and not for another that won the same port.
pub(crate) async fn check_ready(etcd: &Endpoint, name: &str) -> Result<()> {
    let attempt = "list etcd's members";
    let list = call(etcd, "/v3/cluster/member/list", json!({})).await.map_err(Error::request(attempt))?;
    if list["members"][0]["name"] == name {
        return Ok(());
    }
    Err(Error::Request { attempt, cause: "another server answers on its port".into() })
}

/// Whether this etcd reports watch progress well enough for the API server to stream lists.
pub(crate) async fn supports_streaming_lists(etcd: &Endpoint) -> Result<bool> {
    let status = call(etcd, "/v3/maintenance/status", json!({}))
        .await
        .map_err(Error::request("get etcd's version"))?;
    Ok(reports_progress(status["version"].as_str().unwrap_or_default()))
}

/// The same bounds as the API server applies.
fn reports_progress(version: &str) -> bool {
    let numbers: Vec<u32> = version.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    match numbers[..] {
        [3, 4, patch] => patch >= 31,
        [major, minor, patch] => (major, minor, patch) >= (3, 5, 13),
        _ => false,
    }
}

/// Discards all history up to now.
pub(crate) async fn compact(etcd: &Endpoint) -> Result<()> {
    let compact = async {
        // A watch resumes one past its version, and the compacted revision itself stays readable,
        // so it takes two more revisions to put every earlier version out of reach.
        let marker = json!({ "key": STANDARD.encode("/parrel-sandbox/compaction") });
        call(etcd, "/v3/kv/put", marker.clone()).await?;
        let latest = call(etcd, "/v3/kv/put", marker).await?;
        call(etcd, "/v3/kv/compaction", json!({ "revision": latest["header"]["revision"], "physical": true }))
            .await
    };
    compact.await.map(drop).map_err(Error::request("compact etcd"))
}

async fn call(etcd: &Endpoint, path: &str, body: Value) -> kube::Result<Value> {
    let client = etcd.client_without_retries(None).map_err(|error| kube::Error::Service(error.into()))?;
    let request = http::Request::post(path).body(body.to_string().into_bytes());
    client.request(request.map_err(kube::Error::HttpError)?).await
}

#[cfg(test)]
mod tests {
    use super::reports_progress;

    #[test]
    fn progress_is_reported_from_two_patch_releases_on() {
        for version in ["3.4.31", "3.5.13", "3.6.0-rc.1"] {
            assert!(reports_progress(version), "{version}");
        }
        for version in ["3.3.27", "3.4.16", "3.5.12", ""] {
            assert!(!reports_progress(version), "{version}");
        }
    }
}
