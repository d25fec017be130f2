//! A policy's waits, for a loop that the user owns.

use std::error::Error;
use std::fmt::Display;
use std::future::pending;
use std::mem::{replace, take};
use std::panic::Location;
use std::time::Duration;

use crate::call::{Attempt, Call, Chosen, Origin, PolicyOrName, Refusal, Verdict};
use crate::error_text::{ErrorText, Rendered};
use crate::event::Event;
use crate::key::{AsKey, KeyText};
use crate::kind::Kind;
use crate::reason::Reason;
use crate::timer;

/// Counts failures and waits between them, for a loop of your own.
///
/// Use it where one attempt is not one function: a stream that reconnects, or a request and its
/// body that share one count. It follows swaps, shares its policy's budget, breaker and throttle, emits
/// events and obeys a [`Caller`](crate::Caller) and a [test scope](crate::testing), as any call does. It runs
/// no attempt, so its own `timeout` and `inner_retries` do not apply.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), &'static str> {
/// use backoff_core::Backoff;
///
/// async fn call(attempt: u32) -> Result<u32, &'static str> {
///     if attempt < 3 { Err("busy") } else { Ok(attempt) }
/// }
///
/// let mut backoff = Backoff::new("watch");
/// let reply = loop {
///     match call(backoff.attempt()).await {
///         Ok(reply) => {
///             backoff.succeeded();
///             break reply;
///         }
///         Err(error) => backoff.error(error).wait().await.map_err(|_| error)?,
///     }
/// };
/// assert_eq!((reply, backoff.attempt()), (3, 1));
/// # Ok(())
/// # }
/// ```
///
/// An attempt is taken to begin when the `Backoff` is made, starts afresh or ends a wait, unless
/// [`ready`](Self::ready) says otherwise. `reset_after` counts from there. A stream may be healthy and
/// quiet for any time, so `deadline` counts from the first failure since it started afresh.
///
/// It follows tokio's clock, so where a test has paused that, its blocking waits need a test scope.
///
/// In events and metrics, its `function` is the file in which it was made.
#[derive(Debug)]
pub struct Backoff {
    whose: Whose,
    call: Call,
    stage: Stage,
    /// When it last started afresh.
    started: Duration,
    /// What has been said of the failure that is to be recorded next.
    said: Said,
}

#[derive(Debug, Default)]
struct Said {
    retry_after: Option<Duration>,
    error: Option<Rendered>,
    is_down: Option<bool>,
    is_busy: Option<bool>,
}

#[derive(Debug)]
struct Whose {
    policy: Chosen,
    file: &'static str,
    key: Option<Box<KeyText>>,
}

impl Whose {
    fn origin(&self) -> Origin<'_> {
        Origin::new(self.file, &self.policy, Kind::Loop)
            .ending_by(true, false)
            .keyed(self.key.as_deref())
    }
}

/// Takes the call out of the line if its wait there is dropped, since nobody would take its turn.
struct InLine<'a>(&'a mut Call);

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.leave_line();
    }
}

#[derive(Debug)]
enum Stage {
    /// An attempt may begin at this time. `ready` admits it, or else the recording of its outcome.
    Due(Duration),
    Admitted(Attempt),
    /// Admitted at the end of a wait. A loop that calls `ready` next must not take a second turn.
    HasTurn(Attempt),
    /// A failure is recorded, and its wait ends at this time.
    Waiting(Duration),
}

impl Backoff {
    /// A `Backoff` under a policy or the name of one, before its first attempt.
    #[track_caller]
    pub fn new(policy: impl PolicyOrName) -> Self {
        let (policy, file, call) = (Chosen::new(&policy), Location::caller().file(), Call::new());
        let started = call.now(Kind::Loop);
        let stage = Stage::Due(started);
        let whose = Whose { policy, file, key: None };
        whose.origin().used_cell();
        Self { whose, call, stage, started, said: Said::default() }
    }

    /// Names the destination, such as a host. Each key of a policy has its own breaker, throttle and budget.
    #[must_use]
    pub fn key(mut self, key: impl AsKey) -> Self {
        self.whose.key = Some(Box::new(KeyText::new(&key)));
        self
    }

    /// Records a failure, and waits as the policy says, and then in line at the destination.
    ///
    /// It is safe in `select!`. If the future is dropped during the wait, the next `wait` records
    /// no second failure, takes no new hint, and waits for the time that is left. To make an attempt
    /// sooner, call [`next_wait`](Self::next_wait), which hands the rest of the wait to you.
    ///
    /// # Errors
    ///
    /// At once, if the policy stops, and later if a breaker or a throttle refuses the next attempt. The count
    /// stays as it is, so [`attempt`](Self::attempt) gives the attempts that were made.
    pub async fn wait(&mut self) -> Result<(), Reason> {
        if self.wait_left().is_none() {
            self.fail(true)?;
            if let Stage::Due(end) = self.stage {
                self.stage = Stage::Waiting(end);
            }
            self.call.wait(timer::sleep).await;
        }
        self.ready().await.map(|()| self.keep_turn())
    }

