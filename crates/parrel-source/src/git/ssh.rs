//! `git-upload-pack` over SSH. The host's key is always checked.

use std::{
    io::{self, Read},
    net::ToSocketAddrs,
    sync::Arc,
    time::Duration,
};

use russh::{
    Channel, ChannelMsg, Preferred,
    client::{self, Handle, Handler, Msg},
    keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate, decode_secret_key},
};
use tokio::{net::TcpStream, runtime::Runtime, time::timeout};

use super::{known_hosts, packet};
use crate::{
    Credentials, Error, Fault, Reach, Repository,
    http::{Bounded, Failure},
    route::judge,
    session::Session,
};

const LONGEST_COMPLAINT: usize = 1024;

/// It makes progress only while one of its methods runs, so it needs no thread.
pub struct Connection {
    handle: Handle<HostCheck>,
    command: String,
    /// What messages call it.
    name: String,
    patience: Duration,
    runtime: Runtime,
}

struct HostCheck(Vec<PublicKey>);

impl Handler for HostCheck {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        Ok(self.0.iter().any(|known| known.key_data() == key.key_data()))
    }
}

/// What one run of the command prints.
struct Output<'a> {
    connection: &'a Connection,
    channel: Channel<Msg>,
    unread: io::Cursor<Vec<u8>>,
    complaint: Vec<u8>,
    has_failed: bool,
}

impl Connection {
    pub fn open(session: &Session, repository: &Repository) -> Result<Self, Error> {
        let (name, patience) = (repository.ssh_url().unwrap_or_default(), session.http.limits.time);
        let failed = |fault, cause: &dyn std::fmt::Display| Error::new(fault, &name, cause);
        let Some(Credentials::Ssh { identity, passphrase, known_hosts }) = &session.access.credentials else {
            return Err(failed(Fault::Invalid, &"SSH needs a Secret with identity and known_hosts"));
        };
        let (host, port) = (repository.host.trim_matches(['[', ']']), repository.port.unwrap_or(22));
        let known_as = if port == 22 { host.into() } else { format!("[{host}]:{port}") };
        let known = known_hosts::keys_of(known_hosts, &known_as);
        if known.is_empty() || repository.path.starts_with('-') {
            let cause = if known.is_empty() {
                format!("known_hosts has no key for {known_as}")
            } else {
                "a path may not start with -".into()
            };
            return Err(failed(Fault::Invalid, &cause));
        }
        let key = decode_secret_key(identity, passphrase.as_deref()).map_err(|_| {
            failed(Fault::Invalid, &"identity is no private key, or password is not its passphrase")
        })?;
        let found = (host, port).to_socket_addrs().map_err(|error| failed(Fault::Unavailable, &error))?;
        let mut addresses: Vec<_> = found.collect();
        if let Reach::Guarded { allowed } = &session.access.reach {
            addresses = judge(allowed, host, &addresses).map_err(|cause| failed(Fault::Refused, &cause))?;
        }

        let log_in = async {
            let stream = TcpStream::connect(&addresses[..]).await?;
            stream.set_nodelay(true)?;
            let mut handle = client::connect_stream(config(&known), stream, HostCheck(known)).await?;
            let hash = match key.algorithm() {
                Algorithm::Rsa { .. } => {
                    handle.best_supported_rsa_hash().await?.flatten().or(Some(HashAlg::Sha256))
                }
                _ => None,
            };
            let (user, key) = (repository.ssh_user.clone(), PrivateKeyWithHashAlg::new(Arc::new(key), hash));
            let is_admitted = handle.authenticate_publickey(user.unwrap_or_default(), key).await?.success();
            Ok(is_admitted.then_some(handle))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failed(Fault::Unavailable, &error))?;
        let handle = match runtime.block_on(async { timeout(patience / 2, log_in).await }) {
            Ok(Ok(Some(handle))) => handle,
            Ok(Ok(None)) => return Err(failed(Fault::Refused, &"the server does not accept the key")),
            Ok(Err(russh::Error::UnknownKey)) => {
                return Err(failed(Fault::Refused, &"the server's host key is not the one in known_hosts"));
            }
            Ok(Err(error @ russh::Error::NoCommonAlgo { .. })) => return Err(failed(Fault::Refused, &error)),
            Ok(Err(error)) => return Err(failed(Fault::Unavailable, &error)),
            Err(_) => return Err(failed(Fault::Unavailable, &format!("no login within {:?}", patience / 2))),
        };
        // The server gives this to a shell, and `git-shell` knows just this way to quote.
        let path = repository.path.replace('\'', r"'\''").replace('!', r"'\!'");
        Ok(Self { handle, command: format!("git-upload-pack '{path}'"), name, patience, runtime })
    }

