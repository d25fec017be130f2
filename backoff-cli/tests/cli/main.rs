//! `backoff`, run as a real process. Its queues are on SQLite, unless a test says otherwise.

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
mod upgrade;
mod work;
