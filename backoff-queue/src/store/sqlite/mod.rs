//! The embedded store. One file holds any number of queues, for the processes of one machine.

mod database;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, Weak};

pub(super) use database::parse_path;
use database::{Database, Failed};
use rusqlite::{Transaction, params};

use super::{
    Action, CallNumber, Change, Claimed, Lease, Letters, Row, SUSPECT, Store, Turn, Wake, Worked,
    from_millis, millis_ahead, pass_over,
};
use crate::limits::BATCH_BYTES;
use crate::{DeadLetter, Error, Reason, Stats};

/// The cached statement in `sql/NAME.sql`.
macro_rules! sql {
    ($transaction:expr, $name:literal) => {
        $transaction.prepare_cached(include_str!(concat!("sql/", $name, ".sql")))?
    };
}

/// The workers of this process, by file and queue. Those of other processes must poll.
static LISTENERS: Mutex<Vec<(PathBuf, String, Weak<Wake>)>> = Mutex::new(Vec::new());

pub(super) struct Sqlite {
    database: Database,
    queue: String,
}

impl Sqlite {
    pub(super) fn new(path: &Path, queue: &str) -> Self {
        Self { database: Database::new(path), queue: queue.into() }
    }

    fn wake_workers(&self) {
        let listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        let ours = listeners.iter().filter(|it| it.1 == self.queue && it.0 == self.database.path);
        ours.filter_map(|(.., wake)| wake.upgrade()).for_each(|wake| wake());
    }
}

// A transaction is known to have committed or not, so no call needs its number.
impl Store for Sqlite {
    fn check(&mut self) -> Result<(), Error> {
        self.database.read(|_, _| Ok(()))
    }

    fn push(&mut self, _: CallNumber, rows: &[Row]) -> Result<Vec<bool>, Error> {
        let added = self.database.write(|transaction, now| {
            let mut push = sql!(transaction, "push");
            let add = |Row { id, payload, delay, state }: &Row| {
                let visible_at = now + millis_ahead(*delay);
                Ok(push.execute(params![self.queue, id, visible_at, state, payload])? > 0)
            };
            rows.iter().map(add).collect()
        })?;
        self.wake_workers();
        Ok(added)
    }

    fn work(&mut self, turn: &Turn<'_>) -> Result<Worked, Error> {
        let queue = &self.queue;
        if turn.actions.is_empty() {
            let idle =
                self.database.read(|it, now| look_ahead(it, queue, now, Worked::default()))?;
            if idle.next_in.is_none_or(|next_in| !next_in.is_zero()) {
                return Ok(idle);
            }
        }
        self.database.write(|transaction, now| {
            let (mut worked, until) = (Worked::default(), now + millis_ahead(turn.lease));
            for (index, (lease, action)) in turn.actions.iter().enumerate() {
                if !act(transaction, queue, lease, action, now, until)? {
                    worked.stale.push(index);
                }
            }
            (worked.claimed, worked.blocked) = claim(transaction, queue, turn, now, until)?;
            look_ahead(transaction, queue, now, worked)
        })
    }

    fn listen(&self, wake: Weak<Wake>) {
        let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        listeners.retain(|(.., wake)| wake.strong_count() > 0);
        listeners.push((self.database.path.clone(), self.queue.clone(), wake));
    }

    fn stats(&mut self) -> Result<Stats, Error> {
        self.database.read(|transaction, _| {
            let counts = |row: &rusqlite::Row<'_>| <(i64, i64, i64)>::try_from(row);
            let (live, running, dead) =
                sql!(transaction, "stats").query_row([&self.queue], counts)?;
            let [waiting, running, dead] = [live - running, running, dead].map(i64::unsigned_abs);
            Ok(Stats { waiting, running, dead })
        })
    }

    fn change(&mut self, _: CallNumber, change: Change, ids: &[String]) -> Result<u64, Error> {
        let queue = &self.queue;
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
        self.wake_workers();
        Ok(changed)
    }

    fn dead_letters(&mut self, which: &Letters) -> Result<Vec<DeadLetter>, Error> {
        self.database.read(|transaction, _| match which {
            Letters::Page { after, limit } => {
                let page =
                    params![self.queue, i64::try_from(*after).unwrap_or(i64::MAX), *limit as i64];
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
            Letters::One(id) => sql!(transaction, "dead_one")
                .query_and_then([&self.queue, id], dead_letter)?
                .collect(),
        })
    }

    fn oldest_dead(&mut self, limit: usize) -> Result<Vec<String>, Error> {
        self.database.read(|transaction, _| {
            let page = params![self.queue, limit as i64];
            sql!(transaction, "dead_oldest").query_and_then(page, |row| Ok(row.get(0)?))?.collect()
        })
    }
}

/// Returns whether the lease was current.
fn act(
    transaction: &Transaction<'_>,
    queue: &str,
    Lease { id, token }: &Lease,
    action: &Action,
    now: i64,
    until: i64,
) -> Result<bool, Failed> {
    macro_rules! run {
        ($name:literal $(, $more:expr)*) => {
            sql!(transaction, $name).execute(params![queue, &**id, token $(, $more)*])?
        };
    }
    let changed = match action {
        Action::Extend => run!("extend", until),
        Action::Done => run!("done"),
        Action::Retry { wait, state } => run!("retry", now + millis_ahead(*wait), state),
        Action::HandBack => run!("hand_back", now),
        Action::Bury { attempts, reason, error } => {
            run!("bury", now, attempts, reason.as_str(), error)
        }
    };
    Ok(changed > 0)
}

fn claim(
    transaction: &Transaction<'_>,
    queue: &str,
    turn: &Turn<'_>,
    now: i64,
    until: i64,
) -> Result<(Vec<Claimed>, bool), Failed> {
    let (mut taken, mut claimed, mut blocked) = (Vec::<(i64, u32)>::new(), Vec::new(), false);
    let mut due = sql!(transaction, "due");
    let mut rows = due.query(params![queue, now, turn.limit as i64])?;
    while let Some(row) = rows.next()? {
        let lost = row.get(4)?;
        blocked = SUSPECT.contains(&lost);
        if !blocked || turn.idle && taken.is_empty() {
            taken.push((row.get(0)?, lost));
            match row.get(1) {
                Ok(id) => {
                    claimed.push(Claimed { id, payload: row.get(2)?, state: row.get(3)?, lost })
                }
                Err(_) => pass_over(row.get_ref(1)?.as_bytes().unwrap_or_default()),
            }
        }
        if blocked {
            break;
        }
    }
    drop(rows);
    let mut claim = sql!(transaction, "claim");
    for (rowid, lost) in taken {
        claim.execute(params![rowid, until, turn.token, lost])?;
    }
    Ok((claimed, blocked))
}

fn look_ahead(
    transaction: &Transaction<'_>,
    queue: &str,
    now: i64,
    worked: Worked,
) -> Result<Worked, Failed> {
    let next: Option<i64> = sql!(transaction, "next").query_row([queue], |row| row.get(0))?;
    let next_in = next.map(|next| from_millis(next.saturating_sub(now)));
    Ok(Worked { now: from_millis(now), next_in, ..worked })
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
