//! The real `git http-backend`.

use std::{fs, os::unix::fs::symlink};

use parrel_source::{Error, Fault, GitRef, Location, Tree};

use crate::{
    client::{Client, asked, assert_error, commit, each_trouble, sha256, text},
    servers::{Message, Repository, Server, Trouble, behind_password},
};

#[test]
fn every_kind_of_ref_resolves_in_both_versions_of_the_protocol() {
    let Some(repository) = Repository::new() else { return };
    let first = repository.commit(&[("a/n", "first")]);
    repository.git(&["tag", "--annotate", "--message", "One", "v1"]);
    repository.git(&["tag", "both"]);
    let second = repository.commit(&[("a/n", "second")]);
    repository.git(&["branch", "both"]);
    repository.git(&["branch", "main-old"]);
    let third = repository.commit(&[("a/n", "third")]);
    for protocol in ["version=2", ""] {
        let (mut client, backend) = (Client::with_password(), repository.backend());
        let answer = move |request: &Message| backend(&request.clone().with("git-protocol", protocol));
        let server = Server::start(&client.authority, behind_password(answer));
        for (reference, id, content) in [
            (GitRef::Tag("v1".into()), &first, "first"),
            (GitRef::Commit(second.to_uppercase()), &second, "second"),
            (GitRef::Head, &third, "third"),
            (GitRef::Branch("main".into()), &third, "third"),
            (GitRef::Branch("both".into()), &second, "second"),
            (GitRef::Any("both".into()), &first, "first"),
            (GitRef::Any("refs/heads/main-old".into()), &second, "second"),
            (GitRef::Any("heads/both".into()), &second, "second"),
            (GitRef::Any(first.clone()), &first, "first"),
        ] {
            let fetched = client.get(&commit(&server.url, reference));
            assert_eq!((&fetched.revision, text(&fetched, "a/n").as_str()), (id, content));
        }
        client.fails(&commit(&server.url, GitRef::Branch("v1".into())), Fault::Missing, "no such branch");
        client.fails(&commit(&server.url, GitRef::Commit("1".repeat(40))), Fault::Missing, "does not have");
        client.fails(&commit(&format!("{}/a", server.url), GitRef::Head), Fault::Missing, "404");
        client.access.credentials = None;
        client.fails(&commit(&server.url, GitRef::Commit(first.clone())), Fault::Refused, "401");
    }
}

#[test]
fn a_poll_asks_only_for_the_ref_and_a_pinned_commit_for_nothing() {
    let Some(repository) = Repository::new() else { return };
    let (client, first) = (Client::new(), repository.commit(&[("n", "1")]));
    let server = Server::start(&client.authority, repository.backend());
    let head = commit(&server.url, GitRef::Head);
    assert_eq!((client.get(&head) == client.get(&head), asked(&server, "want ")), (true, 1));
    let pinned = commit(&server.url, GitRef::Commit(first));
    assert_eq!((text(&client.get(&pinned), "n").as_str(), asked(&server, "")), ("1", 0));
    let second = repository.commit(&[("n", "2")]);
    assert_eq!(client.get(&head).revision, second);
}

#[test]
fn files_that_a_pack_gives_as_deltas_come_out_whole_and_without_history() {
    let Some(repository) = Repository::new() else { return };
    let noise = |seed| noise(seed, 3000);
    repository.commit(&[("old", &[noise(1), noise(2), noise(3)].concat())]);
    fs::remove_file(repository.directory().join("old")).unwrap();
    let (shared, long) = (noise(0), "long-name/".repeat(20));
    let files: Vec<_> =
        (0..20).map(|n| (format!("{long}{n}.yaml"), shared.replacen("ab", "changed", n * 20))).collect();
    repository.commit(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>());
    let mut client = Client::new();
    // Too little for the history, or for these files without deltas.
    client.limits.pack_bytes = 300_000;
    let server = Server::start(&client.authority, repository.backend());
    let found = client.get(&commit(&server.url, GitRef::Head)).content.files().unwrap();
    assert_eq!(found.len(), files.len());
    for file in found {
        assert!(file.bytes == fs::read(repository.directory().join(&file.name)).unwrap(), "{}", file.name);
    }
}

