//! What doctests cannot check of the manual. `backoff-cli`'s tests run its commands.

#![cfg(unix)]

mod links;
mod pages;
mod programs;
mod reader;
mod walk_through;
