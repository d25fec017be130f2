//! Ports for private servers.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A loopback port that is free, and that this process has not been given before.
///
/// It is above the ports of `with-servers` and below those of outgoing connections, so neither
/// takes it while its server restarts.
pub fn free_port() -> u16 {
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    let start = std::process::id() % 100 * 100;
    (0..10_000)
        .map(|_| 22_000 + ((start + GIVEN.fetch_add(1, Relaxed)) % 10_000) as u16)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("no port is free")
}
