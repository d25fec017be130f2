//! What the examples need that is not about retrying.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, ensure};
use tokio::net::TcpListener;

/// The policy file that the examples share.
pub const POLICY_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/backoff.toml");

/// Serves `routes` on a free loopback port until the program ends, and returns the base URL.
pub async fn serve(routes: axum::Router) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(url)
}

/// A client that goes straight to loopback, whatever proxy the environment names.
///
/// It follows no redirects, so a connection that fails is always the first request's.
pub fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build()
}

/// The environment in `BACKOFF_ENV`, or else `development`.
pub fn environment() -> String {
    env::var("BACKOFF_ENV").unwrap_or_else(|_| "development".into())
}

/// The address of a server, from the variable that `tests/with-servers` exports for it.
pub fn address(variable: &str) -> anyhow::Result<String> {
    env::var(variable)
        .with_context(|| format!("set {variable}, or run this through tests/with-servers"))
}

/// Something that only the holder of a lock may use, and that notices if two do.
#[derive(Debug, Default)]
pub struct Resource {
    in_use: AtomicBool,
    uses: AtomicU32,
}

impl Resource {
    /// Takes a few milliseconds, and fails if anyone else is using it.
    pub async fn use_alone(&self) -> anyhow::Result<()> {
        ensure!(!self.in_use.swap(true, SeqCst), "two contenders held the lock at once");
        tokio::time::sleep(Duration::from_millis(5)).await;
        self.uses.fetch_add(1, SeqCst);
        self.in_use.store(false, SeqCst);
        Ok(())
    }

    /// How many times it has been used.
    pub fn uses(&self) -> u32 {
        self.uses.load(SeqCst)
    }
}
