//! A transaction on one queue: its beginning, which reads what every call needs, and its end.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::bookmarks::Bookmarks;
use super::connection::Connection;
use super::failure::Failed;
use super::leases::Leases;
use super::statement::Statement;
use crate::Error;
use crate::store::engine::{Contents, Engine, Pause, Receipt};
use crate::store::{FORMAT, Micros, SLACK, Turn};

/// The server ends a transaction whose client has frozen, before any other client gives up waiting for its lock.
/// Only one plan is left open to each statement, since a queue's statistics are always out of date.
macro_rules! begin {
    ($isolation:literal, $planning:literal) => {
        concat!(
            "BEGIN ISOLATION LEVEL ", $isolation, ";
            SET LOCAL idle_in_transaction_session_timeout = 4000; SET LOCAL lock_timeout = 4500; SET LOCAL search_path = pg_catalog, pg_temp;
            SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
            SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_memoize = off; SET LOCAL jit = off;",
            $planning
        )
    };
}

const BEGIN_READ: &str = begin!("REPEATABLE READ", "SET LOCAL plan_cache_mode = force_custom_plan");
const BEGIN_WRITE: &str = begin!(
    "READ COMMITTED",
    "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_incremental_sort = off"
);

/// Whether the queue `$1` has a row in which `$column` is so, by the index of that column.
macro_rules! has {
    ($table:literal, $column:literal, $is_so:literal) => {
        concat!(
            "(SELECT 1 FROM backoff.",
            $table,
            " WHERE queue = $1 AND ",
            $column,
            " ",
            $is_so,
            " ORDER BY ",
            $column,
            " LIMIT 1) IS NOT NULL"
        )
    };
}

/// `$2` and `$3` are the inbox's bookmark, and `$4` that of the chores. `$5` and `$6` are a worker's limits, and `$8` its bookmark in what has been noted.
const SURVEY: &str = concat!(
    "WITH clock AS MATERIALIZED (SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint AS now)
     SELECT (SELECT max(format) FROM backoff.format), now, name IS NOT NULL, paused_at, paused_for, pg_current_snapshot()::text,
            $3 IS NOT NULL OR ", new_in_inbox!(), " IS NOT NULL,
            $5 IS NOT NULL AND ", has!("jobs", "done_until", "BETWEEN $4 AND now + $7"), ",
            $5 IS NOT NULL AND ", has!("keys", "review_at", "BETWEEN $4 AND now + $7"), ",
            $5 IS NOT NULL AND ", has!("keys", "filled", "< $5"), ",
            $5 IS NOT NULL AND ", has!("keys", "spaced_by", "> $6"), ",
            $8 IS NOT NULL AND ", has!("jobs", "noted_at", ">= $8"), ",
            (extract(epoch FROM greatest(pg_postmaster_start_time(), pg_stat_get_bgwriter_stat_reset_time())) * 1000000)::bigint
     FROM clock LEFT JOIN backoff.queues ON name = $1"
);

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// It takes no lock, and all its statements see one moment.
    Read,
    Write,
    Turn(&'a Turn),
}

pub(super) struct Transaction<'a> {
    pub(super) connection: &'a mut Connection,
    pub(super) queue: &'a str,
    pub(super) bookmarks: &'a mut Bookmarks,
    began: Instant,
    pub(super) now: Micros,
    /// For its lock.
    pub(super) waited: Duration,
    pub(super) exists: bool,
    pub(super) pause: Pause,
    pub(super) has_mail: bool,
    pub(super) chores: Chores,
    /// Whether a worker has a use for knowing that no job is in line, which takes a scan from the head.
    pub(super) asks_if_empty: bool,
    /// Its first snapshot, until the leases have been brought up to that.
    leases_behind: Option<String>,
    /// The small ones that came with its last read of lines, by their jobs' handles.
    pub(super) contents: HashMap<i64, Contents>,
    /// The first turn of any key, if it has read that and has written no key since.
    pub(super) first_turn: Option<Micros>,
    /// Whether it has given any key a turn.
    pub(super) has_offered: bool,
    /// That of its worker's last turn, until this turn has its own.
    pub(super) receipt: Option<Receipt>,
}

