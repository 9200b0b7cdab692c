//! Users, their rights, and the record of their requests.

use k8s_openapi::api::{
    apps::v1::Deployment,
    authentication::v1::TokenRequest,
    core::v1::{ConfigMap, ServiceAccount},
};
use kube::{
    Api, Client, Config,
    api::{DeleteParams, ListParams, PostParams, WatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use parrel_sandbox::Stage;
use serde_json::json;

use crate::fixtures::{code, config_map, eventually, namespace, shared};

#[tokio::test]
async fn each_request_is_recorded_once_for_its_own_user() {
    let sandbox = shared().await;
    namespace(sandbox, "audit").await;
    let (user, bystander) = (sandbox.user().unwrap(), sandbox.user().unwrap());
    let maps = Api::<ConfigMap>::namespaced(user.client().unwrap(), "audit");

    maps.create(&PostParams { dry_run: true, ..PostParams::default() }, &config_map("a")).await.unwrap();
    maps.create(&PostParams::default(), &config_map("a")).await.unwrap();
    maps.delete("a", &DeleteParams::default()).await.unwrap();
    Api::<Deployment>::namespaced(user.client().unwrap(), "audit").get_status("b").await.unwrap_err();
    sandbox.client().unwrap().apiserver_version().await.unwrap();

    let requests = user.requests().await.unwrap();
    let seen: Vec<_> = requests
        .iter()
        .map(|it| (&*it.verb, &*it.group, &*it.resource, &*it.subresource, &*it.name, it.code, it.is_write()))
        .collect();
    assert_eq!(
        seen,
        [
            ("create", "", "configmaps", "", "a", Some(201), false),
            ("create", "", "configmaps", "", "a", Some(201), true),
            ("delete", "", "configmaps", "", "a", Some(200), true),
            ("get", "apps", "deployments", "status", "b", Some(404), false),
        ]
    );
    for request in &requests {
        assert_eq!((&*request.namespace, request.stage), ("audit", Stage::ResponseComplete));
        assert!(request.completed.unwrap() > request.received);
    }
    assert_eq!(bystander.requests().await.unwrap(), []);
    assert_eq!(sandbox.requests_of("sandbox-admin").await.unwrap(), []);
}

#[tokio::test]
async fn the_record_has_caught_up_whenever_it_is_read() {
    let user = shared().await.user().unwrap();
    let maps = Api::<ConfigMap>::all(user.client().unwrap());
    for count in 1..=50 {
        maps.list(&ListParams::default()).await.unwrap();
        let requests = user.requests().await.unwrap();
        assert_eq!((requests.len(), requests[count - 1].code), (count, Some(200)));
    }
}

#[tokio::test]
async fn a_watch_counts_once_and_is_open_until_dropped() {
    let user = shared().await.user().unwrap();
    let maps = Api::<ConfigMap>::all(user.client().unwrap());
    let watch = maps.watch(&WatchParams::default(), "0").await.unwrap();
    assert_eq!(user.open_watches().await.unwrap().len(), 1);

    drop(watch);
    eventually(async || {
        user.open_watches().await.unwrap().first().map_or(Ok(()), |open| Err(open.to_string()))
    })
    .await;
    let requests = user.requests().await.unwrap();
    assert_eq!((requests.len(), requests[0].stage), (1, Stage::ResponseComplete));
}

#[tokio::test]
async fn a_user_without_rights_is_refused_and_recorded() {
    let user = shared().await.user_without_rights().unwrap();
    let kubeconfig = Kubeconfig::read_from(user.kubeconfig()).unwrap();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.proxy_url = None;
    let maps = Api::<ConfigMap>::all(Client::try_from(config).unwrap());

    assert_eq!(code(maps.list(&ListParams::default()).await), 403);
    assert_eq!(user.requests().await.unwrap()[0].code, Some(403));
}

#[tokio::test]
async fn a_service_account_is_audited() {
    let sandbox = shared().await;
    let accounts = Api::<ServiceAccount>::default_namespaced(namespace(sandbox, "in-cluster").await);
    let request: TokenRequest =
        serde_json::from_value(json!({ "metadata": {}, "spec": { "audiences": [] } })).unwrap();
    let issued =
        json!(accounts.create_token_request("default", &PostParams::default(), &request).await.unwrap());

    let mut config = Config::new(sandbox.server_url().parse().unwrap());
    config.root_cert_file = Some(sandbox.ca_file().to_owned());
    config.auth_info.token = issued["status"]["token"].as_str().map(Into::into);
    Client::try_from(config).unwrap().list_api_groups().await.unwrap();

    let requests = sandbox.requests_of("system:serviceaccount:in-cluster:default").await.unwrap();
    assert_eq!(requests.iter().map(ToString::to_string).collect::<Vec<_>>(), ["get /apis -> 200"]);
}
