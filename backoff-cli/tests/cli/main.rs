//! `backoff`, run as a real process. Its queues are on SQLite, unless a test says otherwise.

#![cfg(unix)]

mod admin;
mod brokers;
mod browser;
mod changes;
mod check;
mod child;
mod commands;
mod errors;
mod explain;
mod feed;
mod files;
mod incident;
mod looking;
mod missing;
mod push;
mod redis_server;
mod run;
mod schema;
mod serve;
mod serve_changes;
mod server;
mod shell;
mod simulate;
mod streams;
mod surprises;
mod upgrade;
mod work;