    /// The server's capabilities, and in version 0 also its refs.
    pub fn greeting(&self, most_bytes: u64) -> Result<String, Error> {
        self.run(most_bytes, packet::FLUSH, |greeting, _| Ok(greeting))
    }

    /// Runs the command, sends `request` after its greeting, and gives `read` both the greeting and the answer.
    pub fn run<T>(
        &self,
        most_bytes: u64,
        request: &str,
        read: impl FnOnce(String, &mut dyn Read) -> io::Result<T>,
    ) -> Result<T, Error> {
        let converse = || {
            let channel = self.wait(async {
                let channel = self.handle.channel_open_session().await?;
                channel.set_env(false, "GIT_PROTOCOL", "version=2").await?;
                channel.exec(true, &*self.command).await.map(|()| channel)
            })?;
            let (unread, complaint) = Default::default();
            let mut output = Output { connection: self, channel, unread, complaint, has_failed: false };
            let greeting = packet::read_section(&mut Bounded::new(&mut output, most_bytes))?;
            self.wait(output.channel.data_bytes(request.as_bytes().to_vec()))?;
            self.wait(output.channel.eof())?;
            read(greeting, &mut Bounded::new(output, most_bytes))
        };
        converse().map_err(|error| {
            let fault =
                error.get_ref().and_then(|it| it.downcast_ref()).map_or(Fault::Unavailable, Failure::fault);
            Error::new(fault, &self.name, error)
        })
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, russh::Error>>) -> io::Result<T> {
        match self.runtime.block_on(async { timeout(self.patience, work).await }) {
            Ok(outcome) => outcome.map_err(|error| Failure::passing(error).into()),
            Err(_) => Err(Failure::passing(format!("no answer within {:?}", self.patience)).into()),
        }
    }
}

/// A server has several keys, and must show one of those that are known.
fn config(known: &[PublicKey]) -> Arc<client::Config> {
    let is_known = |algorithm: &&Algorithm| {
        known.iter().any(|key| match (key.algorithm(), algorithm) {
            (Algorithm::Rsa { .. }, Algorithm::Rsa { hash }) => hash.is_some(),
            (own, algorithm) => own == **algorithm,
        })
    };
    let usual = Preferred::default();
    let key = usual.key.iter().filter(is_known).cloned().collect();
    let preferred = Preferred { key, host_key_certificates: Vec::new().into(), ..usual };
    let mut config = client::Config::default();
    config.preferred = preferred;
    Arc::new(config)
}

impl Read for Output<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.unread.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            match self.connection.wait(async { Ok(self.channel.wait().await) })? {
                Some(ChannelMsg::Data { data }) => self.unread = io::Cursor::new(data.into()),
                Some(ChannelMsg::ExtendedData { data, .. }) if self.complaint.len() < LONGEST_COMPLAINT => {
                    self.complaint.extend(data);
                }
                Some(ChannelMsg::ExitStatus { exit_status }) => self.has_failed = exit_status != 0,
                Some(ChannelMsg::Failure) => {
                    return Err(Failure::refused("the server does not run git").into());
                }
                Some(ChannelMsg::Close) | None if self.has_failed => {
                    return Err(packet::complaint(&self.complaint).into());
                }
                Some(ChannelMsg::Close) | None => return Ok(0),
                Some(_) => {}
            }
        }
    }
}