    /// [`wait`](Self::wait), blocking the thread.
    ///
    /// # Errors
    ///
    /// As for [`wait`](Self::wait).
    ///
    /// ```
    /// use backoff_core::{Backoff, Policy, Reason};
    ///
    /// let mut backoff = Backoff::new(r#"fixed(delay = "1ms"), max = 1"#.parse::<Policy>()?);
    /// assert_eq!(backoff.wait_blocking(), Ok(()));
    /// assert_eq!(backoff.wait_blocking(), Err(Reason::RetriesExhausted));
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    pub fn wait_blocking(&mut self) -> Result<(), Reason> {
        if self.wait_left().is_none() {
            self.fail(true)?;
            self.call.sleep(std::thread::sleep);
        }
        self.ready_blocking().map(|()| self.keep_turn())
    }

    /// Records a failure, and gives the wait for you to make.
    ///
    /// After a [`wait`](Self::wait) that was dropped, it records nothing, and gives the time that is
    /// left. A test scope records the wait, and still gives it in full.
    ///
    /// # Errors
    ///
    /// If the policy stops.
    ///
    /// ```
    /// use backoff_core::{Backoff, Policy};
    /// use std::time::Duration;
    ///
    /// let mut backoff = Backoff::new(r#"linear(base = "1m")"#.parse::<Policy>()?);
    /// assert_eq!(backoff.next_wait(), Ok(Duration::from_secs(60)));
    /// assert_eq!(backoff.next_wait(), Ok(Duration::from_secs(120)));
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    pub fn next_wait(&mut self) -> Result<Duration, Reason> {
        let Some(left) = self.wait_left() else { return self.fail(true) };
        self.stage = Stage::Due(self.now().saturating_add(left));
        Ok(left)
    }

    /// Waits at the breaker and the throttle, and says that an attempt begins: a first one, or the one after
    /// [`next_wait`](Self::next_wait). An attempt that is made without this passes both.
    ///
    /// If a [`wait`](Self::wait) was dropped, this waits for the rest of it.
    ///
    /// # Errors
    ///
    /// [`Reason::BreakerOpen`] or [`Reason::Throttled`], if the loop can wait no longer.
    pub async fn ready(&mut self) -> Result<(), Reason> {
        if let Some(left) = self.wait_left().filter(|left| !left.is_zero()) {
            timer::sleep(left).await;
        }
        if self.can_go_at_once() {
            return Ok(());
        }
        let admitted =
            InLine(&mut self.call).0.admit(|| self.whose.origin(), pending::<()>()).await;
        self.end_admission(admitted)
    }

    /// [`ready`](Self::ready), blocking the thread.
    ///
    /// # Errors
    ///
    /// As for [`ready`](Self::ready).
    pub fn ready_blocking(&mut self) -> Result<(), Reason> {
        if let Some(left) = self.wait_left() {
            std::thread::sleep(left);
        }
        if self.can_go_at_once() {
            return Ok(());
        }
        let admitted = self.call.admit_blocking(&self.whose.origin(), pending::<()>());
        self.end_admission(admitted)
    }

    /// Gives a server's hint for the failure that is recorded next. The wait is never shorter, and
    /// a hint past `max_retry_after` or the deadline stops the loop.
    ///
    /// ```
    /// use backoff_core::{Backoff, Policy};
    /// use std::time::{Duration, SystemTime};
    ///
    /// let mut backoff = Backoff::new(r#"fixed(delay = "1s")"#.parse::<Policy>()?);
    /// let hint = backoff_core::parse_retry_after("30", SystemTime::now());
    /// assert_eq!(backoff.retry_after(hint).next_wait(), Ok(Duration::from_secs(30)));
    /// assert_eq!(backoff.next_wait(), Ok(Duration::from_secs(1)));
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    pub fn retry_after(&mut self, hint: impl Into<Option<Duration>>) -> &mut Self {
        self.said.retry_after = hint.into();
        self
    }

    /// Gives the error's text for the event of the failure that is recorded next. It is formatted
    /// once, with `{:#}`, so the text of anyhow's errors has their causes in it.
    pub fn error(&mut self, error: impl Display) -> &mut Self {
        self.said.error = Some(Rendered::new(format!("{error:#}")));
        self
    }

    /// Like [`error`](Self::error), with the causes that [`Error::source`] gives.
    ///
    /// ```
    /// let mut backoff = backoff_core::Backoff::new("watch");
    /// let error: Box<dyn std::error::Error> = "the stream ended".into();
    /// assert!(backoff.error_with_causes(&*error).next_wait().is_ok());
    /// ```
    pub fn error_with_causes(&mut self, error: &dyn Error) -> &mut Self {
        self.said.error = Some(Rendered::new(error.to_string()).caused_by(error.source()));
        self
    }

