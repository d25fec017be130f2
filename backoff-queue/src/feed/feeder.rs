//! The loop of a feed, on a thread of its own.
//!
//! It goes in rounds. Each begins with the group's pending entries, and only if there are none for
//! this member does it read new ones. So the group's list is all the state that matters, and after
//! any failure the feeder drops what it has in hand and begins a round.
//!
//! With an order, an entry is stored only once no other member holds an earlier one.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{Reconnect, sleep_in_real_time, warn};
use tokio::sync::watch;

use super::Feed;
use super::mapping::Mapping;
use crate::limits::{BATCH, BATCH_BYTES};
use crate::store::{Address, Detail, Entry, Member, Row};
use crate::{Error, ErrorKind, JobSummary, Queue};

const LONGEST_ROUND: Duration = Duration::from_secs(2);
/// How long a read waits for an entry, and so may delay a stop.
const READ_WAIT: Duration = Duration::from_millis(250);
/// How long it waits for a backlog to shrink, and for another member to store its entries.
const BACKLOG_WAIT: Duration = Duration::from_millis(200);
const TURN_WAIT: Duration = Duration::from_millis(20);
/// How long the entries in hand get to be stored, after a stop.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Feeder {
    feed: Feed,
    member: Member,
    mapping: Mapping,
    stop: Stop,
    /// The entries that are stored, and not known to be acknowledged.
    stored: Vec<String>,
    /// How many entries to read at once. It begins small, since each may be large.
    batch: usize,
    has_found_stream: bool,
    /// How many entries are known to have been trimmed before they were read.
    trimmed_unread: u64,
}

/// What follows a round.
enum Next {
    Round,
    Wait(Duration),
    End,
}

#[derive(Clone)]
struct Stop(watch::Receiver<()>);

impl Stop {
    fn has_come(&self) -> bool {
        self.0.has_changed().is_err()
    }

    async fn comes(mut self) {
        let _ = self.0.changed().await;
    }
}

impl Feeder {
    pub(super) fn new(feed: Feed, stop: watch::Receiver<()>) -> Result<Self, Error> {
        let servers = Address::parse(&feed.stream.url).and_then(Address::into_redis);
        let servers = servers.map_err(|error| error.at("the stream's URL"))?;
        Ok(Self {
            member: Member::new(servers, &feed.stream.name, &feed.stream.group),
            mapping: Mapping::new(&feed.stream),
            feed,
            stop: Stop(stop),
            stored: Vec::new(),
            batch: 4,
            has_found_stream: false,
            trimmed_unread: 0,
        })
    }

    pub(super) async fn run(mut self) -> Result<(), Error> {
        let stop = self.stop.clone();
        let outcome = tokio::select! {
            outcome = self.rounds() => outcome,
            () = async { stop.comes().await; sleep_in_real_time(GRACE).await } => Ok(()),
        };
        // If Redis does not hear this, the lease does the same.
        if self.has_found_stream {
            let _ = self.acknowledge().and_then(|()| self.member.leave());
        }
        outcome
    }

