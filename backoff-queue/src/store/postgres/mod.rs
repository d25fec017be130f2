//! The store beside the user's own data. A call that writes is one transaction of the engine's, under a lock on its queue.
//!
//! Behind a pooler, nothing outlasts a transaction on the server's side of a connection, so the pooler may give each to another.
//! With none, statements are prepared, and a plan that was made for empty tables may be kept for good. So a statement of a call that writes
//! must leave the planner no choice of index: sorting is off, and where two indexes could serve, an `ORDER BY` says which.

/// The lowest number of a job in the inbox of the queue `$1` that the snapshot `$2` could not see, if there is one.
macro_rules! new_in_inbox {
    () => {
        "CASE WHEN $2 IS NULL THEN (SELECT number FROM backoff.inbox WHERE queue = $1 ORDER BY number LIMIT 1) ELSE (
             SELECT min(number) FILTER (WHERE queue = $1) FROM backoff.inbox
             WHERE pushed_in >= pg_snapshot_xmax($2::pg_snapshot) AND pushed_in IS NOT NULL
             UNION ALL SELECT min(number) FILTER (WHERE queue = $1) FROM backoff.inbox
             WHERE pushed_in = ANY (ARRAY (SELECT pg_snapshot_xip($2::pg_snapshot))) ORDER BY 1 LIMIT 1) END"
    };
}

mod bookmarks;
mod connection;
mod counts;
mod failure;
mod inbox;
mod leases;
mod listener;
mod reading;
mod receipts;
mod schema;
mod servers;
mod statement;
mod tables;
mod tls;
mod transaction;
mod writes;

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bookmarks::Bookmarks;
use connection::Connection;
use failure::Failed;
use receipts::{Answer, Receipts};
pub(super) use servers::Servers;
use transaction::{Purpose, Transaction};

use super::{
    Arrival, Backend, CallNumber, Detail, Fate, IfMissing, Place, Read, Renewal, Row, Search,
    Switch, Target, Turn, WORKERS_PATIENCE, Wake, Worked,
};
use crate::limits::CALL_TIMEOUT;
use crate::{Change, Error, ErrorKind, KeyStats, Stats};

/// Not every push in a transaction wakes workers. So one that has found some looks for more after this long.
const MORE_MAIL: Duration = Duration::from_millis(10);
const LONGEST_PATIENCE: Duration = Duration::from_secs(160);
/// Past this many queues, their bookmarks are forgotten.
const MOST_QUEUES: usize = 1000;

pub(super) struct Postgres {
    servers: Arc<Servers>,
    if_missing: IfMissing,
    /// Only one to a database that has the schema is kept.
    connection: Option<Connection>,
    /// By queue, and by whether they are for transactions that have its lock.
    bookmarks: HashMap<(String, bool), Bookmarks>,
    receipts: Receipts,
    /// For each statement. It doubles when it runs out, since one with no bookmark may have many dead rows to read.
    patience: Duration,
}

impl Postgres {
    pub(super) fn new(servers: &Arc<Servers>, if_missing: IfMissing) -> Self {
        Self {
            servers: servers.clone(),
            if_missing,
            connection: None,
            bookmarks: HashMap::new(),
            receipts: Receipts::new(),
            patience: CALL_TIMEOUT,
        }
    }

    /// `None` if there is no schema, and none is to be made.
    fn take_connection(&mut self) -> Result<Option<Connection>, Failed> {
        if let Some(connection) = self.connection.take() {
            return Ok(Some(connection));
        }
        let mut connection = Connection::open(&self.servers)?;
        match (schema::exists(&mut connection)?, self.if_missing) {
            (true, _) => {}
            (false, IfMissing::Create) => schema::make(&mut connection)?,
            (false, IfMissing::Leave) => {
                connection.close();
                return Ok(None);
            }
        }
        Ok(Some(connection))
    }

