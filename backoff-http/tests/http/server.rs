//! A server of HTTP/1.1 and HTTP/2 that follows a script, and notes what arrives.

use std::collections::VecDeque;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Notify;
use tower::BoxError;

/// What the server does with one request. It reads the whole body first, unless it says otherwise.
#[derive(Clone, Debug)]
pub(crate) enum Act {
    Status(u16),
    Header(u16, &'static str, String),
    /// Answers once the body's first frame has come, and reads the rest afterwards.
    Early(u16),
    /// Resets the connection, with no response.
    Reset,
    /// Resets it once the client has had the start of a response.
    ResetMidway,
    /// HTTP/2's `REFUSED_STREAM`.
    Decline,
    Hang,
    /// A response whose body never ends.
    Endless(u16),
}

#[derive(Clone, Debug)]
pub(crate) struct Arrival {
    pub(crate) line: String,
    pub(crate) headers: HeaderMap,
    /// `None` until it has arrived whole, and if the client aborts it.
    pub(crate) body: Option<Bytes>,
    pub(crate) trailers: Option<HeaderMap>,
}

#[derive(Clone)]
pub(crate) struct Server(Arc<Shared>);

struct Shared {
    address: SocketAddr,
    /// Until it starts. The port is held, and refuses connections.
    socket: Mutex<Option<TcpSocket>>,
    /// The last act repeats.
    script: Mutex<VecDeque<Act>>,
    arrivals: Mutex<Vec<Arrival>>,
    /// Bodies that are being read or written.
    busy: AtomicUsize,
    midway: Notify,
}

/// Counts a body as busy for as long as it exists.
struct Busy(Server);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.0.busy.fetch_sub(1, SeqCst);
    }
}

impl Server {
    pub(crate) fn new(script: impl IntoIterator<Item = Act>) -> Self {
        let server = Self::refusing(script);
        server.start();
        server
    }

    pub(crate) fn of_statuses(statuses: &[u16]) -> Self {
        Self::new(statuses.iter().copied().map(Act::Status))
    }

    pub(crate) fn refusing(script: impl IntoIterator<Item = Act>) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(Arc::new(Shared {
            address: socket.local_addr().unwrap(),
            socket: Mutex::new(Some(socket)),
            script: Mutex::new(script.into_iter().collect()),
            arrivals: Mutex::default(),
            busy: AtomicUsize::new(0),
            midway: Notify::new(),
        }))
    }

    /// It does nothing the second time.
    pub(crate) fn start(&self) {
        let Some(socket) = self.0.socket.lock().unwrap().take() else { return };
        let (listener, server) = (socket.listen(1024).unwrap(), self.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(stream));
            }
        });
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.address
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/", self.0.address)
    }

    pub(crate) fn follow(&self, act: Act) {
        *self.0.script.lock().unwrap() = [act].into();
    }

    pub(crate) fn arrivals(&self) -> Vec<Arrival> {
        self.0.arrivals.lock().unwrap().clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.0.arrivals.lock().unwrap().len()
    }

    /// The value that each request had for this header.
    pub(crate) fn header(&self, name: &str) -> Vec<Option<String>> {
        let text = |arrival: &Arrival| Some(arrival.headers.get(name)?.to_str().unwrap().into());
        self.arrivals().iter().map(text).collect()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.0.busy.load(SeqCst) == 0
    }

    /// Lets [`Act::ResetMidway`] go on.
    pub(crate) fn client_has_the_head(&self) {
        self.0.midway.notify_one();
    }

    async fn serve(self, stream: TcpStream) {
        stream.set_zero_linger().unwrap();
        stream.set_nodelay(true).unwrap();
        let reset = Arc::new(Notify::new());
        let service = service_fn(|request| self.clone().answer(request, Arc::clone(&reset)));
        let builder = auto::Builder::new(TokioExecutor::new());
        tokio::select! {
            _ = builder.serve_connection(TokioIo::new(stream), service) => {}
            () = reset.notified() => {}
        }
    }

    async fn answer(
        self,
        request: Request<Incoming>,
        reset: Arc<Notify>,
    ) -> Result<Response<UnsyncBoxBody<Bytes, BoxError>>, BoxError> {
        let act = self.next_act();
        let ((head, mut body), response) = (request.into_parts(), Response::builder());
        let line = format!("{} {}", head.method, head.uri.path_and_query().unwrap());
        let number = {
            let mut arrivals = self.0.arrivals.lock().unwrap();
            arrivals.push(Arrival { line, headers: head.headers, body: None, trailers: None });
            arrivals.len()
        };
        if let Act::Early(_) = act {
            let start = body.frame().await.unwrap()?.into_data().unwrap();
            tokio::spawn(self.busy().read(number, start, body));
        } else {
            self.busy().read(number, Bytes::new(), body).await;
        }

        let text = Full::from(format!("reply {number}")).map_err(BoxError::from).boxed_unsync();
        let start = stream::iter([Ok(Frame::data(Bytes::from("start")))]);
        let busy = self.busy();
        let never_ending = |is_reset: bool| {
            let (server, reset) = (self.clone(), Arc::clone(&reset));
            let rest = stream::once(async move {
                let _busy = busy;
                if is_reset {
                    server.0.midway.notified().await;
                    reset.notify_one();
                }
                pending().await
            });
            StreamBody::new(start.chain(rest)).boxed_unsync()
        };
        Ok(match act {
            Act::Status(status) | Act::Early(status) => response.status(status).body(text)?,
            Act::Header(status, name, value) => {
                response.status(status).header(name, value).body(text)?
            }
            Act::Endless(status) => response.status(status).body(never_ending(false))?,
            Act::ResetMidway => response.body(never_ending(true))?,
            Act::Decline => return Err(h2::Error::from(h2::Reason::REFUSED_STREAM).into()),
            Act::Reset => {
                reset.notify_one();
                pending().await
            }
            Act::Hang => pending().await,
        })
    }

    fn next_act(&self) -> Act {
        let mut script = self.0.script.lock().unwrap();
        if script.len() > 1 { script.pop_front().unwrap() } else { script[0].clone() }
    }

    fn busy(&self) -> Busy {
        self.0.busy.fetch_add(1, SeqCst);
        Busy(self.clone())
    }
}

impl Busy {
    async fn read(self, number: usize, start: Bytes, mut rest: Incoming) {
        let Ok(whole) = (&mut rest).collect().await else { return };
        let arrival = &mut self.0.0.arrivals.lock().unwrap()[number - 1];
        arrival.trailers = whole.trailers().cloned();
        arrival.body = Some([start, whole.to_bytes()].concat().into());
    }
}
