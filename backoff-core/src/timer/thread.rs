//! One thread that wakes every task which waits outside tokio. It starts at the first such wait.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

/// A future that is ready at a certain time.
#[derive(Debug)]
pub(super) struct Alarm {
    /// `None` if it is too far off for the clock.
    at: Option<Instant>,
    /// Its number in the schedule, once it has been put there.
    number: Option<u64>,
}

/// No waker is woken or dropped while this is locked, since that may drop a task and its alarm.
static SCHEDULE: Mutex<Schedule> =
    Mutex::new(Schedule { wakers: BTreeMap::new(), alarms_set: 0, has_thread: false });
/// Tells the thread that an alarm has been set which comes before all others.
static SOONER: Condvar = Condvar::new();

struct Schedule {
    /// By each alarm's time and number.
    wakers: BTreeMap<(Instant, u64), Waker>,
    alarms_set: u64,
    has_thread: bool,
}

impl Alarm {
    pub(super) fn after(wait: Duration) -> Self {
        Self { at: Instant::now().checked_add(wait), number: None }
    }
}

impl Future for Alarm {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Some(at) = self.at else { return Poll::Pending };
        if Instant::now() >= at {
            return Poll::Ready(());
        }
        let (waker, mut schedule) = (cx.waker().clone(), lock());
        let number = *self.number.get_or_insert_with(|| {
            schedule.alarms_set += 1;
            schedule.alarms_set
        });
        if schedule.wakers.first_key_value().is_none_or(|(&(first, _), _)| at < first) {
            SOONER.notify_one();
        }
        let _replaced = schedule.wakers.insert((at, number), waker);
        let has_thread = schedule.has_thread
            || thread::Builder::new().name("backoff-timer".into()).spawn(ring_alarms).is_ok();
        schedule.has_thread = has_thread;
        drop(schedule);
        if !has_thread {
            // Until a thread can be had, the task watches the clock itself.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some(key) = self.at.zip(self.number) {
            let _removed = lock().wakers.remove(&key);
        }
    }
}

fn ring_alarms() {
    loop {
        let (mut schedule, now) = (lock(), Instant::now());
        match schedule.wakers.first_entry() {
            Some(first) if first.key().0 <= now => {
                let waker = first.remove();
                drop(schedule);
                // One executor's panic must not leave the tasks of all the others asleep.
                let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
            }
            Some(first) => {
                let left = first.key().0 - now;
                drop(SOONER.wait_timeout(schedule, left));
            }
            None => drop(SOONER.wait(schedule)),
        }
    }
}

fn lock() -> MutexGuard<'static, Schedule> {
    SCHEDULE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};
    use std::task::Wake;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    /// Only a failing test waits this long.
    const PATIENCE: Duration = Duration::from_secs(30);

    struct OnWake<F>(F);

    impl<F: Fn()> Wake for OnWake<F> {
        fn wake(self: Arc<Self>) {
            (self.0)();
        }
    }

    /// Polls the alarm with a waker that calls `f`. If it is ready already, that calls `f` too.
    fn poll(alarm: &mut Alarm, f: impl Fn() + Send + Sync + 'static) {
        let waker = Waker::from(Arc::new(OnWake(f)));
        if Pin::new(alarm).poll(&mut Context::from_waker(&waker)).is_ready() {
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }

    #[test]
    fn a_short_alarm_overtakes_a_long_one_and_outlives_a_waker_that_panics() {
        let (sender, woken) = mpsc::channel();
        let mut alarms =
            [HOUR, Duration::from_millis(20), Duration::from_millis(40)].map(Alarm::after);
        poll(&mut alarms[0], || {});
        poll(&mut alarms[1], || panic!("on purpose"));
        poll(&mut alarms[2], move || sender.send(Instant::now()).unwrap());
        assert!(woken.recv_timeout(PATIENCE).ok() >= alarms[2].at);
    }

    #[test]
    fn only_the_latest_waker_is_kept_and_a_dropped_alarm_keeps_none() {
        let (first, second) = (Arc::new(()), Arc::new(()));
        let mut alarm = Alarm::after(HOUR);
        for held in [Arc::clone(&first), Arc::clone(&second)] {
            poll(&mut alarm, move || drop(Arc::clone(&held)));
        }
        assert_eq!([&first, &second].map(Arc::strong_count), [1, 2]);
        drop(alarm);
        assert_eq!(Arc::strong_count(&second), 1);
    }

    #[test]
    fn a_wait_past_the_end_of_the_clock_never_ends() {
        let mut alarm = Alarm::after(Duration::MAX);
        assert!(Pin::new(&mut alarm).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
}
