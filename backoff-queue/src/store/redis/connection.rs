//! A blocking connection to one Redis server.
//!
//! The redis crate's own would do, but for TLS. It can take a provider only from the whole process, and
//! whichever library installs one first makes the application's own choice fail.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use redis::{ConnectionLike, Parser, RedisResult, Value};
use rustls::{ClientConnection, Stream};

use crate::store::tls;

/// After an error of I/O it may owe a reply, so it must be dropped.
pub(super) struct Connection {
    socket: TcpStream,
    tls: Option<Box<ClientConnection>>,
    parser: Parser,
}

impl Connection {
    /// Neither connecting nor any later read or write waits for longer than `patience`.
    pub(super) fn open(host: &str, port: u16, patience: Duration) -> RedisResult<Self> {
        let mut socket = Err(io::Error::other("the host has no address"));
        for address in (host, port).to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, patience));
        }
        let connection = Self { socket: socket?, tls: None, parser: Parser::new() };
        connection.socket.set_nodelay(true)?;
        connection.limit_waits(patience)?;
        Ok(connection)
    }

    /// Begins TLS, and checks that the server is `host`.
    pub(super) fn secure(&mut self, host: &str) -> RedisResult<()> {
        let name = host.to_owned().try_into().map_err(io::Error::other)?;
        let settings =
            tls::builder()?.with_root_certificates(tls::authorities()?).with_no_client_auth();
        let mut tls = ClientConnection::new(settings.into(), name).map_err(io::Error::other)?;
        tls.complete_io(&mut self.socket)?;
        self.tls = Some(tls.into());
        Ok(())
    }

    pub(super) fn limit_waits(&self, patience: Duration) -> RedisResult<()> {
        self.limit_reads(patience)?;
        Ok(self.socket.set_write_timeout(Some(patience))?)
    }

    pub(super) fn limit_reads(&self, patience: Duration) -> RedisResult<()> {
        Ok(self.socket.set_read_timeout(Some(patience))?)
    }

    /// The next reply, or message of a subscription.
    pub(super) fn receive(&mut self) -> RedisResult<Value> {
        let stream: &mut dyn Read = match &mut self.tls {
            Some(tls) => &mut Stream::new(&mut **tls, &mut self.socket),
            None => &mut self.socket,
        };
        self.parser.parse_value(stream)
    }

    fn send(&mut self, commands: &[u8]) -> io::Result<()> {
        let stream: &mut dyn Write = match &mut self.tls {
            Some(tls) => &mut Stream::new(&mut **tls, &mut self.socket),
            None => &mut self.socket,
        };
        stream.write_all(commands)?;
        stream.flush()
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command(&mut self, command: &[u8]) -> RedisResult<Value> {
        self.send(command)?;
        self.receive()
    }

    fn req_packed_commands(
        &mut self,
        commands: &[u8],
        skipped: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        self.send(commands)?;
        let replies: RedisResult<Vec<_>> = (0..skipped + count).map(|_| self.receive()).collect();
        Ok(replies?.split_off(skipped))
    }

    /// Only the redis crate's own clients ask this, or the next two.
    fn get_db(&self) -> i64 {
        0
    }

    fn check_connection(&mut self) -> bool {
        redis::cmd("PING").exec(self).is_ok()
    }

    fn is_open(&self) -> bool {
        self.socket.peer_addr().is_ok()
    }
}
