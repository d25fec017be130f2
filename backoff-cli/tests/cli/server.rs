//! A running `backoff queue serve`, and plain requests to it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::shell::Shell;

/// A process that is killed when this is dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) struct Server {
    pub(crate) process: Process,
    pub(crate) host: String,
    /// The one that it printed, or else nothing.
    pub(crate) token: String,
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    /// The headers and the body.
    pub(crate) text: String,
}

impl Server {
    pub(crate) fn command(shell: &Shell, options: &[&str]) -> Command {
        shell.backoff(
            &[&["queue", "serve", &shell.url, "--listen", "127.0.0.1:0"], options].concat(),
        )
    }

    /// Its standard error goes to the file `serve.log`.
    pub(crate) fn start(shell: &Shell, options: &[&str]) -> Self {
        Self::spawn(
            Self::command(shell, options).stderr(File::create(shell.path("serve.log")).unwrap()),
        )
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        let (mut process, mut line) = (Process(command.spawn().unwrap()), String::new());
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let (_, address) = line.split_once(" at http://").expect("it did not start");
        let (host, query) = address.split(' ').next().unwrap().split_once('/').unwrap();
        Self { process, host: host.into(), token: query.trim_start_matches("?token=").into() }
    }

    pub(crate) fn get(&self, path: &str) -> Answer {
        self.signed("GET", path, &[&format!("Host: {}", self.host)])
    }

    /// As one of its own forms would.
    pub(crate) fn post(&self, path: &str) -> Answer {
        let (host, origin) =
            (format!("Host: {}", self.host), format!("Origin: http://{}", self.host));
        self.signed(
            "POST",
            path,
            &[&host, &origin, "Content-Type: application/x-www-form-urlencoded"],
        )
    }

    /// Proposes a change, and returns the path of its page once that has this text.
    pub(crate) fn propose(&self, query: &str, question: &str) -> String {
        let change = format!("/{}", self.post(&format!("/propose?{query}")).location());
        self.reaches(&change, question);
        change
    }

    /// Presses a button on the page of a change.
    pub(crate) fn reply(&self, change: &str, button: &str) -> Answer {
        self.post(&change.replace("change", button))
    }

    /// Waits until a page has this text.
    #[track_caller]
    pub(crate) fn reaches(&self, path: &str, text: &str) {
        let began = Instant::now();
        while let page = self.get(path).text
            && !page.contains(text)
        {
            assert!(began.elapsed() < Duration::from_secs(60), "no {text:?} in {page}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn signed(&self, method: &str, path: &str, headers: &[&str]) -> Answer {
        let token = format!("Authorization: Bearer {}", self.token);
        self.request(method, path, &[headers, &[&token]].concat())
    }

    pub(crate) fn request(&self, method: &str, path: &str, headers: &[&str]) -> Answer {
        let (mut stream, mut text) = (TcpStream::connect(&self.host).unwrap(), String::new());
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let request = format!(
            "{method} {path} HTTP/1.1\r\n{headers}Content-Length: 0\r\nConnection: close\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut text).unwrap();
        Answer { status: text.split(' ').nth(1).unwrap().parse().unwrap(), text }
    }
}

impl Answer {
    #[track_caller]
    pub(crate) fn is(&self, status: u16, text: &str) {
        assert!(self.status == status && self.text.contains(text), "{}", self.text);
    }

    #[track_caller]
    pub(crate) fn location(&self) -> &str {
        self.header("location")
    }

    #[track_caller]
    pub(crate) fn header(&self, name: &str) -> &str {
        let value = self.text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.expect(&self.text)
    }
}
