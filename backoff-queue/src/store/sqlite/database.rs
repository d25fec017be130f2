//! The database file: opening it, and transactions.

use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use backoff_core::__private::consumers::wall_clock;
use rusqlite::config::DbConfig;
use rusqlite::{CachedStatement, Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::failure::{Failed, not_ours};
use super::schema;
use crate::limits::CALL_TIMEOUT;
use crate::store::{FORMAT, IfMissing, Micros};
use crate::{Error, ErrorKind};

/// Past this many bytes the log is merged into the file, and is then cut back to as many.
const LONGEST_LOG: u64 = 8 << 20;
/// How long an upgrade waits for one that another program has begun.
const UPGRADE_PATIENCE: Duration = Duration::from_secs(600);

/// A database's path, and which file that was when it was first opened.
#[derive(Clone)]
pub(crate) struct File {
    pub(super) path: PathBuf,
    identity: Arc<OnceLock<Identity>>,
}

/// Its device and inode. Elsewhere than on Unix, an open database cannot be deleted or replaced.
type Identity = (u64, u64);

pub(super) struct Database {
    pub(super) file: File,
    if_missing: IfMissing,
    connection: Option<Connection>,
}

/// One transaction.
pub(super) struct Step<'a> {
    connection: &'a Connection,
    /// When it began, and how long it had waited for its lock.
    pub(super) now: Micros,
    pub(super) waited: Duration,
}

impl Step<'_> {
    pub(super) fn sql(&self, sql: &str) -> Result<CachedStatement<'_>, Failed> {
        Ok(self.connection.prepare_cached(sql)?)
    }
}

impl File {
    /// From the path in a `sqlite://` URL, made absolute so that it outlives a change of directory.
    pub(crate) fn parse(path: &str) -> Result<Self, Error> {
        if path.is_empty() || path.ends_with(":memory:") {
            return Err(Error::invalid("a durable queue needs a file, as in `sqlite://jobs.db`"));
        }
        if path.contains('?') {
            return Err(Error::invalid(
                "a `sqlite://` URL takes only a path; remove `?` and the rest",
            ));
        }
        let path = std::path::absolute(path)
            .map_err(|it| Error::invalid(format!("the URL's path: {it}")))?;
        Ok(Self { path, identity: Arc::default() })
    }

    fn identify(&self) -> io::Result<Identity> {
        let _metadata = self.path.metadata()?;
        #[cfg(unix)]
        return Ok((
            std::os::unix::fs::MetadataExt::dev(&_metadata),
            std::os::unix::fs::MetadataExt::ino(&_metadata),
        ));
        #[cfg(not(unix))]
        Ok((0, 0))
    }

