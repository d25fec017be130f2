//! The breaker's law: it loses nothing that would have succeeded without it, and holds up a healthy
//! destination by a few probes at most.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;

use crate::server::{Server, join};
use crate::swaps::take_turn;
use crate::world::{Way, World};
use crate::{ms, policy, secs};

const README: &str = r#"exponential(base = "1s"), max = 4, jitter"#;
const PATIENT: &str = r#", breaker(wait = "2m")"#;

/// So many outages of one length, the first from `from`.
fn outages(from: Duration, length: Duration, every: Duration, count: u32) -> Vec<Range<Duration>> {
    (0..count).map(|nth| from + every * nth..from + every * nth + length).collect()
}

fn outage(length: u64) -> Vec<Range<Duration>> {
    outages(secs(0), secs(length), secs(0), 1)
}

fn random_world(seed: u64, way: Way) -> World {
    let random = &mut Rng::with_seed(seed);
    let retries = [
        README,
        "max = 3",
        "fixed(delay = 200ms), max = 10, jitter",
        "linear(base = 2s), max = 1, jitter",
    ];
    let callers = 10_f64.powf(4.4 * random.f64()).min(10_000.0) as u32;
    let span = [ms(0), secs(1), secs(20), secs(100)][random.usize(..4)];
    let mut world = World {
        seed,
        retries: retries[random.usize(..4)],
        callers,
        gap: span / callers,
        ..World::default()
    };
    let from = span.mul_f64(random.f64() / 2.0);
    world.outages = match random.u8(..6) {
        0 => outages(from, ms(random.u64(20..500)), secs(random.u64(2..10)), 20),
        1 => outages(from, ms(random.u64(100..1000)), ms(random.u64(1100..2000)), 30),
        2 => outages(from, secs(random.u64(1..100)), secs(0), 1),
        3 => outages(from, secs(random.u64(5..12)), secs(random.u64(13..20)), 3),
        _ => Vec::new(),
    };
    if random.u8(..3) == 0 {
        world.flaky = [0.1, 0.5, 0.7, 0.8, 0.9][random.usize(..5)];
    }
    for _ in 0..random.u8(..6).saturating_sub(3) {
        let first = random.u32(..callers);
        world.bad.push(first..first + random.u32(..=(callers / 4).min(100)));
    }
    // The manual's costs of waiting include a longer run of bad calls, and one at a server that is full.
    if !span.is_zero() && random.u8(..3) == 0 && world.bad.is_empty() {
        world.capacity = Some([1.1, 1.5, 3.0][random.usize(..3)]);
    }
    if matches!(way, Way::Calls) && random.u8(..4) == 0 {
        world.keys = random.u32(1..50);
    }
    if random.u8(..4) == 0 {
        world.swaps = vec![(from + ms(500), ", cap = 1h"), (from + secs(3), "")];
    }
    world
}

