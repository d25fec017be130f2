//! A producer or worker in a process of its own, for tests to kill, limit and run side by side.
//!
//! - `queue-client push URL QUEUE COUNT BYTES` prints `pushed ID` for each job that is accepted.
//! - `queue-client work URL QUEUE [CONCURRENCY]` does as each payload says until the queue is empty,
//!   and prints `opened`, `began ID ATTEMPT` and `done ID ATTEMPT`.
//! - `queue-client work-keys URL QUEUE` does the same with a breaker, and passes dead letters. It also prints `early ID`, and
//!   `ran ID ATTEMPT KEY START END`. Times, in payloads too, are microseconds since 1970.
//! - `queue-client feed URL QUEUE STREAM_URL` feeds the queue from the stream `orders`, ordered by its field `order`.

use std::future::pending;
use std::time::{Duration, UNIX_EPOCH};

use backoff_queue::{Error, Job, Policy, Queue, Stream};
use tokio::time::sleep;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["push", url, name, count, bytes] => {
            let (queue, payload) =
                (Queue::open(url, name).await?, "x".repeat(bytes.parse().unwrap()));
            for _ in 0..count.parse().unwrap() {
                println!("pushed {}", queue.push(&payload).await?.id());
            }
            let own = rustls::crypto::aws_lc_rs::default_provider().install_default();
            assert!(own.is_ok(), "the queue has installed a TLS provider for the whole process");
            Ok(())
        }
        ["work", url, name, ref concurrency @ ..] => {
            let policy: Policy = r#"fixed(delay = "10ms"), max = 2"#.parse().unwrap();
            let worker = Queue::open(url, name).await?.worker(policy, obey);
            let worker = worker.concurrency(concurrency.first().map_or(16, |n| n.parse().unwrap()));
            println!("opened");
            worker.lease(Duration::from_secs(1)).until_empty().run(pending::<()>()).await
        }
        ["work-keys", url, name] => {
            let policy = r#"fixed(delay = "10ms"), max = 2, deadline = "1h", breaker(after = 5, probe = "50ms")"#;
            let worker = Queue::open(url, name)
                .await?
                .worker(policy.parse::<Policy>().unwrap(), obey_in_time);
            println!("opened");
            let worker = worker.down_when(|&error| error == "down").lease(Duration::from_secs(1));
            worker.pass_dead_letters().until_empty().run(pending::<()>()).await
        }
        ["feed", url, name, from] => {
            let stream = Stream::new(from, "orders", "g").order_field("order");
            let feed = Queue::<()>::open(url, name).await?.feed(stream);
            feed.lease(Duration::from_secs(1)).run(pending::<()>()).await
        }
        _ => panic!("bad usage"),
    }
}

/// Also obeys `due at TIME` and `down until TIME`.
async fn obey_in_time(job: Job<String>) -> Result<(), &'static str> {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_micros();
    let (start, name) = (now(), format!("{} {}", job.id(), job.attempt()));
    let is_before = |prefix| {
        job.payload().strip_prefix(prefix).is_some_and(|time| start < time.parse().unwrap())
    };
    if is_before("due at ") {
        println!("early {}", job.id());
    }
    if is_before("down until ") {
        return Err("down");
    }
    let key = job.key().map(str::to_owned);
    let outcome = obey(job).await;
    key.inspect(|key| println!("ran {name} {key} {start} {}", now()));
    outcome
}

async fn obey(job: Job<String>) -> Result<(), &'static str> {
    println!("began {} {}", job.id(), job.attempt());
    sleep(Duration::from_millis(10)).await;
    match job.payload().as_str() {
        "abort" => std::process::abort(),
        "hang" => pending().await,
        "linger" => sleep(Duration::from_millis(200)).await,
        "fail" => return Err("as told"),
        "fail once" if job.attempt() == 1 => return Err("as told"),
        _ => {}
    }
    println!("done {} {}", job.id(), job.attempt());
    Ok(())
}
