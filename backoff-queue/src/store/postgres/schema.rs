//! Finding the schema, and making it.

use super::connection::Connection;
use super::failure::Failed;
use super::statement::Statement;
use crate::{ErrorKind, SCHEMA_SQL};

/// Whether the schema has been made, and whether its tables have. Anyone may ask, and it waits for no lock.
fn find(connection: &mut Connection) -> Result<(bool, bool), Failed> {
    let found = connection.query_one(Statement::unprepared(
        "SELECT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'backoff'),
                EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'backoff' AND tablename = 'format'),
                current_setting('server_version_num')::int >= 150000 AND current_setting('server_encoding') = 'UTF8'",
    ))?;
    match found.try_get(2)? {
        true => Ok((found.try_get(0)?, found.try_get(1)?)),
        false => Err(Failed::new(
            ErrorKind::Unsupported,
            "the queue needs version 15 or later, and a database in UTF8",
        )),
    }
}

pub(super) fn exists(connection: &mut Connection) -> Result<bool, Failed> {
    Ok(find(connection)?.1)
}

/// Of several programs that begin this together, one does it.
pub(super) fn make(connection: &mut Connection) -> Result<(), Failed> {
    connection.begin_with(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '4s'; SET LOCAL idle_in_transaction_session_timeout = '4s';
         SELECT pg_advisory_xact_lock(1651205744, 0)",
    );
    match find(connection)? {
        (_, true) => {}
        // Even `IF NOT EXISTS` would need the right to make a schema.
        (true, _) => connection
            .begin_with(SCHEMA_SQL.split_once("CREATE SCHEMA backoff;").unwrap_or_default().1),
        (false, _) => connection.begin_with(SCHEMA_SQL),
    }
    match connection.query(Statement::unprepared("COMMIT")) {
        Err(Failed::Other(error)) if error.kind() == ErrorKind::Denied => Err(Failed::new(
            ErrorKind::Denied,
            "the role may not make the schema `backoff`; grant it `CREATE` on the database, or have another run what \
             `backoff queue schema` prints",
        )),
        outcome => outcome.map(drop),
    }
}
