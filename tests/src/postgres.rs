//! A database, or a whole PostgreSQL server, that is one test's own.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tempfile::TempDir;

use crate::{Process, eventually, free_port};

const NOBODY: u32 = 65_534;

fn program(name: &str) -> Command {
    Command::new(Path::new(&std::env::var("POSTGRES_BIN").expect("POSTGRES_BIN")).join(name))
}

/// Runs SQL in one transaction, and gives a line for each row, or else the error.
pub fn psql(url: &str, sql: &str) -> Result<Vec<String>, String> {
    let output = program("psql").args(["-XAtq", url, "-c", sql]).output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).lines().map(Into::into).collect()),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}

/// An empty database on the server at `POSTGRES_URL`, dropped with this.
#[derive(Debug)]
pub struct Database {
    server: String,
    name: String,
}

impl Database {
    /// Makes one.
    pub fn create() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}_{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let server = std::env::var("POSTGRES_URL").expect("POSTGRES_URL");
        psql(&server, &format!("CREATE DATABASE {name}")).unwrap();
        Self { server, name }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its server's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.server.rsplit([':', '/']).nth(1).unwrap().parse().unwrap()
    }

    /// Its URL, for a superuser.
    pub fn url(&self) -> String {
        self.url_at(self.port())
    }

    /// The same, by way of a proxy.
    pub fn url_at(&self, port: u16) -> String {
        format!("postgres://postgres@127.0.0.1:{port}/{}", self.name)
    }

    /// As [`psql`].
    pub fn ask(&self, sql: &str) -> Vec<String> {
        psql(&self.url(), sql).unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = psql(&self.server, &format!("DROP DATABASE {} (FORCE)", self.name));
    }
}

/// A `postgres` on loopback with a folder of its own, which also holds its socket. It is killed when this is dropped.
#[derive(Debug)]
pub struct PostgresServer {
    process: Option<Process>,
    folder: TempDir,
    port: u16,
}

impl PostgresServer {
    /// Starts a server with these lines of configuration. It has a copy of each file in `TLS_FOLDER`.
    /// Only the role `postgres` needs no password, and `tenant` needs a certificate.
    pub async fn start(config: &str) -> Self {
        let mut server = Self::stopped();
        let options =
            ["-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync", "-A", "trust", "data"];
        Process::start(server.command("initdb").args(options)).succeeded().await;
        let rules = "local all all trust\nhost all,replication postgres all trust\n\
            hostssl all tenant all cert\nhost all all all scram-sha-256\n";
        fs::write(server.data().join("pg_hba.conf"), rules).unwrap();
        fs::write(server.data().join("postgresql.auto.conf"), config).unwrap();
        for name in ["ca.pem", "cert.pem", "key.pem"] {
            let (from, to) = (
                Path::new(&std::env::var("TLS_FOLDER").unwrap()).join(name),
                server.data().join(name),
            );
            fs::copy(from, &to).unwrap();
            fs::set_permissions(&to, fs::Permissions::from_mode(0o600)).unwrap();
            std::os::unix::fs::chown(to, Some(server.owner()), None).unwrap();
        }
        server.restart().await;
        server
    }

    /// Starts a replica of this server.
    pub async fn replica(&self) -> Self {
        let mut replica = Self::stopped();
        let options = [
            "-d",
            &self.url(),
            "-D",
            "data",
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
        ];
        Process::start(replica.command("pg_basebackup").args(options)).succeeded().await;
        replica.restart().await;
        replica
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Where its socket is.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A superuser's URL.
    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    /// As [`psql`].
    pub fn ask(&self, sql: &str) -> Vec<String> {
        psql(&self.url(), sql).unwrap()
    }

    /// Ends all its processes as a crash would.
    pub fn crash(&mut self) {
        if let Some(process) = self.process.take() {
            let _ = self.command("pg_ctl").args(["stop", "-m", "immediate", "-D", "data"]).output();
            drop(process);
        }
    }

    /// Crashes it if need be, and starts it again on the same port and folder.
    pub async fn restart(&mut self) {
        self.crash();
        let mut command = self.command("postgres");
        command
            .args(["-D", "data", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-k"])
            .arg(self.folder());
        self.process = Some(Process::start(&mut command));
        eventually("PostgreSQL to start", async || psql(&self.url(), "SELECT").is_ok()).await;
    }

    /// PostgreSQL will not run as root.
    fn stopped() -> Self {
        let folder = tempfile::tempdir().unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), None).unwrap();
        }
        Self { process: None, folder, port: free_port() }
    }

    fn owner(&self) -> u32 {
        self.folder().metadata().unwrap().uid()
    }

    fn data(&self) -> PathBuf {
        self.folder().join("data")
    }

    fn command(&self, name: &str) -> Command {
        let mut command = program(name);
        command.current_dir(self.folder()).uid(self.owner());
        command
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.crash();
    }
}
