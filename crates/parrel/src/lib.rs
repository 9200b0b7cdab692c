//! Installs, upgrades, repairs and removes software on Kubernetes from custom resources.
