//! The settings of a circuit breaker. Its state is in `destination`.

use core::time::Duration;

use super::Invalid;

/// Makes calls wait, without sending, while their destination is down.
///
/// It opens when `after` different calls fail with no success between them. Then one attempt at a
/// time goes as a probe, about every `probe`, and the others wait in line for up to `wait`. One
/// success closes it, and the line is let through at a pace that the destination can take.
///
/// ```
/// use backoff_core::{Breaker, Policy};
/// use std::time::Duration;
///
/// let breaker = Breaker::default().with_after(10).with_wait(Duration::from_secs(30));
/// let policy = Policy::builder().breaker(breaker).build()?;
/// assert_eq!(policy, r#"breaker(after = 10, wait = "30s")"#.parse()?);
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Breaker {
    after: u32,
    probe: Duration,
    wait: Option<Duration>,
}

/// `breaker(after = 20, probe = "1s")`.
impl Default for Breaker {
    fn default() -> Self {
        Self { after: 20, probe: Duration::from_secs(1), wait: None }
    }
}

impl Breaker {
    /// Sets how many different calls must fail, with no success between them, to open it.
    #[must_use]
    pub fn with_after(self, after: u32) -> Self {
        Self { after, ..self }
    }

    /// Sets the usual time from one probe to the next.
    #[must_use]
    pub fn with_probe(self, probe: Duration) -> Self {
        Self { probe, ..self }
    }

    /// Sets the longest that one call waits in line, in all. Zero fails fast. `None`, the default, is
    /// as long as the policy's own waits could take, after which the call
    /// goes on as if there were no breaker.
    #[must_use]
    pub fn with_wait(self, wait: impl Into<Option<Duration>>) -> Self {
        Self { wait: wait.into(), ..self }
    }

    /// How many different calls must fail, with no success between them, to open it.
    pub fn after(self) -> u32 {
        self.after
    }

    /// The usual time from one probe to the next.
    pub fn probe(self) -> Duration {
        self.probe
    }

    /// The longest that one call waits in line, or `None` if that follows from the rest of the policy.
    pub fn wait(self) -> Option<Duration> {
        self.wait
    }

    pub(crate) fn validate(self) -> Result<(), Invalid> {
        if self.after == 0 {
            return Err(Invalid::new("after", "`after` is 0; write at least 1"));
        }
        if self.probe.is_zero() {
            return Err(Invalid::new("probe", "`probe` is zero; write a longer time"));
        }
        Ok(())
    }
}
