//! Gives each `LoadBalancer` Service a loopback address. Nothing listens there.

use std::{net::Ipv4Addr, sync::Arc};

use k8s_openapi::api::core::v1::Service;
use kube::Client;
use serde_json::json;

use super::driver::patch_status;

pub(super) async fn reconcile(client: Client, service: Arc<Service>) -> kube::Result<()> {
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    match address(&service) {
        Some(ip) if ingress.is_none_or(Vec::is_empty) => {
            patch_status(client, &*service, json!({ "loadBalancer": { "ingress": [{ "ip": ip }] } })).await
        }
        _ => Ok(()),
    }
}

/// The cluster IP moved into 127.97.0.0/16, which makes it unique with nothing to keep track of.
fn address(service: &Service) -> Option<Ipv4Addr> {
    let spec = service.spec.as_ref().filter(|spec| spec.type_.as_deref() == Some("LoadBalancer"))?;
    let [_, _, high, low] = spec.cluster_ip.as_ref()?.parse::<Ipv4Addr>().ok()?.octets();
    Some(Ipv4Addr::new(127, 97, high, low))
}
