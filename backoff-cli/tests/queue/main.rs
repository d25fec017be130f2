//! `backoff queue`, run as a real process on SQLite.

#![cfg(unix)]

mod admin;
mod push;
mod shell;
mod work;
