//! Worker processes on one queue, and the account of every job that they were given.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use backoff_queue::{NewJob, Queue, Reason};
use backoff_tests::{Process, eventually};

pub(crate) struct Fleet {
    url: String,
    queue: Queue<String>,
    workers: Vec<Process>,
    /// What the workers that were killed had written.
    history: String,
    /// Each job's id, and its payload.
    accepted: BTreeMap<String, String>,
}

pub(crate) const QUEUE: &str = "faults";

/// A job that is never due, and keeps workers from finding the queue empty too soon.
const KEEPER: &str = "keeper";

impl Fleet {
    pub(crate) async fn new(url: &str) -> Self {
        let queue = Queue::open(url, QUEUE).await.unwrap();
        let keeper = NewJob::new(String::new()).id(KEEPER).delay(Duration::from_secs(3600));
        queue.push_job(keeper).await.unwrap();
        let (history, accepted) = Default::default();
        let mut fleet = Self { url: url.into(), queue, workers: Vec::new(), history, accepted };
        for _ in 0..3 {
            fleet.hire().await;
        }
        fleet
    }

    /// Pushes jobs in many small calls. Most have keys, and many an order. Some are delayed, some are to fail once, a few
    /// every time, and those of one key are refused for a second.
    pub(crate) async fn push(&mut self, count: usize) {
        for _ in 0..count / 50 {
            let jobs: Vec<_> = (self.accepted.len()..).take(50).map(nth_job).collect();
            let pushed =
                self.queue.push_many(jobs.iter().map(|(_, job)| job.clone())).await.unwrap();
            assert!(pushed.iter().all(|it| !it.is_duplicate()));
            self.accepted.extend(jobs.into_iter().map(|(account, _)| account));
        }
    }

    /// Kills the oldest worker once it has begun a job, and starts another.
    pub(crate) async fn kill_one_at_work(&mut self) {
        let mut worker = self.workers.remove(0);
        eventually("a worker to begin", async || {
            assert!(worker.is_running(), "a worker has stopped by itself");
            worker.output().contains("began") || self.queue.stats().await.unwrap().waiting() <= 1
        })
        .await;
        worker.kill();
        self.history += &worker.output();
        self.hire().await;
    }

    /// Lets the workers empty the queue, and checks that each job is done or dead, as it should be,
    /// that no key passed its limit, and that no job ran out of order.
    pub(crate) async fn finish(self) {
        // On a busy machine the other jobs are too short to overlap, so these press a key's limit.
        let slow =
            (0..20).map(|n| NewJob::new("linger".to_owned()).id(format!("slow-{n}")).key("slow"));
        self.queue.push_many(slow).await.unwrap();
        let history = self.finish_after_failover().await;
        check_limits(&history);
        check_order(&history);
    }

    /// A failover can undo a claim, so that its key runs more jobs than its limit. Gives the history.
    pub(crate) async fn finish_after_failover(mut self) -> String {
        assert_eq!(self.queue.cancel([KEEPER]).await.unwrap(), 1);
        for worker in &mut self.workers {
            self.history += &worker.succeeded().await;
        }
        let stats = self.queue.stats().await.unwrap();
        assert_eq!((stats.waiting(), stats.running()), (0, 0));

        let done = self.history.lines().filter_map(|it| it.strip_prefix("done ")?.split_once(' '));
        let done: HashSet<_> = done.collect();
        let began: Vec<_> = self.history.lines().filter(|it| it.starts_with("began ")).collect();
        let repeated = began.len() - began.iter().collect::<HashSet<_>>().len();
        println!("the faults made {repeated} attempts run again");
        let (mut unlucky, mut refused) = (0, 0);
        for (id, payload) in &self.accepted {
            let attempts: &[_] = match &**payload {
                "fail once" => &["2"],
                _ if payload.starts_with("down") => &["1", "2", "3"],
                _ => &["1"],
            };
            if attempts.iter().any(|attempt| done.contains(&(id, attempt))) {
                continue;
            }
            let letter = self.queue.dead_letter(id).await.unwrap();
            let letter = letter.unwrap_or_else(|| panic!("job {id} ({payload}) was lost"));
            match (letter.reason(), letter.attempts(), &**payload) {
                (Reason::RetriesExhausted, 3, "fail") => {}
                (Reason::WorkerLost, ..) => unlucky += 1,
                // Too few others were there to fail with it, and open the breaker.
                (Reason::RetriesExhausted, 3, _) if letter.error() == "down" => refused += 1,
                _ => panic!("{letter:?}"),
            }
        }
        // A job runs alone for its last lease, so each such death takes a fault of its own.
        assert!(unlucky <= 10, "{unlucky} jobs died with their workers");
        assert!(refused <= self.accepted.len() / 100, "{refused} jobs died of the outage");
        assert!(!self.history.contains("early"), "a job ran early");
        self.history
    }

