//! Learns how much a destination will take, from the attempts that it serves and those that it refuses.
//! It is the throttle's rule, and also paces the line that drains after an outage.
//!
//! 1. The rate starts at ten a second, and doubles with each round trip until an attempt is refused.
//! 2. A refusal cuts it by 2%, or by up to 40% if many of the latest attempts were refused.
//! 3. It takes 25 successes to regain a cut, so about one attempt in 25 is refused. It takes more
//!    where a refusal costs more, as when it brings a pause.
//! 4. The longer that refusals stay rarer than that, the faster it rises, up to four times what is served.
//!    If it is very low when a storm of them stops, it doubles again.
//! 5. Each refusal that follows another doubles the gap to the next attempt, until one succeeds.
//! 6. Refusals that keep falling on the most crowded attempts limit the number at once instead: `window`.
//! 7. Refusals that go on however far the rate falls are not our doing, and are borne: `noise`.
//! 8. A call that is refused a third time while first attempts are served is bad, and its cuts are given back.
//!
//! Steps are shares of the rate and are counted in attempts, so the rule is alike at any rate. They are
//! small, so that processes which share a limit do not drift apart. `backoff simulate limit` tries it.

mod noise;
mod number;
mod window;

use std::time::Duration;

use self::noise::Noise;
pub(super) use self::number::{LARGEST, Number};
use self::window::Window;

/// In attempts a second, as all rates here are.
const FIRST_RATE: f64 = 10.0;
/// A quick reply says little of a limit that is counted in seconds, so the rate doubles no faster than this.
const QUICKEST_DOUBLING: Duration = Duration::from_millis(200);
/// The same for a destination that has just come back.
const DOUBLING_AFTER_OUTAGE: Duration = Duration::from_millis(1500);
/// The least rate is one attempt in so many seconds.
const LONGEST_GAP: f64 = 120.0;
/// The brake widens the gap to so many seconds or, if that is more, so many times. It is how late the
/// end of an outage may be noticed.
const HARDEST_BRAKE: (f64, f64) = (10.0, 3.0);

/// Cuts and rises are natural logarithms of the rate's change.
const CUT: f64 = 0.02;
const CUT_WITH_PAUSE: f64 = 0.1;
const DEEPEST_CUT: f64 = 0.5;
/// The refusals that are aimed at for each success.
const AIM: f64 = 0.04;
/// The same while a line drains. New calls may be passing it, and are refused as often.
const AIM_AFTER_OUTAGE: f64 = 0.01;
/// Pauses may take about one part in so many of the time.
const TIME_PER_PAUSE: f64 = 20.0;
/// The share of attempts that are refused is a mean of about this many.
const RECENT: f64 = 20.0;
/// With so many refusals overdue the rate rises twice as fast, and from there on as the square.
const OVERDUE_TO_DOUBLE: f64 = 2.0;
/// A refusal leaves no more than this many overdue.
const MOST_OVERDUE: f64 = 10.0;
/// The rate rises no further than this multiple of what is being served.
const HEADROOM: f64 = 4.0;
/// A refusal that stops attempts for longer than this many turns shows that the rate is far too high.
const LONG_STALL: f64 = 10.0;
/// A storm of refusals can leave a rate that would take hours to regain. So one that is below this doubles
/// again at so many successes in a row, if the share of refusals is still above this.
const STORM_OVER: (f64, u32, f64) = (1.0, 7, 0.45);
/// A call may be bad once it has been refused again after this many retries. Its cuts stay if more than this
/// share of all attempts are refused.
const BAD_CALL: (u32, f64) = (2, 0.4);
/// It is forgotten after this long with no refusal, and this many turns.
const MEMORY: (Duration, f64) = (Duration::from_secs(60), 300.0);

#[derive(Clone, Debug)]
pub(super) struct Limit {
    rate: f64,
    /// While a line drains after an outage. It then moves however many attempts fail.
    floor: f64,
    /// The written rate, if that has held it down.
    ceiling: Option<f64>,
    /// Whether the rate is still doubling.
    is_starting: bool,
    /// How many more refusals were aimed at than have come.
    overdue: f64,
    /// The share of the latest attempts that were refused.
    refused_share: f64,
    /// The successes since the last refusal that counted.
    run: u32,
    /// Whether the last of them was a first attempt, and no first attempt has been refused since.
    serves_first_attempts: bool,
    /// When that refusal was heard of. An attempt that began earlier says nothing of the present rate.
    last_cut: Duration,
    /// The multiple of the usual gap that refusals in a row have brought it to.
    brake: f64,
    /// The turns that were lost to the brake or a pause, since the last cut.
    stall: f64,
    last_refusal: Refusal,
    last_served: Duration,
    /// The mean time between the latest successes, in seconds.
    served_gap: f64,
    window: Window,
    noise: Noise,
}

