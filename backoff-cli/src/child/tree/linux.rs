//! The processes of a tree, as `/proc` shows them: those in its root's group, those that carry its
//! mark, and the descendants of either.

use std::fmt;

use procfs::process::{Process, Stat, all_processes};

use super::{Group, MARKS, Recipient, Tree};
use crate::signals::Signal;

/// The most processes that a message names.
const MOST_NAMED: usize = 5;

pub(super) struct Members<'a> {
    tree: &'a Tree,
    /// A member stays one when the parent by which it was found has ended.
    living: Vec<Stat>,
}

impl<'a> Members<'a> {
    pub(super) fn of(tree: &'a Tree) -> Self {
        let mut members = Self { tree, living: Vec::new() };
        members.search();
        members
    }

    /// Each gets the signal once, since some programs take a second as an order not to tidy up.
    pub(super) fn send(&self, signal: Signal) {
        let group = self.tree.root.filter(|root| root.group == Group::Own);
        group.into_iter().for_each(|group| group.send(signal));
        for member in self.living.iter().filter(|member| !self.is_in_group(member)) {
            Recipient { id: member.pid.cast_unsigned(), group: Group::Ours }.send(signal);
        }
    }

    pub(super) fn are_gone(&mut self) -> bool {
        let now = |then: &Stat| {
            let now = Process::new(then.pid).ok()?.stat().ok()?;
            (now.starttime == then.starttime && is_alive(&now)).then_some(now)
        };
        self.living = self.living.iter().filter_map(now).collect();
        // A search reads every process, so it waits until those that are known have gone.
        if self.living.is_empty() {
            self.search();
        }
        self.living.is_empty()
    }

    /// Adds the members that have started since the last search.
    pub(super) fn search(&mut self) {
        // No member is older than this process, which saves reading most environments.
        let since = Process::myself().and_then(|us| us.stat()).map_or(0, |us| us.starttime);
        let mut others = Vec::new();
        for process in all_processes().into_iter().flatten().flatten() {
            let Ok(stat) = process.stat() else { continue };
            let is_known = self.living.iter().any(|member| member.pid == stat.pid);
            if is_known || stat.starttime < since || !is_alive(&stat) {
                continue;
            }
            let is_root = self.tree.root.is_some_and(|root| root.id.cast_signed() == stat.pid);
            match is_root || self.is_in_group(&stat) || self.is_marked(&process) {
                true => self.living.push(stat),
                false => others.push(stat),
            }
        }
        let mut next = 0;
        while let Some(parent) = self.living.get(next).map(|member| member.pid) {
            self.living.extend(others.extract_if(.., |it| it.ppid == parent || it.pgrp == parent));
            next += 1;
        }
    }

    fn is_in_group(&self, process: &Stat) -> bool {
        let group = self.tree.root.filter(|root| root.group == Group::Own);
        group.is_some_and(|group| group.id.cast_signed() == process.pgrp)
    }

    fn is_marked(&self, process: &Process) -> bool {
        let environment = process.environ().unwrap_or_default();
        let marks = environment.get(std::ffi::OsStr::new(MARKS));
        marks.is_some_and(|marks| marks.to_string_lossy().contains(&self.tree.mark))
    }
}

/// A process whose first thread has ended shows as a zombie while its other threads run.
fn is_alive(process: &Stat) -> bool {
    !matches!(process.state, 'Z' | 'X') || process.num_threads > 1
}

impl fmt::Display for Members<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.living.iter().take(MOST_NAMED);
        let named: Vec<_> = named.map(|it| format!("process {} ({})", it.pid, it.comm)).collect();
        f.write_str(&named.join(", "))?;
        match self.living.len() - named.len() {
            0 => Ok(()),
            others => write!(f, " and {others} more"),
        }
    }
}
