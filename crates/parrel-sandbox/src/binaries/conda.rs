//! Installs the programs from conda-forge.

use std::{path::Path, process::Stdio, time::Duration};

use indicatif::ProgressBar;
use tokio::{process::Command, time::timeout};

use super::KUBERNETES_MINOR;
use crate::{Error, Result, error::tail};

/// The fastest first. All take the same arguments.
pub(super) const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
const TIMEOUT: Duration = Duration::from_mins(30);

pub(super) async fn install(installer: &Path, prefix: &Path) -> Result<()> {
    let message =
        format!("Installing Kubernetes {KUBERNETES_MINOR} and etcd from conda-forge (only this once)");
    tracing::info!(installer = %installer.display(), "installing the control plane from conda-forge");
    let spinner = ProgressBar::new_spinner().with_message(message);
    spinner.enable_steady_tick(Duration::from_millis(100));

    let output = Command::new(installer)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .arg(format!("kubernetes-server={KUBERNETES_MINOR}"))
        .arg(format!("kubernetes-client={KUBERNETES_MINOR}"))
        .arg("etcd")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = timeout(TIMEOUT, output).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    spinner.finish_and_clear();

    let output = output.map_err(Error::file("run", installer))?;
    if output.status.success() {
        return Ok(());
    }
    let said = tail(&[output.stdout, output.stderr].concat());
    Err(Error::file("install with", installer)(std::io::Error::other(format!("{}\n{said}", output.status))))
}
