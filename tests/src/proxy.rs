//! A loopback TCP proxy that fails on request.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::in_time;

/// Stands between clients and a server on loopback, until dropped.
#[derive(Debug)]
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

/// How a reply is lost.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    /// The connection closes in its place.
    Closed,
    /// The connection closes half-way through it.
    Truncated,
    /// The connection stays open, and says nothing more.
    Silent,
}

#[derive(Debug, Default)]
struct Shared {
    down: watch::Sender<bool>,
    silent: watch::Sender<bool>,
    time_per_byte: Mutex<Duration>,
    refused: watch::Sender<usize>,
    trap: watch::Sender<Option<(Vec<u8>, Loss)>>,
    sent: Mutex<Vec<u8>>,
    swap: Mutex<Option<([u8; 4], [u8; 4])>>,
}

impl Proxy {
    /// Forwards to the server at this port of 127.0.0.1.
    pub async fn to(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), Arc::<Shared>::default());
        let state = shared.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                if *state.down.borrow() {
                    state.refused.send_modify(|count| *count += 1);
                } else {
                    connections.spawn(relay(client, server, state.clone()));
                }
            }
        });
        Self { port, shared, task }
    }

    /// The port for clients.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Closes every connection, new ones too, until [`mend`](Self::mend).
    pub fn cut(&self) {
        self.shared.down.send_replace(true);
    }

    /// Keeps every connection open and passes nothing on, until [`mend`](Self::mend).
    pub fn silence(&self) {
        self.shared.silent.send_replace(true);
    }

    /// Forwards again, beginning with whatever a silence held up.
    pub fn mend(&self) {
        self.shared.down.send_replace(false);
        self.shared.silent.send_replace(false);
    }

    /// Slows each connection to this many bytes a second.
    pub fn throttle(&self, rate: u32) {
        *self.shared.time_per_byte.lock().unwrap() = Duration::from_secs(1) / rate;
    }

    /// How many connections it has turned away.
    pub fn refused(&self) -> usize {
        *self.shared.refused.borrow()
    }

    /// Loses the next reply that holds `marker`, and then acts as if [`cut`](Self::cut) for new
    /// connections, so that the test can act before the client tries again.
    pub fn lose_reply(&self, marker: &str, loss: Loss) {
        self.shared.trap.send_replace(Some((marker.into(), loss)));
    }

    /// Waits until that reply has been lost.
    pub async fn lost(&self) {
        let mut trap = self.shared.trap.subscribe();
        in_time("a reply to lose", trap.wait_for(Option::is_none)).await.unwrap();
    }

    /// Changes these bytes in what clients send, to say what a client's library cannot.
    pub fn swap(&self, from: [u8; 4], to: [u8; 4]) {
        *self.shared.swap.lock().unwrap() = Some((from, to));
    }

    /// All that clients have sent.
    pub fn sent(&self) -> Vec<u8> {
        self.shared.sent.lock().unwrap().clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(mut client: TcpStream, server: u16, shared: Arc<Shared>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server)).await?;
    // Otherwise the second part of a reply waits 40 ms for the first to be acknowledged.
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut down = shared.down.subscribe();
    loop {
        tokio::select! {
            biased;
            () = async { drop(down.wait_for(|down| *down).await) } => return Ok(()),
            read = client.read(&mut request) => {
                let request @ [_, ..] = &mut request[..read?] else { return Ok(()) };
                if let Some((from, to)) = *shared.swap.lock().unwrap()
                    && let Some(at) = request.windows(4).position(|bytes| bytes == from)
                {
                    request[at..][..4].copy_from_slice(&to);
                }
                shared.sent.lock().unwrap().extend(&*request);
                shared.carry(request).await;
                server.write_all(request).await?;
            }
            read = server.read(&mut reply) => {
                let reply @ [_, ..] = &reply[..read?] else { return Ok(()) };
                shared.carry(reply).await;
                match shared.spring(reply) {
                    None => client.write_all(reply).await?,
                    Some(Loss::Closed) => return Ok(()),
                    Some(Loss::Truncated) => return client.write_all(&reply[..reply.len() / 2]).await,
                    Some(Loss::Silent) => return client.read_to_end(&mut request).await.map(drop),
                }
            }
        }
    }
}

impl Shared {
    /// Waits for as long as the link takes to carry these bytes.
    async fn carry(&self, bytes: &[u8]) {
        let time = *self.time_per_byte.lock().unwrap() * bytes.len() as u32;
        if !time.is_zero() {
            tokio::time::sleep(time).await;
        }
        let _ = self.silent.subscribe().wait_for(|silent| !silent).await;
    }

    fn spring(&self, reply: &[u8]) -> Option<Loss> {
        let mut sprung = None;
        self.trap.send_if_modified(|trap| {
            sprung = trap.take_if(|(marker, _)| reply.windows(marker.len()).any(|it| it == marker));
            if sprung.is_some() {
                self.down.send_replace(true);
            }
            sprung.is_some()
        });
        sprung.map(|(_, loss)| loss)
    }
}
