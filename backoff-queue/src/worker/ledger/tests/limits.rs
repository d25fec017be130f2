//! Keys, order, pauses, breakers and throttles, shared by several workers.

use std::collections::HashMap;
use std::time::Duration;

use super::world::{Fate, Link, SOUND, Script, World};
use super::{HOUR, is_drained, ms, taking};
use crate::Change;
use crate::store::{Switch, Target};

/// So many jobs of each key, which `answer` answers under the policy, and three workers.
fn calling(
    policy: &str,
    keys: &[&'static str],
    jobs: usize,
    answer: impl FnMut(&str, Duration) -> bool + 'static,
) -> World {
    let mut world = World::new(0, ms(30_000), 16);
    world.settings.per_key = 16;
    world.follow(policy, answer);
    for (n, &key) in keys.iter().cycle().take(jobs * keys.len()).enumerate() {
        world.push(n, Script { key, fate: Fate::Calls, ..taking(ms(20)) });
    }
    (0..3).for_each(|_| _ = world.hire());
    world
}

/// Takes so many requests a second for each key, and saves up five.
fn bucket(rate: f64) -> impl FnMut(&str, Duration) -> bool {
    let mut buckets = HashMap::new();
    move |key, now| {
        let (tokens, filled) = buckets.entry(key.to_owned()).or_insert((5.0, now));
        *tokens =
            f64::min(5.0, *tokens + (now - std::mem::replace(filled, now)).as_secs_f64() * rate);
        let has_token = *tokens >= 1.0;
        *tokens -= f64::from(u8::from(has_token));
        has_token
    }
}

/// `world` checks the order and the limit of each attempt as it begins.
#[test]
fn order_and_limits_hold_under_retries_kills_lost_replies_pauses_and_changes() {
    for seed in 0..60 {
        let mut world = World::new(seed, ms(1000), 1 + seed as usize % 9);
        (world.settings.per_key, world.settings.passes_dead_letters) =
            (1 + seed as u32 % 3, seed % 2 == 0);
        let (mut workers, keys) = ([(); 3].map(|()| world.hire()), ["", "a", "b"]);
        for round in 0..30 {
            for n in 0..4 {
                let random = &mut world.random;
                let fate = [Fate::Succeeds, Fate::Succeeds, Fate::FailsOnce, Fate::IsGivenUpOnce]
                    [random.usize(..4)];
                let (key, order) = (
                    keys[random.usize(..3)],
                    [None, Some("x"), Some("y"), Some("z")][random.usize(..4)],
                );
                let takes = ms(random.u64(..400));
                world.push(format!("{round}-{n}"), Script { key, order, fate, ..taking(takes) });
            }
            let (index, key) = (world.random.usize(..3), keys[world.random.usize(..3)]);
            match world.random.u8(..9) {
                0 => {
                    world.kill(workers[index]);
                    workers[index] = world.hire();
                }
                1 => world.workers[workers[index]].link = Link::Up { delay: 0..=300, loss: 20 },
                2 => world.workers[workers[index]].link = Link::Silent,
                3 => switch(&mut world, Switch::Pause, key),
                4 => switch(&mut world, Switch::Resume, key),
                5 => change_all(&mut world, Change::RunNow),
                6 => change_all(&mut world, Change::Redrive),
                _ => world.workers[workers[index]].link = SOUND,
            }
            let time = world.random.u64(..1500);
            world.run_for(ms(time));
        }
        world.workers.iter_mut().for_each(|worker| worker.link = SOUND);
        keys.into_iter().for_each(|key| switch(&mut world, Switch::Resume, key));
        for _ in 0..120 {
            change_all(&mut world, Change::Redrive);
            world.run_until(ms(10_000), |world| {
                world
                    .store
                    .jobs
                    .values()
                    .all(|job| job.token.is_none() && job.due_in_line().is_none())
            });
        }
        assert_eq!((world.store.done.len(), world.store.jobs.len()), (120, 0), "seed {seed}");
        world.run_for(2 * HOUR / 1000);
        assert!(world.store.keys.values().all(|row| row.review_at.is_some()), "seed {seed}");
    }
}

fn switch(world: &mut World, switch: Switch, key: &str) {
    let Ok(()) = world
        .store
        .engine(usize::MAX, world.now)
        .switch(switch, Some(key).filter(|key| !key.is_empty()));
}

fn change_all(world: &mut World, change: Change) {
    let target = |id: &std::sync::Arc<str>| Target {
        id: id.to_string(),
        wait: Duration::ZERO,
        seen_at: None,
    };
    let targets = Vec::from_iter(world.store.jobs.keys().map(target));
    let Ok(_) = world.store.engine(usize::MAX, world.now).change(change, &targets);
}

#[test]
fn workers_learn_each_keys_rate_together() {
    for (rate, jobs) in [(3.0, 600), (50.0, 1500)] {
        let policy = r#"exponential(base = "500ms"), max = 6, jitter, throttle"#;
        let mut world =
            calling(policy, &["", "a"][..if rate < 10.0 { 2 } else { 1 }], jobs, bucket(rate));
        assert!(world.run_until(HOUR, is_drained));
        let requests = world.started.len() as f64 / world.store.done.len() as f64;
        let time = world.now.as_secs_f64() * rate / jobs as f64;
        assert!(
            world.store.dead.is_empty() && requests < 1.2 && time < 1.15,
            "{rate}: {requests}, {time}"
        );
    }
}

#[test]
fn a_written_rate_that_is_the_servers_draws_no_refusal_and_costs_no_time() {
    for (text, rate) in [("1/2s", 0.5), ("50/s", 50.0), ("500/s", 500.0)] {
        let mut world = calling(
            &format!(r#"max = 0, throttle(rate = "{text}")"#),
            &["", "a"],
            200,
            bucket(rate),
        );
        assert!(world.run_until(HOUR, is_drained));
        assert_eq!((world.started.len(), world.store.done.len()), (400, 400), "{text}");
        assert!(world.now.as_secs_f64() < 200.0 / rate * 1.03 + 0.03, "{text}: {:?}", world.now);
    }
}

#[test]
fn an_outage_costs_a_key_a_few_probes_and_no_job() {
    let policy = r#"fixed(delay = "100ms"), max = 2, deadline = "1h", breaker"#;
    let mut world =
        calling(policy, &["down", "up"], 200, |key, now| key == "up" || now > ms(60_000));
    world.run_for(ms(59_000));
    assert!(
        world.store.done.len() == 200 && world.started.len() < 200 + 120,
        "{}",
        world.started.len()
    );
    assert!(world.run_until(ms(20_000), is_drained));
    assert_eq!(world.store.done.len(), 400);
}

#[test]
fn a_breakers_evidence_outlives_its_keys_last_job_for_an_hour() {
    let mut world = calling(
        r#"fixed(delay = "100ms"), max = 2, deadline = "1d", breaker"#,
        &["a"],
        1,
        |_, _| false,
    );
    world.run_for(ms(60_000));
    world.push("second", Script { key: "a", fate: Fate::Calls, ..taking(ms(20)) });
    world.run_for(ms(60_000));
    assert_eq!(Vec::from_iter(world.store.dead.keys().map(|id| &**id)), ["0"]);

    (1..3).for_each(|worker| world.kill(worker));
    assert!(world.run_until(HOUR, |world| world.store.jobs["second"].token.is_none()));
    change_all(&mut world, Change::Cancel);
    world.run_for(HOUR - ms(600_000));
    assert!(!world.store.keys.is_empty());
    world.run_for(ms(601_000));
    assert!(world.store.keys.is_empty());
}
