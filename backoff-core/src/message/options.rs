//! The options that every consumer has.

/// Writes the shared methods of a builder that has a field `handler: Handler<_, E>`.
#[doc(hidden)]
#[macro_export]
macro_rules! __handler_options {
    () => {
        /// Retries only the errors for which `f` holds; any other makes a dead letter at once. By
        /// default all are retried, and a panic or a timeout always is.
        pub fn when(mut self, f: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
            self.handler.when.push(Box::new(f));
            self
        }

        /// Lets an error carry a server's hint. The wait is no shorter than the hint, unless the
        /// hint passes the policy's `max_retry_after` or `deadline`.
        pub fn retry_after(
            mut self,
            f: impl Fn(&E) -> Option<::std::time::Duration> + Send + Sync + 'static,
        ) -> Self {
            self.handler.retry_after.push(Box::new(f));
            self
        }

        /// Lets an error ask for a wait that spends no attempt, as for a message that cannot be
        /// handled yet. It is asked before [`when`](Self::when). Only the policy's `deadline`, which
        /// runs on, ends a message that keeps snoozing.
        pub fn snooze(
            mut self,
            f: impl Fn(&E) -> Option<::std::time::Duration> + Send + Sync + 'static,
        ) -> Self {
            self.handler.snooze.push(Box::new(f));
            self
        }

        /// Says which errors show that the destination is down. By default they are those of
        /// [`when`](Self::when). To a breaker, any other error is an answer.
        pub fn down_when(mut self, f: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
            self.handler.down_when.push(Box::new(f));
            self
        }

        /// Says which errors mean "slow down" to a `throttle`. By default they are those of
        /// [`when`](Self::when) that are not snoozed.
        pub fn busy_when(mut self, f: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
            self.handler.busy_when.push(Box::new(f));
            self
        }

        /// Sets [`when`](Self::when), [`down_when`](Self::down_when), [`busy_when`](Self::busy_when) and
        /// [`retry_after`](Self::retry_after) together. For a handler that sends an HTTP request, write
        /// `.rules(backoff_http::HttpError::rules())`.
        pub fn rules(self, rules: $crate::ErrorRules<E>) -> Self
        where
            E: 'static,
        {
            self.when(rules.when)
                .down_when(rules.down_when)
                .busy_when(rules.busy_when)
                .retry_after(rules.retry_after)
        }

        /// Calls `f` after each failure that will be retried.
        pub fn on_retry(
            mut self,
            f: impl Fn(&$crate::HandlerError<E>, &$crate::RetryEvent<'_>) + Send + Sync + 'static,
        ) -> Self {
            self.handler.on_retry.push(Box::new(f));
            self
        }

        /// Calls `f` for each message that is given up, once its dead letter is safely stored.
        pub fn on_give_up(
            mut self,
            f: impl Fn(&$crate::HandlerError<E>, &$crate::GiveUpEvent<'_>) + Send + Sync + 'static,
        ) -> Self {
            self.handler.on_give_up.push(Box::new(f));
            self
        }

        /// Keeps an error's causes in its dead letter and its events. `source` gives the first, so
        /// write `.causes(|error| error.source())`. anyhow's errors keep theirs without this.
        pub fn causes(
            mut self,
            source: impl Fn(&E) -> Option<&(dyn ::std::error::Error + 'static)> + Send + Sync + 'static,
        ) -> Self {
            self.handler.source = Box::new(source);
            self
        }

        /// How long shutdown waits for running handlers; 20 seconds by default. The rest are then
        /// cancelled, and their messages handed back at no cost in attempts.
        pub fn grace(mut self, grace: ::std::time::Duration) -> Self {
            // No longer than can be added to any clock.
            self.handler.grace = grace.min(::std::time::Duration::from_secs(u32::MAX as u64));
            self
        }

        /// The most handlers that run at once, from 1 to 100,000; 16 by default.
        pub fn concurrency(mut self, concurrency: usize) -> Self {
            self.handler.concurrency = concurrency;
            self
        }
    };
}
