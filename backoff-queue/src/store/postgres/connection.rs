//! A blocking connection to the server that takes writes, on a runtime of its own.

use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{OptionFuture, try_join_all};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_postgres::{AsyncMessage, Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Servers;
use super::failure::Failed;
use super::statement::Statement;
use crate::limits::CALL_TIMEOUT;
use crate::{Error, ErrorKind};

/// After an error it may be inside a transaction or owe a reply, so it must be dropped.
pub(super) struct Connection {
    runtime: Runtime,
    client: Client,
    /// For each query.
    pub(super) patience: Duration,
    /// The payloads of notifications. It ends with the connection.
    heard: mpsc::UnboundedReceiver<String>,
    /// What goes ahead of the next query, in the same round trip: commands, and then statements.
    commands: Option<&'static str>,
    unsent: Vec<Statement>,
}

impl Connection {
    /// Each host's settings go through `adjust`.
    pub(super) fn open(servers: &Servers, adjust: impl Fn(&mut Config)) -> Result<Self, Failed> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Failed::Other(Error::no_thread(error)))?;
        let tls = servers
            .tls
            .settings()
            .map_err(|error| Failed::new(ErrorKind::InvalidInput, error.to_string()))?;
        let (tls, hosts) =
            (MakeRustlsConnect::new(tls), servers.configs.iter().cloned().enumerate());
        let mut failure = None;
        for (index, mut config) in
            hosts.cycle().skip(servers.guide.load(Relaxed)).take(servers.configs.len())
        {
            adjust(&mut config);
            match within(&runtime, servers.patience, config.connect(tls.clone())) {
                Ok((client, mut link)) => {
                    servers.guide.store(index, Relaxed);
                    let (tell, heard) = mpsc::unbounded_channel();
                    runtime.spawn(async move {
                        while let Some(Ok(message)) =
                            poll_fn(|context| link.poll_message(context)).await
                        {
                            if let AsyncMessage::Notification(notification) = message {
                                let _ = tell.send(notification.payload().to_owned());
                            }
                        }
                    });
                    return Ok(Self {
                        runtime,
                        client,
                        patience: CALL_TIMEOUT,
                        heard,
                        commands: None,
                        unsent: Vec::new(),
                    });
                }
                Err(Failed::Other(error)) if error.kind() == ErrorKind::Unavailable => {
                    failure = Some(error)
                }
                Err(Failed::Silent) => failure = None,
                Err(refusal) => return Err(refusal),
            }
        }
        Err(Failed::Other(failure.unwrap_or_else(|| Failed::Silent.into_error())))
    }

    /// Has commands with no arguments go with the next query.
    pub(super) fn begin_with(&mut self, commands: &'static str) {
        self.commands = Some(commands);
    }

    /// Has a statement go with the next query.
    pub(super) fn send(&mut self, statement: Statement) {
        self.unsent.push(statement);
    }

    pub(super) fn query(&mut self, statement: Statement) -> Result<Vec<Row>, Failed> {
        self.query_within(self.patience, statement)
    }

    pub(super) fn query_within(
        &mut self,
        patience: Duration,
        statement: Statement,
    ) -> Result<Vec<Row>, Failed> {
        let (client, statements) = (&self.client, self.unsent.drain(..).chain([statement]));
        let commands =
            OptionFuture::from(self.commands.take().map(|commands| client.batch_execute(commands)));
        // The driver sends each as it is first polled, and does not wait for the one before.
        let answers = try_join_all(
            statements.map(async |it| client.query_typed(it.sql, &it.arguments()).await),
        );
        let all = async {
            let (commands, answers) = tokio::join!(biased; commands, answers);
            commands.transpose().and(answers)
        };
        Ok(within(&self.runtime, patience, all)?.pop().unwrap_or_default())
    }

    pub(super) fn query_one(&mut self, statement: Statement) -> Result<Row, Failed> {
        self.query(statement)?
            .pop()
            .ok_or_else(|| Failed::new(ErrorKind::Other, "the schema `backoff` is damaged"))
    }

    /// The payload of the next notification, if one comes in time.
    pub(super) fn hear(&mut self, patience: Duration) -> Result<Option<String>, Failed> {
        match self.runtime.block_on(async { timeout(patience, self.heard.recv()).await }) {
            Ok(None) => Err(Failed::Silent),
            heard => Ok(heard.ok().flatten()),
        }
    }

    /// Says goodbye, which spares the server's log a line.
    pub(super) fn close(self) {
        let Self { runtime, client, mut heard, .. } = self;
        drop(client);
        let _ = runtime.block_on(async { timeout(Duration::from_millis(100), heard.recv()).await });
    }
}

fn within<R>(
    runtime: &Runtime,
    patience: Duration,
    call: impl Future<Output = Result<R, tokio_postgres::Error>>,
) -> Result<R, Failed> {
    Ok(runtime.block_on(async { timeout(patience, call).await }).map_err(|_| Failed::Silent)??)
}
