//! A push inside the user's own transaction, through any driver of PostgreSQL.

use std::borrow::Borrow;

use serde::Serialize;
use serde_json::json;

use crate::store::{Address, micros};
use crate::{Error, NewJob, Queue};

/// Pushes the jobs that [`Queue::encode`] has written, which are its one argument, as text.
pub const PUSH_SQL: &str = "SELECT backoff.push_encoded($1)";

/// Makes the schema `backoff`, for those who run their own migrations. Opening a queue does that otherwise.
pub const SCHEMA_SQL: &str = include_str!("store/postgres/sql/schema.sql");

impl<T: Serialize> Queue<T> {
    /// Checks jobs, and writes them as the argument of [`PUSH_SQL`]. Run that in a transaction of your own on this
    /// queue's database, and the jobs exist exactly if it commits.
    ///
    /// ```no_run
    /// use backoff_queue::{NewJob, PUSH_SQL, Queue};
    ///
    /// async fn pay(orders: &mut tokio_postgres::Client, queue: &Queue<i64>, order: i64) -> Result<(), Box<dyn std::error::Error>> {
    ///     let transaction = orders.transaction().await?;
    ///     transaction.execute("UPDATE orders SET is_paid = true WHERE id = $1", &[&order]).await?;
    ///     transaction.execute(PUSH_SQL, &[&queue.encode([NewJob::new(order)])?]).await?;
    ///     Ok(transaction.commit().await?)
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If any job is invalid, as for [`push_job`](Self::push_job), or the queue is not in PostgreSQL.
    pub fn encode<P: Borrow<T>>(
        &self,
        jobs: impl IntoIterator<Item = NewJob<P>>,
    ) -> Result<String, Error> {
        if !matches!(self.address(), Address::Postgres(..)) {
            return Err(Error::invalid(
                "only a queue in PostgreSQL can be pushed to in a transaction",
            ));
        }
        let encode = |(number, job): (u64, NewJob<P>)| {
            let (attempts, row) = (
                job.state.attempt() - 1,
                job.into_row().map_err(|it| it.at(format_args!("job {number}")))?,
            );
            Ok(json!({
                "queue": self.name(),
                "id": row.id,
                "key": row.key,
                "ordered_by": row.ordered_by,
                "delay": format!("{} microseconds", micros(row.delay)),
                "attempts": attempts,
                "payload": String::from_utf8_lossy(&row.payload),
            }))
        };
        Ok((1..).zip(jobs).map(encode).collect::<Result<serde_json::Value, Error>>()?.to_string())
    }
}
