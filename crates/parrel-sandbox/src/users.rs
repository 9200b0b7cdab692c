//! Who may talk to the API server.
//!
//! The server reads its token file once, so every user exists from the start and is handed out later.

use std::{
    fmt::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{Error, Request, Result, audit::AuditLog, endpoint::Endpoint};

pub(crate) const ADMIN: &str = "sandbox-admin";
/// Audited, and bound to `cluster-admin`.
pub(crate) const ADMINS_GROUP: &str = "sandbox:admins";
/// Audited, and bound to nothing.
pub(crate) const GUESTS_GROUP: &str = "sandbox:guests";
const USERS_PER_GROUP: usize = 2048;

pub(crate) struct Pool {
    pub admin_token: String,
    pub admins: Group,
    pub guests: Group,
}

pub(crate) struct Group {
    name: &'static str,
    user_prefix: &'static str,
    tokens: Vec<String>,
    taken: AtomicUsize,
}

impl Pool {
    pub fn new() -> Result<Self> {
        Ok(Self {
            admin_token: random_token()?,
            admins: Group::new(ADMINS_GROUP, "sandbox-user")?,
            guests: Group::new(GUESTS_GROUP, "sandbox-guest")?,
        })
    }

    pub fn token_file(&self) -> String {
        let mut file = format!("{},{ADMIN},{ADMIN},system:masters\n", self.admin_token);
        for group in [&self.admins, &self.guests] {
            for (index, token) in group.tokens.iter().enumerate() {
                let user = group.user_name(index);
                let _ = writeln!(file, "{token},{user},{user},{}", group.name);
            }
        }
        file
    }
}

impl Group {
    fn new(name: &'static str, user_prefix: &'static str) -> Result<Self> {
        let tokens = (0..USERS_PER_GROUP).map(|_| random_token()).collect::<Result<_>>()?;
        Ok(Self { name, user_prefix, tokens, taken: AtomicUsize::new(0) })
    }

    /// The next user that nobody has had.
    pub fn take(&self, server: &Endpoint, dir: &Path, audit: &Arc<AuditLog>) -> Result<User> {
        let index = self.taken.fetch_add(1, Ordering::Relaxed);
        let token = self.tokens.get(index).ok_or_else(|| {
            Error::Usage(format!(
                "all {USERS_PER_GROUP} users in {} are taken; start another sandbox",
                self.name
            ))
        })?;
        User::new(self.user_name(index), token, server, dir, audit)
    }

    fn user_name(&self, index: usize) -> String {
        format!("{}-{}", self.user_prefix, index + 1)
    }
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 18];
    parrel_net::provider()
        .secure_random
        .fill(&mut bytes)
        .map_err(|_| Error::io("make a token")(std::io::Error::other("the system gave no random bytes")))?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

/// An identity whose requests are audited, apart from everyone else's.
#[derive(Clone)]
pub struct User {
    name: String,
    token: String,
    kubeconfig: PathBuf,
    pub(crate) server: Endpoint,
    audit: Arc<AuditLog>,
}

impl User {
    pub(crate) fn new(
        name: String,
        token: &str,
        server: &Endpoint,
        dir: &Path,
        audit: &Arc<AuditLog>,
    ) -> Result<Self> {
        // KUBECONFIG is a list, separated by colons.
        let kubeconfig = dir.join(format!("{}.kubeconfig", name.replace(':', "_")));
        server.write_kubeconfig(&kubeconfig, &name, Some(token))?;
        Ok(Self { name, token: token.into(), kubeconfig, server: server.clone(), audit: audit.clone() })
    }

    /// The name that RBAC and the audit log know.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The bearer token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// A kubeconfig file for this user.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// This user's settings, for building a client with layers of one's own.
    pub fn config(&self) -> Result<kube::Config> {
        self.server.config(Some(&self.token))
    }

    /// A new client for this user, tied to the calling runtime.
    pub fn client(&self) -> Result<kube::Client> {
        self.server.client(Some(&self.token))
    }

    /// Every request of this user so far; see [`Sandbox::requests_of`](crate::Sandbox::requests_of).
    pub async fn requests(&self) -> Result<Vec<Request>> {
        self.audit.requests_of(&self.name).await
    }

    /// Those of [`requests`](Self::requests) that are [writes](Request::is_write).
    pub async fn writes(&self) -> Result<Vec<Request>> {
        Ok(self.requests().await?.into_iter().filter(Request::is_write).collect())
    }

    /// Those of [`requests`](Self::requests) that are [open watches](Request::is_open_watch).
    pub async fn open_watches(&self) -> Result<Vec<Request>> {
        Ok(self.requests().await?.into_iter().filter(Request::is_open_watch).collect())
    }
}

impl fmt::Debug for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("User").field("name", &self.name).finish_non_exhaustive()
    }
}
