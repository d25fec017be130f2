//! The ledger in a simulated world. Every test also has the checks that `world` makes at each step.

mod destinations;
mod limits;
mod world;

use std::time::Duration;

use world::{Fate, Link, SOUND, Script, World};

use super::Event;
use crate::{ErrorKind, Reason};

const HOUR: Duration = Duration::from_secs(3600);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn taking(takes: Duration) -> Script {
    Script { takes, ..Script::default() }
}

fn is_drained(world: &World) -> bool {
    world.store.jobs.values().all(|job| job.is_dead())
}

/// Jobs of every fate but killing, and up to three workers whose links keep changing.
fn stormy(seed: u64) -> World {
    let mut world =
        World::new(seed, ms([100, 1000, 30_000][seed as usize % 3]), 1 + seed as usize % 7);
    let workers: Vec<_> = (0..world.random.usize(1..=3)).map(|_| world.hire()).collect();
    for round in 0..20 {
        for n in 0..3 {
            let random = &mut world.random;
            let fate = [Fate::Succeeds, Fate::FailsOnce, Fate::IsGivenUp][n];
            let takes = world.settings.lease * random.u32(..100) / [30, 100_000][random.usize(..2)];
            let deaf_for = ms(random.u64(..3000) * u64::from(random.u8(..4) == 0));
            world.push(
                format!("{round}-{n}"),
                Script { takes, deaf_for, fate, ..Script::default() },
            );
        }
        for &worker in &workers {
            world.workers[worker].link = match world.random.u8(..8) {
                0 => Link::Refusing,
                1 => Link::Silent,
                2 => Link::Crowded,
                3 => Link::Up { delay: 0..=2400, loss: 0 },
                4 => Link::Up { delay: 0..=50, loss: 20 },
                5 => Link::HalfSilent,
                _ => SOUND,
            };
        }
        let time = world.random.u64(..2 * world.settings.lease.as_millis() as u64 + 5000);
        world.run_for(ms(time));
    }
    world
}

#[test]
fn no_schedule_of_delays_losses_and_outages_costs_a_job() {
    for seed in 0..300 {
        let mut world = stormy(seed);
        world.workers.iter_mut().for_each(|worker| worker.link = SOUND);
        assert!(world.run_until(HOUR, is_drained), "seed {seed}");
        world.run_for(ms(10_000));

        assert_eq!(world.store.done.len(), 40, "seed {seed}");
        assert!(
            world.store.dead.values().all(|&reason| reason == Reason::NotRetryable),
            "seed {seed}"
        );
        world.reported.sort();
        assert!(world.reported.iter().eq(world.store.dead.keys()), "seed {seed}");
    }
}

#[test]
fn a_shutdown_ends_two_seconds_after_the_grace_at_the_latest() {
    let mut failures = 0;
    for seed in 0..300 {
        let mut world = stormy(seed);
        let (asked, grace) = (world.now, ms(world.random.u64(..3) * 4000));
        world.tell(0, Event::Stop(grace));
        world.run_for(grace + ms(2000));
        let (at, outcome) = world.workers[0].exit.take().unwrap_or_else(|| panic!("seed {seed}"));
        if let Err(error) = outcome {
            assert_eq!((error.kind(), at), (ErrorKind::Unavailable, asked + grace + ms(2000)));
            failures += 1;
        }
    }
    assert!((30..270).contains(&failures), "{failures} of the shutdowns failed");
}

#[test]
fn a_handler_that_ignores_its_cancellation_does_not_keep_its_job_at_a_shutdown() {
    let mut world = World::new(0, ms(30_000), 1);
    world.push("deaf", Script { deaf_for: HOUR, ..taking(HOUR) });
    let worker = world.hire();
    world.run_for(ms(1000));
    world.tell(worker, Event::Stop(ms(1000)));
    world.run_for(ms(1600));
    assert!(matches!(world.workers[worker].exit, Some((_, Ok(())))));
    assert_eq!(world.store.jobs["deaf"].token, None);
}

