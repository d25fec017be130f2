//! Fifty writers add to one versioned row in MySQL or MariaDB, and no update is lost.
//!
//! `tests/with-servers mariadb -- cargo run --example optimistic_lock`

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use anyhow::ensure;
use backoff_config::Loader;
use backoff_examples::{POLICY_FILE, address, environment};
use backoff_macros::retry;
use mysql_async::{Conn, prelude::Queryable};
use tokio::task::JoinSet;

const WRITERS: u32 = 50;
static STATEMENTS: AtomicU32 = AtomicU32::new(0);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("another writer changed the row first")]
    Conflict,
    #[error("there is no such account")]
    NoAccount,
    #[error(transparent)]
    Database(#[from] mysql_async::Error),
}

/// Only a conflict is retried. After a lost connection, the update may have been made.
#[retry(using = policy, when = |error| matches!(error, Error::Conflict))]
async fn deposit(db: &mut Conn, amount: u32, policy: &str) -> Result<(), Error> {
    // The read is inside the retried body, so each attempt sees the latest version.
    let row = db.query_first("SELECT balance, version FROM demo_account WHERE id = 1").await?;
    let (balance, version): (u32, u32) = row.ok_or(Error::NoAccount)?;

    let update =
        "UPDATE demo_account SET balance = ?, version = version + 1 WHERE id = 1 AND version = ?";
    db.exec_drop(update, (balance + amount, version)).await?;
    STATEMENTS.fetch_add(2, Relaxed);
    if db.affected_rows() == 0 { Err(Error::Conflict) } else { Ok(()) }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    Loader::new(POLICY_FILE).environment(environment()).install()?;
    let url = address("MYSQL_URL")?;
    let mut db = Conn::from_url(&url).await?;
    db.query_drop(
        "CREATE TABLE IF NOT EXISTS demo_account (id INT PRIMARY KEY, balance INT, version INT)",
    )
    .await?;

    for policy in ["row-without-backoff", "row-without-jitter", "row"] {
        db.query_drop("REPLACE INTO demo_account VALUES (1, 0, 0)").await?;
        let mut connections = Vec::new();
        for _ in 0..WRITERS {
            connections.push(Conn::from_url(&url).await?);
        }

        let start = Instant::now();
        let write = |mut db| async move { deposit(&mut db, 10, policy).await };
        let writers: JoinSet<_> = connections.into_iter().map(write).collect();
        writers.join_all().await.into_iter().collect::<Result<(), _>>()?;
        println!(
            "{policy:20} {:5} statements in {:.0?}",
            STATEMENTS.swap(0, Relaxed),
            start.elapsed()
        );

        let balance = db.query_first("SELECT balance FROM demo_account").await?;
        ensure!(balance == Some(10 * WRITERS), "an update was lost: the balance is {balance:?}");
    }
    Ok(())
}
