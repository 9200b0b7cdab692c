//! The connection, which is made again when the server stops accepting its credentials.
//!
//! `kube` renews only a token whose expiry it was told, and reads a token file once a minute. Kubernetes' own clients
//! also answer a 401 by asking the plugin, or reading the files, again.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{task, time::Instant};

use super::connect;

/// A plugin may be slow, or ask a person.
const RENEWAL_PACE: Duration = Duration::from_secs(2);

pub struct Credentials {
    config: kube::Config,
    current: Mutex<Arc<kube::Client>>,
    /// Held while renewing, so that many refusals cause one renewal.
    renewed: tokio::sync::Mutex<Option<Instant>>,
}

impl Credentials {
    pub fn new(mut config: kube::Config) -> kube::Result<Self> {
        config.default_retry = false;
        let current = Mutex::new(Arc::new(connect(config.clone())?));
        Ok(Self { config, current, renewed: tokio::sync::Mutex::default() })
    }

    pub fn current(&self) -> Arc<kube::Client> {
        self.current.lock().clone()
    }

    /// Returns whether there is now another connection than `refused`.
    pub async fn renew(&self, refused: &Arc<kube::Client>) -> bool {
        let mut renewed = self.renewed.lock().await;
        if Arc::ptr_eq(refused, &self.current()) && renewed.is_none_or(|when| when.elapsed() > RENEWAL_PACE) {
            let config = self.config.clone();
            // The error could quote what a plugin printed.
            if let Ok(Ok(fresh)) = task::spawn_blocking(|| connect(config)).await {
                *self.current.lock() = Arc::new(fresh);
            } else {
                tracing::warn!("the API server refuses the credentials, and no new ones could be had");
            }
            *renewed = Some(Instant::now());
        }
        !Arc::ptr_eq(refused, &self.current())
    }
}
