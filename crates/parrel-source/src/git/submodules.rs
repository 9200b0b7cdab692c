//! A commit with the files of its submodules, as one archive.

use std::sync::Arc;

use super::{Checkout, Commit};
use crate::{
    Access, Content, Entry, Error, Fault, GitRef, Location, Repository, Tree, fetcher::Shared,
    session::Package,
};

const MOST: usize = 64;

/// Nothing if the commit has no submodule.
pub fn package(
    fetcher: &Arc<Shared>,
    access: &Access,
    location: &Location,
    commit: &Arc<Commit>,
) -> Result<Option<Package>, Error> {
    if Content::of_commit(commit.clone()).tree()?.find(".gitmodules")?.is_none() {
        return Ok(None);
    }
    let gather = || {
        let (mut pending, mut trees) =
            (vec![(String::new(), location.clone(), access.clone(), commit.clone())], Vec::new());
        while let Some((prefix, location, access, commit)) = pending.pop() {
            let tree = Content::of_commit(commit.clone()).tree()?;
            for (path, url) in declared(&tree)? {
                let Some(id) = Checkout::new(commit.clone()).submodule(&path)? else { continue };
                if trees.len() + pending.len() >= MOST {
                    return Err(Error::new(
                        Fault::Invalid,
                        &commit.name,
                        format!("it has more than {MOST} submodules"),
                    ));
                }
                let (url, reference) = (resolve(location.url(), &url), GitRef::Commit(id));
                let inner = Location::Git { url, reference: reference.clone(), has_submodules: false };
                let access = access.onward(&location, &inner);
                let (commit, _) = super::fetch(fetcher, &access, &inner, &reference)?;
                pending.push((format!("{prefix}{path}/"), inner, access, commit));
            }
            trees.push((prefix, tree));
        }
        Ok(Package {
            revision: commit.id.clone(),
            stored: Tree::archive(&trees, &commit.name, fetcher.cache.spool())?,
        })
    };
    fetcher.session(access)?.once(&["with submodules", location.url(), &commit.id], gather).map(Some)
}

/// The path and the URL of each.
fn declared(tree: &Tree) -> Result<Vec<(String, String)>, Error> {
    let Some(Entry::File(file)) = tree.find(".gitmodules")? else { return Ok(Vec::new()) };
    let text = String::from_utf8_lossy(&tree.read_among_neighbours(&file)?).into_owned();
    let setting = |section: &str, name: &str| {
        let mut settings = section.lines().filter_map(|line| line.split_once('='));
        settings
            .find(|(key, _)| key.trim().eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim().trim_matches('"').to_owned())
    };
    Ok(text
        .split("[submodule")
        .filter_map(|section| setting(section, "path").zip(setting(section, "url")))
        .collect())
}

/// A URL that starts with `./` or `../` is seen from inside the repository's own.
fn resolve(base: &str, url: &str) -> String {
    let (mut base, mut rest) = (base.trim_end_matches('/'), url);
    if Repository::parse(url).is_some() {
        return url.into();
    }
    loop {
        if let Some(further) = rest.strip_prefix("../") {
            let cut = base.trim_end_matches('/').rfind(['/', ':']).map_or(0, |at| at + 1);
            (base, rest) = (&base[..cut], further);
        } else if let Some(further) = rest.strip_prefix("./") {
            rest = further;
        } else {
            return format!("{base}{}{rest}", if base.ends_with(['/', ':']) { "" } else { "/" });
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_relative_url_is_resolved_as_git_does() {
        for (base, url, expected) in [
            ("https://h/team/app.git", "../lib.git", "https://h/team/lib.git"),
            ("https://h/team/app/", "../../other/lib", "https://h/other/lib"),
            ("https://h/app", "./lib", "https://h/app/lib"),
            ("git@h:team/app.git", "../../other/lib.git", "git@h:other/lib.git"),
            ("https://h/app", "git@other:lib", "git@other:lib"),
        ] {
            assert_eq!(super::resolve(base, url), expected);
        }
    }
}
