//! The embedded store. One file holds any number of queues, for the processes of one machine.

/// The cached statement made of the files `sql/NAME.sql`.
macro_rules! sql {
    ($step:expr, $($name:literal),+) => {
        $step.transaction.prepare_cached(concat!($(include_str!(concat!("sql/", $name, ".sql"))),+))?
    };
}

/// Like `sql!`, for a query of `jobs` that must run on either format.
macro_rules! select {
    ($step:expr, $($name:literal),+) => {
        match $step.is_format_1 {
            true => sql!($step, "format-1/view", $($name),+),
            false => sql!($step, $($name),+),
        }
    };
}

mod claim;
mod database;
mod keys;
mod turn;
mod version;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, Weak};

pub(super) use database::parse_path;
use database::{Database, Failed, Step};
use rusqlite::{OptionalExtension, params};

use super::{
    Arrival, Backend, CallNumber, Change, Lease, Letters, Renewal, Row, StoredJob, Switch, Turn,
    Wake, Worked, millis_ahead,
};
use crate::limits::BATCH_BYTES;
use crate::{DeadLetter, Error, JobState, Reason, Stats};

/// The workers of this process, by file and queue. Those of other processes must poll.
static LISTENERS: Mutex<Vec<(PathBuf, String, Weak<Wake>)>> = Mutex::new(Vec::new());

pub(super) struct Sqlite {
    database: Database,
}

impl Sqlite {
    pub(super) fn new(path: &Path) -> Self {
        Self { database: Database::new(path) }
    }

    fn wake_workers(&self, queue: &str) {
        let listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        let ours =
            listeners.iter().filter(|(path, name, _)| name == queue && *path == self.database.path);
        ours.filter_map(|(.., wake)| wake.upgrade()).for_each(|wake| wake());
    }
}

// A transaction is known to have committed or not, so no call needs its number.
impl Backend for Sqlite {
    fn reach(&mut self) -> Result<(), Error> {
        version::warn_if_unsafe();
        self.database.read(|_| Ok(()))
    }

    fn check(&mut self, _: &str) -> Result<(), Error> {
        self.reach()
    }

    fn push(&mut self, queue: &str, _: CallNumber, rows: &[Row]) -> Result<Vec<Arrival>, Error> {
        let arrivals = self.database.write(|step| {
            let touched: BTreeSet<_> = rows.iter().filter_map(|row| row.key.as_deref()).collect();
            let mut push = match step.is_format_1 {
                true if !touched.is_empty() => return Err(Failed(Error::older_format())),
                true => sql!(step, "format-1/push"),
                false => sql!(step, "push"),
            };
            let add = |Row { id, key, payload, delay, state }: &Row| {
                let (due, key) = (step.now + millis_ahead(*delay), key.as_deref().unwrap_or(""));
                let line = keys::open_line(step, queue, key)?;
                let job = params![queue, id, due, state, payload, key, line, step.now];
                let job = &job[..push.parameter_count()];
                Ok(
                    if push.execute(job)? > 0 || expire(step, queue, id)? && push.execute(job)? > 0
                    {
                        Arrival::Added
                    } else if sql!(step, "is_dead").exists([queue, id])? {
                        Arrival::AlreadyDead
                    } else {
                        Arrival::Duplicate
                    },
                )
            };
            let arrivals = rows.iter().map(add).collect::<Result<_, Failed>>()?;
            keys::tend(step, queue, touched)?;
            Ok(arrivals)
        })?;
        self.wake_workers(queue);
        Ok(arrivals)
    }

    fn work(&mut self, queue: &str, turn: &Turn) -> Result<Worked, Error> {
        if turn.settlements.is_empty()
            && turn.breakers.is_empty()
            && let Some(idle) = self.database.read(|step| turn::pass(step, queue, turn))?
        {
            return Ok(idle);
        }
        self.database.write(|step| turn::take(step, queue, turn))
    }

    fn renew(&mut self, queue: &str, renewal: &Renewal) -> Result<Vec<usize>, Error> {
        self.database.write(|step| {
            let (mut renew, mut stale) = (sql!(step, "renew"), Vec::new());
            let until = step.now + millis_ahead(renewal.span);
            for (index, Lease { id, token }) in renewal.leases.iter().enumerate() {
                if renew.execute(params![queue, &**id, token, until])? == 0 {
                    stale.push(index);
                }
            }
            Ok(stale)
        })
    }

    fn listen(&self, queue: &str, wake: Weak<Wake>) {
        let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        listeners.retain(|(.., wake)| wake.strong_count() > 0);
        listeners.push((self.database.path.clone(), queue.into(), wake));
    }

    fn stats(&mut self, queue: &str) -> Result<Stats, Error> {
        self.database.read(|step| {
            let counts = |row: &rusqlite::Row<'_>| <(i64, i64, i64)>::try_from(row);
            let (live, running, dead) =
                sql!(step, "stats").query_row(params![queue, step.now], counts)?;
            let [waiting, running, dead] = [live - running, running, dead].map(i64::unsigned_abs);
            Ok(Stats { waiting, running, dead })
        })
    }

