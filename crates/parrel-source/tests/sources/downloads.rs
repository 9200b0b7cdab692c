//! Downloads from a real HTTPS server on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use parrel_source::{Access, Address, Error, Fault, Fetcher, Limits};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};

/// Of `hello`.
const DIGEST: &str = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";

struct Server {
    url: String,
    certificate: String,
    requests: Arc<AtomicUsize>,
}

impl Server {
    #[allow(deprecated, reason = "it takes the one provider that is built in")]
    fn start() -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let config = ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
        let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let server = Self {
            url: format!("https://{}", listener.local_addr().unwrap()),
            certificate: identity.cert.pem(),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        thread::spawn(move || {
            for socket in listener.incoming() {
                let mut stream =
                    StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket.unwrap());
                let head: Vec<_> = BufReader::new(&mut stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                if let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) {
                    // The client may hang up first.
                    let _ = answer(&mut stream, path, requests.fetch_add(1, Ordering::SeqCst));
                }
            }
        });
        server
    }

    fn downloader(&self, cache: Option<&Path>, time: Duration) -> (Fetcher, Access) {
        let mut limits = Limits::default();
        (limits.bytes, limits.time, limits.pause) = (1000, time, Duration::from_millis(1));
        let mut access = Access::default();
        access.authorities = Some(self.certificate.clone().into());
        (Fetcher::new(cache.map(Into::into), limits), access)
    }

    fn address(&self, path: &str) -> Address {
        Address::parse(&format!("{}{path}", self.url)).unwrap()
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

fn answer(stream: &mut impl Write, path: &str, earlier: usize) -> std::io::Result<()> {
    let (status, header, body) = match (path, earlier) {
        ("/flaky", 0) => (503, "Retry-After: 0\r\nContent-Length: 0", ""),
        ("/flaky", 1) | ("/truncated", _) => (200, "Content-Length: 5", "he"),
        ("/portal", 0) => (200, "Content-Length: 5", "login"),
        ("/hello" | "/flaky" | "/portal", _) => (200, "Content-Length: 5", "hello"),
        ("/moved", _) => (302, "Location: /hello\r\nContent-Length: 0", ""),
        ("/loop", _) => (302, "Location: /loop\r\nContent-Length: 0", ""),
        ("/downgrade", _) => (302, "Location: http://127.0.0.1:9/\r\nContent-Length: 0", ""),
        ("/huge", _) => (200, "Content-Length: 1000000", ""),
        ("/endless" | "/slow", _) => (200, "Content-Type: text/plain", ""),
        ("/private", _) => (401, "Content-Length: 0", ""),
        ("/down", _) => (502, "Content-Length: 0", ""),
        _ => (404, "Content-Length: 0", ""),
    };
    write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n{header}\r\n\r\n{body}")?;
    for _ in (0..10_000).filter(|_| ["/endless", "/slow"].contains(&path)) {
        stream.write_all(b"x")?;
        thread::sleep(Duration::from_millis(if path == "/slow" { 50 } else { 0 }));
    }
    stream.flush()
}

fn get((fetcher, access): &(Fetcher, Access), address: &Address) -> Result<String, Error> {
    let text = |file: &parrel_source::File| String::from_utf8(file.bytes.clone());
    fetcher.file(address, access, text).map(Result::unwrap)
}

const AMPLE: Duration = Duration::from_mins(1);

#[test]
fn redirects_are_followed_and_passing_faults_retried() {
    for (path, requests) in [("/moved", 2), ("/flaky", 3)] {
        let server = Server::start();
        assert_eq!(
            (
                get(&server.downloader(None, AMPLE), &server.address(path)).unwrap().as_str(),
                server.requests()
            ),
            ("hello", requests)
        );
    }
}

#[test]
fn each_failure_names_the_url_and_its_cause() {
    let wrong_digest = format!("/hello#sha256={}", "0".repeat(64));
    let cases = [
        ("/absent?token=hunter2", Fault::Missing, "/absent: the server answered 404", 1),
        ("/private", Fault::Refused, "answered 401", 1),
        ("/down", Fault::Unavailable, "answered 502", 3),
        ("/truncated", Fault::Unavailable, "/truncated: ", 3),
        ("/huge", Fault::Refused, "larger than the limit of 1000 bytes", 1),
        ("/endless", Fault::Refused, "larger than the limit of 1000 bytes", 1),
        ("/loop", Fault::Refused, "too many redirects", 6),
        ("/downgrade", Fault::Refused, "redirects to plain HTTP", 1),
        (&wrong_digest, Fault::Refused, DIGEST, 1),
    ];
    for (path, fault, words, requests) in cases {
        let server = Server::start();
        let error = get(&server.downloader(None, AMPLE), &server.address(path)).unwrap_err();
        let message = error.to_string();
        assert!(
            message.starts_with(&server.url) && message.contains(words) && !message.contains("hunter2"),
            "{path}: {message}"
        );
        assert_eq!((error.fault(), server.requests()), (fault, requests), "{path}");
    }
}

#[test]
fn a_body_that_trickles_runs_out_of_time() {
    let server = Server::start();
    let error = get(&server.downloader(None, Duration::from_secs(1)), &server.address("/slow")).unwrap_err();
    assert!(error.to_string().ends_with("not downloaded within 1s"), "{error}");
}

#[test]
fn a_certificate_that_is_not_trusted_is_refused() {
    let (server, other) = (Server::start(), Server::start());
    let error = get(&other.downloader(None, AMPLE), &server.address("/hello")).unwrap_err();
    assert!(error.to_string().contains("certificate") && server.requests() == 0, "{error}");
}

#[test]
fn only_what_cannot_change_is_cached_and_many_askers_cause_one_download() {
    let (server, cache) = (Server::start(), tempfile::tempdir().unwrap());
    let downloader = server.downloader(Some(cache.path()), AMPLE);
    let (release, pinned) =
        (server.address("/hello").of_release(), server.address(&format!("/hello?a#sha256={DIGEST}")));
    for (address, downloads) in [(&release, 1), (&pinned, 1), (&server.address("/hello"), 4)] {
        let before = server.requests();
        thread::scope(|scope| {
            (0..4)
                .for_each(|_| drop(scope.spawn(|| assert_eq!(get(&downloader, address).unwrap(), "hello"))));
        });
        assert_eq!(server.requests() - before, downloads);
    }

    let (restarted, before) = (server.downloader(Some(cache.path()), AMPLE), server.requests());
    assert_eq!((get(&restarted, &release).unwrap().as_str(), server.requests()), ("hello", before));
    std::fs::write(cache.path().join("sha256").join(DIGEST), "damaged").unwrap();
    assert_eq!((get(&restarted, &release).unwrap().as_str(), server.requests()), ("hello", before + 1));
}

#[test]
fn what_cannot_be_read_is_not_cached() {
    let (server, cache) = (Server::start(), tempfile::tempdir().unwrap());
    let ((fetcher, access), address) =
        (server.downloader(Some(cache.path()), AMPLE), server.address("/portal").of_release());
    let read = || {
        fetcher
            .file(&address, &access, |file| if file.bytes == b"hello" { Ok(()) } else { Err("nonsense") })
            .unwrap()
    };
    assert_eq!([read(), read(), read()], [Err("nonsense"), Ok(()), Ok(())]);
    assert_eq!(server.requests(), 2);
}

#[test]
fn a_mirror_is_filled_with_what_could_be_read_and_then_stands_in_for_the_server() {
    let (server, mirror) = (Server::start(), tempfile::tempdir().unwrap());
    let (fetcher, access) = server.downloader(None, AMPLE);
    let filling = (fetcher.filling_mirror(mirror.path().into()), access);
    let (portal, pinned) = (server.address("/portal"), server.address(&format!("/hello#sha256={DIGEST}")));
    assert_eq!(filling.0.file(&portal, &filling.1, |_| Err::<(), _>("nonsense")).unwrap(), Err("nonsense"));
    let addresses = [server.address("/hello?a"), server.address("/moved").of_release(), pinned];
    for address in &addresses {
        assert_eq!(get(&filling, address).unwrap(), "hello");
    }

    let (fetcher, access) = server.downloader(None, AMPLE);
    let (serving, before) = ((fetcher.from_mirror(mirror.path().into()), access), server.requests());
    for address in &addresses {
        assert_eq!(get(&serving, address).unwrap(), "hello");
    }
    assert_eq!((get(&serving, &portal).unwrap_err().fault(), server.requests()), (Fault::Missing, before));
}
