//! The database file: opening it, recognising it, and transactions.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use backoff_core::__private::consumers::wall_clock;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::limits::CALL_TIMEOUT;
use crate::store::{FORMAT, IfMissing};
use crate::{Error, ErrorKind};

/// "bkfq", in the file's header.
const APPLICATION_ID: i64 = 0x626b_6671;

pub(super) struct Database {
    pub(super) path: PathBuf,
    if_missing: IfMissing,
    connection: Option<Connection>,
}

/// Keeps rusqlite's types out of our public `From` impls.
pub(super) struct Failed(pub(super) Error);

/// One transaction, and the time at which it began.
pub(super) struct Step<'a> {
    pub(super) transaction: Transaction<'a>,
    pub(super) is_format_1: bool,
    /// In milliseconds.
    pub(super) now: i64,
    /// The same in microseconds, and one more for each turn that it has given.
    micros: Cell<i64>,
}

impl Step<'_> {
    /// The turn of a key that can be served at `millis`: if that has come, behind all others.
    pub(super) fn turn_at(&self, millis: i64) -> i64 {
        self.micros.set(self.micros.get() + 1);
        millis.saturating_mul(1000).max(self.micros.get())
    }

    /// The last turn that has come.
    pub(super) fn horizon(&self) -> i64 {
        (self.now * 1000 + 999).max(self.micros.get())
    }

    /// Returns whether the file was in format 1.
    pub(super) fn upgrade(&self) -> Result<bool, Failed> {
        if self.is_format_1 {
            upgrade(&self.transaction)?;
        }
        Ok(self.is_format_1)
    }
}

/// The path in a `sqlite://` URL, made absolute so that it outlives a change of directory.
pub(crate) fn parse_path(path: &str) -> Result<PathBuf, Error> {
    if path.is_empty() || path.ends_with(":memory:") {
        return Err(Error::invalid("a durable queue needs a file, as in `sqlite://jobs.db`"));
    }
    if path.contains('?') {
        return Err(Error::invalid("a `sqlite://` URL takes only a path; remove `?` and the rest"));
    }
    std::path::absolute(path).map_err(|error| Error::invalid(format!("the URL's path: {error}")))
}

impl Database {
    pub(super) fn new(path: &Path, if_missing: IfMissing) -> Self {
        Self { path: path.into(), if_missing, connection: None }
    }

    /// Whether there is no database, and none is to be made. Any other fault shows when it is opened.
    pub(super) fn is_missing(&self) -> bool {
        let is_absent = || match self.path.metadata() {
            Ok(file) => file.is_file() && file.len() == 0,
            Err(error) => {
                error.kind() == io::ErrorKind::NotFound
                    && self.path.parent().is_some_and(Path::is_dir)
            }
        };
        self.connection.is_none() && self.if_missing == IfMissing::Leave && is_absent()
    }