/// `beside` is what both policies have beside their retries.
async fn keeps_the_law(way: Way, beside: &str) {
    let (_turn, mut faults) = (take_turn().await, Vec::new());
    let worlds = std::env::var("BACKOFF_WORLDS").map_or(120, |worlds| worlds.parse().unwrap());
    for seed in 0..worlds {
        let mut world = random_world(seed, way);
        if !beside.is_empty() {
            // A throttle takes each failure for "slow down", so more calls could take weeks.
            world.callers = world.callers.min(if world.flaky > 0.1 { 60 } else { 1000 });
        }
        // A healthy destination may be held up by a few probes. If an outage begins just then, only a
        // `wait` that outlasts it can make up for that.
        let may_coincide = !world.bad.is_empty() && !world.outages.is_empty();
        let breakers = [", breaker(wait = 1d)", ", breaker", ", breaker(after = 3)"];
        let breaker = breakers[if may_coincide { 0 } else { seed as usize % 3 }];
        let without = world.run(way, beside).await;
        let with = world.run(way, &format!("{beside}{breaker}")).await;
        // Chance decides single calls, so only the shares can be compared.
        // Where the destination is flaky, any change of timing moves those by a point or two.
        let points = if world.flaky > 0.0 { 0.02 * f64::from(world.callers) } else { 0.0 };
        let chance = 4.0 * f64::from(without.lost + with.lost).sqrt() + points;
        // A few probes, and the turns of the bad calls that are ahead in line.
        let hold_up =
            secs(10) + ms(100) * world.bad.iter().map(|run| run.len() as u32).sum::<u32>();
        let is_healthy = world.outages.is_empty() && world.flaky == 0.0 && world.capacity.is_none();
        if f64::from(with.lost) > f64::from(without.lost) + chance
            || is_healthy && with.slowest > without.slowest + hold_up
        {
            faults.push(format!("{world:?}{breaker}: {with:?}, and without it {without:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn calls_keep_the_law() {
    keeps_the_law(Way::Calls, "").await;
}

#[tokio::test(start_paused = true)]
async fn messages_keep_the_law() {
    keeps_the_law(Way::Messages, "").await;
}

#[tokio::test(start_paused = true)]
async fn calls_keep_the_law_beside_a_throttle() {
    keeps_the_law(Way::Calls, ", throttle").await;
}

#[tokio::test(start_paused = true)]
async fn messages_keep_the_law_beside_a_throttle() {
    keeps_the_law(Way::Messages, ", throttle").await;
}

async fn assert_none_is_lost(world: World, breaker: &str) {
    let _turn = take_turn().await;
    assert_eq!(world.run(Way::Calls, breaker).await.lost, 0, "{world:?}");
}

#[tokio::test(start_paused = true)]
async fn blips_lose_no_call_under_a_bare_breaker() {
    let outages = outages(secs(0), ms(300), secs(10), 10);
    let world =
        World { retries: "max = 3", callers: 20_000, gap: ms(5), outages, ..World::default() };
    assert_none_is_lost(world, ", breaker").await;
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_bad_calls_costs_the_good_ones_only_a_moment() {
    let (_turn, bad) = (take_turn().await, vec![100..125, 300..325]);
    let world = World { retries: "max = 3", callers: 1000, gap: ms(5), bad, ..World::default() };
    let ending = world.run(Way::Calls, ", breaker").await;
    assert!(ending.lost == 0 && ending.slowest < secs(1), "{ending:?}");
}

#[tokio::test(start_paused = true)]
async fn a_destination_that_fails_most_attempts_is_not_taken_to_be_down() {
    let _turn = take_turn().await;
    for flaky in [0.8, 0.9] {
        let world =
            World { retries: README, callers: 20_000, gap: ms(2), flaky, ..World::default() };
        let (without, with) =
            (world.run(Way::Calls, "").await, world.run(Way::Calls, PATIENT).await);
        assert!(
            with.lost < without.lost + 300 && with.slowest < without.slowest + secs(10),
            "{with:?}, {without:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn it_opens_again_for_a_second_outage() {
    let outages = vec![secs(0)..secs(10), secs(12)..secs(42)];
    assert_none_is_lost(
        World { retries: README, callers: 1000, outages, ..World::default() },
        PATIENT,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_few_calls_wait_out_a_long_outage() {
    for callers in [2, 5, 19, 20, 25] {
        assert_none_is_lost(
            World { retries: README, callers, outages: outage(100), ..World::default() },
            PATIENT,
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_keeps_waiting_when_hold_is_switched_on() {
    let swaps = vec![(secs(5), ", hold = 30s")];
    assert_none_is_lost(
        World { retries: README, callers: 100, outages: outage(60), swaps, ..World::default() },
        PATIENT,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn more_keys_than_are_kept_idle_wait_out_an_outage_together() {
    let world = World {
        retries: README,
        callers: 36_000,
        keys: 12_000,
        outages: outage(20),
        ..World::default()
    };
    assert_none_is_lost(world, ", breaker(after = 3, probe = 10s, wait = 2m)").await;
}

#[tokio::test(start_paused = true)]
async fn the_messages_of_a_quiet_destination_wait_out_an_outage() {
    let (_turn, retries) = (take_turn().await, "exponential(base = 2s), max = 4, deadline = 1d");
    let world =
        World { retries, callers: 22, gap: secs(8), outages: outage(180), ..World::default() };
    assert_eq!(world.run(Way::Messages, ", breaker").await.lost, 0);
}

#[tokio::test(start_paused = true)]
async fn bad_messages_at_the_front_hold_up_the_rest_by_a_few_probes() {
    let (_turn, retries) =
        (take_turn().await, "exponential(base = 2s), max = 12, jitter, deadline = 1d");
    let world = World { retries, callers: 300, bad: vec![0..100, 100..200], ..World::default() };
    let ending = world.run(Way::Messages, ", breaker").await;
    assert!(ending.lost == 0 && ending.slowest < secs(5), "{ending:?}");
}

#[tokio::test(start_paused = true)]
async fn a_line_keeps_up_with_a_destination_that_is_up_only_for_moments() {
    let (_turn, retries) = (take_turn().await, "fixed(delay = 500ms), max = 3");
    let outages = outages(secs(0), ms(1300), secs(2), 200);
    let world = World { retries, callers: 4000, gap: ms(10), outages, ..World::default() };
    // The probes' jitter decides which moments are found, and so the fate of single calls.
    let ending = world.run(Way::Calls, PATIENT).await;
    assert!(ending.lost <= world.callers / 200, "{ending:?}");
}

#[tokio::test(start_paused = true)]
async fn pacing_leaves_time_for_retries_before_a_deadline() {
    let retries = "fixed(delay = 1s), max = unlimited, deadline = 30s";
    let world =
        World { retries, callers: 1000, outages: outage(15), flaky: 0.1, ..World::default() };
    assert_none_is_lost(world, ", breaker").await;
}

#[tokio::test(start_paused = true)]
async fn fresh_bad_calls_do_not_keep_good_ones_from_being_the_probe() {
    let (policy, server) =
        (policy("fixed(delay = 1s), max = 3, breaker(wait = 2m)"), Server::default());
    let good = server.spawn(policy.clone(), 30).await;
    sleep(ms(500)).await;
    server.come_back();
    for _ in 0..20 {
        Server::default().spawn(policy.clone(), 1).await;
        sleep(ms(500)).await;
    }
    assert!(good.iter().filter(|call| call.is_finished()).count() > 0);
    assert!(join(good).await.iter().all(|(reply, _)| reply.is_ok()));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_destination_opens_in_its_tenth_outage_as_in_its_first() {
    let policy = policy("exponential(base = 200ms), max = 3, breaker(wait = 2m)");
    for _ in 0..10 {
        let server = Server::default();
        let calls = server.spawn(policy.clone(), 3).await;
        sleep(secs(30)).await;
        server.come_back();
        assert!(join(calls).await.iter().all(|(reply, _)| reply.is_ok()));
    }
}
