//! Filling a mirror, and serving from it.

use std::fs;

use parrel_source::{Access, Fault, Fetcher, GitRef, Limits, Location};

use crate::{
    charts::indexed,
    client::{Client, assert_error, chart, commit, sha256},
    registry::{app, filled},
    servers::{Message, PASSWORD, Repository, Server, files},
};

#[test]
fn a_mirror_serves_every_source_with_no_network() {
    let (client, mirror) = (Client::with_password(), tempfile::tempdir().unwrap());
    let (Some(charts), Some(registry), Some(repository)) =
        (indexed(&["1.0.0", "1.1.0+b", "1.2.0"]), filled(&client, &["1.0.0"]), Repository::new())
    else {
        return;
    };
    let id = repository.commit(&[("a/b", "c")]);
    repository.git(&["branch", "release/1"]);
    let servers = [
        Server::start(&client.authority, files(&charts.directory())),
        Server::start(&client.authority, registry.forward()),
        Server::start(&client.authority, repository.backend()),
    ];
    let [web, oci, git] = &servers;
    let locations = [
        chart(&web.url, "1.0.0"),
        chart(&web.url, "~1.1"),
        Location::Url(format!("{}/index.yaml", web.url)),
        app(&oci.host, ""),
        Location::Url(format!("oci://{}/charts/app:1.0.0", oci.host)),
        commit(&git.url, GitRef::Branch("release/1".into())),
    ];
    let read = |it: parrel_source::Fetched| Ok((it.revision, it.content.files()?));
    let filling = client.fetcher().filling_mirror(mirror.path().into());
    let fetched = locations.each_ref().map(|location| filling.fetch(location, &client.access).and_then(read));
    let connections = servers.each_ref().map(Server::connections);

    let serving = Fetcher::new(None, Limits::default()).from_mirror(mirror.path().into());
    let serve = |location: &Location| serving.fetch(location, &Access::default()).and_then(read);
    assert!(fetched.iter().all(Result::is_ok) && locations.each_ref().map(serve) == fetched);
    assert_eq!(serve(&chart(&format!("{}/", web.url), "")).unwrap().0, "1.1.0+b");
    assert_eq!(serve(&commit(&git.url, GitRef::Commit(id))), fetched[5]);
    for absent in [chart(&web.url, "1.2.0"), app(&oci.host, "2.x"), commit(&git.url, GitRef::Head)] {
        assert_error(serve(&absent), Fault::Missing, "it is not in the mirror");
    }
    assert_eq!(servers.each_ref().map(Server::connections), connections);
    let directory = mirror.path().join("sources/charts").join(web.host.replace(':', "+"));
    assert!(directory.join("app/@1.1.0+b.tgz").is_file());
}

#[test]
fn no_location_or_pointer_leads_out_of_a_mirror() {
    let (client, outer) = (Client::new(), tempfile::tempdir().unwrap());
    let server = Server::start(&client.authority, |request| Message::ok(request.target()));
    let mirror = outer.path().join("mirror");
    let (filling, serving) =
        (client.fetcher().filling_mirror(mirror.clone()), client.fetcher().from_mirror(mirror.clone()));
    let paths = ["a", "a/@latest", "a?x", &format!("a?{PASSWORD}"), &format!("{}marker", "..%2F".repeat(4))];
    let locations = paths.map(|path| Location::Url(format!("{}/{path}", server.url)));
    let fetched = locations.each_ref().map(|location| filling.fetch(location, &client.access).unwrap());
    assert_eq!(
        locations.each_ref().map(|location| serving.fetch(location, &client.access).unwrap()),
        fetched
    );
    assert_eq!(fs::read_dir(outer.path()).unwrap().count(), 1);

    let directory = mirror.join("sources/files").join(server.host.replace(':', "+")).join("a");
    assert!(!fs::read_dir(&directory).unwrap().any(|entry| format!("{entry:?}").contains(PASSWORD)));
    fs::write(directory.join(format!("@sha256-{}", sha256(b"/a"))), "changed").unwrap();
    assert_error(serving.fetch(&locations[0], &client.access), Fault::Refused, "its SHA-256");
    fs::write(outer.path().join("marker"), "").unwrap();
    fs::create_dir(directory.join("@")).unwrap();
    fs::write(directory.join("@latest"), "/../../../../../../marker").unwrap();
    assert_error(serving.fetch(&locations[0], &client.access), Fault::Missing, "not in the mirror");
}
