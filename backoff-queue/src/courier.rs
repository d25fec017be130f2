//! The thread that carries a [`Queue`](crate::Queue)'s calls to its store.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::Reconnect;
use tokio::sync::oneshot;

use crate::limits::{BATCH, BATCH_BYTES};
use crate::store::{CallNumber, Row, Store};
use crate::{Error, ErrorKind, Pushed};

/// How long a call keeps trying while the store is unavailable: enough for a usual failover.
const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) struct Courier {
    requests: mpsc::Sender<(Instant, Request)>,
    closed: oneshot::Receiver<()>,
}

type Reply<R> = oneshot::Sender<Result<R, Error>>;
type Call = Box<dyn FnOnce(&mut Link, Instant) + Send>;

enum Request {
    Push(Vec<Row>, Reply<Vec<Pushed>>),
    Call(Call),
}

impl Courier {
    pub(crate) async fn start(mut store: Box<dyn Store>) -> Result<Self, Error> {
        let (requests, received) = mpsc::channel();
        let ((opened, is_open), (closing, closed)) = (oneshot::channel(), oneshot::channel());
        let serve = move || {
            let _ = opened.send(store.check());
            Link { store, calls: 0 }.serve(&received);
            drop::<oneshot::Sender<()>>(closing);
        };
        thread::Builder::new()
            .name("backoff-queue".into())
            .spawn(serve)
            .map_err(Error::no_thread)?;
        is_open.await.map_err(Error::no_thread)??;
        Ok(Self { requests, closed })
    }

    /// Stores at most a batch of rows.
    pub(crate) async fn push(&self, rows: Vec<Row>) -> Result<Vec<Pushed>, Error> {
        self.request(|reply| Request::Push(rows, reply)).await
    }

    pub(crate) async fn call<R: Send + 'static>(
        &self,
        call: impl FnMut(&mut dyn Store, CallNumber) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        self.request(|reply| {
            Request::Call(Box::new(|link, asked| {
                if !reply.is_closed() {
                    let _ = reply.send(link.persist(asked, call));
                }
            }))
        })
        .await
    }

    pub(crate) async fn close(self) {
        drop(self.requests);
        let _ = self.closed.await;
    }

    async fn request<R>(&self, request: impl FnOnce(Reply<R>) -> Request) -> Result<R, Error> {
        let (reply, answer) = oneshot::channel();
        self.requests.send((Instant::now(), request(reply))).map_err(Error::no_thread)?;
        answer.await.map_err(Error::no_thread)?
    }
}

struct Link {
    store: Box<dyn Store>,
    calls: u64,
}

/// Pushes that are stored together, so that they share one round trip or one sync to disk.
#[derive(Default)]
struct Group {
    rows: Vec<Row>,
    bytes: usize,
    /// Each caller, and how many of the rows are its.
    replies: Vec<(usize, Reply<Vec<Pushed>>)>,
    last_asked: Option<Instant>,
}

impl Link {
    fn serve(mut self, requests: &mpsc::Receiver<(Instant, Request)>) {
        let mut group = Group::default();
        while let Ok(first) = requests.recv() {
            for (asked, request) in [first].into_iter().chain(requests.try_iter()) {
                match request {
                    Request::Push(_, reply) if reply.is_closed() => {}
                    Request::Push(rows, reply) => {
                        if group.rows.len() + rows.len() > BATCH || group.bytes >= BATCH_BYTES {
                            self.push(&mut group);
                        }
                        group.bytes += rows.iter().map(|row| row.payload.len()).sum::<usize>();
                        group.replies.push((rows.len(), reply));
                        group.rows.extend(rows);
                        group.last_asked = Some(asked);
                    }
                    Request::Call(call) => {
                        self.push(&mut group);
                        call(&mut self, asked);
                    }
                }
            }
            self.push(&mut group);
        }
    }

    fn push(&mut self, group: &mut Group) {
        let Group { rows, replies, last_asked: Some(asked), .. } = std::mem::take(group) else {
            return;
        };
        match self.persist(asked, |store, call| store.push(call, &rows)) {
            Ok(added) => {
                let outcome = |(row, added): (Row, bool)| Pushed { id: row.id, duplicate: !added };
                let mut outcomes = rows.into_iter().zip(added).map(outcome);
                for (count, reply) in replies {
                    let _ = reply.send(Ok(outcomes.by_ref().take(count).collect()));
                }
            }
            Err(error) => replies.into_iter().for_each(|(_, it)| drop(it.send(Err(error.clone())))),
        }
    }

    /// Makes one call, sending it again under the same number while the store is unavailable.
    fn persist<R>(
        &mut self,
        asked: Instant,
        mut call: impl FnMut(&mut dyn Store, CallNumber) -> Result<R, Error>,
    ) -> Result<R, Error> {
        self.calls += 1;
        let mut reconnect = Reconnect::default();
        loop {
            match call(&mut *self.store, CallNumber(self.calls)) {
                Err(error)
                    if error.kind() == ErrorKind::Unavailable && asked.elapsed() < PATIENCE =>
                {
                    thread::sleep(reconnect.failed(&error));
                }
                outcome => return outcome,
            }
        }
    }
}
