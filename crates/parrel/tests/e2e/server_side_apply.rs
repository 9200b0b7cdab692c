//! Behaviour of the API server that the engine relies on, and that Kubernetes does not document.

use serde_json::{Value, json};

use crate::{
    fixtures::config_map,
    harness::{Test, objects, uid},
};

fn map_with(field: &str, value: &Value) -> Value {
    let mut map = objects(&config_map("a", "1")).remove(0);
    map["metadata"][field] = value.clone();
    map
}

#[tokio::test]
async fn an_apply_at_version_1_only_creates_and_one_with_a_uid_only_updates() {
    let test = Test::shared().await;
    let code = async |object: &Value, options: &str| {
        test.try_apply("parrel", object, options).await.map_or_else(|(code, _)| code, |_| 200)
    };
    let creation = map_with("resourceVersion", &json!("1"));
    assert_eq!([code(&creation, "&dryRun=All").await, code(&creation, "").await], [200, 200]);
    assert_eq!([code(&creation, "&dryRun=All").await, code(&creation, "").await], [409, 409]);

    let update = map_with("uid", uid(&test.get(&test.at("ConfigMap", "a")).await));
    assert_eq!(code(&update, "").await, 200);
    test.delete(&test.at("ConfigMap", "a")).await;
    assert_eq!(code(&update, "").await, 409);
    test.create(&config_map("a", "theirs")).await;
    assert_eq!(code(&update, "").await, 422);
}

#[tokio::test]
async fn an_edit_takes_its_field_from_our_entry_and_an_addition_does_not() {
    let test = Test::shared().await;
    let ours = |object: &Value| {
        let mut entries = object["metadata"]["managedFields"].as_array().unwrap().iter();
        entries.find(|entry| entry["manager"] == "parrel").unwrap()["fieldsV1"].clone()
    };
    let applied = test.try_apply("parrel", &map_with("labels", &json!({"a": "b"})), "").await.unwrap();
    let at = test.ref_of(&applied);
    assert_eq!(ours(&test.edit(&at, json!({"data": {"more": "1"}})).await), ours(&applied));
    assert_ne!(ours(&test.edit(&at, json!({"data": {"key": "2"}})).await), ours(&applied));
    assert_eq!(
        ours(&test.try_apply("parrel", &map_with("labels", &json!({"a": "b"})), "").await.unwrap()),
        ours(&applied)
    );
}
