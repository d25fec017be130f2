//! `backoff`, run as a real process. Its queues are on SQLite.

#![cfg(unix)]

mod admin;
mod push;
mod shell;
mod simulate;
mod work;
