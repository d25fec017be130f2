//! The thread that carries the calls of a [`Store`](crate::Store)'s queues to the store.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{Reconnect, sleep_in_real_time};
use tokio::sync::{oneshot, watch};

use crate::limits::{BATCH, BATCH_BYTES};
use crate::store::{Arrival, Backend, CallNumber, Row, upgrading};
use crate::{Error, ErrorKind, Pushed, threads};

/// How long a call keeps trying, by default, while the store is unavailable: enough for a usual failover.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);
/// How long closing waits for a thread that is held up by such a store.
const CLOSING: Duration = Duration::from_secs(1);

pub(crate) struct Courier {
    requests: mpsc::Sender<Request>,
    /// Why the thread's last try failed, if it found the store unavailable.
    outage: watch::Receiver<Option<Error>>,
    closed: oneshot::Receiver<()>,
}

type Reply<R> = oneshot::Sender<Result<R, Error>>;

enum Request {
    Push { queue: Arc<str>, rows: Vec<Row>, deadline: Deadline, reply: Reply<Vec<Pushed>> },
    Call(Box<dyn FnOnce(&mut Link) + Send>),
}

/// When a call stops waiting for an unavailable store. It may be too far off for an `Instant`.
#[derive(Clone, Copy)]
struct Deadline {
    asked: Instant,
    patience: Duration,
}

impl Deadline {
    fn after(patience: Duration) -> Self {
        Self { asked: Instant::now(), patience }
    }

    fn left(self) -> Duration {
        self.patience.saturating_sub(self.asked.elapsed())
    }

    /// Ends once the time is up and the store is unavailable. The thread may be deep in a try then,
    /// at this call or at one before it, so each caller keeps its own time.
    async fn missed(self, outage: &watch::Receiver<Option<Error>>) -> Error {
        let mut outage = outage.clone();
        loop {
            let error = outage.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
            match (error, self.left()) {
                (None, _) => pending().await,
                (Some(error), Duration::ZERO) => return error,
                (Some(_), left) => sleep_in_real_time(left).await,
            }
        }
    }
}

impl Courier {
    pub(crate) fn start(backend: Box<dyn Backend>) -> Result<Self, Error> {
        let (requests, received) = mpsc::channel();
        let ((reporter, outage), (closing, closed)) = (watch::channel(None), oneshot::channel());
        threads::for_io("backoff-queue", move || {
            Link { backend, calls: 0, outage: reporter }.serve(&received);
            drop::<oneshot::Sender<()>>(closing);
        })?;
        Ok(Self { requests, outage, closed })
    }

    /// Stores at most a batch of rows.
    pub(crate) async fn push(
        &self,
        patience: Duration,
        queue: Arc<str>,
        rows: Vec<Row>,
    ) -> Result<Vec<Pushed>, Error> {
        let deadline = Deadline::after(patience);
        self.request(deadline, |reply| Request::Push { queue, rows, deadline, reply }).await
    }

    pub(crate) async fn call<R: Send + 'static>(
        &self,
        patience: Duration,
        call: impl FnMut(&mut dyn Backend, CallNumber) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        let deadline = Deadline::after(patience);
        self.request(deadline, |reply| {
            Request::Call(Box::new(move |link| {
                if !reply.is_closed() {
                    let outcome = link.persist(deadline, || !reply.is_closed(), call);
                    let _ = reply.send(outcome);
                }
            }))
        })
        .await
    }

    pub(crate) async fn close(self) {
        drop(self.requests);
        tokio::select! {
            _ = self.closed => {}
            _ = Deadline::after(CLOSING).missed(&self.outage) => {}
        }
    }

    async fn request<R>(
        &self,
        deadline: Deadline,
        request: impl FnOnce(Reply<R>) -> Request,
    ) -> Result<R, Error> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(request(reply)).map_err(Error::no_thread)?;
        tokio::select! {
            biased;
            answer = answer => answer.map_err(Error::no_thread)?,
            error = deadline.missed(&self.outage) => Err(error),
        }
    }
}

struct Link {
    backend: Box<dyn Backend>,
    calls: u64,
    outage: watch::Sender<Option<Error>>,
}

/// Pushes to one queue that are stored together, and share one round trip or one sync to disk.
#[derive(Default)]
struct Group {
    rows: Vec<Row>,
    /// Each caller, how many of the rows are its, and its deadline.
    callers: Vec<(Reply<Vec<Pushed>>, usize, Deadline)>,
}

