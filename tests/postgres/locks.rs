//! A client that freezes while it has its queue's lock.

use backoff_tests::{Database, Loss, Proxy, eventually};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::{drain, open, raw};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn one_that_is_between_two_statements_is_ended_and_takes_effect_once() {
    let database = Database::create();
    let proxy = Proxy::to(database.port()).await;
    let (frozen, other) = (open(&database.url_at(proxy.port())).await, open(&database.url()).await);
    proxy.lose_reply("pg_advisory_xact_lock", Loss::Silent);
    let meanwhile = async {
        proxy.lost().await;
        other.push(&raw("2")).await.unwrap();
        proxy.mend();
    };
    tokio::join!(frozen.push_job(backoff_queue::NewJob::new(raw("1"))), meanwhile).0.unwrap();
    assert_eq!(drain(&other).await, ["2", "1"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn one_that_is_in_the_middle_of_a_statement_is_ended_too() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    let message =
        |kind: &[u8], body: &[u8]| [kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let start = message(
        b"",
        format!("\0\x03\0\0user\0postgres\0database\0{}\0\0", database.name()).as_bytes(),
    );
    let lock = message(b"Q", b"BEGIN; SET idle_in_transaction_session_timeout = 1000; SELECT pg_advisory_xact_lock(1651205745, hashtext('q'))\0");
    let mut frozen = TcpStream::connect(("127.0.0.1", database.port())).await.unwrap();
    frozen.write_all(&[start, lock, message(b"P", b"\0SELECT 1\0\0\0")].concat()).await.unwrap();
    let holders = "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database WHERE locktype = 'advisory' AND datname = current_database()";
    eventually("it to have the lock", async || database.ask(holders) == ["1"]).await;
    queue.push(&raw("1")).await.unwrap();
}
