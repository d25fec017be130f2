//! Recognising a file, making its tables, and bringing those of an older format up to date.

use rusqlite::Connection;

use super::failure::{Failed, not_ours};
use crate::Error;
use crate::store::FORMAT;

/// "bkfq", in the file's header.
const APPLICATION_ID: i64 = 0x626b_6671;

/// The database's format, or `None` if it is empty. It fails unless that is ours, and one that we read.
pub(super) fn format_of(connection: &Connection) -> Result<Option<i64>, Failed> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
               FROM pragma_application_id, pragma_user_version";
    match connection.query_row(sql, [], |row| <(i64, i64, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(None),
        (APPLICATION_ID, format @ 1..=FORMAT, _) => Ok(Some(format)),
        (APPLICATION_ID, newer, _) if newer > FORMAT => Err(Failed(Error::other_format(newer))),
        _ => Err(not_ours()),
    }
}

/// Puts the database in the present format, inside a transaction. Returns whether it was in an older one.
pub(super) fn upgrade(connection: &Connection) -> Result<bool, Failed> {
    const SET_ASIDE: &str = "ALTER TABLE jobs RENAME TO old_jobs; ALTER TABLE queues RENAME TO old_queues; DROP TABLE keys";
    let (tables, indexes) = (include_str!("sql/tables.sql"), include_str!("sql/indexes.sql"));
    let all = [
        include_str!("sql/from_1.sql"),
        SET_ASIDE,
        tables,
        include_str!("sql/from_2.sql"),
        indexes,
    ];
    let format = format_of(connection)?;
    let steps = match format {
        None => &[tables, indexes][..],
        Some(1) => &all,
        Some(2) => &all[1..],
        Some(_) => return Ok(false),
    };
    steps.iter().try_for_each(|step| connection.execute_batch(step))?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    connection.pragma_update(None, "user_version", FORMAT)?;
    Ok(format.is_some())
}
