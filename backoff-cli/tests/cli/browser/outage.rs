//! The page while its store is down.

use super::{WIDE, in_browser};
use crate::redis_server::Redis;
use crate::server::Server;
use crate::shell::Shell;

fn on_its_own_redis() -> (Shell, Redis) {
    let mut shell = Shell::new();
    let redis = Redis::start(&shell, "appendfsync always");
    shell.url = format!("redis://:{}@127.0.0.1:{}", Redis::PASSWORD, redis.port);
    shell.push_keyed("a", ["first"], &[]);
    (shell, redis)
}

#[test]
#[ignore = "needs a server and a browser: tests/with-servers redis chromium"]
fn every_view_notices_that_the_store_is_down_and_that_it_is_back() {
    in_browser(WIDE, async |tab| {
        let (shell, mut redis) = on_its_own_redis();
        let server = Server::start(&shell, &[]);
        for (path, content) in [
            ("/", "Oldest due"),
            ("/jobs?queue=mail", "first"),
            ("/job?queue=mail&id=first", "Payload"),
            ("/errors?queue=mail", "No job has failed."),
            ("/keys?queue=mail", "Held up by"),
        ] {
            tab.open(&server, path).await;
            tab.shows(content).await;
            redis.kill();
            tab.shows("The store is down, so this page is out of date").await;
            tab.shows(content).await;
            redis.restart();
            tab.shows("The connection is back").await;
        }

        redis.kill();
        tab.open(&server, "/jobs?queue=mail").await;
        tab.shows("This page keeps trying").await;
        redis.restart();
        tab.shows("1–1 of 1").await;
    });
}

#[test]
#[ignore = "needs redis-server: tests/with-servers redis"]
fn a_change_waits_for_the_store_and_nothing_shows_its_password() {
    let (shell, mut redis) = on_its_own_redis();
    let server = Server::start(&shell, &["--allow-changes"]);
    let cancel = server.propose("queue=mail&action=cancel", "Cancel 1 waiting job?");
    redis.kill();
    server.post("/propose?queue=mail&action=pause").is(503, "This request changed nothing.");
    for path in ["/", "/metrics", "/jobs?queue=mail"] {
        let answer = server.get(path);
        assert!(answer.status == 503 && !answer.text.contains(Redis::PASSWORD), "{}", answer.text);
    }
    server.reply(&cancel, "confirm");
    server.get(&cancel).is(200, "The store is down, and this is waiting for it");
    redis.restart();
    server.reaches(&cancel, "1 waiting job cancelled.");
    assert!(!(server.get("/").text + &shell.read("serve.log")).contains(Redis::PASSWORD));
}