    /// Runs `f` in a transaction that is synced before it returns.
    pub(super) fn write<R>(
        &mut self,
        f: impl FnOnce(&Step<'_>) -> Result<R, Failed>,
    ) -> Result<R, Error> {
        self.transact(TransactionBehavior::Immediate, f)
    }

    /// Like `write`, but takes no lock that others would wait for. A missing file gives the default.
    pub(super) fn read<R: Default>(
        &mut self,
        f: impl FnOnce(&Step<'_>) -> Result<R, Failed>,
    ) -> Result<R, Error> {
        if self.is_missing() {
            return Ok(R::default());
        }
        self.transact(TransactionBehavior::Deferred, f)
    }

    fn transact<R>(
        &mut self,
        behavior: TransactionBehavior,
        f: impl FnOnce(&Step<'_>) -> Result<R, Failed>,
    ) -> Result<R, Error> {
        let run = || {
            if self.is_missing() {
                return Err(Failed(Error::new(ErrorKind::NotFound, "there is no such database")));
            }
            let connection = match &mut self.connection {
                Some(connection) => connection,
                none => none.insert(open(&self.path)?),
            };
            let transaction = connection.transaction_with_behavior(behavior)?;
            // The file may have been upgraded since it was opened.
            let format =
                transaction.prepare_cached("PRAGMA user_version")?.query_row([], |it| it.get(0))?;
            check_format(format)?;
            let (is_format_1, micros) = (format == 1, wall_clock().as_micros() as i64);
            let step = Step { transaction, is_format_1, now: micros / 1000, micros: micros.into() };
            let result = f(&step)?;
            step.transaction.commit()?;
            Ok(result)
        };
        run().map_err(|Failed(error)| error.at(self.path.to_string_lossy().escape_debug()))
    }
}

fn open(path: &Path) -> Result<Connection, Failed> {
    // SQLite takes a file of one byte for an empty one, and would overwrite it.
    if length(path) == 1 {
        return Err(not_ours());
    }
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(64);
    // Nothing is written before the file is known to be ours, or empty.
    let is_new = is_empty(&connection).inspect_err(|_| spare_log(&connection))?;
    // Two processes that switch a new file to WAL at once are not made to wait by SQLite itself.
    let mut tries = 0;
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || !wait_for_lock(tries) {
            return Err(error.into());
        }
        tries += 100;
    }
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "fullfsync", true)?;
    if is_new {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_empty(&transaction)? {
            transaction.execute_batch(include_str!("sql/format-1/schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            upgrade(&transaction)?;
        }
        transaction.commit()?;
    }
    Ok(connection)
}

fn upgrade(transaction: &Transaction<'_>) -> Result<(), Failed> {
    transaction.execute_batch(include_str!("sql/upgrade.sql"))?;
    Ok(transaction.pragma_update(None, "user_version", FORMAT)?)
}

/// Keeps a connection from merging another program's log into the file as it closes. With no log to
/// merge it closes as usual, which removes the empty one that reading made.
fn spare_log(connection: &Connection) {
    if connection.path().is_none_or(|path| length(format!("{path}-wal")) > 0) {
        let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }
}

fn length(path: impl AsRef<Path>) -> u64 {
    std::fs::metadata(path).map_or(0, |file| file.len())
}

/// Fails unless the database is empty, or ours and in a format that we read.
fn is_empty(connection: &Connection) -> Result<bool, Failed> {
    let sql = include_str!("sql/identify.sql");
    match connection.query_row(sql, [], |row| <(i64, i64, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, format, _) => check_format(format).map(|()| false),
        _ => Err(not_ours()),
    }
}

fn check_format(format: i64) -> Result<(), Failed> {
    match format {
        1..=FORMAT => Ok(()),
        newer if newer > FORMAT => Err(Failed(Error::newer_format(newer))),
        _ => Err(not_ours()),
    }
}

fn not_ours() -> Failed {
    let message =
        "this is not a queue database, and was left as it is; give the queue its own file";
    Failed(Error::new(ErrorKind::Unsupported, message))
}

/// SQLite's own handler soon sleeps 100 ms at a time, and a busy worker would starve it.
fn wait_for_lock(tries: i32) -> bool {
    const STEP: Duration = Duration::from_micros(500);
    std::thread::sleep(STEP);
    STEP * tries.unsigned_abs() < CALL_TIMEOUT
}

impl From<rusqlite::Error> for Failed {
    fn from(error: rusqlite::Error) -> Self {
        let (kind, advice) = match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => return not_ours(),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                (ErrorKind::Unavailable, "")
            }
            Some(ErrorCode::DiskFull) => (ErrorKind::Full, ""),
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => (ErrorKind::Denied, ""),
            Some(ErrorCode::CannotOpen) => {
                let message = "cannot open the file; its folder must exist, and be writable";
                return Self(Error::new(ErrorKind::Other, message));
            }
            Some(ErrorCode::SystemIoFailure) => (ErrorKind::Other, "; is the disk full?"),
            _ => (ErrorKind::Other, ""),
        };
        Self(Error::new(kind, format!("{error}{advice}")))
    }
}
