//! What the examples need that is not about retrying.

use std::io;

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
pub fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().build()
}
