//! The static that `#[retry]` puts in each function.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::origin::Needs;
use super::{Call, Choice, Chosen, Clock, Origin, PolicyOrName};
use crate::machine::Bucket;
use crate::settings::{Settings, syntax::Entry};
use crate::{Policy, registry, testing};

/// A generation that is never reached.
const NEVER: usize = usize::MAX;

/// What one attribute says, and what it has learnt about its policy.
///
/// A call may skip the lookup of its policy if the site saw, in the registry's current
/// generation, that the policy needs nothing before the first attempt.
#[derive(Debug)]
pub struct Site {
    pub(crate) function: &'static str,
    pub(crate) name: Option<&'static str>,
    /// The inline settings, in the text form.
    pub(crate) settings: Option<&'static str>,
    pub(crate) has_timeout: bool,
    pub(super) eager: bool,
    clock: Clock,
    needs_nothing_in: AtomicUsize,
    needs_only_deposit_in: AtomicUsize,
    inline: OnceLock<Box<Inline>>,
    bucket: OnceLock<Arc<Bucket>>,
}

/// A site's inline settings, parsed.
#[derive(Debug)]
pub(super) struct Inline {
    pub(super) settings: Settings,
    pub(super) policy: Policy,
}

impl Site {
    /// `eager` says whether the inline settings need work before the first attempt.
    pub const fn new(
        function: &'static str,
        name: Option<&'static str>,
        settings: Option<&'static str>,
        eager: bool,
        has_timeout: bool,
        clock: Clock,
    ) -> Self {
        Self {
            function,
            name,
            settings,
            has_timeout,
            eager,
            clock,
            needs_nothing_in: AtomicUsize::new(if eager { NEVER } else { 0 }),
            needs_only_deposit_in: AtomicUsize::new(NEVER),
            inline: OnceLock::new(),
            bucket: OnceLock::new(),
        }
    }

    /// Whether a call is known to need no work before its first attempt.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.needs_nothing_in.load(Relaxed) == registry::generation() || self.has_full_budget()
    }

    /// Whether the only work would be a deposit, for which the bucket has no room.
    #[cold]
    #[inline(never)]
    fn has_full_budget(&self) -> bool {
        self.needs_only_deposit_in.load(Relaxed) == registry::generation()
            && self.bucket.get().is_some_and(|bucket| bucket.is_full())
    }

    /// Begins a call.
    #[inline]
    pub fn start(&'static self) -> Call {
        if self.is_idle() { Call::idle() } else { self.start_eagerly() }
    }

    /// This site, as the origin of a call.
    #[inline(never)]
    pub fn origin(&'static self) -> Origin<'static> {
        self.choosing(self.name.map(Choice::Name))
    }

    /// This site, as the origin of a call whose policy comes through `using`.
    #[inline]
    pub fn using<'a>(&'static self, chosen: &'a Chosen) -> Origin<'a> {
        self.choosing(Some(chosen.choice()))
    }

    #[inline]
    fn choosing<'a>(&'static self, choice: Option<Choice<'a>>) -> Origin<'a> {
        let Self { function, clock, has_timeout, .. } = *self;
        Origin { function, choice, site: Some(self), clock, can_time_out: has_timeout }
    }

    #[cold]
    #[inline(never)]
    fn start_eagerly(&'static self) -> Call {
        let generation = registry::generation();
        let (call, needs) = Call::start_eagerly(self.origin());
        self.remember(needs, generation);
        call
    }

    /// Looks at the policy ahead of the next call, so that the call need not.
    pub(crate) fn prepare(&'static self) {
        let (generation, origin) = (registry::generation(), self.origin());
        self.remember(origin.with_policy(|policy, _| origin.needs(policy)), generation);
    }

    /// `generation` must have been read before the policy was.
    fn remember(&self, needs: Needs, generation: usize) {
        // What a test scope sees is not true of other threads, nor the other way round.
        if testing::any_scope_exists() {
            return;
        }
        let seen_in = match needs {
            Needs::Nothing => &self.needs_nothing_in,
            Needs::Deposit => {
                self.bucket();
                &self.needs_only_deposit_in
            }
            Needs::Clock => return,
        };
        // A needless store would take the cache line from every other core.
        if seen_in.load(Relaxed) != generation {
            seen_in.store(generation, Relaxed);
        }
    }

    pub(super) fn inline(&self) -> &Inline {
        self.inline.get_or_init(|| {
            // The attribute wrote this text from settings that it had validated.
            let entries = Entry::parse_text(self.settings.unwrap_or_default()).unwrap_or_default();
            let (settings, _) = Settings::read(&entries, &[], &mut Vec::new());
            Box::new(Inline { policy: self.complete(&settings), settings })
        })
    }

    /// The inline settings, with an environment's `all` over them.
    pub(crate) fn inline_under(&self, all: &Settings) -> Settings {
        let mut settings = self.inline().settings.clone();
        settings.overlay(all);
        settings
    }

    /// The policy that `settings` make here, with this site's bucket.
    pub(super) fn complete(&self, settings: &Settings) -> Policy {
        let mut policy = settings.complete();
        if let Some(bucket) = &mut policy.bucket.0 {
            *bucket = Arc::clone(self.bucket());
        }
        policy
    }

    fn bucket(&self) -> &Arc<Bucket> {
        self.bucket.get_or_init(|| self.name.map(registry::bucket_of).unwrap_or_default())
    }
}
