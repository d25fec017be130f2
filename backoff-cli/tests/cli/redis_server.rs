//! A Redis that one test may kill.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use crate::server::Process;
use crate::shell::{Shell, eventually};

pub(crate) struct Redis {
    process: Option<Process>,
    folder: PathBuf,
    arguments: &'static [&'static str],
    pub(crate) port: u16,
}

impl Redis {
    pub(crate) const PASSWORD: &str = "hunter2";

    pub(crate) fn start(shell: &Shell, config: &str) -> Self {
        let secret = Self::PASSWORD;
        let usual = "appendonly yes\nrepl-diskless-sync-delay 0";
        Self::launch(
            shell,
            &format!("{usual}\nrequirepass {secret}\nmasterauth {secret}\n{config}"),
            &[],
        )
    }

    /// It knows `master` as `main`.
    pub(crate) fn sentinel(shell: &Shell, master: &Self) -> Self {
        let settings = [
            &format!("monitor main 127.0.0.1 {} 1", master.port),
            &format!("auth-pass main {}", Self::PASSWORD),
            "down-after-milliseconds main 2000",
            "failover-timeout main 5000",
        ];
        let config = settings.map(|setting| format!("sentinel {setting}\n")).concat();
        Self::launch(shell, &config, &["--sentinel"])
    }

    /// What `redis-cli` prints.
    pub(crate) fn ask(&self, command: &str) -> String {
        let mut client = Command::new("redis-cli");
        client.args(["-p", &self.port.to_string()]).args(command.split(' '));
        String::from_utf8(client.env("REDISCLI_AUTH", Self::PASSWORD).output().unwrap().stdout)
            .unwrap()
    }

    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    pub(crate) fn restart(&mut self) {
        let mut server = Command::new("redis-server");
        server.arg(self.folder.join("redis.conf")).args(self.arguments).current_dir(&self.folder);
        self.process = Some(Process(server.stdout(Stdio::null()).spawn().unwrap()));
        eventually(|| self.ask("PING").contains("PONG"));
    }

    fn launch(shell: &Shell, config: &str, arguments: &'static [&'static str]) -> Self {
        // These are below the ports that the system hands out, so one stays free while its server is down.
        static NEXT: AtomicU16 = AtomicU16::new(24_000);
        let mut ports = (0..1000).map(|_| NEXT.fetch_add(1, Ordering::Relaxed));
        let port = ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap();
        let folder = shell.path(&format!("redis-{port}"));
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(
            folder.join("redis.conf"),
            format!("bind 127.0.0.1\nport {port}\n{config}\n"),
        )
        .unwrap();
        let mut redis = Self { process: None, folder, arguments, port };
        redis.restart();
        redis
    }
}
