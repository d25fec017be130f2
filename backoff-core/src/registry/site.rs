//! The static that `#[retry]` puts in each function.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::cell::{self, Cell};
use super::generation::{self, Override};
use crate::guards::Guards;
use crate::kind::Kind;
use crate::policy::{Flags, Policy};
use crate::settings::{Settings, syntax::Entry};

/// What one attribute says.
#[derive(Debug)]
pub struct Attribute {
    /// The function's path.
    pub function: &'static str,
    /// The name in `policy = "…"`.
    pub name: Option<&'static str>,
    /// The inline settings, in the text form.
    pub settings: Option<&'static str>,
    /// Whether the inline settings have flags.
    pub has_flags: bool,
    /// What the function's attempts are.
    pub kind: Kind,
}

/// One attribute, and what it has learnt about its policy.
#[derive(Debug)]
pub struct Site {
    pub(crate) attribute: Attribute,
    /// The policy's flags in the low byte, and above them the generation in which they were seen.
    seen: AtomicUsize,
    cell: OnceLock<&'static Cell>,
    inline: OnceLock<Box<Inline>>,
    guards: OnceLock<Arc<Guards>>,
}

/// A site's inline settings, parsed.
#[derive(Debug)]
struct Inline {
    settings: Settings,
    policy: Policy,
}

impl Site {
    /// A site that has not been called yet.
    pub const fn new(attribute: Attribute) -> Self {
        Self {
            // In generation zero nothing is installed, so the inline settings apply.
            seen: AtomicUsize::new(if attribute.has_flags { usize::MAX } else { 0 }),
            attribute,
            cell: OnceLock::new(),
            inline: OnceLock::new(),
            guards: OnceLock::new(),
        }
    }

    /// The policy's flags, if the site has seen them since they could last have changed.
    #[inline]
    pub(crate) fn flags(&self) -> Option<Flags> {
        u8::try_from(self.seen.load(Relaxed) ^ generation::current()).ok().map(Flags)
    }

    /// Looks at the policy's flags, so that the next call need not. In a test scope there is no one answer.
    pub(crate) fn refresh(&self) -> Option<Flags> {
        // Read first: a swap or an override that comes later then makes what is stored out of date.
        let generation = generation::current();
        if Override::exists() {
            return None;
        }
        let named = self.cell().and_then(|cell| {
            cell.policy()
                .as_deref()
                .cloned()
                .or_else(|| self.default_under_all(self.attribute.name?))
        });
        let policy = named.as_ref().unwrap_or_else(|| self.inline_policy());
        let flags = policy.flags.with(Flags::TIMEOUT, self.timeout(policy).is_some());
        if policy.guards.get().is_some() {
            // The shortcut reads them, and makes nothing.
            self.guards();
        }
        self.seen.store(generation | usize::from(flags.0), Relaxed);
        Some(flags)
    }

    /// The cell of the name that the attribute writes.
    pub(crate) fn cell(&self) -> Option<&'static Cell> {
        let name = self.attribute.name?;
        Some(self.cell.get_or_init(|| Cell::find_or_add(name)))
    }

    /// The policy of a name that is not installed, if an environment's `all` changes this site's
    /// inline settings.
    pub(crate) fn default_under_all(&self, name: &str) -> Option<Policy> {
        cell::over_defaults().as_ref()?.over(name).map(|all| self.complete(&self.inline_under(all)))
    }

    /// The time allowed to an attempt: the policy's word, or else the attribute's.
    pub(crate) fn timeout(&self, policy: &Policy) -> Option<Duration> {
        if !self.attribute.kind.can_time_out() {
            return None;
        }
        policy.timeout.or_else(|| self.inline_policy().timeout).flatten()
    }

    #[inline]
    pub(crate) fn inline_policy(&self) -> &Policy {
        &self.inline().policy
    }

    pub(super) fn inline_under(&self, all: &Settings) -> Settings {
        let mut settings = self.inline().settings.clone();
        settings.overlay(all);
        settings
    }

    /// The guards of the attribute's name or, if it has none, its own.
    #[inline]
    pub(crate) fn guards(&self) -> &Arc<Guards> {
        self.guards.get_or_init(|| self.cell().map(Cell::guards).cloned().unwrap_or_default())
    }

    #[inline]
    pub(crate) fn guards_if_used(&self) -> Option<&Arc<Guards>> {
        self.guards.get()
    }

    #[inline]
    fn inline(&self) -> &Inline {
        self.inline.get_or_init(|| {
            // The attribute wrote this text from settings that it had validated.
            let text = self.attribute.settings.unwrap_or_default();
            let entries = Entry::parse_text(text).unwrap_or_default();
            let (settings, _) = Settings::read(&entries, &[], &mut Vec::new());
            self.cell().into_iter().for_each(|cell| cell.note_inline_default(settings.flags()));
            Box::new(Inline { policy: self.complete(&settings), settings })
        })
    }

    fn complete(&self, settings: &Settings) -> Policy {
        let mut policy = settings.complete();
        policy.guards.replace(|_| Arc::clone(self.guards()));
        policy
    }
}
