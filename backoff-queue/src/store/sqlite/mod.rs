//! The embedded store. One file holds any number of queues, for the processes of one machine.

/// The cached statement in `sql/NAME.sql`.
macro_rules! sql {
    ($transaction:expr, $name:literal) => {
        $transaction.prepare_cached(include_str!(concat!("sql/", $name, ".sql")))?
    };
}

mod database;
mod turn;
mod version;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, Weak};

pub(super) use database::parse_path;
use database::{Database, Failed};
use rusqlite::params;

use super::{
    Arrival, Backend, CallNumber, Change, Lease, Letters, Renewal, Row, Turn, Wake, Worked,
    millis_ahead,
};
use crate::limits::BATCH_BYTES;
use crate::{DeadLetter, Error, Reason, Stats};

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
        self.database.read(|_, _| Ok(()))
    }

    fn check(&mut self, _: &str) -> Result<(), Error> {
        self.reach()
    }

    fn push(&mut self, queue: &str, _: CallNumber, rows: &[Row]) -> Result<Vec<Arrival>, Error> {
        let arrivals = self.database.write(|transaction, now| {
            let mut push = sql!(transaction, "push");
            let add = |Row { id, payload, delay, state }: &Row| {
                let visible_at = now + millis_ahead(*delay);
                Ok(if push.execute(params![queue, id, visible_at, state, payload])? > 0 {
                    Arrival::Added
                } else if sql!(transaction, "is_dead").exists([queue, id])? {
                    Arrival::AlreadyDead
                } else {
                    Arrival::AlreadyLive
                })
            };
            rows.iter().map(add).collect()
        })?;
        self.wake_workers(queue);
        Ok(arrivals)
    }

    fn work(&mut self, queue: &str, turn: &Turn) -> Result<Worked, Error> {
        if turn.settlements.is_empty() {
            let idle =
                self.database.read(|transaction, now| turn::look_ahead(transaction, queue, now))?;
            if idle.next_in.is_none_or(|next_in| !next_in.is_zero()) {
                return Ok(idle);
            }
        }
        self.database.write(|transaction, now| turn::take(transaction, queue, turn, now))
    }

    fn renew(&mut self, queue: &str, renewal: &Renewal) -> Result<Vec<usize>, Error> {
        self.database.write(|transaction, now| {
            let (mut renew, mut stale) = (sql!(transaction, "renew"), Vec::new());
            let until = now + millis_ahead(renewal.span);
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
        self.database.read(|transaction, now| {
            let counts = |row: &rusqlite::Row<'_>| <(i64, i64, i64)>::try_from(row);
            let (live, running, dead) =
                sql!(transaction, "stats").query_row(params![queue, now], counts)?;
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
        let changed = self.database.write(|transaction, now| {
            let change = |id| {
                Ok(match change {
                    Change::Cancel => sql!(transaction, "cancel").execute(params![queue, id, now]),
                    Change::Redrive => {
                        sql!(transaction, "redrive").execute(params![queue, id, now])
                    }
                    Change::Purge => sql!(transaction, "purge").execute(params![queue, id]),
                }? as u64)
            };
            ids.iter().map(change).sum()
        })?;
        self.wake_workers(queue);
        Ok(changed)
    }

    fn dead_letters(&mut self, queue: &str, which: &Letters) -> Result<Vec<DeadLetter>, Error> {
        self.database.read(|transaction, _| match which {
            Letters::Page { after, limit } => {
                let page = params![queue, i64::try_from(*after).unwrap_or(i64::MAX), *limit as i64];
                let (mut letters, mut bytes) = (Vec::new(), 0);
                for letter in sql!(transaction, "dead_page").query_and_then(page, dead_letter)? {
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
                sql!(transaction, "dead_one").query_and_then([queue, id], dead_letter)?.collect()
            }
        })
    }

    fn oldest_dead(&mut self, queue: &str, limit: usize) -> Result<Vec<String>, Error> {
        self.database.read(|transaction, _| {
            let page = params![queue, limit as i64];
            sql!(transaction, "dead_oldest").query_and_then(page, |row| Ok(row.get(0)?))?.collect()
        })
    }
}

fn dead_letter(row: &rusqlite::Row<'_>) -> Result<DeadLetter, Failed> {
    let id: String = row.get(0)?;
    let number = |column| u64::try_from(row.get::<_, i64>(column).ok()?).ok();
    let position = number(6).ok_or_else(|| Failed(DeadLetter::damaged(&id)))?;
    let mut letter = DeadLetter::bare(id, row.get(1)?, position);
    let story = || {
        let reason = Reason::of_dead_letter(&row.get::<_, String>(3).ok()?)?;
        Some((number(5)?, row.get(2).ok()?, reason, row.get(4).ok()?))
    };
    if let Some(story) = story() {
        (letter.died_at_ms, letter.attempts, letter.reason, letter.error) = story;
    }
    Ok(letter)
}
