//! Changes through `backoff queue serve`, by plain requests: what each does, reports and logs.

use rustix::process::Signal;

use crate::looking::with_trouble;
use crate::redis_server::Redis;
use crate::server::Server;
use crate::shell::{Shell, eventually, signal};

/// No change can be written until this is dropped.
pub(crate) fn lock(shell: &Shell) -> rusqlite::Connection {
    let file = rusqlite::Connection::open(shell.path("jobs.db")).unwrap();
    file.execute_batch("BEGIN IMMEDIATE").unwrap();
    file
}

#[test]
fn a_change_is_made_once_and_only_to_the_letters_that_were_counted() {
    let shell = with_trouble(Shell::new());
    let server = Server::start(&shell, &["--allow-changes"]);
    let [purge, declined] =
        [0; 2].map(|_| server.propose("queue=mail&action=purge&key=a", "Purge 2 dead letters?"));
    shell.run("cancel", &["--key", "b"]).ok();
    shell.run("run-now", &["--all"]).ok();
    shell.drain("max = 0", "false");

    assert_eq!(server.reply(&declined, "decline").location(), "jobs?queue=mail&state=dead&key=a");
    server.reply(&declined, "confirm");
    server.get(&declined).is(200, "Nothing was changed.");
    assert_eq!(shell.stats(), [0, 0, 5]);
    for _ in 0..2 {
        server.reply(&purge, "confirm");
        server.reaches(&purge, "2 dead letters purged.");
    }
    server.get(&purge).is(200, "<h1>Done</h1>");
    assert_eq!(shell.ids(&[]), ["b-503", "a1", "a2"]);
    let change = "queue=mail action=purge count=2 key=\"a\"";
    let log = format!("{change}: confirmed\n{change}: 2 dead letters purged\n");
    eventually(|| shell.read("serve.log") == log);
}

#[test]
fn a_no_does_not_stop_what_was_confirmed_elsewhere() {
    let shell = with_trouble(Shell::new());
    let server = Server::start(&shell, &["--allow-changes"]);
    let purge = server.propose("queue=mail&action=purge", "Purge all 3 dead letters?");
    let locked = lock(&shell);
    server.reply(&purge, "confirm");
    let told = format!("/{}", server.reply(&purge, "decline").location());
    drop(locked);
    server.reaches(&told, "<h1>Done</h1>");
    server.get(&told).is(200, "already been confirmed elsewhere");
    assert_eq!(shell.stats(), [3, 0, 0]);
}

#[test]
fn a_running_change_is_linked_from_its_queue() {
    let shell = Shell::new();
    shell.push_keyed("a", 0..3, &[]);
    let server = Server::start(&shell, &["--allow-changes"]);
    let cancel = server.propose("queue=mail&action=cancel", "Cancel all 3 waiting jobs?");
    let link = format!("href=\"{}\">Cancel all 3 waiting jobs: 0 so far", &cancel[1..]);
    assert!(!server.get("/").text.contains(&link));
    let locked = lock(&shell);
    server.reply(&cancel, "confirm");
    for path in ["/", "/jobs?queue=mail", "/keys?queue=mail"] {
        server.reaches(path, &link);
    }
    drop(locked);
    server.reaches(&cancel, "3 waiting jobs cancelled.");
    assert!(!server.get("/").text.contains("so far"));
}

#[test]
fn a_change_is_logged_even_if_the_server_is_ended_in_the_middle() {
    const JOBS: u64 = 2500;
    for how in [Signal::TERM, Signal::HUP, Signal::KILL] {
        let shell = Shell::new();
        shell.push_keyed("a", 0..JOBS, &[]);
        let mut server = Server::start(&shell, &["--allow-changes"]);
        let cancel = server.propose("queue=mail&action=cancel", "Cancel all 2,500 waiting jobs?");
        let locked = lock(&shell);
        server.reply(&cancel, "confirm");
        signal(&server.process.0, how);
        eventually(|| std::net::TcpStream::connect(&server.host).is_err());
        drop(locked);
        server.process.0.wait().unwrap();

        let change = "queue=mail action=cancel count=2500";
        let mut log = format!("{change}: confirmed\n");
        if how != Signal::KILL {
            let changed = match JOBS - shell.stats()[0] {
                0 => "0",
                1000 => "1,000",
                more => panic!("{more} were cancelled"),
            };
            log += &format!(
                "{change}: the server was stopped; {changed} of 2,500 waiting jobs cancelled"
            );
        }
        assert!(shell.read("serve.log").starts_with(&log), "{}", shell.read("serve.log"));
    }
}

#[test]
#[ignore = "needs redis-server: tests/with-servers redis"]
fn a_change_outlasts_a_failover() {
    let mut shell = Shell::new();
    let mut master = Redis::start(&shell, "");
    let replica = Redis::start(&shell, &format!("replicaof 127.0.0.1 {}", master.port));
    eventually(|| replica.ask("INFO replication").contains("master_link_status:up"));
    let sentinel = Redis::sentinel(&shell, &master);
    eventually(|| sentinel.ask("SENTINEL replicas main").contains("master-link-status\nok"));
    shell.url = format!("redis+sentinel://:{}@127.0.0.1:{}/main", Redis::PASSWORD, sentinel.port);
    shell.push_keyed("a", 0..2500, &[]);
    shell.push_keyed("b", ["kept"], &[]);
    master.ask("SET mark 1");
    eventually(|| replica.ask("GET mark") == "1\n");

    let server = Server::start(&shell, &["--allow-changes"]);
    let cancel = server.propose("queue=mail&action=cancel&key=a", "Cancel 2,500 waiting jobs?");
    master.ask("CLIENT PAUSE 60000 WRITE");
    server.reply(&cancel, "confirm");
    master.kill();
    server.reaches(&cancel, ">2,500 waiting jobs cancelled.");
    assert_eq!(shell.ids(&[]), ["kept"]);
}
