//! How far a connection has got in each index of a queue.
//!
//! An index keeps the entries of deleted rows until a vacuum, which an old snapshot can put off for hours. A scan
//! from its head would read them all. So each scan starts at a time before which no live entry can be.
//!
//! That rests on one rule: no transaction writes a time that is before its own. The exception is a job that joins its line
//! when it is already due. It has `noted_at`, by which the next transaction of every connection finds it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::leases::Leases;
use crate::store::{Micros, micros};

/// All is read afresh after this long, in case a person or the clock has broken the rule. If that takes long, the
/// wait is so many times as long.
const LIFE: (Micros, Micros) = (60_000_000, 1000);
const MOST_LINES: usize = 20_000;
pub(super) const HEAD: Micros = i64::MIN;

pub(super) struct Bookmarks {
    /// When the server started, or recovered from a crash and so reset its statistics. Its state may then be an earlier one,
    /// and it may give out the ids of transactions again.
    server: Micros,
    made_at: Micros,
    longest_call: Micros,
    /// When the last transaction read what has been noted.
    pub(super) noted: Micros,
    pub(super) leases: Leases,
    /// In the times at which kept jobs expire, and keys are reviewed.
    pub(super) chores: Micros,
    pub(super) turns: Micros,
    lines: HashMap<Arc<str>, Micros>,
    /// A snapshot in which the inbox had no job of the queue, but for those from this number on.
    pub(super) inbox: (Option<String>, Option<i64>),
}

impl Bookmarks {
    pub(super) fn new() -> Self {
        Self {
            server: HEAD,
            made_at: HEAD,
            longest_call: 0,
            noted: HEAD,
            leases: Leases::new(),
            chores: HEAD,
            turns: HEAD,
            lines: HashMap::new(),
            inbox: (None, None),
        }
    }

    /// Starts again from the heads if that is needed. Returns whether it has dropped any bookmark.
    pub(super) fn age(&mut self, server: Micros, now: Micros) -> bool {
        let (is_new, life) = (self.made_at == HEAD, LIFE.0.max(LIFE.1 * self.longest_call));
        let is_stale =
            !is_new && (server != self.server || now < self.noted || now - self.made_at > life);
        if is_stale {
            *self = Self::new();
        }
        if is_new || is_stale {
            (self.server, self.made_at) = (server, now);
        }
        is_stale
    }

    /// Starts again from the heads, but keeps the leases that it has read. Those that still stand need not be sent again.
    pub(super) fn rewind(&mut self) {
        self.leases = std::mem::replace(self, Self::new()).leases;
        self.leases.rewind();
    }

    pub(super) fn note_call(&mut self, took: Duration) {
        self.longest_call = self.longest_call.max(micros(took));
    }

    pub(super) fn line(&self, key: &str) -> Micros {
        self.lines.get(key).copied().unwrap_or(HEAD)
    }

    pub(super) fn has_lines(&self) -> bool {
        !self.lines.is_empty()
    }

    pub(super) fn mark_line(&mut self, key: &str, at: Micros) {
        if self.lines.len() >= MOST_LINES {
            self.lines.clear();
        }
        self.lines.insert(key.into(), at);
    }

    /// Takes in that a job which is due then has joined a line.
    pub(super) fn rewind_line(&mut self, key: &str, due: Micros) {
        self.lines.get_mut(key).into_iter().for_each(|at| *at = due.min(*at));
    }
}
