//! Whether another resource still wants an object that bears its name.

use parrel_manifest::ObjectId;

use super::Access;
use crate::{
    Problem,
    cluster::{Detail, Endpoint, join_api_version},
    owner::{Owner, owner_of},
    record::Role,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    Wanted,
    /// The other resource only needs the Namespace to exist, which can as well be ours.
    Existence,
    None,
    /// Another operator serves that resource, or its record is lost.
    Unknown,
}

enum Presence {
    Gone,
    /// The resource exists, with this UID.
    Live(String),
    Unknown,
}

/// `owner` and `name` are the object's label and annotation.
pub async fn interest(
    access: &Access,
    owner: Option<Owner>,
    name: &str,
    id: &ObjectId,
) -> Result<Interest, Problem> {
    let Some(owner) = owner else { return Ok(Interest::Unknown) };
    let record = access.engine.store.peek(&access.operator, owner).await?;
    let mut entries = record.iter().flat_map(|record| &record.inventory);
    let entry = entries.find(|it| it.id() == id && matches!(it.role, Role::Wanted | Role::Hook));
    let interest = match entry {
        Some(entry) if entry.target.if_absent => return Ok(Interest::Existence),
        Some(_) => Interest::Wanted,
        None => Interest::None,
    };
    // A record speaks only for the resource that it was written for.
    Ok(match (presence(access, owner, name).await?, record) {
        (Presence::Gone, _) => Interest::None,
        _ if interest == Interest::Wanted => interest,
        (Presence::Live(uid), Some(record)) if *record.holder.resource == uid => interest,
        _ => Interest::Unknown,
    })
}

/// `name` is such as `Addon web/a`. It lacks the API group, so that is found by the digest.
async fn presence(access: &Access, owner: Owner, name: &str) -> Result<Presence, Problem> {
    let Some((kind, path)) = name.split_once(' ') else { return Ok(Presence::Unknown) };
    let (namespace, name) = path.split_once('/').map_or((None, path), |(first, last)| (Some(first), last));
    let apis = access.engine.discovery.current().await.map_err(|error| error.problem("discovery"))?;
    let found = apis.all().find(|(group, other, _)| {
        *other == kind && owner_of(&ObjectId::new(group, kind, namespace, name)) == owner
    });
    let Some((group, _, served)) = found else { return Ok(Presence::Gone) };
    let api_version = join_api_version(group, served.versions.first().map_or("", String::as_str));
    let endpoint = Endpoint::collection(&api_version, &served.plural, namespace).join(name);
    match access.operator.get(&endpoint, Detail::Metadata).await {
        Ok(Some(live)) => Ok(Presence::Live(live["metadata"]["uid"].as_str().unwrap_or_default().into())),
        Ok(None) => Ok(Presence::Gone),
        Err(error) if error.is_forbidden() => Ok(Presence::Unknown),
        Err(error) => Err(error.problem(format!("{kind} {path}"))),
    }
}