    async fn rounds(&mut self) -> Result<(), Error> {
        let mut reconnect = Reconnect::default();
        let will_pass =
            |error: &Error| matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Full);
        while !self.stop.has_come() {
            let wait = match self.round().await.inspect(|_| reconnect.succeeded()) {
                Ok(Next::Round) => continue,
                Ok(Next::Wait(wait)) => wait,
                Ok(Next::End) => break,
                Err(error) if self.has_found_stream && will_pass(&error) => {
                    reconnect.failed(&error)
                }
                Err(error) => return Err(error),
            };
            tokio::select! {
                () = sleep_in_real_time(wait) => {}
                () = self.stop.clone().comes() => {}
            }
        }
        Ok(())
    }

    async fn round(&mut self) -> Result<Next, Error> {
        self.acknowledge()?;
        let Some(pending) = self.member.take_pending(self.feed.lease, self.is_ordered())? else {
            return Err(self.missing_stream());
        };
        self.has_found_stream = true;
        self.warn_of_trimming(pending.trimmed, pending.trimmed_unread);
        if !pending.entries.is_empty() {
            return self.store_again(pending.entries).await.map(|()| Next::Round);
        }
        if pending.others > 0 && self.is_ordered() {
            return Ok(Next::Wait(TURN_WAIT));
        }
        if self.feed.until_empty && pending.others == 0 && pending.is_all_read {
            return Ok(Next::End);
        }
        match self.feed.backlog.saturating_sub(self.feed.queue.stats().await?.due()) {
            0 => Ok(Next::Wait(BACKLOG_WAIT)),
            room => self.store_new(room).await.map(|()| Next::Round),
        }
    }

    /// Stores up to `room` new entries. While the store takes one batch, it acknowledges the last and reads the next.
    async fn store_new(&mut self, mut room: u64) -> Result<(), Error> {
        let end = Instant::now() + LONGEST_ROUND.min(self.feed.lease / 4);
        let (queue, mut in_hand) = (self.feed.queue.clone(), Batch::default());
        loop {
            let is_over = room == 0 || Instant::now() >= end || self.stop.has_come();
            let Batch { ids, rows, fault } = in_hand;
            let count = if is_over || fault.is_some() { 0 } else { room.min(self.batch as u64) };
            // The push is on its way to the store's own thread before the read blocks this one.
            let (pushed, read) = tokio::join!(biased; queue.push_all(rows), async {
                self.acknowledge()?;
                self.read(count as usize, ids.is_empty().then_some(READ_WAIT))
            });
            pushed?;
            self.stored.extend(ids);
            fault.map_or(Ok(()), Err)?;
            in_hand = match read? {
                Some(entries) if entries.is_empty() && self.feed.until_empty => return Ok(()),
                Some(entries) => self.convert(entries),
                None => return Ok(()),
            };
            room -= in_hand.ids.len() as u64;
        }
    }

    /// `None` ends the round: nothing is to be read, or what was read must wait for another member.
    fn read(&mut self, count: usize, wait: Option<Duration>) -> Result<Option<Vec<Entry>>, Error> {
        if count == 0 {
            return Ok(None);
        }
        let entries = self.member.read(count, wait)?;
        if entries.is_empty() {
            return Ok(Some(entries));
        }
        let bytes: usize = entries.iter().flat_map(|entry| &entry.fields).map(Vec::len).sum();
        self.batch =
            (BATCH_BYTES / (bytes / entries.len()).max(1)).clamp(1, BATCH.min(4 * self.batch));
        Ok((!self.is_ordered() || self.member.is_alone()?).then_some(entries))
    }

    /// Stores entries that some member has held before, and may have stored.
    async fn store_again(&mut self, entries: Vec<Entry>) -> Result<(), Error> {
        let Batch { ids, rows, fault } = self.convert(entries);
        let rows = unstored(&self.feed.queue, rows).await?;
        self.feed.queue.push_all(rows).await?;
        self.stored.extend(ids);
        fault.map_or(Ok(()), Err)
    }

    fn convert(&mut self, entries: Vec<Entry>) -> Batch {
        let mut batch = Batch::default();
        for entry in entries {
            match self.mapping.row(&entry) {
                Ok(row) => batch.rows.push(row),
                Err(error) => {
                    let (id, place) = (&entry.id, self.member.place());
                    let message = format!(
                        "the entry {id} of {place} can be no job, so the feed stops until it is deleted or acknowledged"
                    );
                    return Batch {
                        fault: Some(Error::new(
                            ErrorKind::Unsupported,
                            format!("{message}: {error}"),
                        )),
                        ..batch
                    };
                }
            }
            batch.ids.push(entry.id);
        }
        batch
    }

    fn acknowledge(&mut self) -> Result<(), Error> {
        self.member.acknowledge(&self.stored).map(|()| self.stored.clear())
    }

    fn is_ordered(&self) -> bool {
        self.feed.stream.order_field.is_some()
    }

    /// At the start it is most likely a mistyped name. Later, the stream is likely to be made again.
    fn missing_stream(&self) -> Error {
        let place = self.member.place();
        match self.has_found_stream {
            true => Error::new(ErrorKind::Unavailable, format!("{place} has been deleted")),
            false => {
                let advice =
                    "check its name, or make it with `XGROUP CREATE STREAM GROUP 0 MKSTREAM`";
                Error::new(ErrorKind::NotFound, format!("{place} does not exist; {advice}"))
            }
        }
    }

    fn warn_of_trimming(&mut self, pending: u64, unread: u64) {
        let lost = pending + unread.saturating_sub(self.trimmed_unread);
        self.trimmed_unread = self.trimmed_unread.max(unread);
        if lost > 0 {
            let place = self.member.place();
            warn(&format_args!(
                "entries of {place} were trimmed or deleted before they were known to be stored: {lost}"
            ));
        }
    }
}

/// Entries as jobs, up to the first that can be none.
#[derive(Default)]
struct Batch {
    ids: Vec<String>,
    rows: Vec<Row>,
    fault: Option<Error>,
}

/// Leaves out each row whose job is in the queue, and those before it in its order. Those have been
/// stored too, and have succeeded, and would now run again behind a later one.
async fn unstored(queue: &Queue<()>, mut rows: Vec<Row>) -> Result<Vec<Row>, Error> {
    let mut found = HashMap::new();
    for batch in rows.chunks(BATCH) {
        let ids = Vec::from_iter(batch.iter().map(|row| row.id.clone()));
        let read = queue.call(move |backend, queue, _| backend.jobs(queue, &ids, Detail::Summary));
        for (row, job) in batch.iter().zip(read.await?.jobs) {
            found.extend(job.map(|job| (row.id.clone(), JobSummary::new(row.id.clone(), job))));
        }
    }
    let mut reached = HashSet::new();
    rows.reverse();
    rows.retain(|row| match found.get(&row.id) {
        Some(job) => {
            reached.extend(job.ordered_by());
            false
        }
        None => row.ordered_by.as_deref().is_none_or(|value| !reached.contains(value)),
    });
    rows.reverse();
    Ok(rows)
}
