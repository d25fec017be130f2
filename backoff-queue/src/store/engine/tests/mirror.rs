//! Makes the same seeded calls on the engine and on Redis, by one clock. Every answer must be the same.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::Model;
use crate::store::*;
use crate::{Change, Reason};

const KEYS: [&str; 5] = ["", "a", "a b", "b", "é"];

#[derive(Default)]
struct Worker {
    turns: (u64, u64),
    leases: Vec<Lease>,
    /// Those of a turn that was not answered.
    unsettled: Vec<Settlement>,
    known: HashMap<Arc<str>, Vec<u8>>,
}

struct Pair {
    random: Rng,
    /// What this seed uses of keys, order and limits. Some use none, as a plain queue does.
    variety: usize,
    now: Duration,
    model: Model,
    queue: String,
    /// One for each worker, and one more.
    clients: Vec<Box<dyn Backend>>,
    workers: [Worker; 3],
    calls: u64,
    /// The kinds of answer that have come.
    seen: BTreeSet<String>,
}

impl Pair {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn key(&mut self) -> &'static str {
        self.pick(&KEYS[..self.variety])
    }

    fn wait(&mut self) -> Duration {
        Duration::from_millis(self.pick(&[0, 0, 0, 7, 300, 5000]))
    }

    fn call(&mut self) -> CallNumber {
        self.calls += 1;
        CallNumber { number: self.calls, patience: Duration::ZERO }
    }

    fn push(&mut self) {
        let row = |_| {
            let id = self.random.usize(..60);
            let key = if self.random.u8(..30) == 0 { self.key() } else { KEYS[id % self.variety] };
            Row {
                id: format!("job {id}"),
                key: Some(key.to_owned()).filter(|key| !key.is_empty()),
                ordered_by: Some(self.key().to_owned())
                    .filter(|value| !value.is_empty() && self.random.bool()),
                payload: vec![
                    b'7';
                    if self.random.u8(..40) == 0 {
                        600_000
                    } else {
                        self.random.usize(1..9)
                    }
                ],
                delay: self.wait(),
                due_since: None,
                state: (self.random.u8(..8) == 0).then(|| "pushed".into()),
            }
        };
        let (rows, call) = (Vec::from_iter((0..6).map(row)), self.call());
        let Ok(arrivals) = self.model.engine(9, self.now).push(&rows);
        for _ in 0..self.random.u8(1..=2) {
            assert_eq!(self.clients[3].push(&self.queue, call, &rows).unwrap(), arrivals);
        }
        self.seen.extend(arrivals.iter().map(|arrival| format!("{arrival:?}")));
    }

    fn change(&mut self) {
        let change = self.pick(&[
            Change::RunNow,
            Change::Redrive,
            Change::Redrive,
            Change::Cancel,
            Change::Purge,
        ]);
        let (first, count) =
            (self.random.usize(..60), if change == Change::Redrive { 30 } else { 3 });
        let target = |n: usize| {
            let seen_at = self.random.bool().then(|| micros(self.now - self.wait()));
            Target { id: format!("job {}", (first + 7 * n) % 60), wait: self.wait(), seen_at }
        };
        let (targets, call) = (Vec::from_iter((0..count).map(target)), self.call());
        let fates = self.clients[3].change(&self.queue, call, change, &targets).unwrap();
        assert_eq!(
            self.model.engine(9, self.now).change(change, &targets[..fates.len()]),
            Ok(fates.clone())
        );
        self.seen.extend(fates.iter().map(|fate| format!("{fate:?}")));
    }

    fn switch(&mut self) {
        let switch = if self.random.u8(..5) == 0 { Switch::Pause } else { Switch::Resume };
        let (key, call) = (Some(self.key()).filter(|key| !key.is_empty()), self.call());
        let Ok(()) = self.model.engine(9, self.now).switch(switch, key);
        self.clients[3].switch(&self.queue, call, switch, key).unwrap();
    }

    fn renew(&mut self, index: usize) {
        let leases =
            self.workers[index].leases.iter().filter(|_| self.random.bool()).cloned().collect();
        let renewal = Renewal { leases, span: Duration::from_millis(400) };
        let stale = self.clients[index].renew(&self.queue, &renewal).unwrap();
        assert_eq!(self.model.engine(index, self.now).renew(&renewal), Ok(stale));
    }

    fn action(&mut self) -> Action {
        let failure = "1 \"no\"".to_owned();
        match self.random.u8(..10) {
            0..3 => Action::Done,
            3 if self.variety > 1 => {
                Action::Keep { attempts: 1, keep: self.wait() + Duration::from_millis(1) }
            }
            3 | 4 => Action::HandBack,
            5..8 => Action::Retry { wait: self.wait(), state: "failed".into(), failure },
            _ => Action::Bury {
                attempts: 1,
                reason: Reason::NotRetryable,
                error: "no".into(),
                failure,
            },
        }
    }

    fn destination(&mut self, index: usize) -> DestinationWrite {
        let (key, now) = (Arc::from(self.key()), micros(self.now));
        let allowance = match self.random.u8(..6) {
            0 => Allowance {
                spacing: self.random.i64(1..200_000),
                at_once: self.pick(&[None, Some(1), Some(3)]),
                ..Allowance::default()
            },
            1 => Allowance { not_before: now + 250_000, spacing: 3000, ..Allowance::default() },
            2 => Allowance {
                probing: Some(Probing { gap: 50_000, slowed_gap: 900_000, patience: 300_000 }),
                ..Allowance::default()
            },
            _ => Allowance::default(),
        };
        let state = if allowance == Allowance::default() && self.random.bool() {
            String::new()
        } else {
            now.to_string()
        };
        DestinationWrite {
            expected: self.workers[index].known.get(&key).cloned().unwrap_or_default(),
            key,
            state,
            allowance,
        }
    }

    fn work(&mut self, index: usize) {
        let mut worker = std::mem::take(&mut self.workers[index]);
        for lease in std::mem::take(&mut worker.leases) {
            match self.random.u8(..10) {
                // The first worker loses most of its leases.
                0..8 if index == 0 => {}
                0..6 => worker.unsettled.push(Settlement { lease, action: self.action() }),
                _ => worker.leases.push(lease),
            }
        }
        worker.turns.0 += 1;
        self.workers[index].known = worker.known.clone();
        let (spacing, burst) = (self.pick(&[900, 40_000, 3_000_000]), self.pick(&[1, 4]));
        let throttle = Written { spacing, burst, at_once: self.pick(&[2, u32::MAX]) };
        let turn = Turn {
            number: worker.turns.0,
            answered: worker.turns.1,
            destinations: Vec::from_iter(
                (self.variety > 1 && self.random.u8(..4) == 0).then(|| self.destination(index)),
            ),
            settlements: worker.unsettled.clone(),
            quota: Quota {
                jobs: self.pick(&[0, 1, 2, 5, 16]),
                suspects: self.random.usize(..2),
                idle: self.random.bool(),
            },
            per_key: self.pick(&[1, 4, 9]),
            throttle: if self.variety > 2 && self.random.u8(..3) == 0 {
                throttle
            } else {
                Written::NONE
            },
            passes_dead_letters: self.random.u8(..6) == 0,
            until_empty: true,
            token: self.random.i64(..),
            span: Duration::from_millis(200),
            counts_losses: self.random.u8(..8) > 0,
        };
        // A turn may be lost on its way, or its answer may.
        if self.random.u8(..20) > 0 {
            let Ok(worked) = self.model.engine(index, self.now).work(&turn);
            let mirrored = self.clients[index].work(&self.queue, &turn).unwrap();
            assert!(
                mirrored == worked,
                "{turn:?}\nRedis: {}\nengine: {}",
                brief(mirrored),
                brief(worked)
            );
            if self.random.u8(..10) > 0 {
                self.hear(&mut worker, &turn, worked);
            }
        }
        self.workers[index] = worker;
    }

    fn hear(&mut self, worker: &mut Worker, turn: &Turn, worked: Worked) {
        (worker.turns.1, worker.unsettled) = (turn.number, Vec::new());
        for write in &turn.destinations {
            let stored =
                worked.conflicts.first().map_or(write.state.as_bytes(), |conflict| &conflict.state);
            worker.known.insert(write.key.clone(), stored.into());
        }
        let kinds = [
            (worked.blocked, "blocked"),
            (!worked.stale.is_empty(), "stale"),
            (!worked.conflicts.is_empty(), "conflict"),
        ];
        let mut kinds = kinds.to_vec();
        for job in worked.claimed {
            kinds.extend([
                (job.is_probe, "probe"),
                (job.crowd.is_some(), "paced"),
                (!job.paused_for.is_zero(), "paused"),
            ]);
            self.seen.insert(format!("{:?}", job.standing));
            worker.leases.push(Lease { id: job.id, token: turn.token });
        }
        self.seen.extend(kinds.into_iter().filter(|kind| kind.0).map(|kind| kind.1.into()));
    }
}

