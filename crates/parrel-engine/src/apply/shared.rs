//! Objects with no single owner, such as the CRDs in a chart's `crds/`.
//!
//! One resource has such an object's label and repairs it, and the others borrow it. The label moves only with a change
//! that its holder would not undo, so no two resources ever fight.

use parrel_manifest::ObjectId;
use serde_json::{Value, json};

use super::{Access, Applier, rivals};
use crate::{
    Problem,
    api::ApiError,
    cluster::{Detail, Mode, Patch},
    digest::Digest,
    fields::{FieldPath, ManagedFields},
    names,
    owner::{Ownership, labelled_owner, owner_of},
    plan::{Planned, Target},
    record::{Record, Role},
    schema::Reach,
};

/// Another resource whose plan has the object.
#[derive(Clone, Debug)]
pub struct User {
    pub object: ObjectId,
    pub resource: ObjectId,
    content: Digest,
    is_shared: bool,
}

/// The other resources, of this operator and of any whose records it may read, that declare the object.
pub async fn other_users(access: &Access, id: &ObjectId) -> Result<Vec<User>, Problem> {
    let read = async || {
        let mut users = Vec::new();
        let note = |record: Record| {
            let declared = record.inventory.iter().filter(|entry| {
                matches!(entry.role, Role::Wanted | Role::Borrowed)
                    && (entry.target.is_shared || entry.target.is_crd())
            });
            users.extend(declared.filter(|_| record.resource != access.resource).map(|entry| User {
                object: entry.id().clone(),
                resource: record.resource.clone(),
                content: entry.target.content,
                is_shared: entry.target.is_shared,
            }));
        };
        access.engine.store.scan(&access.operator, note).await.map(|()| users)
    };
    let users = access.other_users.get_or_try_init(read).await?;
    Ok(users.iter().filter(|user| user.object == *id).cloned().collect())
}

/// Whether to write a shared object rather than borrow it. `reach` compares the planned object with `live`.
pub(super) async fn may_write(
    Applier { access, controls, .. }: Applier<'_>,
    planned: &Planned,
    live: &Value,
    ownership: &Ownership,
    reach: Reach,
) -> Result<bool, Problem> {
    let Target { id, content, .. } = &planned.target;
    let (is_current, may_adopt) =
        (planned.target.is_content_of(live), controls.adopt || planned.may_adopt(live));
    // Charts tell their users to upgrade CRDs with kubectl, and what they put there may be newer than what we have.
    let is_upgraded_by_hand =
        || reach.loses && !ManagedFields::of(live).we_own(&FieldPath::fields(&["spec", "versions"]));
    let all_agree = |users: &[User]| users.iter().all(|user| user.content == *content);
    Ok(match ownership {
        _ if reach.is_older() => false,
        Ownership::Foreign => may_adopt,
        Ownership::Inherited => true,
        _ if is_upgraded_by_hand() => false,
        Ownership::Ours => is_current || reach.is_newer() || all_agree(&other_users(access, id).await?),
        Ownership::Rival { .. } if is_current && !may_adopt => false,
        Ownership::Rival { owner, name } => {
            let users = other_users(access, id).await?;
            let is_free = users.iter().all(|user| user.is_shared)
                && match rivals::interest(access, *owner, name, id).await? {
                    rivals::Interest::Unknown => false,
                    rivals::Interest::Wanted => {
                        users.iter().any(|user| Some(owner_of(&user.resource)) == *owner)
                    }
                    _ => true,
                };
            is_free
                && (reach.is_newer()
                    || if users.is_empty() { may_adopt } else { !is_current && all_agree(&users) })
        }
    })
}

/// Gives an object of ours to another resource that uses it, so that the last of them can purge it.
pub async fn hand_over(applier: Applier<'_>, target: &Target, heir: &ObjectId) -> Result<(), ApiError> {
    let live = applier.read(target).await?;
    let Some(live) = live.filter(|live| labelled_owner(live) == Some(applier.access.owner)) else {
        return Ok(());
    };
    let patch = json!({"metadata": {
        "resourceVersion": live["metadata"]["resourceVersion"],
        "labels": {names::OWNER: owner_of(heir)},
        "annotations": {names::OWNER: heir.to_string()},
    }});
    let endpoint = applier.endpoint(target);
    applier.access.actor.patch(&endpoint, Patch::Merge(&patch), Mode::Write, Detail::Metadata).await.map(drop)
}
