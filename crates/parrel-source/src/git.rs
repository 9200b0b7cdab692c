//! One commit of a git repository, over smart HTTP, with no program run and nothing checked out.

mod checkout;
mod commit;
mod delta;
mod entry;
mod pack;
mod packet;
mod remote;

use std::sync::Arc;

pub use self::{
    checkout::Checkout,
    commit::{Commit, Lack},
};
use self::{
    commit::Origin,
    remote::{Remote, Tip},
};
use crate::{Access, Address, Error, Fault, GitRef, Location, fetcher::Shared, tree::Id};

pub fn fetch(
    fetcher: &Arc<Shared>,
    access: &Access,
    location: &Location,
    reference: &GitRef,
) -> Result<Arc<Commit>, Error> {
    let url = location.url();
    if !url.starts_with("https://") && !url.starts_with("http://") {
        return Err(Error::new(
            Fault::Invalid,
            location,
            "git is read over https:// only, not SSH or a path",
        ));
    }
    let names = full_names(reference).map_err(|cause| Error::new(Fault::Invalid, location, cause))?;
    let home = Address::of_repository(url)?;
    let session = fetcher.session(access)?;
    let open = |tip: Tip, remote| {
        // All who are at one commit share its index, however they name it.
        let turn = fetcher.commits.of(&session.key(&[home.url.as_str(), &tip.commit]));
        let mut known = turn.lock();
        if let Some(commit) = known.upgrade().filter(|commit| commit.pack().stored.is_kept()) {
            return Ok(commit);
        }
        let origin = Origin {
            fetcher: fetcher.clone(),
            access: access.clone(),
            home: home.clone(),
            tip,
            turn: turn.clone(),
        };
        let commit = Arc::new(Commit::fetch(location.to_string(), origin, remote)?);
        *known = Arc::downgrade(&commit);
        Ok(commit)
    };
    if let Some(commit) = reference.commit() {
        return open(Tip { object: commit.clone(), commit }, None);
    }
    let remote = Remote::open(&session, &home)?;
    let tip = remote.find(&names)?.ok_or_else(|| {
        let cause = match reference {
            GitRef::Head => "it has no default branch",
            GitRef::Branch(_) => "there is no such branch",
            GitRef::Tag(_) => "there is no such tag",
            _ => "there is no such branch or tag, and a commit needs all 40 digits",
        };
        Error::new(Fault::Missing, location, cause)
    })?;
    open(tip, Some(&remote))
}

/// From its hexadecimal digits.
fn id(digits: &[u8]) -> Option<Id> {
    base16ct::mixed::decode_vec(digits).ok()?.try_into().ok()
}

/// What the server may call it, in git's order of preference.
fn full_names(reference: &GitRef) -> Result<Vec<String>, &'static str> {
    let name = reference.name();
    if name.is_empty()
        || name.len() > 1024
        || name.contains(|letter: char| letter.is_control() || letter == ' ')
    {
        return Err("that is not the name of a branch, a tag or a commit");
    }
    let (tag, branch) = (format!("refs/tags/{name}"), format!("refs/heads/{name}"));
    Ok(match reference {
        GitRef::Commit(_) if reference.commit().is_none() => return Err("a commit needs all 40 digits"),
        GitRef::Branch(_) => vec![branch],
        GitRef::Tag(_) => vec![tag],
        _ if name == "HEAD" || name.starts_with("refs/") => vec![name.into()],
        _ => vec![format!("refs/{name}"), tag, branch],
    })
}