/// An attempt that has waited for its turn.
#[derive(Clone, Copy, Debug)]
pub(super) struct Turn {
    pub(super) began: Duration,
    /// How many were running then, with itself. It is zero if they are not counted.
    pub(super) crowd: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct Refusal {
    round_trip: Duration,
    pause: Duration,
}

impl Limit {
    pub(super) fn new(now: Duration) -> Self {
        Self {
            rate: FIRST_RATE,
            floor: 0.0,
            ceiling: None,
            is_starting: true,
            overdue: 0.0,
            refused_share: 0.0,
            run: 0,
            serves_first_attempts: false,
            last_cut: now,
            brake: 1.0,
            stall: 0.0,
            last_refusal: Refusal::default(),
            last_served: now,
            served_gap: 1.0 / FIRST_RATE,
            window: Window::default(),
            noise: Noise::default(),
        }
    }

    /// One that starts at `floor`, and goes no lower.
    pub(super) fn starting_at(floor: f64, now: Duration) -> Self {
        Self { rate: floor, floor, served_gap: 1.0 / floor, ..Self::new(now) }
    }

    pub(super) fn rate(&self) -> f64 {
        (self.rate / self.brake).max(self.floor).max(1.0 / LONGEST_GAP)
    }

    pub(super) fn at_once(&self, now: Duration) -> Option<u32> {
        self.window.at_once(now)
    }

    /// Takes in the success of an attempt that was running before there was a limit. Each shows a
    /// little of what the destination takes.
    pub(super) fn served_unpaced(&mut self) {
        if self.is_starting {
            self.rate += 1.0;
        }
    }

    /// Takes in the success of a new call that has passed a draining line. It is no evidence for a higher rate.
    pub(super) fn served_alongside(&mut self) {
        self.refused_share -= self.refused_share / RECENT;
        self.run = self.run.saturating_add(1);
    }

    pub(super) fn served(&mut self, Turn { began, crowd }: Turn, retries: u32, now: Duration) {
        self.count(false);
        self.serves_first_attempts = retries == 0;
        (self.run, self.brake) = (self.run.saturating_add(1), 1.0);
        let (slow, run, share) = STORM_OVER;
        self.is_starting |= self.rate < slow && self.run == run && self.refused_share > share;
        self.window.served(crowd, now);
        // One long silence must not hold the rate down for long.
        let gap =
            now.saturating_sub(self.last_served).as_secs_f64().min(2.0 * HEADROOM / self.rate);
        self.served_gap += (gap - self.served_gap) / f64::from(crowd.max(8));
        self.last_served = now;
        if self.rate * self.served_gap >= HEADROOM {
            return;
        }

        let quickest = if self.is_draining() { DOUBLING_AFTER_OUTAGE } else { QUICKEST_DOUBLING };
        let doubling = self.rate.min(1.0 / now.saturating_sub(began).max(quickest).as_secs_f64());
        if self.is_starting {
            self.rate += doubling;
        } else {
            let aim = self.aim();
            self.overdue += aim;
            let haste = 1.0 + (self.overdue / OVERDUE_TO_DOUBLE).powi(2);
            self.rate += doubling.min(self.rate * aim * self.least_cut() * haste);
        }
    }

    /// Whether the refusal of an attempt with so many `retries` before it is its own call's fault. It
    /// then says nothing of the rate, and neither did that call's earlier ones.
    pub(super) fn blames(&mut self, retries: u32) -> bool {
        self.serves_first_attempts &= retries > 0;
        let others_are_served = self.serves_first_attempts && !self.is_draining();
        let has_room = self.refused_share < BAD_CALL.1 && self.rate * self.served_gap < HEADROOM;
        if others_are_served && retries == BAD_CALL.0 && has_room {
            // Twice its own, since not every bad call is found.
            let cuts = 2.0 * f64::from(retries);
            (self.rate, self.overdue) = (self.rate * (cuts * CUT).exp(), self.overdue + cuts);
        }
        others_are_served && retries >= BAD_CALL.0
    }

    pub(super) fn refused(&mut self, Turn { began, crowd }: Turn, pause: Duration, now: Duration) {
        if self.window.explains(crowd, now) {
            return;
        }
        let aim = self.aim();
        let excess = (self.refused_share - 1.5 * aim / (1.0 + aim)).max(0.0);
        self.count(true);
        self.last_refusal = Refusal { round_trip: now.saturating_sub(began), pause };
        if self.window.narrows(crowd, self.refused_share - 0.5 / RECENT) || began < self.last_cut {
            return;
        }

        self.last_cut = now;
        match std::mem::take(&mut self.run) {
            // The breaker will open again, if these are not just bad calls.
            0 if self.is_draining() => {}
            0 => self.brake(),
            run => self.cut(excess, run),
        }
        if self.noise.is_found() {
            self.overdue = MOST_OVERDUE;
        }
    }