/// Which of a turn's rarer searches would find anything. Its own writes cannot change that.
pub(super) struct Chores {
    pub(super) expired: bool,
    pub(super) reviews: bool,
    pub(super) filled: bool,
    pub(super) spaced: bool,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(
        connection: &'a mut Connection,
        queue: &'a str,
        purpose: Purpose<'_>,
        bookmarks: &'a mut Bookmarks,
    ) -> Result<Self, Failed> {
        let asked = Instant::now();
        if matches!(purpose, Purpose::Read) {
            connection.begin_with(BEGIN_READ);
        } else {
            connection.begin_with(BEGIN_WRITE);
            connection.send(
                Statement::unprepared("SELECT pg_advisory_xact_lock(1651205745, hashtext($1))")
                    .with(queue.to_owned()),
            );
        }
        let turn = if let Purpose::Turn(turn) = purpose { Some(turn) } else { None };
        let survey = Statement::new(SURVEY)
            .with(queue.to_owned())
            .with(bookmarks.inbox.0.clone())
            .with(bookmarks.inbox.1);
        let survey =
            survey.with(bookmarks.chores).with(turn.map(|turn| i64::from(turn.limit_of_keys())));
        let survey = survey.with(turn.map(|turn| turn.throttle.spacing)).with(SLACK);
        connection.send(survey.with(bookmarks.has_lines().then_some(bookmarks.noted)));
        // Every turn needs the leases, so they come in the same round trip.
        if turn.is_some() {
            connection.send(bookmarks.leases.news(queue));
        }
        let mut answers = connection.exchange(connection.patience)?;
        let news = turn.and_then(|_| answers.pop());
        let found = answers.pop().and_then(|mut rows| rows.pop()).ok_or_else(Failed::damaged)?;
        match found.try_get::<_, Option<i64>>(0)? {
            Some(FORMAT) => {}
            other => {
                return Err(Failed::Other(Error::newer_format(
                    other.map_or("unknown".into(), |it| it.to_string()),
                )));
            }
        }

        let now = found.try_get(1)?;
        // The searches began at the bookmarks, and so show nothing if those were stale.
        let was_stale = bookmarks.age(found.try_get(12)?, now);
        let [has_mail, expired, reviews, filled, spaced] =
            [6, 7, 8, 9, 10].map(|column| was_stale || found.get(column));
        if !has_mail {
            bookmarks.inbox = (found.try_get(5)?, None);
        }
        if turn.is_some() && !expired && !reviews {
            bookmarks.chores = now;
        }
        if found.try_get(11)? && !was_stale {
            let noted = Statement::new(
                "SELECT key, min(due_at) FROM (SELECT key, due_at FROM backoff.jobs WHERE queue = $1 AND noted_at >= $2 ORDER BY noted_at) AS noted GROUP BY key",
            );
            for row in connection.query(noted.with(queue.to_owned()).with(bookmarks.noted))? {
                bookmarks.rewind_line(row.try_get(0)?, row.try_get(1)?);
            }
        }
        bookmarks.noted = now;
        let mut leases_behind = Some(found.try_get(5)?);
        if let Some(news) = news.filter(|_| !was_stale)
            && let Some(snapshot) = leases_behind.take()
        {
            bookmarks.leases.catch_up(&news, snapshot)?;
        }
        Ok(Self {
            connection,
            queue,
            bookmarks,
            began: Instant::now(),
            now,
            waited: asked.elapsed(),
            exists: found.try_get(2)?,
            pause: Pause {
                since: found.try_get(3)?,
                total: found.try_get::<_, Option<_>>(4)?.unwrap_or(0),
            },
            has_mail,
            chores: Chores { expired, reviews, filled, spaced },
            asks_if_empty: turn.is_some_and(|turn| turn.until_empty),
            leases_behind,
            first_turn: None,
            contents: HashMap::new(),
            has_offered: false,
            receipt: None,
        })
    }

    /// A statement whose first argument is the queue's name.
    pub(super) fn sql(&self, sql: &'static str) -> Statement {
        Statement::new(sql).with(self.queue.to_owned())
    }

    pub(super) fn leases(&mut self) -> Result<&mut Leases, Failed> {
        if let Some(snapshot) = self.leases_behind.take() {
            let news = self.connection.query(self.bookmarks.leases.news(self.queue))?;
            self.bookmarks.leases.catch_up(&news, snapshot)?;
        }
        Ok(&mut self.bookmarks.leases)
    }

    pub(super) fn engine<'r>(&mut self) -> Engine<'r, &mut Self> {
        let now = self.now;
        Engine::new(self, now)
    }

    pub(super) fn add_queue(&mut self) {
        if !std::mem::replace(&mut self.exists, true) {
            self.connection.send(self.sql("INSERT INTO backoff.queues (name) VALUES ($1)"));
        }
    }

    pub(super) fn wake_workers(&mut self) {
        if self.has_offered {
            self.connection.send(self.sql("SELECT pg_notify('backoff', $1)"));
        }
    }

    pub(super) fn commit(self) -> Result<(), Failed> {
        if let Some(leases) = self.bookmarks.leases.save(self.queue) {
            self.connection.send(leases);
        }
        self.bookmarks.note_call(self.began.elapsed());
        self.connection.query(Statement::unprepared("COMMIT")).map(drop)
    }
}

/// Ends the connection that holds a queue's lock, if that has stopped in the middle of a message. No timeout
/// of the server's would.
pub(super) fn evict_frozen_holder(connection: &mut Connection, queue: &str) -> Result<(), Failed> {
    let evict = Statement::unprepared(
        "SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
         WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = (1651205745, hashtext($1)::oid, 2)
           AND datname = current_database() AND wait_event_type = 'Client' AND query_start < clock_timestamp() - interval '4 s'",
    );
    connection.query(evict.with(queue.to_owned())).map(drop)
}
