//! Worker processes on one queue, and the account of every job that they were given.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;
use std::time::Duration;

use backoff_queue::{NewJob, Queue, Reason};
use backoff_tests::{Process, eventually};

pub(crate) struct Fleet {
    url: String,
    queue: Queue<String>,
    workers: Vec<Process>,
    /// What the workers that were killed had written.
    history: String,
    /// Each job's id, and its payload.
    accepted: BTreeMap<String, &'static str>,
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

    /// Pushes jobs in many small calls. Some are to fail once, and a few every time.
    pub(crate) async fn push(&mut self, count: usize) {
        for _ in 0..count / 50 {
            let jobs: Vec<_> = (self.accepted.len()..).take(50).map(nth_job).collect();
            let new = jobs.iter().map(|(id, payload)| NewJob::new(payload.to_string()).id(id));
            let pushed = self.queue.push_many(new).await.unwrap();
            assert!(pushed.iter().all(|it| !it.is_duplicate()));
            self.accepted.extend(jobs);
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

    /// Lets the workers empty the queue, and checks that each job is done or dead, as it should be.
    pub(crate) async fn finish(mut self) {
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
        let mut unlucky = 0;
        for (id, &payload) in &self.accepted {
            let attempt = if payload == "fail once" { "2" } else { "1" };
            if done.contains(&(id, attempt)) {
                continue;
            }
            let letter = self.queue.dead_letter(id).await.unwrap();
            let letter = letter.unwrap_or_else(|| panic!("job {id} ({payload}) was lost"));
            match (letter.reason(), letter.attempts(), payload) {
                (Reason::RetriesExhausted, 3, "fail") => {}
                (Reason::WorkerLost, ..) => unlucky += 1,
                _ => panic!("{letter:?}"),
            }
        }
        // A job runs alone for its last lease, so each such death takes a fault of its own.
        assert!(unlucky <= 10, "{unlucky} jobs died with their workers");
    }

    async fn hire(&mut self) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_queue-client"));
        let worker = Process::start(command.args(["work", &self.url, QUEUE]));
        // Opening is not retried, so the server must outlast it.
        eventually("a worker to start", async || worker.output().contains("opened")).await;
        self.workers.push(worker);
    }
}

fn nth_job(n: usize) -> (String, &'static str) {
    let payload = match n % 100 {
        0 => "fail",
        1..10 => "fail once",
        _ => "succeed",
    };
    (n.to_string(), payload)
}
