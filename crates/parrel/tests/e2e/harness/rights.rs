//! Each test's operator has the roles that the installer makes, and no other.

use serde_json::json;

use super::{Test, eventually, expect_eq, objects, parrel, run};

/// The namespace and the name of a test's installation.
pub fn home(test: &str, sharded: bool) -> (String, String) {
    if sharded {
        (format!("{test}-records"), format!("parrel-{test}"))
    } else {
        ("parrel-system".into(), "parrel".into())
    }
}

impl Test {
    pub fn installation_name(&self) -> String {
        home(&self.name, self.sharded).1
    }

    fn kinds(&self) -> &[String] {
        self.flags.windows(2).find(|pair| pair[0] == "--kinds").unwrap_or_default()
    }

    pub(super) async fn grant_rights(&self) {
        let (namespace, name) = home(&self.name, self.sharded);
        let mut manifests = parrel();
        manifests.args(["manifests", "-o", "json", "-n", &namespace, "--name", &name]).args(self.kinds());
        manifests.args(self.flags.iter().filter(|flag| *flag == "--metrics-secure"));
        for object in objects(&run(&mut manifests, "").unwrap()) {
            if object["kind"].as_str().unwrap().contains("Role") && object["metadata"]["name"] == name {
                self.apply_as("installer", object).await;
            }
        }
        if !self.kinds().is_empty() {
            run(self.cli(&["install", "--crds-only"]).args(self.kinds()), "").unwrap();
        }
        self.until_allowed(
            self.user.name(),
            json!({"resourceAttributes": {"verb": "list", "resource": "pods"}}),
        )
        .await;
        let leases = json!({"verb": "create", "group": "coordination.k8s.io", "resource": "leases", "namespace": namespace});
        self.until_allowed(self.user.name(), json!({"resourceAttributes": leases})).await;
    }

    /// The authoriser learns of a binding a moment after it is stored.
    pub async fn until_allowed(&self, user: &str, mut access: serde_json::Value) {
        access["user"] = user.into();
        let (uri, review) = ("/apis/authorization.k8s.io/v1/subjectaccessreviews", json!({"spec": access}));
        eventually(async || {
            let answer = self.send(http::Method::POST, uri, "application/json", &review).await.unwrap();
            expect_eq(&answer["status"]["allowed"], &json!(true))
        })
        .await;
    }

    /// The operator does without some things that it may not do, so a missing right could go unnoticed.
    pub(super) async fn assert_rights_suffice(&self) {
        if self.kinds().is_empty() {
            return;
        }
        let requests = self.user.requests().await.unwrap();
        let (mut refused, served): (Vec<_>, Vec<_>) =
            requests.iter().filter(|it| it.impersonated.is_none()).partition(|it| it.code == Some(403));
        // An API server that has just started refuses everything until it has read the roles.
        let right = |it: &parrel_sandbox::Request| {
            [&it.verb, &it.group, &it.resource, &it.subresource].map(String::clone)
        };
        refused.retain(|it| served.iter().all(|other| right(other) != right(it)));
        assert!(refused.is_empty(), "{refused:#?}");
    }
}
