//! What is stored now comes back whole, whatever its text: through `encode`, PostgreSQL's inbox and its packed leases.

use std::future::pending;
use std::time::Duration;

use backoff_queue::{Job, JobState, NewJob, PUSH_SQL, Policy, Queue};
use backoff_tests::{Database, in_time};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_postgres::NoTls;

/// What means something to JSON, to SQL or to an array's text, and what is rare in Unicode.
const PIECES: [&str; 14] = [
    "\\",
    "\"",
    "'",
    "{",
    "}",
    ",",
    " ",
    "NULL",
    "$1",
    "\\u0000",
    "\u{a0}",
    "\u{2028}",
    "e\u{301}",
    "\u{10ffff}",
];

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn each_pair_of_odd_pieces_is_pushed_in_a_transaction_and_leased_as_it_was_written() {
    let database = Database::create();
    let open = async || Queue::<Value>::open(&database.url(), "q").await.unwrap();
    let (queue, observer) = (open().await, open().await);
    let (user, link) = tokio_postgres::connect(&database.url(), NoTls).await.unwrap();
    tokio::spawn(link);

    let pairs = PIECES.iter().flat_map(|first| PIECES.map(|second| format!("{first}{second}")));
    let texts = Vec::from_iter(pairs.chain(PIECES.map(String::from)));
    let label = |text: &str| format!("{text}\n\u{1}");
    let payload = |text: &str| json!({ text: [text, "\0"] });
    let jobs = texts.iter().map(|text| {
        NewJob::new(payload(text)).id(text).key(text).ordered_by(label(text)).attempts(2)
    });
    user.execute(PUSH_SQL, &[&queue.encode(jobs).unwrap()]).await.unwrap();

    let (sender, mut started) = mpsc::unbounded_channel();
    let worker = queue.worker(Policy::default(), move |job: Job<Value>| {
        sender.send(job).unwrap();
        pending::<Result<(), String>>()
    });
    let check = async {
        for _ in &texts {
            let job = in_time("a job", started.recv()).await.unwrap();
            let text = job.id();
            assert_eq!((job.key(), job.attempt(), job.payload()), (Some(text), 3, &payload(text)));
        }
        for text in &texts {
            let job = observer.job(text).await.unwrap().unwrap().summary().clone();
            assert_eq!((job.state(), job.ordered_by()), (JobState::Running, Some(&*label(text))));
            assert_eq!(observer.key_stats(&**text).await.unwrap().running(), 1, "{text:?}");
        }
    };
    let worker = worker.concurrency(texts.len()).lease(Duration::from_secs(3600));
    worker.grace(Duration::ZERO).run(check).await.unwrap();
    assert_eq!(observer.stats().await.unwrap().waiting(), texts.len() as u64);
}
