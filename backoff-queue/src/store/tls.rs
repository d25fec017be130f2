//! What the stores' TLS connections have in common. They install no provider for the process.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

/// It uses the application's provider, if that has installed one by now.
pub(super) fn builder() -> io::Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    let provider = CryptoProvider::get_default().cloned();
    let provider = provider.unwrap_or_else(|| aws_lc_rs::default_provider().into());
    ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)
}

/// Reading the system's certificates is slow, so it is done once.
pub(super) fn authorities() -> io::Result<Arc<RootCertStore>> {
    static FOUND: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    if let Some(found) = FOUND.get() {
        return Ok(Arc::clone(found));
    }
    let (mut system, mut store) =
        (rustls_native_certs::load_native_certs(), RootCertStore::empty());
    store.add_parsable_certificates(system.certs);
    if store.is_empty() {
        let cause = system.errors.pop().map_or(String::new(), |error| format!(": {error}"));
        return Err(io::Error::other(format!("no trusted certificates were found{cause}")));
    }
    Ok(Arc::clone(FOUND.get_or_init(|| store.into())))
}
