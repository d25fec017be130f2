//! Settings and permissions of Redis under which jobs could be lost, or stored twice.

use backoff_queue::{Change, ErrorKind, Filter, Queue, Store};
use backoff_tests::{Loss, Proxy, RedisServer, eventually, logs};

use crate::harness::*;

/// The line of the manual that sets up a user.
fn documented_user() -> String {
    let manual = include_str!("../../docs/queue-stores.md");
    let (_, rules) = manual.split_once("ACL SETUSER ").unwrap();
    format!(
        "user {}",
        Vec::from_iter(rules.split_once("```").unwrap().0.split_whitespace()).join(" ")
    )
}

fn as_app(server: &RedisServer) -> String {
    server.url().replace("//", "//app:PASSWORD@")
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_server_that_would_lose_jobs_refuses_pushes_until_it_is_mended() {
    for config in ["appendonly no", "maxmemory 1gb\nmaxmemory-policy allkeys-lru"] {
        let mut server = RedisServer::start(config).await;
        let queue = Queue::open(&server.url(), "q").await.unwrap();
        let error = queue.push_job(job("a")).await.unwrap_err();
        assert_eq!((error.kind(), error.is_in_doubt()), (ErrorKind::Unsupported, false));

        push(
            &Queue::open(&format!("{}?durable=false", server.url()), "q").await.unwrap(),
            ["at risk"],
        )
        .await;
        assert_eq!(finish(&queue).await, [attempt("at risk", 1)]);

        let text = error.to_string();
        server.ask::<()>(text.split_once("`redis-cli ").unwrap().1.split_once('`').unwrap().0);
        server.ask::<()>("CONFIG REWRITE");
        eventually("the file to be written", async || {
            server.info("aof_rewrite_in_progress") == "0"
        })
        .await;
        push(&queue, 0..1000).await;
        server.restart().await;
        assert_eq!(counts(&queue).await, (1000, 0, 0), "{config}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_replica_will_do_in_place_of_an_append_only_file() {
    let master = RedisServer::start("appendonly no\nrepl-diskless-sync-delay 0").await;
    let replica = RedisServer::start(&format!("replicaof 127.0.0.1 {}", master.port())).await;
    replica.catches_up_with(&master).await;
    push(&Queue::open(&master.url(), "q").await.unwrap(), ["a"]).await;
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn the_documented_user_can_do_everything() {
    logs();
    let server = RedisServer::start(&documented_user()).await;
    server.ask::<()>("SET backoff:{q}:format 2");
    let store = Store::open(&as_app(&server)).await.unwrap();
    let queue = store.queue("q").await.unwrap();
    let jobs = || {
        (0..90)
            .map(|n| job(n).key(["a", "b"][n % 2]).ordered_by((n % 60).to_string()))
            .chain([job("plain")])
    };
    queue.push_many(jobs()).await.unwrap();
    queue.pause_key("b").await.unwrap();
    queue.pause().await.unwrap();
    assert_eq!((queue.keys(9).await.unwrap().len(), store.queues().await.unwrap().len()), (3, 1));
    queue.resume().await.unwrap();
    queue.resume_key("b").await.unwrap();
    let guarded =
        r#"fixed(delay = "1ms"), max = 1, deadline = "1s", throttle, breaker(probe = "10ms")"#;
    drain(queue.worker(policy(guarded), fail).busy_when(|_| false).pass_dead_letters()).await;
    assert_eq!(queue.dead_letters(None, 99).await.unwrap().len(), 91);
    assert_eq!(
        queue.plan(Change::Redrive, Filter::new().key("a")).spread(HOUR).apply().await.unwrap(),
        45
    );
    assert_eq!((queue.cancel(["88"]).await.unwrap(), queue.purge_all().await.unwrap()), (1, 46));
    queue.plan(Change::RunNow, Filter::new().key("a")).apply().await.unwrap();
    let slow = |_| async {
        tokio::time::sleep(ms(60)).await;
        Ok(())
    };
    drain(queue.worker(retries(0), slow).lease(ms(100)).keep_done(HOUR)).await;
    assert_eq!(queue.job("0").await.unwrap().unwrap().payload(), br#""0""#);
    assert_eq!(server.ask::<Vec<redis::Value>>("ACL LOG"), []);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_push_by_a_user_that_lacks_any_one_command_is_all_or_nothing() {
    let (user, mut refused) = (documented_user(), 0);
    let server = RedisServer::start(&user).await;
    for command in user.split(' ').filter_map(|rule| rule.strip_prefix('+')) {
        let queue = Queue::open(&as_app(&server), "q").await.unwrap();
        server.ask::<()>(&format!("ACL SETUSER app -{command}"));
        let pushed =
            queue.push_many([job("a"), job("b").key("k").ordered_by("o").attempts(1)]).await;
        server.ask::<()>(&format!("ACL SETUSER app +{command}"));
        if let Err(error) = pushed {
            assert_eq!(
                (error.kind(), server.ask::<u32>("DBSIZE")),
                (ErrorKind::Denied, 0),
                "{command}: {error}"
            );
            refused += 1;
        } else {
            assert_eq!(finish(&queue).await.len(), 2, "{command}");
        }
        server.ask::<()>("FLUSHALL");
    }
    assert!(refused >= 5);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_push_whose_reply_is_lost_and_whose_second_try_is_refused_is_in_doubt() {
    let server = RedisServer::start("").await;
    let proxy = Proxy::to(server.port()).await;
    let queue =
        Queue::<String>::open(&format!("redis://127.0.0.1:{}", proxy.port()), "q").await.unwrap();
    proxy.lose_reply("$1\r\n0\r\n", Loss::Closed);
    let fill = async {
        proxy.lost().await;
        server.ask::<()>("CONFIG SET maxmemory 1");
        proxy.mend();
    };
    let error = tokio::join!(queue.push_job(job("a")), fill).0.unwrap_err();
    assert_eq!(
        (error.kind(), error.is_in_doubt(), counts(&queue).await),
        (ErrorKind::Full, true, (1, 0, 0))
    );
    assert!(!queue.push_job(job("b")).await.unwrap_err().is_in_doubt());
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_receipt_is_not_evicted_and_lasts_while_its_call_may_be_sent_again() {
    let server = RedisServer::start("maxmemory-policy volatile-lru").await;
    let proxy = Proxy::to(server.port()).await;
    let store = Store::open(&format!("redis://127.0.0.1:{}", proxy.port())).await.unwrap();
    let queue = store.patience(24 * HOUR).queue("q").await.unwrap();
    proxy.lose_reply("$1\r\n0\r\n", Loss::Closed);
    let meanwhile = async {
        proxy.lost().await;
        assert_eq!(finish(&Queue::open(&server.url(), "q").await.unwrap()).await.len(), 1);
        let (_, first_end): (String, f64) =
            server.ask("ZRANGE backoff:{q}:receipt_ends 0 0 WITHSCORES");
        assert!(
            first_end / 1e6 > (std::time::UNIX_EPOCH.elapsed().unwrap() + 23 * HOUR).as_secs_f64()
        );
        server.ask::<()>("CONFIG SET maxmemory 1");
        assert!(server.try_ask::<()>("SET other 1").is_err());
        server.ask::<()>("CONFIG SET maxmemory 0");
        proxy.mend();
    };
    tokio::join!(push(&queue, ["a"]), meanwhile);
    assert_eq!(counts(&queue).await, (0, 0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_subscription_that_is_refused_is_told_of_once() {
    logs();
    let server = RedisServer::start("user app on >PASSWORD ~* resetchannels +@all").await;
    let queue = Queue::open(&as_app(&server), "q").await.unwrap();
    let worker = Running::start(queue.worker(retries(0), fail));
    let refusals = || server.info("cmdstat_subscribe").contains("rejected_calls=3");
    eventually("three refusals", async || refusals()).await;
    push(&queue, ["a"]).await;
    counts_become(&queue, (0, 0, 1)).await;
    worker.stop().await;
    assert_eq!(logs().matches(&format!(":{} refuses a subscription", server.port())).count(), 1);
}