#[test]
fn links_resolve_only_within_the_repository() {
    let Some(repository) = Repository::new() else { return };
    let (root, client) = (repository.directory(), Client::new());
    let id = repository.commit(&[("base/a", "a"), ("app/b", "b"), ("marker", "inside")]);
    fs::write(root.join("../marker"), "outside").unwrap();
    let absolute = root.join("../marker").display().to_string();
    for (link, target) in [
        ("app/file", "../base/a"),
        ("app/directory", "../base"),
        ("app/through", "directory/../marker"),
        ("app/out", "../../marker"),
        ("app/absolute", &absolute),
        ("app/up", ".."),
        ("app/loop", "loop"),
        ("app/dangling", "b/c"),
    ] {
        symlink(target, root.join(link)).unwrap();
    }
    repository.commit(&[]);
    repository.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{id},submodule")]);
    repository.git(&["commit", "--message", "Add a submodule"]);
    let server = Server::start(&client.authority, repository.backend());
    let files = client.get(&commit(&server.url, GitRef::Head)).content.files().unwrap();
    let files: Vec<_> =
        files.iter().map(|file| format!("{}={}", file.name, file.bytes.escape_ascii())).collect();
    assert_eq!(
        files,
        ["app/b=b", "app/directory/a=a", "app/file=a", "app/through=inside", "base/a=a", "marker=inside"]
    );
}

/// Commits `levels` of trees, each of which has the one below under every one of `names`.
fn commit_nested(repository: &Repository, names: &[&str], levels: usize) {
    let mut id = repository.git(&["rev-parse", "HEAD^{tree}"]);
    for _ in 0..levels {
        let raw: Vec<_> =
            (0..40).step_by(2).map(|at| u8::from_str_radix(&id[at..at + 2], 16).unwrap()).collect();
        let tree: Vec<_> =
            names.iter().flat_map(|name| [format!("40000 {name}\0").as_bytes(), &raw].concat()).collect();
        fs::write(repository.directory().join("../tree"), tree).unwrap();
        id = repository.git(&["hash-object", "-w", "-t", "tree", "--literally", "../tree"]);
    }
    repository.git(&["update-ref", "HEAD", &repository.git(&["commit-tree", "-m", "Nest", &id])]);
}

#[test]
fn a_tree_that_leads_out_is_refused_by_name() {
    let Some(repository) = Repository::new() else { return };
    repository.commit(&[("marker", "")]);
    commit_nested(&repository, &[".."], 1);
    let client = Client::new();
    let server = Server::start(&client.authority, repository.backend());
    client.fails(&commit(&server.url, GitRef::Head), Fault::Refused, "the entry \"..\" leads out");
}

#[test]
fn a_tree_that_multiplies_and_a_large_pack_are_refused() {
    let Some(repository) = Repository::new() else { return };
    repository.commit(&[]);
    commit_nested(&repository, &["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"], 9);
    let mut client = Client::new();
    let server = Server::start(&client.authority, repository.backend());
    client.fails(&commit(&server.url, GitRef::Head), Fault::Refused, "more than the limit of 50000 files");
    repository.git(&["update-ref", "HEAD", &repository.git(&["commit-tree", "-m", "Again", "HEAD^{tree}"])]);
    client.limits.pack_bytes = 100;
    client.fails(&commit(&server.url, GitRef::Head), Fault::Refused, "larger than the limit of 100 bytes");
}

#[test]
fn a_server_cannot_pass_one_commit_off_as_another() {
    let Some(repository) = Repository::new() else { return };
    let (wanted, other) = (repository.commit(&[("n", "1")]), repository.commit(&[("n", "2")]));
    let (client, backend, location) = (Client::new(), repository.backend(), GitRef::Commit(wanted.clone()));
    let server = Server::start(&client.authority, move |request| {
        let body = String::from_utf8_lossy(&request.body).replace(&wanted, &other).into_bytes();
        backend(&Message { body, ..request.clone() })
    });
    client.fails(&commit(&server.url, location), Fault::Refused, "sent no commit that has the id");
}

#[test]
fn a_repository_that_moved_is_followed_and_a_web_page_refused() {
    let Some(repository) = Repository::new() else { return };
    let (client, id, backend) = (Client::with_password(), repository.commit(&[]), repository.backend());
    let answer = move |request: &Message| match request.path() {
        "/old/info/refs" => Message::redirect(&request.target().replace("old", "repo.git")),
        "/info/refs" => Message::ok("<html>"),
        _ => backend(request),
    };
    let server = Server::start(&client.authority, behind_password(answer));
    let at = |path| Location::Git {
        url: format!("{}/{path}", server.url),
        reference: GitRef::Head,
        has_submodules: false,
    };
    assert_eq!(client.get(&at("old/")).revision, id);
    client.fails(&at(""), Fault::Refused, "smart HTTP");
}

