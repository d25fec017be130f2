//! How to reach the broker, and name a queue in it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

use lapin::types::ShortString;
use lapin::uri::AMQPUri;
use lapin::{Connection, ConnectionProperties, DefaultConnectionBuilder};

use crate::Error;

/// The parser's own complaint may quote a part of the URL.
const MALFORMED: &str = "the URL is malformed; write amqp://USER:PASSWORD@HOST:PORT/VHOST, \
                         with punctuation in each part percent-encoded";

type Connecting = Pin<Box<dyn Future<Output = Result<Connection, Error>> + Send>>;

/// The way to open a connection, which a consumer uses again whenever it loses one.
///
/// It is made from a URL, from lapin's builder (for TLS, SASL and connection properties), or
/// [from a function](Self::from_fn).
///
/// ```
/// use backoff_rabbitmq::Broker;
/// use backoff_rabbitmq::lapin::{ConnectionProperties, DefaultConnectionBuilder};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let builder = DefaultConnectionBuilder::new()?
///     .with_uri("amqp://app:secret@localhost".parse()?)
///     .with_properties(ConnectionProperties::default().with_connection_name("shipping".into()));
/// assert_eq!(format!("{:?}", Broker::from(builder)), "Broker { .. }");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Broker(Arc<dyn Fn() -> Connecting + Send + Sync>);

impl Broker {
    /// Calls `connect` for each connection, so it may choose a node or fetch fresh credentials.
    /// The consumer closes the connections that it is given.
    pub fn from_fn<F, C>(connect: F) -> Self
    where
        F: Fn() -> C + Send + Sync + 'static,
        C: Future<Output = lapin::Result<Connection>> + Send + 'static,
    {
        Self(Arc::new(move || {
            let connecting = connect();
            Box::pin(async { connecting.await.map_err(Error::of_client) })
        }))
    }

    pub(crate) async fn connect(&self) -> Result<Connection, Error> {
        (self.0)().await.map_err(|error| error.during("cannot connect to RabbitMQ"))
    }
}

impl From<&str> for Broker {
    fn from(url: &str) -> Self {
        match url.parse::<AMQPUri>() {
            Ok(uri) => Self::from_fn(move || {
                Connection::connect_uri(uri.clone(), ConnectionProperties::default())
            }),
            Err(_) => Self(Arc::new(|| Box::pin(async { Err(Error::invalid(MALFORMED)) }))),
        }
    }
}

impl From<&String> for Broker {
    fn from(url: &String) -> Self {
        url.as_str().into()
    }
}

impl From<String> for Broker {
    fn from(url: String) -> Self {
        url.as_str().into()
    }
}

impl From<DefaultConnectionBuilder> for Broker {
    fn from(builder: DefaultConnectionBuilder) -> Self {
        let shared = Arc::new((builder, AtomicBool::new(false)));
        Self(Arc::new(move || {
            let shared = shared.clone();
            Box::pin(async move { connect_by(&shared.0, &shared.1).await })
        }))
    }
}

/// The builder hides its URL, and reports a bad or missing one as it might an outage: as an I/O
/// error of no kind. But it does so before it has ever waited for the network.
async fn connect_by(
    builder: &DefaultConnectionBuilder,
    has_waited: &AtomicBool,
) -> Result<Connection, Error> {
    let mut connecting = pin!(builder.connect());
    let connected = poll_fn(|cx| {
        let polled = connecting.as_mut().poll(cx);
        has_waited.fetch_or(polled.is_pending(), Relaxed);
        polled
    });
    connected.await.map_err(|error| match error.kind() {
        lapin::ErrorKind::IOError(cause)
            if cause.kind() == io::ErrorKind::Other && !has_waited.load(Relaxed) =>
        {
            Error::invalid(MALFORMED)
        }
        _ => Error::of_client(error),
    })
}

pub(crate) fn queue_name(name: &str) -> Result<ShortString, Error> {
    // The broker drops line breaks from a name that is declared, but not from a routing key.
    let is_plain = !name.is_empty() && !name.contains(['\n', '\r', '\0']);
    ShortString::try_new(name).ok().filter(|_| is_plain).ok_or_else(|| {
        Error::invalid(format_args!(
            "{name:?} is not a queue's name; use 1 to 255 bytes on one line"
        ))
    })
}

/// Shows nothing, since a URL may hold a password.
impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").finish_non_exhaustive()
    }
}