#[test]
fn on_a_silent_link_a_handler_has_most_of_its_lease_and_no_more() {
    let mut world = World::new(0, ms(30_000), 4);
    world.push("long", taking(HOUR));
    let worker = world.hire();
    world.run_for(ms(45_000));
    world.workers[worker].link = Link::Silent;
    assert!(world.run_until(HOUR, |world| world.workers[worker].tasks.is_empty()));
    let left = world.lease_end("long").unwrap() - world.now;
    assert!((ms(500)..=ms(1001)).contains(&left), "{left:?}");
}

#[test]
fn an_outage_shorter_than_half_a_lease_cancels_nothing() {
    for seed in 0..100 {
        let mut world = World::new(seed, ms(30_000), 4);
        world.push("long", taking(ms(200_000)));
        let (worker, before) = (world.hire(), world.random.u64(1000..60_000));
        world.run_for(ms(before));
        world.workers[worker].link = Link::Refusing;
        world.run_for(ms(15_000));
        world.workers[worker].link = SOUND;
        assert!(world.run_until(HOUR, is_drained));
        assert_eq!(world.started.len(), 1, "seed {seed}");
    }
}

#[test]
fn a_store_that_keeps_crashing_costs_a_long_job_nothing() {
    for seed in 0..20 {
        let mut world = World::new(seed, ms(1000), 4);
        world.push("long", taking(HOUR));
        (0..16).for_each(|_| _ = world.hire());
        for (link, time) in [(SOUND, 300), (Link::Refusing, 2500)].iter().cycle().take(60) {
            world.workers.iter_mut().for_each(|worker| worker.link = link.clone());
            world.run_for(ms(*time));
            assert_eq!(world.store.jobs["long"].losses, 0, "seed {seed}");
        }
        assert!(world.started.len() > 4, "seed {seed}");
    }
}

#[test]
fn losses_count_again_ten_seconds_after_an_outage() {
    let mut world = World::new(0, ms(1000), 4);
    world.push("long", taking(HOUR));
    let holder = world.hire();
    world.run_for(ms(100));
    let other = world.hire();
    world.workers[other].link = Link::Refusing;
    world.run_for(ms(100));
    world.workers[other].link = SOUND;
    world.run_for(ms(12_000));
    world.kill(holder);
    assert!(world.run_until(ms(2000), |world| world.store.jobs["long"].losses == 1));
}

#[test]
fn a_shutdown_hands_back_a_claim_that_is_slow_to_come_or_is_lost() {
    for link in [Link::Up { delay: 4000..=4000, loss: 0 }, Link::Silent] {
        let mut world = World::new(0, ms(30_000), 4);
        world.push("a", taking(HOUR));
        let worker = world.hire();
        world.run_until(HOUR, |world| world.workers[worker].turns == 1);
        world.workers[worker].link = link;
        world.run_until(HOUR, |world| world.store.jobs["a"].token.is_some());
        world.workers[worker].link = SOUND;
        world.tell(worker, Event::Stop(ms(20_000)));
        world.run_for(ms(6000));
        assert!(matches!(world.workers[worker].exit, Some((_, Ok(())))));
        assert_eq!((world.store.jobs["a"].token, world.started.len()), (None, 0));
    }
}

#[test]
fn an_idle_worker_whose_store_is_down_stops_after_one_more_try() {
    let mut world = World::new(0, ms(30_000), 4);
    let worker = world.hire();
    world.workers[worker].link = Link::Refusing;
    world.run_for(ms(5000));
    world.tell(worker, Event::Stop(ms(20_000)));
    world.run_for(ms(300));
    assert!(matches!(world.workers[worker].exit, Some((_, Ok(())))));
}

#[test]
fn each_job_runs_once_over_a_link_slower_than_its_lease_or_with_one_connection() {
    for link in [Link::Up { delay: 1000..=1400, loss: 0 }, Link::Crowded, Link::HalfSilent] {
        let mut world = World::new(0, ms(1000), 4);
        (0..20).for_each(|n| world.push(n, taking(ms(20_000))));
        let worker = world.hire();
        world.workers[worker].link = link;
        assert!(world.run_until(HOUR, is_drained));
        assert_eq!((world.started.len(), world.store.done.len()), (20, 20));
    }
}

