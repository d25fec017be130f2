//! A blocking connection to the server that takes writes, on a runtime of its own.

use std::collections::HashMap;
use std::future::poll_fn;
use std::iter::repeat;
use std::net::ToSocketAddrs;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{OptionFuture, try_join_all};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_postgres::config::Host;
use tokio_postgres::{AsyncMessage, Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Servers;
use super::failure::Failed;
use super::statement::Statement;
use crate::limits::CALL_TIMEOUT;
use crate::{Error, ErrorKind};

/// Gives a row if the server's process was started by our own first message, whose `application_name` was `$1`. A pooler
/// starts its own, and passes its clients' settings on by `SET` or not at all. The server alters a name that is long or not ASCII.
const IS_DIRECT: &str = "
    SELECT FROM pg_catalog.pg_settings WHERE source = 'client' AND (
        name = 'client_encoding' OR name = 'application_name' AND (setting = $1 OR $1 COLLATE \"C\" !~ '^[ -~]{0,63}$'))
    HAVING count(*) = 2";

/// After an error it may be inside a transaction or owe a reply, so it must be dropped.
pub(super) struct Connection {
    runtime: Runtime,
    client: Client,
    /// Whether no pooler is in the way, so that what it leaves on the server is still there for its next transaction.
    pub(super) is_direct: bool,
    prepared: HashMap<&'static str, tokio_postgres::Statement>,
    /// For each query.
    pub(super) patience: Duration,
    /// The payloads of notifications. It ends with the connection.
    heard: mpsc::UnboundedReceiver<String>,
    /// What goes ahead of the next query, in the same round trip: commands, and then statements.
    commands: Option<&'static str>,
    unsent: Vec<Statement>,
}

impl Connection {
    pub(super) fn open(servers: &Servers) -> Result<Self, Failed> {
        let mut connection = Self::to_first_host(servers)?;
        if !servers.is_pooled.load(Relaxed) {
            let name = servers.configs[0].get_application_name().map(String::from);
            connection.is_direct =
                !connection.query(Statement::unprepared(IS_DIRECT).with(name))?.is_empty();
        }
        Ok(connection)
    }

    fn to_first_host(servers: &Servers) -> Result<Self, Failed> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Failed::Other(Error::no_thread(error)))?;
        let tls = servers
            .tls
            .settings()
            .map_err(|error| Failed::new(ErrorKind::InvalidInput, error.to_string()))?;
        let (tls, hosts) = (MakeRustlsConnect::new(tls), servers.configs.iter().enumerate());
        let mut failure = None;
        let hosts = hosts.cycle().skip(servers.guide.load(Relaxed)).take(servers.configs.len());
        for (index, config) in hosts.flat_map(|(index, host)| repeat(index).zip(addresses(host))) {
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
                        is_direct: false,
                        prepared: HashMap::new(),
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
        self.send(statement);
        Ok(self.exchange(patience)?.pop().unwrap_or_default())
    }

    /// Sends all that is unsent in one round trip, and gives the answer to each statement.
    pub(super) fn exchange(&mut self, patience: Duration) -> Result<Vec<Vec<Row>>, Failed> {
        if self.is_direct {
            self.prepare_unsent()?;
        }
        let (client, prepared) = (&self.client, &self.prepared);
        let commands =
            OptionFuture::from(self.commands.take().map(|commands| client.batch_execute(commands)));
        // The driver sends each as it is first polled, and does not wait for the one before.
        let answers =
            try_join_all(self.unsent.drain(..).map(async |it| match prepared.get(it.sql) {
                Some(named) => client.query(named, &Vec::from_iter(it.values())).await,
                None => {
                    client.query_typed(it.sql, &Vec::from_iter(it.values().zip(it.types()))).await
                }
            }));
        let all = async {
            let (commands, answers) = tokio::join!(biased; commands, answers);
            commands.transpose().and(answers)
        };
        within(&self.runtime, patience, all)
    }

    /// Prepares those that are new to it, in one round trip. To plan a turn's statements takes longer than to run them.
    fn prepare_unsent(&mut self) -> Result<(), Failed> {
        let Self { runtime, client, prepared, unsent, .. } = self;
        let is_new = |it: &&Statement| it.is_worth_preparing && !prepared.contains_key(it.sql);
        let new = Vec::from_iter(unsent.iter().filter(is_new));
        if !new.is_empty() {
            let named =
                try_join_all(new.iter().map(async |it| {
                    client.prepare_typed(it.sql, &Vec::from_iter(it.types())).await
                }));
            let named = within(runtime, self.patience, named)?;
            prepared.extend(new.iter().map(|it| it.sql).zip(named));
        }
        Ok(())
    }

    pub(super) fn query_one(&mut self, statement: Statement) -> Result<Row, Failed> {
        self.query(statement)?.pop().ok_or_else(Failed::damaged)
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

/// A host's settings for each of its addresses. The driver would try them all in one call, and a silent one would use up the others' time.
/// A name that has none is left for the driver to report.
fn addresses(host: &Config) -> Vec<Config> {
    let found = match host.get_hosts() {
        [Host::Tcp(name)] => (&**name, 0).to_socket_addrs().ok(),
        _ => None,
    };
    match found {
        Some(found) => found.map(|at| host.clone().hostaddr(at.ip()).clone()).collect(),
        None => vec![host.clone()],
    }
}

fn within<R>(
    runtime: &Runtime,
    patience: Duration,
    call: impl Future<Output = Result<R, tokio_postgres::Error>>,
) -> Result<R, Failed> {
    Ok(runtime.block_on(async { timeout(patience, call).await }).map_err(|_| Failed::Silent)??)
}