#[test]
fn a_host_may_want_git_s_name_and_lack_shallow_fetches() {
    let Some(repository) = Repository::new() else { return };
    let id = repository.commit(&[("n", "1")]);
    for protocol in ["version=2", ""] {
        let (client, backend) = (Client::new(), repository.backend());
        let server = Server::start(&client.authority, move |request| {
            if !request.header("user-agent").unwrap().starts_with("git/") || request.mentions("deepen") {
                return Message::response(400);
            }
            let mut response = backend(&request.clone().with("git-protocol", protocol));
            if request.method() == "GET" {
                response.body = String::from_utf8_lossy(&response.body).replace("shallow", "unknown").into();
            }
            response
        });
        assert_eq!(client.get(&commit(&server.url, GitRef::Head)).revision, id);
    }
}

fn troubled(trouble: Trouble) {
    let Some(repository) = Repository::new() else { return };
    repository.commit(&[("n", &sha256(b""))]);
    let client = Client::new();
    let server = Server::start(&client.authority, repository.backend());
    client.survives(&server, trouble, "want ", &commit(&server.url, GitRef::Head));
}

each_trouble!(troubled);

/// Text that does not compress to less than half.
fn noise(seed: usize, lines: usize) -> String {
    (0..lines).map(|line| sha256(format!("{seed} {line}").as_bytes())).collect::<Vec<_>>().join("\n")
}

fn read(tree: &Tree, directory: &str) -> Result<Vec<String>, Error> {
    let files = tree.read(&tree.files_below(directory)?)?;
    Ok(files.into_iter().map(|file| String::from_utf8(file.bytes).unwrap()).collect())
}

#[test]
fn a_server_with_filters_sends_only_what_is_read_and_that_only_once() {
    let Some(repository) = Repository::new() else { return };
    repository.git(&["config", "uploadpack.allowFilter", "true"]);
    repository.commit(&[("app/a", "a")]);
    symlink("../shared", repository.directory().join("app/c")).unwrap();
    repository.commit(&[("app/b", "b"), ("shared", "c"), ("large", &noise(0, 3000))]);
    let mut client = Client::new();
    client.limits.pack_bytes = 10_000;
    let server = Server::start(&client.authority, repository.backend());
    let head = commit(&server.url, GitRef::Head);
    let first = client.get(&head).content;
    let lack = read(&first.tree().unwrap().offline(), "app").unwrap_err().lack().cloned().unwrap();
    first.supply(&lack).unwrap();
    let tree = first.tree().unwrap();
    assert_eq!(read(&tree, "app").unwrap(), ["a", "b", "c"]);
    assert_error(first.files(), Fault::Refused, "larger than the limit of 10000 bytes");

    for (file, is_same) in [("large", true), ("shared", false)] {
        repository.commit(&[(file, "changed")]);
        let later = client.get(&head).content;
        assert_eq!(later.tree().unwrap().offline().reads_as(&tree.reading()), Ok(is_same));
        assert_eq!(read(&later.tree().unwrap().offline(), "app").is_ok(), is_same);
    }
}

#[test]
fn a_server_that_filters_but_gives_no_single_file_is_asked_for_all() {
    let Some(repository) = Repository::new() else { return };
    repository.git(&["config", "uploadpack.allowFilter", "true"]);
    repository.commit(&[("a", "text")]);
    let (client, backend, blob) =
        (Client::new(), repository.backend(), repository.git(&["rev-parse", "HEAD:a"]));
    let server = Server::start(&client.authority, move |request| {
        let body = String::from_utf8_lossy(&request.body).replace(&blob, &"1".repeat(40)).into_bytes();
        backend(&Message { body, ..request.clone() })
    });
    assert_eq!(text(&client.get(&commit(&server.url, GitRef::Head)), "a"), "text");
}

#[test]
fn a_large_delta_is_read_and_a_pack_that_is_damaged_on_disk_is_fetched_again() {
    let Some(repository) = Repository::new() else { return };
    let large = "a line of a long manifest\n".repeat(100_000) + &noise(0, 100);
    let files = [large.clone(), large.replacen("long", "vast", 1)];
    repository.commit(&[("a", &files[0]), ("b", &files[1])]);
    let client = Client::new();
    let server = Server::start(&client.authority, repository.backend());
    let (fetcher, head) = (client.fetcher(), commit(&server.url, GitRef::Head));
    let fetch = || fetcher.fetch(&head, &client.access).unwrap().content;
    let first = fetch();
    assert!(read(&first.tree().unwrap(), "").unwrap() == files);
    for file in fs::read_dir(client.cache.path().join("sha256")).unwrap() {
        fs::write(file.unwrap().path(), "damaged").unwrap();
    }
    assert_error(first.files(), Fault::Unavailable, "lost or damaged");
    assert!(!first.is_kept() && read(&fetch().tree().unwrap(), "").unwrap() == files);
}
