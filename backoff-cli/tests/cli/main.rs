//! `backoff`, run as a real process. Its queues are on SQLite.

#![cfg(unix)]

mod admin;
mod check;
mod explain;
mod files;
mod push;
mod released;
mod schema;
mod shell;
mod simulate;
mod surprises;
mod work;