    /// SQLite would go on with a file that has no name any more, and all that it wrote there would be lost.
    fn check_identity(&self) -> Result<(), Failed> {
        let is_gone = |first: &Identity| match self.identify() {
            Ok(present) => present != *first,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        let message = "the file has been deleted or replaced since it was opened; stop every program that uses it, \
            and delete its `-wal` and `-shm` files before any starts again";
        match self.identity.get().is_some_and(is_gone) {
            true => Err(Failed(Error::new(ErrorKind::NotFound, message))),
            false => Ok(()),
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl Database {
    pub(super) fn new(file: &File, if_missing: IfMissing) -> Self {
        Self { file: file.clone(), if_missing, connection: None }
    }

    /// Whether there has been no database, and none is to be made. Any other fault shows when it is opened.
    pub(super) fn is_missing(&self) -> bool {
        let is_absent = || match self.file.path.metadata() {
            Ok(file) => file.is_file() && file.len() == 0,
            Err(error) => {
                error.kind() == io::ErrorKind::NotFound
                    && self.file.path.parent().is_some_and(Path::is_dir)
            }
        };
        self.file.identity.get().is_none() && self.if_missing == IfMissing::Leave && is_absent()
    }

    /// Runs `f` in a transaction that is synced before it returns.
    pub(super) fn write<R>(
        &mut self,
        f: impl FnOnce(&Step<'_>) -> Result<R, Failed>,
    ) -> Result<R, Error> {
        let result =
            self.transact(TransactionBehavior::Immediate, |step| in_present_format(step, f))?;
        self.merge_long_log();
        Ok(result)
    }

    /// Like `write`, but takes no lock that others would wait for. A missing file gives the default.
    pub(super) fn read<R: Default>(
        &mut self,
        f: impl FnOnce(&Step<'_>) -> Result<R, Failed>,
    ) -> Result<R, Error> {
        if self.is_missing() {
            return Ok(R::default());
        }
        self.transact(TransactionBehavior::Deferred, |step| in_present_format(step, f))
    }

    /// A number that changes when another connection commits.
    pub(super) fn data_version(&mut self) -> Option<i64> {
        if self.connection.is_none() {
            let _ = self.read(|_| Ok(()));
        }
        self.connection
            .as_ref()?
            .prepare_cached("PRAGMA data_version")
            .ok()?
            .query_row([], |row| row.get(0))
            .ok()
    }

    /// Returns whether the file was in an older format.
    pub(super) fn upgrade(&mut self) -> Result<bool, Error> {
        let began = Instant::now();
        let was_older = loop {
            match self
                .transact(TransactionBehavior::Immediate, |step| schema::upgrade(step.connection))
            {
                Err(error)
                    if error.kind() == ErrorKind::Unavailable
                        && began.elapsed() < UPGRADE_PATIENCE => {}
                outcome => break outcome?,
            }
        };
        self.merge_long_log();
        Ok(was_older)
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
            let asked = Instant::now();
            self.file.check_identity()?;
            let connection = match &mut self.connection {
                Some(connection) => connection,
                none => none.insert(open(&self.file)?),
            };
            let writes = matches!(behavior, TransactionBehavior::Immediate);
            let transaction = connection.transaction_with_behavior(behavior)?;
            let (now, waited) = (wall_clock().as_micros() as i64, asked.elapsed());
            let result = f(&Step { connection: &transaction, now, waited })?;
            transaction.commit()?;
            if writes {
                self.file.check_identity().map_err(|Failed(error)| Failed(error.in_doubt()))?;
            }
            Ok(result)
        };
        run().map_err(|Failed(error)| error.at(self.file.path.to_string_lossy().escape_debug()))
    }

    /// Before 3.51.3, SQLite can corrupt a file whose log is merged while another connection writes
    /// (<https://sqlite.org/wal.html#walresetbug>), and the application may link such a version. So a second
    /// connection holds the lock of a writer meanwhile. After a failure, the next write tries again.
    fn merge_long_log(&self) {
        let merge = |connection: &Connection| -> rusqlite::Result<()> {
            let mut writer = connect(&self.file.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            writer.busy_handler(Some(|tries| tries < 200 && wait_for_lock(tries)))?;
            writer.execute_batch("BEGIN IMMEDIATE")?;
            connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))
        };
        let _ = self.connection.as_ref().filter(|it| log_length(it) > LONGEST_LOG).map(merge);
    }
}

/// Another program may have upgraded the file since it was opened.
fn in_present_format<R>(
    step: &Step<'_>,
    f: impl FnOnce(&Step<'_>) -> Result<R, Failed>,
) -> Result<R, Failed> {
    match step.sql("PRAGMA user_version")?.query_row([], |row| row.get(0))? {
        FORMAT => f(step),
        other => Err(Failed(Error::other_format(other))),
    }
}

fn open(file: &File) -> Result<Connection, Failed> {
    // SQLite takes a file of one byte for an empty one, and would overwrite it.
    if length(&file.path) == 1 {
        return Err(not_ours());
    }
    create_for_its_owner(&file.path);
    let mut connection = connect(&file.path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Nothing is written before the file is known to be ours, or empty.
    let is_new = schema::format_of(&connection).inspect_err(|_| spare_log(&connection))?.is_none();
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
    connection.pragma_update(None, "wal_autocheckpoint", 0)?;
    connection.pragma_update(None, "journal_size_limit", LONGEST_LOG as i64)?;
    if is_new {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        schema::upgrade(&transaction)?;
        transaction.commit()?;
    }
    let _ = file.identify().map(|identity| file.identity.set(identity));
    Ok(connection)
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    Ok(connection)
}

/// SQLite would let anyone read a new file. Its log takes the file's permissions. Any fault shows when it is opened.
fn create_for_its_owner(path: &Path) {
    // Closing a file drops every lock that the process has on it, so no other thread may have opened it by then.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    drop(options.write(true).create_new(true).open(path));
}

/// Keeps a connection from merging another program's log into the file as it closes. With no log to
/// merge it closes as usual, which removes the empty one that reading made.
fn spare_log(connection: &Connection) {
    if connection.path().is_none() || log_length(connection) > 0 {
        let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }
}

fn log_length(connection: &Connection) -> u64 {
    connection.path().map_or(0, |path| length(format!("{path}-wal")))
}

fn length(path: impl AsRef<Path>) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

/// SQLite's own handler soon sleeps 100 ms at a time, and a busy worker would starve it.
fn wait_for_lock(tries: i32) -> bool {
    const STEP: Duration = Duration::from_micros(500);
    std::thread::sleep(STEP);
    STEP * tries.unsigned_abs() < CALL_TIMEOUT
}
