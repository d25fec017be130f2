//! How to reach the broker.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use lapin::uri::AMQPUri;
use lapin::{Connection, ConnectionProperties, DefaultConnectionBuilder};

use crate::Error;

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
        // The parser's own complaint may quote a part of the URL.
        const MALFORMED: &str = "the URL is malformed; write amqp://USER:PASSWORD@HOST:PORT/VHOST, \
                                 with punctuation in each part percent-encoded";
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
        let builder = Arc::new(builder);
        Self::from_fn(move || {
            let builder = builder.clone();
            async move { builder.connect().await }
        })
    }
}

/// Shows nothing, since a URL may hold a password.
impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").finish_non_exhaustive()
    }
}
