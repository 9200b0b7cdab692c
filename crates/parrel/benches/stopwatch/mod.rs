//! Timing a repair.

use std::{pin::pin, time::Instant};

use futures::TryStreamExt;
use http::Request;
use kube::api::WatchEvent;
use serde_json::{Value, json};

use crate::harness::{Ref, Test};

/// Milliseconds from sending an edit of `field` until a watch shows the declared value again.
pub async fn repair(test: &Test, at: &Ref, field: &str) -> f64 {
    let (before, client) = (test.get(at).await, test.sandbox.client().unwrap());
    // It begins with the object as it is. From the object's own version, the server would replay all that came since.
    let watch =
        format!("{}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{}", at.collection, at.name);
    let watch = Request::get(watch).body(Vec::new()).unwrap();
    let mut changes = pin!(client.request_events::<Value>(watch).await.unwrap());
    changes.try_next().await.unwrap();

    let started = Instant::now();
    test.edit(at, json!([{"op": "replace", "path": field, "value": "edited"}])).await;
    for is_mended in [false, true] {
        while !matches!(changes.try_next().await.unwrap().unwrap(),
            WatchEvent::Modified(live) if (live.pointer(field) == before.pointer(field)) == is_mended)
        {
        }
    }
    started.elapsed().as_secs_f64() * 1000.0
}

pub fn median_and_worst(mut times: Vec<f64>) -> (f64, f64) {
    times.sort_by(f64::total_cmp);
    (times[times.len() / 2], times[times.len() - 1])
}
