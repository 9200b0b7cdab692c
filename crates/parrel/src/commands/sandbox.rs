//! `parrel sandbox`

use parrel_sandbox::Sandbox;

use crate::{output, signals};

pub async fn sandbox() -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(signals::stop()?);
    eprintln!("Starting etcd, kube-apiserver and kube-controller-manager...");
    let sandbox = tokio::select! {
        started = Sandbox::start() => started?,
        () = &mut stop => return Ok(()),
    };
    eprintln!(
        "The control plane is up at {}. Its Pods are simulated: no container runs.",
        sandbox.server_url()
    );
    eprintln!(
        "kubectl is {}. Ctrl-C removes everything. In another terminal:\n",
        sandbox.kubectl().display()
    );
    output::print(&format!(
        "export KUBECONFIG={}\n",
        shell_word(&sandbox.kubeconfig().display().to_string())
    ))?;
    stop.await;
    Ok(())
}

fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