    fn change(
        &mut self,
        queue: &str,
        _: CallNumber,
        change: Change,
        ids: &[String],
    ) -> Result<u64, Error> {
        let changed = self.database.write(|step| {
            let (mut changed, mut touched) = (0, BTreeSet::new());
            for id in ids {
                let Some(key) = keys::key_of(step, queue, id)? else { continue };
                let count = match change {
                    Change::Cancel => sql!(step, "cancel").execute(params![queue, id, step.now]),
                    Change::Redrive => sql!(step, "redrive").execute(params![queue, id, step.now]),
                    Change::Purge => sql!(step, "purge").execute(params![queue, id]),
                }?;
                if count > 0 && matches!(change, Change::Redrive) && !key.is_empty() {
                    let line = keys::open_line(step, queue, &key)?;
                    sql!(step, "set_line").execute(params![queue, id, line])?;
                }
                changed += count as u64;
                touched.insert(key);
            }
            keys::tend(step, queue, touched)?;
            Ok(changed)
        })?;
        self.wake_workers(queue);
        Ok(changed)
    }

    fn switch(
        &mut self,
        queue: &str,
        _: CallNumber,
        switch: Switch,
        key: Option<&str>,
    ) -> Result<(), Error> {
        let key = key.unwrap_or_default();
        self.database.write(|step| {
            match switch {
                _ if step.is_format_1 => return Err(Failed(Error::older_format())),
                Switch::Pause => sql!(step, "pauses/add").execute([queue, key])?,
                Switch::Resume => sql!(step, "pauses/delete").execute([queue, key])?,
            };
            keys::tend(step, queue, [key].into())
        })?;
        self.wake_workers(queue);
        Ok(())
    }

    fn upgrade(&mut self, _: Option<&str>, _: CallNumber) -> Result<bool, Error> {
        self.database.write(|step| step.upgrade())
    }

    fn job(&mut self, queue: &str, id: &str) -> Result<Option<StoredJob>, Error> {
        self.database.read(|step| {
            let job = params![queue, id, step.now];
            Ok(select!(step, "job").query_row(job, stored_job).optional()?)
        })
    }

    fn dead_letters(&mut self, queue: &str, which: &Letters) -> Result<Vec<DeadLetter>, Error> {
        self.database.read(|step| match which {
            Letters::Page { after, limit } => {
                let page = params![queue, i64::try_from(*after).unwrap_or(i64::MAX), *limit as i64];
                let (mut letters, mut bytes) = (Vec::new(), 0);
                for letter in select!(step, "dead_page").query_and_then(page, dead_letter)? {
                    let letter = letter?;
                    bytes += letter.payload.len();
                    letters.push(letter);
                    if bytes >= BATCH_BYTES {
                        break;
                    }
                }
                Ok(letters)
            }
            Letters::One(id) => {
                select!(step, "dead_one").query_and_then([queue, id], dead_letter)?.collect()
            }
        })
    }

    fn oldest_dead(&mut self, queue: &str, limit: usize) -> Result<Vec<String>, Error> {
        self.database.read(|step| {
            let page = params![queue, limit as i64];
            sql!(step, "dead_oldest").query_and_then(page, |row| Ok(row.get(0)?))?.collect()
        })
    }
}

/// Deletes the job of this id if it is done and has been kept for long enough, and says so.
fn expire(step: &Step<'_>, queue: &str, id: &str) -> Result<bool, Failed> {
    Ok(!step.is_format_1 && sql!(step, "expire_one").execute(params![queue, id, step.now])? > 0)
}

fn key_in(row: &rusqlite::Row<'_>, column: usize) -> Option<String> {
    row.get(column).ok().filter(|key: &String| !key.is_empty())
}

fn stored_job(row: &rusqlite::Row<'_>) -> rusqlite::Result<StoredJob> {
    let number = |column| u64::try_from(row.get::<_, i64>(column).ok()?).ok();
    Ok(StoredJob {
        state: JobState::from_stored(&row.get::<_, String>(0)?),
        at_ms: number(1),
        payload: row.get(2)?,
        key: key_in(row, 3),
        retry_state: row.get(4)?,
        failures: row.get(5)?,
        attempts: row.get(6).ok(),
        pushed_at_ms: number(7),
    })
}

fn dead_letter(row: &rusqlite::Row<'_>) -> Result<DeadLetter, Failed> {
    let id: String = row.get(0)?;
    let number = |column| u64::try_from(row.get::<_, i64>(column).ok()?).ok();
    let position = number(6).ok_or_else(|| Failed(DeadLetter::damaged(&id)))?;
    let mut letter = DeadLetter::bare(id, key_in(row, 7), row.get(1)?, position);
    let story = || {
        let reason = Reason::of_dead_letter(&row.get::<_, String>(3).ok()?)?;
        Some((number(5)?, row.get(2).ok()?, reason, row.get(4).ok()?))
    };
    if let Some(story) = story() {
        (letter.died_at_ms, letter.attempts, letter.reason, letter.error) = story;
    }
    Ok(letter)
}