fn brief(mut worked: Worked) -> String {
    worked.claimed.iter_mut().for_each(|job| job.payload.truncate(9));
    format!("{worked:?}")
}

#[test]
#[ignore = "needs a server: tests/with-servers redis"]
fn redis_answers_seeded_calls_as_the_engine_does() {
    let url = std::env::var("REDIS_URL").expect("REDIS_URL");
    let (address, mut clock) = (
        Address::parse(&url).unwrap(),
        ::redis::Client::open(url).unwrap().get_connection().unwrap(),
    );
    let (seeds, mut seen) =
        (std::env::var("BACKOFF_WORLDS").map_or(40, |it| it.parse().unwrap()), BTreeSet::new());
    for seed in 0..seeds {
        let mut pair = Pair {
            random: Rng::with_seed(seed),
            variety: [1, 2, 3, 5, 5][seed as usize % 5],
            now: Duration::from_secs(1_800_000_000),
            model: Model::default(),
            queue: format!("mirror-{}", uuid::Uuid::new_v4().simple()),
            clients: (0..4).map(|_| address.backend()).collect(),
            workers: Default::default(),
            calls: 0,
            seen,
        };
        println!("seed {seed}");
        for _ in 0..600 {
            let most = if pair.random.u8(..200) == 0 {
                5_000_000_000
            } else {
                pair.pick(&[3000, 30_000, 300_000])
            };
            pair.now += Duration::from_micros(pair.random.u64(100..most));
            let name = format!("backoff:{{{}}}:format:clock", pair.queue);
            ::redis::cmd("SET").arg(name).arg(micros(pair.now)).exec(&mut clock).unwrap();
            let worker = pair.random.usize(..3);
            match pair.random.u8(..20) {
                0..3 => pair.push(),
                3..5 => pair.change(),
                5 => pair.switch(),
                6 | 7 => pair.renew(worker),
                _ => pair.work(worker),
            }
        }
        seen = pair.seen;
    }
    let expected = "Added Changed Clash Condemned Duplicate Gone Isolated Moved Replaced Revived Running Suspect Trusted \
        blocked conflict paced paused probe stale";
    assert_eq!(Vec::from_iter(seen).join(" "), expected);
}