    /// Runs `call` in a transaction, and commits that. It gives `None` if there is no schema.
    fn transact<R>(
        &mut self,
        queue: &str,
        purpose: Purpose<'_>,
        call: impl FnOnce(&mut Transaction<'_>, &mut Receipts) -> Result<R, Failed>,
    ) -> Result<Option<R>, Error> {
        let run = || {
            let Some(mut connection) = self.take_connection()? else { return Ok(None) };
            connection.patience = self.patience;
            if self.bookmarks.len() >= MOST_QUEUES {
                self.bookmarks.clear();
            }
            let has_lock = !matches!(purpose, Purpose::Read);
            let bookmarks =
                self.bookmarks.entry((queue.into(), has_lock)).or_insert_with(Bookmarks::new);
            // Without the lock, a transaction cannot tell what others have yet to write.
            if !has_lock {
                bookmarks.rewind();
            }
            let mut transaction = Transaction::begin(&mut connection, queue, purpose, bookmarks)?;
            let finish = || {
                if has_lock {
                    self.receipts.last(&mut transaction)?;
                }
                let answer = call(&mut transaction, &mut self.receipts)?;
                transaction.commit().map(|()| answer)
            };
            // They may be past rows that a rollback has brought back.
            let answer =
                finish().inspect_err(|_| drop(self.bookmarks.remove(&(queue.into(), has_lock))))?;
            if has_lock {
                self.receipts.confirm();
            }
            self.patience = CALL_TIMEOUT;
            self.connection = Some(connection);
            Ok(Some(answer))
        };
        run().map_err(|failure| {
            match failure {
                Failed::Locked => drop(
                    Connection::open(&self.servers)
                        .map(|mut it| transaction::evict_frozen_holder(&mut it, queue)),
                ),
                Failed::Silent => self.patience = LONGEST_PATIENCE.min(2 * self.patience),
                Failed::Pooled(_) => self.servers.is_pooled.store(true, Relaxed),
                _ => {}
            }
            failure.into_error().at(format_args!("{:?}", self.servers))
        })
    }

    /// Makes a call that writes, once every job that had been pushed in a transaction by now is filed.
    fn write<R>(
        &mut self,
        queue: &str,
        mut call: impl FnMut(&mut Transaction<'_>, &mut Receipts) -> Result<R, Failed>,
    ) -> Result<Option<R>, Error> {
        let mut last = None;
        loop {
            let step = self.transact(queue, Purpose::Write, |transaction, receipts| {
                let left = if transaction.has_mail { inbox::file(transaction)? } else { None };
                if left.is_some() && last.is_none() {
                    last = inbox::last(transaction)?;
                }
                let answer = (left.is_none() || left > last)
                    .then(|| call(transaction, receipts))
                    .transpose();
                transaction.wake_workers();
                answer
            });
            if let Some(answer) = step?.map_or(Some(None), |answer| answer.map(Some)) {
                return Ok(answer);
            }
        }
    }

    /// The same for one that only reads. It takes the lock only if there is something to file.
    fn read<R>(
        &mut self,
        queue: &str,
        call: impl Fn(&mut Transaction<'_>) -> Result<R, Failed>,
    ) -> Result<Option<R>, Error> {
        let unless_mail =
            |it: &mut Transaction<'_>, _: &mut _| (!it.has_mail).then(|| call(it)).transpose();
        match self.transact(queue, Purpose::Read, unless_mail)? {
            Some(None) => {
                self.write(queue, |_, _| Ok(()))?;
                self.transact(queue, Purpose::Read, |transaction, _| call(transaction))
            }
            answer => Ok(answer.flatten()),
        }
    }

    fn needing_schema<R>(&self, answer: Option<R>) -> Result<R, Error> {
        let missing =
            || Error::new(ErrorKind::NotFound, "it has no schema `backoff`, and so no queues");
        answer.ok_or_else(|| missing().at(format_args!("{:?}", self.servers)))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(mut connection) = self.connection.take() {
            let _ = self
                .receipts
                .farewell()
                .map(|delete| connection.query_within(Duration::from_millis(500), delete));
            connection.close();
        }
    }
}

impl Backend for Postgres {
    fn reach(&mut self) -> Result<(), Error> {
        self.check("")
    }

    fn exists(&mut self) -> Result<bool, Error> {
        Ok(self.transact("", Purpose::Read, |_, _| Ok(()))?.is_some())
    }

    fn create(&mut self, queue: &str) -> Result<(), Error> {
        let answer = self.transact(queue, Purpose::Write, |transaction, _| {
            transaction.add_queue();
            Ok(())
        });
        self.needing_schema(answer?)
    }

    fn check(&mut self, queue: &str) -> Result<(), Error> {
        self.transact(queue, Purpose::Read, |_, _| Ok(())).map(drop)
    }

    fn push(&mut self, queue: &str, call: CallNumber, rows: &[Row]) -> Result<Vec<Arrival>, Error> {
        let answer =
            self.write(queue, |transaction, receipts| match receipts.last(transaction)? {
                Some(Answer::Push(number, arrivals)) if *number == call.number => {
                    Ok(arrivals.clone())
                }
                _ => {
                    transaction.add_queue();
                    let arrivals = transaction.engine().push(rows)?;
                    receipts.write(
                        transaction,
                        Answer::Push(call.number, arrivals.clone()),
                        call.patience,
                    );
                    Ok(arrivals)
                }
            });
        self.needing_schema(answer?)
    }

    fn work(&mut self, queue: &str, turn: &Turn) -> Result<Worked, Error> {
        let answer = self.transact(queue, Purpose::Turn(turn), |transaction, receipts| {
            if let Some(Answer::Turn(receipt)) = receipts.last(transaction)? {
                transaction.receipt = Some(receipt.clone());
            }
            let left = transaction.has_mail.then(|| inbox::file(transaction)).transpose()?;
            let mut worked =
                turn.after_waiting(transaction.waited, |turn| transaction.engine().work(turn))?;
            if let Some(receipt) =
                transaction.receipt.take().filter(|receipt| receipt.number == turn.number)
            {
                receipts.write(transaction, Answer::Turn(receipt), WORKERS_PATIENCE);
            }
            worked.next_in = match left {
                Some(Some(_)) => Some(Duration::ZERO),
                Some(None) => {
                    Some(worked.next_in.map_or(MORE_MAIL, |next_in| next_in.min(MORE_MAIL)))
                }
                None => worked.next_in,
            };
            Ok(worked)
        });
        self.needing_schema(answer?)
    }

    fn renew(&mut self, queue: &str, renewal: &Renewal) -> Result<Vec<usize>, Error> {
        let answer = self
            .transact(queue, Purpose::Write, |transaction, _| transaction.engine().renew(renewal));
        self.needing_schema(answer?)
    }

    fn listen(&mut self, queue: &str, wake: Weak<Wake>) {
        listener::spawn(self.servers.clone(), queue.into(), wake);
    }

    fn queues(&mut self) -> Result<Vec<String>, Error> {
        Ok(self
            .transact("", Purpose::Read, |transaction, _| counts::queues(transaction))?
            .unwrap_or_default())
    }

    fn stats(&mut self, queue: &str) -> Result<Stats, Error> {
        Ok(self.read(queue, counts::stats)?.unwrap_or(Stats::NONE))
    }

    fn notable_keys(&mut self, queue: &str, limit: usize) -> Result<Vec<String>, Error> {
        Ok(self
            .read(queue, |transaction| counts::notable_keys(transaction, limit))?
            .unwrap_or_default())
    }

    fn lines(&mut self, queue: &str, after: &str) -> Result<Vec<(String, u64)>, Error> {
        Ok(self.read(queue, |transaction| counts::lines(transaction, after))?.unwrap_or_default())
    }

    fn key_stats(&mut self, queue: &str, keys: &[String]) -> Result<Vec<KeyStats>, Error> {
        let stats = self.read(queue, |transaction| counts::key_stats(transaction, keys))?;
        Ok(stats.unwrap_or_else(|| KeyStats::of_no_queue(keys)))
    }

    fn change(
        &mut self,
        queue: &str,
        call: CallNumber,
        change: Change,
        targets: &[Target],
    ) -> Result<Vec<Fate>, Error> {
        let fates =
            self.write(queue, |transaction, receipts| match receipts.last(transaction)? {
                Some(Answer::Change(number, fates)) if *number == call.number => Ok(fates.clone()),
                _ => {
                    let fates = transaction.engine().change(change, targets)?;
                    receipts.write(
                        transaction,
                        Answer::Change(call.number, fates.clone()),
                        call.patience,
                    );
                    Ok(fates)
                }
            });
        Ok(fates?.unwrap_or_else(|| vec![Fate::Gone; targets.len()]))
    }

    /// To make it twice is to make it once, so it needs no receipt.
    fn switch(
        &mut self,
        queue: &str,
        _: CallNumber,
        switch: Switch,
        key: Option<&str>,
    ) -> Result<(), Error> {
        let answer = self.write(queue, |transaction, _| {
            if switch == Switch::Pause {
                transaction.add_queue();
            }
            transaction.engine().switch(switch, key)
        });
        self.needing_schema(answer?.or((switch == Switch::Resume).then_some(())))
    }

    /// No earlier format was ever stored here.
    fn upgrade(&mut self, _: Option<&str>) -> Result<bool, Error> {
        let answer = self.transact("", Purpose::Read, |_, _| Ok(false));
        self.needing_schema(answer?)
    }

    fn places(&mut self, queue: &str, search: &Search) -> Result<Vec<Place>, Error> {
        Ok(self
            .read(queue, |transaction| reading::places(transaction, search))?
            .unwrap_or_default())
    }

    fn jobs(&mut self, queue: &str, ids: &[String], detail: Detail) -> Result<Read, Error> {
        let read = self.read(queue, |transaction| reading::jobs(transaction, ids, detail))?;
        Ok(read.unwrap_or_else(|| Read { jobs: vec![None; ids.len()], now: 0 }))
    }
}
