//! A whole outage through the attribute, on tokio's paused clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backoff_core::Policy;
use backoff_macros::retry;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::server::{Fault, Reply};
use crate::{ms, policy, secs};

const CALLS_A_SECOND: u32 = 1000;
const CALLS: u32 = 60 * CALLS_A_SECOND;

/// It is down from 5 to 15 seconds. When up, it can serve half as much again as the steady load, and
/// refuses what would queue for over 100 ms, at a tenth of the cost.
struct Server {
    began: Instant,
    busy_until: Instant,
    /// In each 100 ms.
    requests: Vec<u32>,
}

impl Server {
    /// The reply, and when it comes.
    fn take(&mut self) -> (Reply, Instant) {
        let (now, time) = (Instant::now(), self.began.elapsed());
        self.requests[time.as_millis() as usize / 100] += 1;
        let starts = self.busy_until.max(now);
        let cost = Duration::from_secs_f64(1.0 / 1.5) / CALLS_A_SECOND;
        if (secs(5)..secs(15)).contains(&time) {
            (Err(Fault::Down), now + ms(20))
        } else if starts - now > ms(100) {
            self.busy_until = starts + cost / 10;
            (Err(Fault::Down), now + ms(20))
        } else {
            self.busy_until = starts + cost;
            (Ok(()), starts + ms(20))
        }
    }
}

#[retry(using = &*policy, on_open = Fault::from)]
async fn call(policy: Arc<Policy>, server: Arc<Mutex<Server>>) -> Reply {
    let (reply, at) = server.lock().unwrap().take();
    sleep_until(at).await;
    reply
}

/// The share of calls that succeed, the requests for each call, and the peak load.
async fn outage(text: &str) -> [f64; 3] {
    let (began, policy, mut calls) = (Instant::now(), Arc::new(policy(text)), JoinSet::new());
    let server = Arc::new(Mutex::new(Server { began, busy_until: began, requests: vec![0; 2400] }));
    for number in 0..CALLS {
        sleep_until(began + secs(1) * number / CALLS_A_SECOND).await;
        calls.spawn(call(Arc::clone(&policy), Arc::clone(&server)));
    }
    let successes = calls.join_all().await.into_iter().flatten().count();
    let requests = &server.lock().unwrap().requests;
    [
        successes as f64 / f64::from(CALLS),
        f64::from(requests.iter().sum::<u32>()) / f64::from(CALLS),
        f64::from(requests.iter().max().unwrap() * 10) / f64::from(CALLS_A_SECOND),
    ]
}

#[tokio::test(start_paused = true)]
async fn an_outage_costs_neither_the_calls_nor_the_server() {
    let retries = r#"exponential(base = "1s"), max = 4, jitter"#;
    let without @ [succeed, requests, peak] = outage(retries).await;
    assert!(succeed < 0.99 && requests > 1.5 && peak > 3.0, "{without:?}");
    let with @ [succeed, requests, peak] =
        outage(&format!(r#"{retries}, breaker(wait = "2m")"#)).await;
    assert!(succeed >= 0.995 && requests <= 1.05 && peak <= 2.0, "{with:?}");
}