/// The pushes that have come since the last were stored. Together they make at most a batch.
#[derive(Default)]
struct Gathered {
    /// By queue.
    groups: BTreeMap<Arc<str>, Group>,
    rows: usize,
    bytes: usize,
}

impl Link {
    fn serve(mut self, requests: &mpsc::Receiver<Request>) {
        let mut gathered = Gathered::default();
        while let Ok(first) = requests.recv() {
            for request in [first].into_iter().chain(requests.try_iter()) {
                match request {
                    Request::Push { reply, .. } if reply.is_closed() => {}
                    Request::Push { queue, rows, deadline, reply } => {
                        if gathered.rows + rows.len() > BATCH || gathered.bytes >= BATCH_BYTES {
                            self.push_all(&mut gathered);
                        }
                        gathered.rows += rows.len();
                        gathered.bytes += rows.iter().map(|row| row.payload.len()).sum::<usize>();
                        let group = gathered.groups.entry(queue).or_default();
                        group.callers.push((reply, rows.len(), deadline));
                        group.rows.extend(rows);
                    }
                    Request::Call(call) => {
                        self.push_all(&mut gathered);
                        call(&mut self);
                    }
                }
            }
            self.push_all(&mut gathered);
        }
    }

    fn push_all(&mut self, gathered: &mut Gathered) {
        for (queue, mut group) in std::mem::take(gathered).groups {
            while !group.callers.is_empty() {
                group = self.push(&queue, group);
            }
        }
    }

    /// Returns the pushes that came after one with a clash, and so are still to be stored.
    fn push(&mut self, queue: &str, Group { rows, callers }: Group) -> Group {
        let is_awaited = || callers.iter().any(|(reply, ..)| !reply.is_closed());
        let latest =
            callers.iter().map(|&(.., deadline)| deadline).max_by_key(|deadline| deadline.left());
        let Some(deadline) = latest.filter(|_| is_awaited()) else { return Group::default() };
        let push = |backend: &mut dyn Backend, call| {
            upgrading(backend, Some(queue), |it| it.push(queue, call, &rows))
        };
        let mut arrivals = match self.persist(deadline, is_awaited, push) {
            Ok(arrivals) => arrivals.into_iter(),
            Err(error) => {
                callers.into_iter().for_each(|(reply, ..)| drop(reply.send(Err(error.clone()))));
                return Group::default();
            }
        };
        let (mut rows, mut callers) = (rows.into_iter(), callers.into_iter());
        for (reply, count, _) in callers.by_ref() {
            let own = Vec::from_iter(rows.by_ref().take(count)).into_iter().zip(arrivals.by_ref());
            let mut pushed =
                Vec::from_iter(own.map(|(row, arrival)| Pushed { id: row.id, arrival }));
            if let Some(clash) = pushed.pop_if(|last| last.arrival == Arrival::Clash) {
                let _ = reply.send(Err(Error::id_taken(&clash.id).after_accepting(pushed)));
                break;
            }
            let _ = reply.send(Ok(pushed));
        }
        Group { rows: rows.collect(), callers: callers.collect() }
    }

    /// Makes one call, sending it again under the same number while the store is unavailable.
    fn persist<R>(
        &mut self,
        deadline: Deadline,
        is_awaited: impl Fn() -> bool,
        mut call: impl FnMut(&mut dyn Backend, CallNumber) -> Result<R, Error>,
    ) -> Result<R, Error> {
        self.calls += 1;
        let (mut reconnect, mut is_again) = (Reconnect::default(), false);
        let is_wanted = || !deadline.left().is_zero() && is_awaited();
        loop {
            let error = match call(
                &mut *self.backend,
                CallNumber { number: self.calls, patience: deadline.left() },
            ) {
                Err(error) if error.kind() == ErrorKind::Unavailable => error,
                outcome => {
                    self.outage.send_if_modified(|outage| outage.take().is_some());
                    // A try that was not answered may have run, whatever has become of this one.
                    return outcome
                        .map_err(|error| if is_again { error.in_doubt() } else { error });
                }
            };
            self.outage.send_replace(Some(error.clone()));
            is_again = true;
            if is_wanted() {
                thread::sleep(reconnect.failed(&error).min(deadline.left()));
            }
            if !is_wanted() {
                return Err(error);
            }
        }
    }
}
