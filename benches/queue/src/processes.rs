//! What takes more than one process. Each child is this program, with the argument `child`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::future::pending;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use backoff_queue::{Job, NewJob, Policy, Queue};
use tokio::time::sleep;

use crate::keys::{Store, Stores};
use crate::{payload, quantile};

const JOBS: u32 = 1_000_000;
/// Every other job is in one of so many sequences.
const SEQUENCES: u32 = 50_000;

/// A worker that adds a line to a file for each attempt: the job's id, its payload, and the time.
pub async fn child(url: &str, ledger: &str) -> Result<()> {
    let ledger = File::create(ledger)?;
    let handler = move |job: Job<String>| {
        let line = format!("{} {} {}\n", job.id(), job.payload().trim_start_matches('0'), now());
        std::future::ready((&ledger).write_all(line.as_bytes()))
    };
    let queue = Queue::open_within(url, "bench", Duration::from_secs(60)).await?;
    let worker = queue.worker(Policy::default(), handler).lease(Duration::from_secs(3));
    Ok(worker.concurrency(64).run(pending::<()>()).await?)
}

/// A child, which is killed when this is dropped.
struct Worker(Child);

impl Worker {
    fn start(url: &str, folder: &Path) -> Result<Self> {
        let ledger = folder.join(now().to_string());
        Ok(Self(Command::new(std::env::current_exe()?).args(["child", url]).arg(ledger).spawn()?))
    }

    fn signal(&self, name: &str) -> Result<()> {
        ensure!(Command::new("kill").args([name, &self.0.id().to_string()]).status()?.success());
        Ok(())
    }

    fn processor_time(&self) -> Result<Duration> {
        let mut nanos = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            let times = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanos += times.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanos))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn now() -> u128 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()
}

/// When each attempt began, when its job was first due, and its id. They are in that order.
fn attempts(folder: &Path) -> Result<Vec<[u64; 3]>> {
    let mut all = Vec::new();
    for ledger in fs::read_dir(folder)? {
        for line in fs::read_to_string(ledger?.path())?.lines() {
            let numbers = line.rsplit(' ').map(str::parse).collect::<Result<Vec<u64>, _>>()?;
            all.push(numbers.try_into().ok().context("a line is garbled")?);
        }
    }
    all.sort();
    Ok(all)
}

pub async fn print_waking(stores: &mut Stores) -> Result<()> {
    println!(
        "\n| Another process's push to its start, ms | Median | p99 | Idle, % of a core |\n|---|---|---|---|"
    );
    for store in Store::ALL {
        let (url, ledgers) = (stores.empty(store)?, tempfile::tempdir()?);
        let queue = Queue::<String>::open(&url, "bench").await?;
        let worker = Worker::start(&url, ledgers.path())?;
        sleep(Duration::from_secs(1)).await;
        for job in 0..500 {
            queue.push_job(NewJob::new(payload(now())).id(job.to_string())).await?;
            sleep(Duration::from_millis(20 + job % 13)).await;
        }
        let before = worker.processor_time()?;
        sleep(Duration::from_secs(10)).await;
        let idle = (worker.processor_time()? - before).as_secs_f64() * 10.0;
        let times =
            attempts(ledgers.path())?.into_iter().map(|[began, due, _]| (began - due) as f64 / 1e3);
        let [median, p99] = [0.5, 0.99].map(|at| quantile(times.clone().collect(), at));
        println!("| {store:?} | {median:.1} | {p99:.1} | {idle:.2} |");
    }
    Ok(())
}

/// Three workers drain a million jobs. Every two seconds one of them is killed, or is frozen for longer than a lease.
pub async fn print_faults(stores: &mut Stores) -> Result<()> {
    println!(
        "\n| A million jobs | Faults | Lost | Dead | Early | Out of order | Ran again | Took, s |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for store in Store::ALL {
        print_faults_at(&format!("{store:?}"), stores.empty(store)?).await?;
    }
    Ok(())
}

/// The same for the store at a URL, whose queue `bench` must be empty.
pub async fn print_faults_at(name: &str, url: String) -> Result<()> {
    let ledgers = tempfile::tempdir()?;
    let queue = Queue::<String>::open(&url, "bench").await?;
    for first in (0..JOBS).step_by(1000) {
        queue.push_many((first..first + 1000).map(nth_job)).await?;
    }
    let mut workers = [(); 3]
        .map(|()| Worker::start(&url, ledgers.path()))
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let (began, mut faults) = (Instant::now(), 0);
    let dead = loop {
        sleep(Duration::from_secs(2)).await;
        let stats = queue.stats().await?;
        if stats.waiting() + stats.running() == 0 || stats.dead() > 0 {
            break stats.dead();
        }
        ensure!(began.elapsed() < Duration::from_secs(1800), "the jobs did not finish");
        faults += 1;
        if faults % 2 == 0 {
            workers[faults % 3] = Worker::start(&url, ledgers.path())?;
        } else {
            workers[faults % 3].signal("-STOP")?;
            sleep(Duration::from_secs(4)).await;
            workers[faults % 3].signal("-CONT")?;
        }
    };
    drop(workers);

    let (took, attempts) = (began.elapsed().as_secs(), attempts(ledgers.path())?);
    let early = attempts.iter().filter(|[began, due, _]| began < due).count();
    let (mut has_run, mut latest, mut misplaced) = (vec![false; JOBS as usize], HashMap::new(), 0);
    for &[.., id] in &attempts {
        let is_again = std::mem::replace(&mut has_run[id as usize], true);
        // A worker that thaws may finish writing a line for a job that another has run since.
        if let Some(sequence) = sequence_of(id as u32).filter(|_| !is_again) {
            misplaced += usize::from(latest.insert(sequence, id) > Some(id));
        }
    }
    let ran = has_run.iter().filter(|&&has_run| has_run).count();
    let (lost, again) = (JOBS as usize - ran, attempts.len() - ran);
    println!("| {name} | {faults} | {lost} | {dead} | {early} | {misplaced} | {again} | {took} |");
    Ok(())
}

fn sequence_of(job: u32) -> Option<u32> {
    (job % 2 == 1).then_some(job / 2 % SEQUENCES)
}

fn nth_job(n: u32) -> NewJob<String> {
    let delay =
        Duration::from_millis(if n.is_multiple_of(10) { u64::from(n / 10 % 30_000) } else { 0 });
    let job = NewJob::new(payload(now() + delay.as_micros())).id(n.to_string()).delay(delay);
    let job =
        n.is_multiple_of(3).then(|| (n % 1000).to_string()).into_iter().fold(job, NewJob::key);
    sequence_of(n).map(|sequence| sequence.to_string()).into_iter().fold(job, NewJob::ordered_by)
}