    async fn hire(&mut self) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_queue-client"));
        let worker = Process::start(command.args(["work-keys", &self.url, QUEUE]));
        // Opening is not retried, so the server must outlast it.
        eventually("a worker to start", async || worker.output().contains("opened")).await;
        self.workers.push(worker);
    }
}

/// Its id and payload, and the job.
fn nth_job(n: usize) -> ((String, String), NewJob<String>) {
    let ahead = |wait| (UNIX_EPOCH.elapsed().unwrap() + wait).as_micros();
    let (mut key, mut delay) = (Some(format!("k{}", n % 7)).filter(|_| n % 7 < 5), Duration::ZERO);
    let payload = match n % 100 {
        0 => "fail".into(),
        1..10 => "fail once".into(),
        10..20 => {
            delay = Duration::from_millis(n as u64 % 300);
            format!("due at {}", ahead(delay))
        }
        20..30 => {
            key = Some("down".into());
            format!("down until {}", ahead(Duration::from_secs(1)))
        }
        _ => "succeed".into(),
    };
    let job = NewJob::new(payload.clone()).id(n.to_string()).delay(delay);
    let job = order_of(n).map(|value| value.to_string()).into_iter().fold(job, NewJob::ordered_by);
    ((n.to_string(), payload), key.into_iter().fold(job, NewJob::key))
}

fn order_of(n: usize) -> Option<usize> {
    (n.is_multiple_of(3) && !(20..30).contains(&(n % 100))).then_some(n % 97)
}

/// The attempt, key, start and end of each attempt with a key. A kill may have cut a line short.
fn runs(history: &str) -> impl Iterator<Item = [&str; 4]> {
    let lines = history.lines().filter_map(|line| line.strip_prefix("ran "));
    lines.filter_map(|line| match line.rsplitn(4, ' ').collect::<Vec<_>>()[..] {
        [end, start, key, attempt] if end.len() == start.len() => Some([attempt, key, start, end]),
        _ => None,
    })
}

fn check_order(history: &str) {
    let started = runs(history).filter_map(|[attempt, _, start, _]| {
        let n = attempt.split_once(' ')?.0.parse().ok()?;
        Some((order_of(n)?, start, n))
    });
    let mut started = Vec::from_iter(started);
    started.sort();
    assert!(!started.is_empty());
    for pair in started.windows(2) {
        assert!(pair[0].0 != pair[1].0 || pair[0].2 <= pair[1].2, "out of order: {pair:?}");
    }
}

/// An attempt that was begun twice has lost a lease, and is left out.
fn check_limits(history: &str) {
    let mut seen = HashSet::new();
    let began = history.lines().filter_map(|line| line.strip_prefix("began "));
    let repeated: HashSet<_> = began.filter(|&attempt| !seen.insert(attempt)).collect();
    let mut changes = Vec::new();
    for [_, key, start, end] in runs(history).filter(|[attempt, ..]| !repeated.contains(attempt)) {
        changes.extend([(key, start, 1), (key, end, -1)]);
    }
    changes.sort();
    let running = changes.iter().scan(0, |running, (.., change)| {
        *running += change;
        Some(*running)
    });
    assert_eq!(running.max(), Some(4), "the most jobs of one key that ran at once");
}
