//! The real helm, on a test's cluster.

use std::{path::PathBuf, process::Command};

use parrel_sandbox::User;
use serde_json::Value;
use tempfile::TempDir;

use super::{Test, run};

pub struct Helm {
    program: PathBuf,
    home: TempDir,
    /// Its requests are audited.
    pub user: User,
    namespace: String,
}

/// As [`run`], without holding up the test's other tasks.
pub async fn output(mut command: Command, input: String) -> Result<String, String> {
    tokio::task::spawn_blocking(move || run(&mut command, &input)).await.unwrap()
}

impl Helm {
    /// Works in the test's namespace. Without the program the test is skipped.
    pub fn on(test: &Test) -> Option<Self> {
        let (home, user) = (tempfile::tempdir().unwrap(), test.sandbox.user().unwrap());
        Some(Self { program: super::helm()?, home, user, namespace: test.name.clone() })
    }

    /// With `values`, if they are not null, as its file of values.
    pub async fn try_run(&self, arguments: &[&str], values: &Value) -> Result<String, String> {
        self.in_namespace(&self.namespace, arguments, values).await
    }

    pub async fn in_namespace(
        &self,
        namespace: &str,
        arguments: &[&str],
        values: &Value,
    ) -> Result<String, String> {
        let mut command = Command::new(&self.program);
        command.args(arguments).args(["-n", namespace]);
        command.args(if values.is_null() { &[][..] } else { &["-f", "-"] });
        command.env_clear().env("HOME", self.home.path()).env("KUBECONFIG", self.user.kubeconfig());
        output(command, values.to_string()).await
    }

    pub async fn run(&self, arguments: &[&str], values: &Value) -> String {
        self.try_run(arguments, values).await.unwrap()
    }
}
