//! A producer or worker in a process of its own, for tests to kill, limit and run side by side.
//!
//! - `queue-client push URL QUEUE COUNT BYTES` prints `pushed ID` for each job that is accepted.
//! - `queue-client work URL QUEUE [CONCURRENCY]` does as each payload says until the queue is empty,
//!   and prints `opened`, `began ID ATTEMPT` and `done ID ATTEMPT`.

use std::future::pending;
use std::time::Duration;

use backoff_queue::{Error, Job, Policy, Queue};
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
            Ok(())
        }
        ["work", url, name, ref concurrency @ ..] => {
            let policy: Policy = r#"fixed(delay = "10ms"), max = 2"#.parse().unwrap();
            let worker = Queue::open(url, name).await?.worker(policy, obey);
            let worker = worker.concurrency(concurrency.first().map_or(16, |n| n.parse().unwrap()));
            println!("opened");
            worker.lease(Duration::from_secs(1)).until_empty().run(pending::<()>()).await
        }
        _ => panic!("bad usage"),
    }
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