#[test]
fn more_leases_than_a_batch_are_all_kept() {
    let mut world = World::new(0, ms(3000), 2500);
    (0..2500).for_each(|n| world.push(n, taking(HOUR)));
    let worker = world.hire();
    world.workers[worker].link = Link::Up { delay: 100..=100, loss: 0 };
    world.run_for(ms(10_000));
    assert_eq!((world.started.len(), world.workers[worker].tasks.len()), (2500, 2500));
}

#[test]
fn an_idle_worker_asks_four_times_a_second_and_heeds_a_wake_that_comes_during_a_turn() {
    let mut world = World::new(0, ms(30_000), 4);
    let worker = world.hire();
    world.run_for(ms(10_000));
    assert_eq!(world.workers[worker].turns, 40);

    world.workers[worker].link = Link::Up { delay: 10..=10, loss: 0 };
    world.run_until(HOUR, |world| world.workers[worker].turns == 41);
    // The store has answered that it is empty, and the answer is on its way.
    world.run_for(ms(15));
    world.push("a", taking(HOUR));
    world.tell(worker, Event::Wake);
    assert!(world.run_until(ms(25), |world| !world.started.is_empty()));
}

#[test]
fn quick_jobs_go_in_full_turns_and_wait_a_millisecond_at_most_for_a_slow_one() {
    let mut world = World::new(0, ms(30_000), 100);
    (0..1000).for_each(|n| world.push(n, taking(Duration::from_micros(n % 500))));
    let worker = world.hire();
    assert!(world.run_until(HOUR, is_drained));
    assert_eq!(world.workers[worker].turns, 11);

    let mut world = World::new(0, ms(30_000), 100);
    world.push("quick", taking(ms(0)));
    world.push("slow", taking(HOUR));
    let worker = world.hire();
    world.workers[worker].link = Link::Up { delay: 100..=100, loss: 0 };
    assert!(world.run_until(HOUR, |world| world.store.done.len() == 1));
    assert_eq!(world.now, ms(301));
}

#[test]
fn after_two_kills_the_suspects_and_as_many_new_jobs_are_done_in_ten_seconds() {
    let mut world = World::new(0, ms(30_000), 200);
    (0..200).for_each(|n| world.push(format!("old {n}"), taking(ms(1000))));
    for _ in 0..2 {
        let worker = world.hire();
        assert!(world.run_until(ms(100), |world| world.workers[worker].tasks.len() == 200));
        world.kill(worker);
        world.run_for(ms(31_000));
    }
    (0..200).for_each(|n| world.push(format!("new {n}"), taking(ms(1000))));
    world.hire();
    assert!(world.run_until(ms(10_000), is_drained));
    assert_eq!(world.store.done.len(), 400);
}

#[test]
fn the_jobs_that_kill_their_workers_are_found_and_no_other_dies() {
    for seed in 0..100 {
        let mut world = World::new(seed, ms(1000), [1, 4, 50][seed as usize % 3]);
        let killers = [(); 2].map(|()| world.random.usize(..100).to_string());
        for id in (0..100).map(|n| n.to_string()) {
            let fate = if killers.contains(&id) { Fate::KillsWorker } else { Fate::Succeeds };
            let takes = ms(world.random.u64(..500));
            world.push(id, Script { fate, ..taking(takes) });
        }
        for _ in 0..=8 {
            let worker = world.hire();
            world.run_until(HOUR, |world| !world.is_alive(worker) || is_drained(world));
            if is_drained(&world) {
                break;
            }
        }
        assert!(is_drained(&world), "seed {seed}");
        let is_killer = |id: &str| killers.iter().any(|killer| killer == id);
        assert!(world.store.dead.keys().all(|id| is_killer(id)), "seed {seed}");
        assert!(!world.store.done.iter().any(|id| is_killer(id)), "seed {seed}");
    }
}
