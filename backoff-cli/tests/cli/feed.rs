//! `backoff queue feed`.

use rustix::process::Signal;

use crate::commands;
use crate::redis_server::Redis;
use crate::shell::{Shell, eventually, finish, signal};

#[test]
#[ignore = "needs redis-server: tests/with-servers redis"]
fn the_manuals_commands_feed_a_queue_and_a_signal_stops_a_feed() {
    let mut shell = Shell::new();
    shell.name = "shipping".into();
    let redis = Redis::start(&shell, "");
    let url = format!("redis://:{}@127.0.0.1:{}", Redis::PASSWORD, redis.port);
    let options = ["--from", &url, "--stream", "orders", "--group", "shipping"];
    let missing = shell.run("feed", &options).fails(1, r#"the stream "orders" in Redis at"#);
    assert!(!missing.err.contains(Redis::PASSWORD));

    redis.ask("XADD orders 1-1 merchant acme order 7");
    commands::run(&shell, "docs/queue-streams.md", "feed", &[("redis://localhost", &url)]);
    let job = shell.run("show", &[&shell.ids(&[])[0], "--json"]).json();
    assert_eq!(job["payload"], serde_json::json!({ "merchant": "acme", "order": "7" }));
    assert_eq!([&job["key"], &job["ordered_by"]], ["acme", "7"]);

    let feed = shell.start("feed", &options);
    redis.ask("XADD orders * order 8");
    eventually(|| shell.stats() == [2, 0, 0]);
    signal(&feed, Signal::TERM);
    finish(feed).ok();
    assert_eq!(redis.ask("XINFO CONSUMERS orders shipping").trim(), "");
}

#[test]
fn a_stream_needs_the_url_of_a_redis() {
    let options = ["--from", "sqlite://jobs.db", "--stream", "orders", "--group", "g"];
    Shell::new().run("feed", &options).fails(2, "the stream's URL: it must be that of a Redis");
}