    /// Says whether the failure that is recorded next shows the breaker that the destination is
    /// down. By default one that is to be retried does, and one that is [`refused`](Self::refused) does not.
    pub fn down(&mut self, is_down: bool) -> &mut Self {
        self.said.is_down = Some(is_down);
        self
    }

    /// Says whether the failure that is recorded next means "slow down" to a `throttle`. By default one
    /// that is to be retried does, and one that is [`refused`](Self::refused) does not.
    pub fn busy(&mut self, is_busy: bool) -> &mut Self {
        self.said.is_busy = Some(is_busy);
        self
    }

    /// Records a success, and starts afresh.
    pub fn succeeded(&mut self) {
        let attempt = self.take_attempt();
        self.call.succeed(attempt, || self.whose.origin());
        self.start_afresh();
    }

    /// Records an error that is not to be retried, and starts afresh.
    pub fn refused(&mut self) {
        let _ = self.fail(false);
        self.start_afresh();
    }

    /// The number of the attempt that is running or comes next, from 1.
    pub fn attempt(&self) -> u32 {
        self.call.attempt()
    }

    /// The time since it was made, or last started afresh.
    pub fn elapsed(&self) -> Duration {
        self.now().saturating_sub(self.started)
    }

    fn fail(&mut self, retryable: bool) -> Result<Duration, Reason> {
        let attempt = self.take_attempt();
        let (origin, Said { retry_after, error, is_down, is_busy }) =
            (self.whose.origin(), take(&mut self.said));
        let verdict = Verdict::new(retryable, is_down.unwrap_or(retryable), retry_after)
            .busy(is_busy.unwrap_or(retryable));
        let text = error.as_ref().map_or(ErrorText::None, |error| ErrorText::Display(error));
        let failed_at = self.now();
        let wait = match self.call.fail(attempt, &origin, verdict, text) {
            Event::Retry(event) => Ok(event.wait),
            Event::GiveUp(event) => Err(event.reason),
        };
        self.stage = Stage::Due(failed_at.saturating_add(wait.unwrap_or_default()));
        wait
    }

    /// What is left of a wait that was dropped. Its failure is recorded already, so a hint or an
    /// error's text that has been given again is thrown away.
    fn wait_left(&mut self) -> Option<Duration> {
        let Stage::Waiting(end) = self.stage else { return None };
        self.said = Said::default();
        Some(end.saturating_sub(self.now()))
    }

    /// Whether an attempt can begin now, with no admission.
    fn can_go_at_once(&mut self) -> bool {
        let now = self.now();
        match replace(&mut self.stage, Stage::Due(now)) {
            // Any other attempt asks again, since the breaker may have opened since.
            Stage::Admitted(mut probe) if probe.permit().is_probe() => {
                self.call.move_start(&mut probe, now);
                self.stage = Stage::Admitted(probe);
            }
            Stage::HasTurn(mut attempt) => {
                self.call.move_start(&mut attempt, now);
                self.stage = Stage::Admitted(attempt);
            }
            // A wait in line that is dropped must go on at the next `wait`.
            waiting @ Stage::Waiting(_) => self.stage = waiting,
            _ => {
                let first = self.call.is_fresh().then(|| self.whose.origin().shortcut()).flatten();
                first.into_iter().for_each(|first| self.stage = Stage::Admitted(first));
            }
        }
        matches!(self.stage, Stage::Admitted(_))
    }

    fn keep_turn(&mut self) {
        self.stage = match replace(&mut self.stage, Stage::Due(Duration::ZERO)) {
            Stage::Admitted(attempt) if attempt.permit().has_turn() => Stage::HasTurn(attempt),
            other => other,
        };
    }

    fn end_admission(&mut self, admitted: Result<Attempt, Refusal>) -> Result<(), Reason> {
        self.stage = Stage::Admitted(admitted.map_err(|refusal| {
            let event = self.call.give_up(refusal, &self.whose.origin(), ErrorText::None);
            if event.attempt == 0 {
                // Nothing was attempted, so no deadline has begun.
                self.call = Call::new();
            }
            self.stage = Stage::Due(self.call.now(Kind::Loop));
            event.reason
        })?);
        Ok(())
    }

    /// The attempt that has just ended. It is admitted now, if nobody said when it began.
    fn take_attempt(&mut self) -> Attempt {
        match replace(&mut self.stage, Stage::Due(Duration::ZERO)) {
            Stage::Admitted(attempt) | Stage::HasTurn(attempt) => attempt,
            Stage::Due(due) | Stage::Waiting(due) => {
                self.call.admit_late(&self.whose.origin(), due)
            }
        }
    }

    fn start_afresh(&mut self) {
        (self.call, self.said) = (Call::new(), Said::default());
        self.started = self.now();
        self.stage = Stage::Due(self.started);
    }

    fn now(&self) -> Duration {
        self.call.now(Kind::Loop)
    }
}
