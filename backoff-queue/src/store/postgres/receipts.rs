//! What a connection knows of a commit that it did not hear of.
//!
//! It keeps the answer to its last call in memory, and the transaction adds a row. If that is there once the
//! queue's lock is ours again, the call took effect. No row is ever updated.

use std::time::Duration;

use uuid::Uuid;

use super::failure::Failed;
use super::statement::Statement;
use super::transaction::Transaction;
use crate::store::engine::Receipt;
use crate::store::{Arrival, Fate, RECEIPT_MARGIN, micros};

/// A call's is kept with its number.
#[derive(Clone)]
pub(super) enum Answer {
    Turn(Receipt),
    Push(u64, Vec<Arrival>),
    Change(u64, Vec<Fate>),
}

pub(super) struct Receipts {
    client: String,
    /// The last number that was given to a row.
    issued: i64,
    /// The last that is known to be committed, and one that may be.
    known: Option<(i64, Answer)>,
    in_doubt: Option<(i64, Answer)>,
}

impl Receipts {
    pub(super) fn new() -> Self {
        Self { client: Uuid::new_v4().simple().to_string(), issued: 0, known: None, in_doubt: None }
    }

    /// The answer to the last call that took effect.
    pub(super) fn last(
        &mut self,
        transaction: &mut Transaction<'_>,
    ) -> Result<Option<&Answer>, Failed> {
        if let Some((number, _)) = self.in_doubt {
            let find =
                Statement::new("SELECT FROM backoff.receipts WHERE client = $1 AND number = $2");
            if transaction.connection.query(find.with(self.client.clone()).with(number))?.is_empty()
            {
                self.in_doubt = None;
            }
            self.confirm();
        }
        Ok(self.known.as_ref().map(|(_, answer)| answer))
    }

    /// `patience` is for how long the call may be sent again.
    pub(super) fn write(
        &mut self,
        transaction: &mut Transaction<'_>,
        answer: Answer,
        patience: Duration,
    ) {
        if self.known.is_none() {
            let ended = "DELETE FROM backoff.receipts WHERE ctid = ANY (ARRAY (
                             SELECT ctid FROM backoff.receipts WHERE ends_at < $1 LIMIT 100 FOR UPDATE SKIP LOCKED))";
            transaction.connection.send(Statement::unprepared(ended).with(transaction.now));
        }
        self.issued += 1;
        let replace = Statement::new(
            "WITH earlier AS (DELETE FROM backoff.receipts WHERE client = $1 AND number = $4)
             INSERT INTO backoff.receipts VALUES ($1, $2, $3)",
        );
        let ends_at = transaction.now + micros(patience.saturating_add(RECEIPT_MARGIN));
        let earlier = self.known.as_ref().map(|&(number, _)| number);
        transaction
            .connection
            .send(replace.with(self.client.clone()).with(self.issued).with(ends_at).with(earlier));
        self.in_doubt = Some((self.issued, answer));
    }

    /// Takes in that the last row was committed.
    pub(super) fn confirm(&mut self) {
        self.known = self.in_doubt.take().or(self.known.take());
    }

    /// Deletes the last row, for a client that will make no more calls.
    pub(super) fn farewell(&self) -> Option<Statement> {
        let delete =
            Statement::unprepared("DELETE FROM backoff.receipts WHERE client = $1 AND number = $2");
        self.known.as_ref().map(|&(number, _)| delete.with(self.client.clone()).with(number))
    }
}
