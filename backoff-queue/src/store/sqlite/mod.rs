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
mod counts;
mod database;
mod keys;
mod reading;
mod turn;
mod version;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, Weak};

pub(super) use database::parse_path;
use database::{Database, Failed, Step};
use rusqlite::params;

use super::{
    Arrival, Backend, CallNumber, Detail, End, Found, IfMissing, Lease, Letters, Renewal, Row,
    Search, StoredJob, Switch, Target, Turn, Wake, Worked, millis_ahead,
};
use crate::{Change, DeadLetter, Error, KeyStats, Stats};

/// The workers of this process, by file and queue. Those of other processes must poll.
static LISTENERS: Mutex<Vec<(PathBuf, String, Weak<Wake>)>> = Mutex::new(Vec::new());

pub(super) struct Sqlite {
    database: Database,
}

impl Sqlite {
    pub(super) fn new(path: &Path, if_missing: IfMissing) -> Self {
        Self { database: Database::new(path, if_missing) }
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
                false => {
                    sql!(step, "queues/add").execute([queue])?;
                    sql!(step, "push")
                }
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

    fn queues(&mut self) -> Result<Vec<String>, Error> {
        self.database.read(counts::queues)
    }

    fn stats(&mut self, queue: &str) -> Result<Stats, Error> {
        Ok(self.database.read(|step| counts::stats(step, queue).map(Some))?.unwrap_or(Stats::NONE))
    }

    fn notable_keys(&mut self, queue: &str, limit: usize) -> Result<Vec<String>, Error> {
        self.database.read(|step| counts::notable_keys(step, queue, limit))
    }

    fn key_stats(&mut self, queue: &str, keys: &[String]) -> Result<Vec<KeyStats>, Error> {
        let empty = |key: &String| KeyStats { key: key.clone(), ..KeyStats::default() };
        let mut all: Vec<_> = keys.iter().map(empty).collect();
        self.database
            .read(|step| all.iter_mut().try_for_each(|key| counts::fill(step, queue, key)))?;
        Ok(all)
    }

    fn change(
        &mut self,
        queue: &str,
        _: CallNumber,
        change: Change,
        targets: &[Target],
    ) -> Result<u64, Error> {
        if self.database.is_missing() {
            return Ok(0);
        }
        let changed = self.database.write(|step| {
            let (mut changed, mut touched) = (0, BTreeSet::new());
            for Target { id, wait } in targets {
                let Some(key) = keys::key_of(step, queue, id)? else { continue };
                let (now, due) = (step.now, step.now + millis_ahead(*wait));
                let count = match change {
                    Change::RunNow => sql!(step, "run_now").execute(params![queue, id, now, due]),
                    Change::Redrive => sql!(step, "redrive").execute(params![queue, id, due]),
                    Change::Cancel => sql!(step, "cancel").execute(params![queue, id, now]),
                    Change::Purge => sql!(step, "purge").execute(params![queue, id]),
                }?;
                if count > 0 && change == Change::Redrive && !key.is_empty() {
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
        if self.database.is_missing() && matches!(switch, Switch::Resume) {
            return Ok(());
        }
        let key = key.unwrap_or_default();
        self.database.write(|step| {
            match switch {
                _ if step.is_format_1 => return Err(Failed(Error::older_format())),
                Switch::Pause => {
                    sql!(step, "queues/add").execute([queue])?;
                    sql!(step, "pauses/add").execute([queue, key])?
                }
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

    fn places(&mut self, queue: &str, search: &Search) -> Result<Found, Error> {
        self.database.read(|step| reading::places(step, queue, search))
    }

    fn jobs(
        &mut self,
        queue: &str,
        ids: &[String],
        detail: Detail,
    ) -> Result<Vec<Option<StoredJob>>, Error> {
        let jobs = self.database.read(|step| reading::jobs(step, queue, ids, detail).map(Some))?;
        Ok(jobs.unwrap_or_else(|| vec![None; ids.len()]))
    }

    fn dead_letters(&mut self, queue: &str, which: &Letters) -> Result<Vec<DeadLetter>, Error> {
        self.database.read(|step| reading::dead_letters(step, queue, which))
    }

    fn pushed_at(&mut self, queue: &str, ids: &[String]) -> Result<Vec<Option<u64>>, Error> {
        let jobs = self.jobs(queue, ids, Detail::Summary)?;
        Ok(jobs.into_iter().map(|job| job?.pushed_at_ms).collect())
    }

    fn dead_ids(
        &mut self,
        queue: &str,
        from: End,
        limit: usize,
    ) -> Result<Vec<(String, f64)>, Error> {
        self.database.read(|step| {
            let mut letters = match from {
                End::Oldest => sql!(step, "dead_oldest"),
                End::Newest => sql!(step, "dead_newest"),
            };
            // A position that is damaged into text sorts after every number.
            let read =
                |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get(1).unwrap_or(f64::INFINITY)));
            letters.query_and_then(params![queue, limit as i64], read)?.collect()
        })
    }
}

/// Deletes the job of this id if it is done and has been kept for long enough, and says so.
fn expire(step: &Step<'_>, queue: &str, id: &str) -> Result<bool, Failed> {
    Ok(!step.is_format_1 && sql!(step, "expire_one").execute(params![queue, id, step.now])? > 0)
}