    /// A pause is the destination's own word, so a call that is lost to one shows no noise.
    pub(super) fn note_lost_call(&mut self) {
        if self.last_refusal.pause.is_zero() {
            self.noise.note_lost_call();
        }
    }

    /// The destination may be down, or at the end of its window, so the rate itself stays.
    fn brake(&mut self) {
        let factor = 1.0 + 1.0 / (1.0 + 8.0 * self.noise.odds(self.rate));
        self.brake = (self.brake * factor).min((self.rate * HARDEST_BRAKE.0).max(HARDEST_BRAKE.1));
        (self.overdue, self.stall) = (0.0, self.stall + self.brake);
    }

    /// `excess` is how far the share of refusals is past its aim, and `run` the successes since the last cut.
    fn cut(&mut self, excess: f64, run: u32) {
        let for_share = (self.least_cut() + excess * excess).min(DEEPEST_CUT);
        let for_stall = 0.7 * (self.stall / LONG_STALL).ln() / f64::from(run);
        self.rate =
            (self.rate / for_share.max(for_stall).exp()).max(self.floor).max(1.0 / LONGEST_GAP);
        self.stall = self.last_refusal.pause.as_secs_f64() * self.rate;
        // A lone refusal may be chance, so it does not end a quick rise.
        let overdue = if self.is_starting { MOST_OVERDUE } else { self.overdue.min(MOST_OVERDUE) };
        self.overdue = (overdue - 1.0).max(0.0) * (1.0 - 4.0 * excess).max(0.0);
        self.is_starting = false;
    }

    fn count(&mut self, is_refused: bool) {
        self.refused_share += (f64::from(u8::from(is_refused)) - self.refused_share) / RECENT;
        self.noise.count(is_refused, self.brake / self.rate);
    }

    /// The refusals that are aimed at for each success.
    fn aim(&self) -> f64 {
        // A slow process presses a little harder than its neighbours, so that none starves.
        let aim = if self.is_draining() { AIM_AFTER_OUTAGE } else { AIM };
        let fair = aim * (FIRST_RATE / self.rate).powf(0.4).clamp(1.0, 1.25);
        // A long pause is the server's window, which no rate would shorten.
        let Refusal { round_trip, pause } = self.last_refusal;
        let between_refusals =
            (TIME_PER_PAUSE * pause.as_secs_f64().min(1.0)).max(2.0 * round_trip.as_secs_f64());
        fair.min(1.0 / (between_refusals * self.rate)).max(self.noise.odds(self.rate))
    }

    fn least_cut(&self) -> f64 {
        if self.last_refusal.pause.is_zero() { CUT } else { CUT_WITH_PAUSE }
    }

    /// Keeps it under a written rate, above which a cut would change nothing. If that has held it down
    /// and is raised, nothing is known of the rates between.
    pub(super) fn cap(&mut self, interval: Duration) {
        let written = 1.0 / interval.as_secs_f64();
        if self.ceiling.take_if(|ceiling| written > *ceiling).is_some() {
            (self.rate, self.is_starting) = (self.rate.max(FIRST_RATE), true);
        }
        if self.rate >= written {
            (self.rate, self.ceiling) = (written, Some(written));
        }
    }

    /// Goes on after an outage, which says nothing of the rate.
    pub(super) fn resume(&mut self) {
        // A line's own bad calls may have opened the breaker again, and hold up the good ones behind them.
        self.floor = FIRST_RATE.min(2.0 * self.floor);
        (self.brake, self.stall, self.refused_share, self.is_starting) = (1.0, 0.0, 0.0, true);
    }

    pub(super) fn raise_floor(&mut self, floor: f64) {
        self.floor = self.floor.max(floor);
        self.rate = self.rate.max(self.floor);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.floor > 0.0
    }

    pub(super) fn end_draining(&mut self) {
        self.floor = 0.0;
    }

    /// All that it has, for a store.
    pub(super) fn numbers(&mut self) -> impl Iterator<Item = &mut dyn Number> {
        let Self {
            rate,
            floor,
            ceiling,
            is_starting,
            overdue,
            refused_share,
            run,
            serves_first_attempts,
            last_cut,
            brake,
            stall,
            last_refusal: Refusal { round_trip, pause },
            last_served,
            served_gap,
            window,
            noise,
        } = self;
        let own: [&mut dyn Number; _] = [
            rate,
            floor,
            ceiling,
            is_starting,
            overdue,
            refused_share,
            run,
            serves_first_attempts,
            last_cut,
            brake,
            stall,
            round_trip,
            pause,
            last_served,
            served_gap,
        ];
        own.into_iter().chain(window.numbers()).chain(noise.numbers())
    }

    /// How long it is remembered with no refusal. If that much were wanted, it would have met one by then.
    pub(super) fn memory(&self) -> Duration {
        let turns = Duration::from_secs_f64(MEMORY.1 / self.rate.max(1.0 / LONGEST_GAP));
        MEMORY.0.max(turns)
    }
}
