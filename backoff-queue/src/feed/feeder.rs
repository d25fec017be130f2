//! The loop of a feed, on a thread of its own.
//!
//! It goes in rounds. Each begins with the group's pending entries, and only if there are none for
//! this member does it read new ones. So the group's list is all the state that matters, and after
//! any failure the feeder drops what it has in hand and begins a round.
//!
//! With an order, an entry is stored only once no other member holds an earlier one.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{Reconnect, sleep_in_real_time};
use tokio::sync::watch;

use super::Feed;
use super::mapping::Mapping;
use super::warnings::Warnings;
use crate::limits::{BATCH, BATCH_BYTES};
use crate::listing::summaries;
use crate::store::{Address, Entry, Member, Pending, Position, Row};
use crate::{Error, ErrorKind, Queue};

const LONGEST_ROUND: Duration = Duration::from_secs(2);
/// How long a read waits for an entry, and so may delay a stop.
const READ_WAIT: Duration = Duration::from_millis(250);
/// How long it waits for a backlog to shrink, and for another member to store its entries.
const BACKLOG_WAIT: Duration = Duration::from_millis(200);
const TURN_WAIT: Duration = Duration::from_millis(40);
/// How long the entries in hand get to be stored, after a stop.
pub(super) const GRACE: Duration = Duration::from_secs(2);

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
    warnings: Warnings,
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
        let servers = Address::parse_redis(&feed.stream.url);
        let servers = servers.map_err(|error| error.at("the stream's URL"))?;
        let member = Member::new(servers, &feed.stream.name, &feed.stream.group);
        Ok(Self {
            warnings: Warnings::new(member.place()),
            member,
            mapping: Mapping::new(&feed.stream),
            feed,
            stop: Stop(stop),
            stored: Vec::new(),
            batch: 4,
            has_found_stream: false,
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
            let _ = self.acknowledge().and_then(|_| self.member.leave());
        }
        self.warnings.report_trimmed();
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
        let position = self.acknowledge()?;
        let pending = self.take_pending(None)?;
        if !pending.entries.is_empty() {
            return self.store_again(pending).await.map(|()| Next::Round);
        }
        if pending.others > 0 && self.is_ordered() {
            return Ok(Next::Wait(TURN_WAIT));
        }
        if self.feed.until_empty && !position.has_unread {
            return Ok(if pending.others == 0 { Next::End } else { Next::Wait(TURN_WAIT) });
        }
        let due = self.feed.queue.stats().await?.due();
        if due >= self.feed.backlog {
            self.warnings.backlog(self.feed.queue.name(), due);
            return Ok(Next::Wait(BACKLOG_WAIT));
        }
        self.warnings.no_backlog();
        self.store_new(self.feed.backlog - due).await.map(|()| Next::Round)
    }

    /// Stores up to `room` new entries. While the store takes one batch, it acknowledges the last and reads the next.
    async fn store_new(&mut self, mut room: u64) -> Result<(), Error> {
        let end = Instant::now() + LONGEST_ROUND.min(self.feed.lease / 4);
        let (queue, mut in_hand) = (self.feed.queue.clone(), Batch::default());
        loop {
            let (Batch { ids, rows, fault }, began) = (in_hand, Instant::now());
            let is_over = room == 0 || began >= end || self.stop.has_come() || fault.is_some();
            // The push is on its way to the store's own thread before the read blocks this one.
            let (pushed, read) = tokio::join!(biased; queue.push_all(rows), async {
                if is_over { Ok(None) } else { self.read(room, ids.len()) }
            });
            pushed?;
            self.stored.extend(ids);
            fault.map_or(Ok(()), Err)?;
            // After a stall, another member may have taken the entries over, and stored later ones.
            let Some(entries) = read?.filter(|_| began.elapsed() < self.feed.lease) else {
                return Ok(());
            };
            in_hand = self.convert(entries);
            room -= in_hand.ids.len() as u64;
        }
    }

    /// Reads `most` entries at most, while it has `held` others. `None` ends the round.
    fn read(&mut self, most: u64, held: usize) -> Result<Option<Vec<Entry>>, Error> {
        let position = self.acknowledge()?;
        if !position.has_unread {
            if held == 0 && !self.feed.until_empty {
                self.member.await_entry(&position, READ_WAIT)?;
            }
            return Ok((!self.feed.until_empty).then(Vec::new));
        }
        let entries = self.member.read(most.min(self.batch as u64) as usize)?;
        let bytes: usize = entries.iter().flat_map(|entry| &entry.fields).map(Vec::len).sum();
        if let Some(each) = bytes.checked_div(entries.len()) {
            self.batch = (BATCH_BYTES / each.max(1)).clamp(1, BATCH.min(4 * self.batch));
        }
        // Any other pending entry may be an earlier one: another member's, or that of a read of ours which timed out.
        let is_next = !self.is_ordered() || self.member.count_pending()? == held + entries.len();
        Ok(is_next.then_some(entries))
    }

    fn take_pending(&mut self, after: Option<&str>) -> Result<Pending, Error> {
        let pending = self.member.take_pending(self.feed.lease, self.is_ordered(), after)?;
        self.warnings.trimmed(pending.trimmed);
        Ok(pending)
    }

    /// Stores entries that some member has held before, and may have stored. A later page may show that it has, so
    /// all are read before any is stored. Only the `first` is kept whole meanwhile.
    async fn store_again(&mut self, first: Pending) -> Result<(), Error> {
        let mut batch = self.convert(first.entries);
        let mut outlines = Vec::from_iter(batch.rows.iter().map(Outline::of));
        let mut after = batch.last_id().filter(|_| first.has_more);
        while after.is_some() {
            let page = self.take_pending(after.as_deref())?;
            let later = self.convert(page.entries);
            outlines.extend(later.rows.iter().map(Outline::of));
            after = later.last_id().filter(|_| page.has_more);
        }
        let mut was_stored = were_stored(&self.feed.queue, outlines).await?;
        loop {
            let Batch { mut ids, rows, fault } = batch;
            // An entry that it has taken over since is left for the next round.
            let judged = rows.into_iter().map_while(|row| Some((was_stored.remove(&row.id)?, row)));
            let judged = Vec::from_iter(judged);
            ids.truncate(judged.len());
            let rows =
                judged.into_iter().filter_map(|(is_stored, row)| (!is_stored).then_some(row));
            self.feed.queue.push_all(rows.collect()).await?;
            self.stored.extend(ids);
            fault.map_or(Ok(()), Err)?;
            if self.stored.is_empty() || was_stored.is_empty() || self.stop.has_come() {
                return Ok(());
            }
            self.acknowledge()?;
            let page = self.take_pending(None)?;
            batch = self.convert(page.entries);
        }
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

    fn acknowledge(&mut self) -> Result<Position, Error> {
        let position = self.member.acknowledge(&self.stored)?;
        self.stored.clear();
        let position = position.ok_or_else(|| self.missing_stream())?;
        self.has_found_stream = true;
        self.warnings.trimmed(position.missed);
        Ok(position)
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
}

/// Entries as jobs, up to the first that can be none.
#[derive(Default)]
struct Batch {
    ids: Vec<String>,
    rows: Vec<Row>,
    fault: Option<Error>,
}

impl Batch {
    /// The entry after which to read on, unless the next can be no job.
    fn last_id(&self) -> Option<String> {
        self.ids.last().filter(|_| self.fault.is_none()).cloned()
    }
}

/// Enough of a job to tell whether it has been stored.
struct Outline {
    id: String,
    ordered_by: Option<String>,
}

impl Outline {
    fn of(row: &Row) -> Self {
        Self { id: row.id.clone(), ordered_by: row.ordered_by.clone() }
    }
}

/// Whether each job has been stored, by its id. One has if it is in the queue, or a later one of its order is. In that
/// case it has succeeded, and would now run again behind the later one.
async fn were_stored(
    queue: &Queue<()>,
    outlines: Vec<Outline>,
) -> Result<HashMap<String, bool>, Error> {
    let ids = Vec::from_iter(outlines.iter().map(|outline| outline.id.clone()));
    let jobs = queue.call(move |backend, queue, _| summaries(backend, queue, ids.clone())).await?;
    let found: HashMap<_, _> = jobs.iter().map(|job| (job.id(), job)).collect();
    let mut reached = HashSet::new();
    let judge = |Outline { id, ordered_by }| {
        let job = found.get(&*id);
        reached.extend(job.and_then(|job| job.ordered_by()));
        (id, job.is_some() || ordered_by.is_some_and(|value| reached.contains(&*value)))
    };
    Ok(outlines.into_iter().rev().map(judge).collect())
}
