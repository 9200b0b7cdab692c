//! Provisions volumes that hold nothing. The real controller binds claims to them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::driver::patch_status;

/// The name of the default `StorageClass`.
pub const STORAGE_CLASS: &str = "standard";
const PROVISIONER: &str = "sandbox.parrel.dev/simulated";
const WANTED_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

pub(crate) fn storage_class() -> Value {
    json!({
        "metadata": { "name": STORAGE_CLASS, "annotations": { "storageclass.kubernetes.io/is-default-class": "true" } },
        "provisioner": PROVISIONER,
        "allowVolumeExpansion": true,
    })
}

/// Gives a claim its volume, and grows the volume when the claim asks for more.
pub(super) async fn reconcile_claim(client: Client, claim: Arc<PersistentVolumeClaim>) -> kube::Result<()> {
    let is_ours = claim.annotations().get(WANTED_PROVISIONER).is_some_and(|name| name == PROVISIONER);
    let Some(spec) = claim.spec.as_ref().filter(|_| is_ours && claim.metadata.deletion_timestamp.is_none())
    else {
        return Ok(());
    };
    let name = format!("pvc-{}", claim.uid().unwrap_or_default());
    let wanted = spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()?.get("storage"));
    let granted = claim.status.as_ref().and_then(|status| status.capacity.as_ref()?.get("storage"));
    let must_grow = spec.volume_name.as_ref() == Some(&name) && granted.is_some() && granted != wanted;
    let capacity = json!({ "storage": wanted });

    if spec.volume_name.is_none() || must_grow {
        let volume = Patch::Apply(volume(&name, &claim, spec, &capacity));
        let params = PatchParams::apply("parrel-sandbox").force();
        Api::<PersistentVolume>::all(client.clone()).patch(&name, &params, &volume).await?;
    }
    if must_grow {
        patch_status(client, &*claim, json!({ "capacity": capacity })).await?;
    }
    Ok(())
}

/// Deletes a volume whose claim has gone.
pub(super) async fn reconcile_volume(client: Client, volume: Arc<PersistentVolume>) -> kube::Result<()> {
    let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
    let is_ours = volume.annotations().get(PROVISIONED_BY).is_some_and(|name| name == PROVISIONER);
    if is_ours
        && (policy, phase) == (Some("Delete"), Some("Released"))
        && volume.metadata.deletion_timestamp.is_none()
    {
        Api::<PersistentVolume>::all(client).delete(&volume.name_any(), &DeleteParams::default()).await?;
    }
    Ok(())
}

fn volume(
    name: &str,
    claim: &PersistentVolumeClaim,
    spec: &PersistentVolumeClaimSpec,
    capacity: &Value,
) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": { "name": name, "annotations": { PROVISIONED_BY: PROVISIONER } },
        "spec": {
            "capacity": capacity,
            "accessModes": spec.access_modes,
            "volumeMode": spec.volume_mode,
            "storageClassName": spec.storage_class_name,
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": claim.metadata.namespace,
                "name": claim.metadata.name,
                "uid": claim.metadata.uid,
            },
            // Not a host path: the controller manager knows how to delete those from the real disk.
            "csi": { "driver": "sandbox.parrel.dev", "volumeHandle": name },
        },
    })
}
