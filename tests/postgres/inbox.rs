//! Pushes inside the user's own transactions.

use std::future::ready;
use std::time::{Duration, SystemTime};

use backoff_queue::{ErrorKind, Job, MAX_PAYLOAD_BYTES, NewJob, PUSH_SQL, Policy, Queue, Reason};
use backoff_tests::{Database, PostgresServer, eventually, in_time, psql};
use tokio::sync::mpsc;

use crate::{Raw, connect, drain, drain_at, open, raw};

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn a_job_exists_exactly_if_its_transaction_commits_at_any_level() {
    let database = Database::create();
    let (queue, user) = (open(&database.url()).await, connect(&database.url()).await);
    for level in ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"] {
        for (end, expected) in [
            ("ROLLBACK", &[][..]),
            ("ROLLBACK TO before; COMMIT", &["1", "2"]),
            ("COMMIT", &["1", "2", "3"]),
        ] {
            user.batch_execute(&format!("BEGIN ISOLATION LEVEL {level}")).await.unwrap();
            user.execute(PUSH_SQL, &[&queue.encode(["1", "2"].map(raw).map(NewJob::new)).unwrap()])
                .await
                .unwrap();
            user.batch_execute("SAVEPOINT before; SELECT backoff.push('q', '3')").await.unwrap();
            assert_eq!(drain(&queue).await, [""; 0]);
            user.batch_execute(end).await.unwrap();
            assert_eq!(drain(&queue).await, expected, "{level}: {end}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn every_call_sees_a_committed_job_before_any_worker_has() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    let push = |id: &str| {
        let options = "key => 'k', ordered_by => 'o', delay => interval '1 h', attempts => 2";
        assert_eq!(
            database.ask(&format!("SELECT backoff.push('q', '7', id => '{id}', {options})")),
            [id]
        );
    };
    push("a");
    assert_eq!(
        backoff_queue::Store::open(&database.url()).await.unwrap().queues().await.unwrap(),
        ["q"]
    );
    assert_eq!(queue.stats().await.unwrap().delayed(), 1);
    push("b");
    let job = queue.job("b").await.unwrap().unwrap().summary().clone();
    assert_eq!((job.key(), job.held_up_by(), job.attempts()), (Some("k"), Some("a"), 2));
    assert_eq!(job.due_at().unwrap().duration_since(SystemTime::now()).unwrap().as_secs() / 600, 5);
    push("c");
    assert_eq!(queue.cancel(["c", "no\0such"]).await.unwrap(), 1);
    push("d");
    assert!(queue.push_job(NewJob::new(raw("8")).id("d").key("k")).await.unwrap().is_duplicate());
    database.ask("SELECT count(backoff.push('q', n::text)) FROM generate_series(1, 2500) AS n");
    assert_eq!(queue.key_stats(None).await.unwrap().waiting(), 2500);
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn payloads_arrive_byte_for_byte_and_names_stay_data() {
    let database = Database::create();
    let (queue, user) = (open(&database.url()).await, connect(&database.url()).await);
    let largest = format!("{:?}", "\\".repeat(MAX_PAYLOAD_BYTES / 2 - 1));
    let payloads = [
        r#"{"b": 1.5e3,  "a":-0.0, "a": "\u0000"}"#,
        r#""'); DROP TABLE backoff.jobs; --\\ é 誤""#,
        &largest,
    ];
    let name = "'\"\\ $1; --";
    for payload in payloads.repeat(3) {
        let job = NewJob::new(raw(payload)).key(name).ordered_by(name);
        user.execute(PUSH_SQL, &[&queue.encode([job]).unwrap()]).await.unwrap();
        user.execute(
            "SELECT backoff.push('q', $1::text, key => $2, ordered_by => $2)",
            &[&payload, &name],
        )
        .await
        .unwrap();
    }
    assert_eq!(queue.key_stats(name).await.unwrap().waiting(), 18);
    assert!(
        drain(&queue).await
            == payloads.repeat(3).into_iter().flat_map(|it| [it, it]).collect::<Vec<_>>()
    );
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn a_trigger_can_push_its_row_whatever_the_search_path() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    database.ask(
        "CREATE TABLE orders (id int);
         CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
             BEGIN PERFORM backoff.push('q', to_jsonb(NEW), ordered_by => NEW.id::text); RETURN NULL; END $$;
         CREATE TRIGGER announce AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION announce();
         CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql AS $$ SELECT timestamptz '2999-01-01' $$;
         CREATE PUBLICATION everything FOR ALL TABLES;
         SET search_path = public, pg_catalog; INSERT INTO orders VALUES (7)",
    );
    assert_eq!(drain(&queue).await, [r#"{"id": 7}"#]);
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn sql_has_the_limits_that_the_library_has() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    let nested =
        |depth| format!(r#"'q', repeat('[', {depth}) || '"[\"[", "\\"' || repeat(']', {depth})"#);
    for (arguments, error) in [
        ("'a b', '1'", "a queue's name"),
        ("repeat('q', 101), '1'", "a queue's name"),
        ("NULL, '1'", "a queue's name"),
        ("'q', NULL", "is NULL"),
        ("'q', '{'", "json"),
        ("'q', repeat('1', 1048577)", "past the limit"),
        (&nested(128), "nested"),
        ("'q', '1', id => ''", "a job's id"),
        ("'q', '1', id => repeat('é', 129)", "a job's id"),
        ("'q', '1', id => chr(133)", "a job's id"),
        ("'q', '1', key => ''", "a key"),
        ("'q', '1', ordered_by => repeat('x', 257)", "an order's value"),
        ("'q', '1', delay => '101 years'", "100 years"),
        ("'q', '1', attempts => -1", "attempts"),
    ] {
        let refusal =
            psql(&database.url(), &format!("SELECT backoff.push({arguments})")).unwrap_err();
        assert!(refusal.contains(error), "{arguments}: {refusal}");
    }
    for arguments in [
        &nested(127),
        "'q', '[' || repeat('[],', 999) || '1]'",
        "'q', '1', id => repeat('é', 128), delay => '-1 day'",
    ] {
        database.ask(&format!("SELECT backoff.push({arguments})"));
    }
    assert_eq!(drain(&queue).await.len(), 3);

    let longest = queue
        .encode([NewJob::new(raw("1"))
            .delay(Duration::from_secs(36_500 * 86_400))
            .attempts(u32::MAX)])
        .unwrap();
    connect(&database.url()).await.execute(PUSH_SQL, &[&longest]).await.unwrap();
    assert_eq!(queue.stats().await.unwrap().delayed(), 1);
    assert_eq!(
        queue.encode([NewJob::new(raw("1")).id("")]).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[tokio::test]
async fn only_a_queue_in_postgresql_encodes() {
    let folder = tempfile::tempdir().unwrap();
    let queue = open(&format!("sqlite://{}/jobs.db", folder.path().display())).await;
    assert_eq!(queue.encode([NewJob::new(raw("1"))]).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn the_same_ids_in_opposite_orders_make_nobody_wait_or_fail() {
    let database = Database::create();
    let (queue, users) = (
        open(&database.url()).await,
        [connect(&database.url()).await, connect(&database.url()).await],
    );
    for (user, sql) in [0, 1].into_iter().cycle().zip([
        "BEGIN ISOLATION LEVEL SERIALIZABLE; SET lock_timeout = 1; SELECT backoff.push('q', '1', id => 'a')",
        "BEGIN ISOLATION LEVEL SERIALIZABLE; SET lock_timeout = 1; SELECT backoff.push('q', '2', id => 'b')",
        "SELECT backoff.push('q', '3', id => 'b')",
        "SELECT backoff.push('q', '4', id => 'a')",
        "COMMIT",
        "COMMIT",
    ]) {
        users[user].batch_execute(sql).await.unwrap();
    }
    assert_eq!(drain(&queue).await, ["1", "2"]);
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn a_job_whose_id_another_key_has_is_a_dead_letter_in_its_place() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    database.ask(
        "SELECT backoff.push('q', n::text, id, key, 'o') FROM (VALUES (1, '1001', 'acme'), (2, '1001', 'zenith'), (3, '1002', 'zenith')) AS job (n, id, key)",
    );
    assert_eq!(drain(&queue).await, ["1"]);
    let [letter] = &queue.dead_letters(None, 9).await.unwrap()[..] else { panic!("one letter") };
    assert_eq!(
        (letter.key(), letter.payload(), letter.reason()),
        (Some("zenith"), &b"2"[..], Reason::NotRetryable)
    );
    assert!(letter.error().contains(r#"the id "1001""#), "{letter:?}");
    queue.redrive_all().await.unwrap();
    assert_eq!(drain(&queue).await, ["2", "3"]);
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn jobs_are_ordered_by_their_pushes_and_not_their_transactions() {
    let database = Database::create();
    let (queue, early) = (open(&database.url()).await, connect(&database.url()).await);
    early.batch_execute("BEGIN; SELECT pg_current_xact_id()").await.unwrap();
    database.ask("SELECT count(backoff.push('q', n::text, ordered_by => (n % 300)::text)) FROM generate_series(1, 1500) AS n");
    early
        .batch_execute("SELECT backoff.push('q', '1800', ordered_by => '0'); COMMIT")
        .await
        .unwrap();
    queue.push_job(NewJob::new(raw("2100")).ordered_by("0")).await.unwrap();
    let numbers = drain_at(300, &queue).await.into_iter().map(|text| text.parse::<u32>().unwrap());
    assert!(numbers.filter(|n| n % 300 == 0).eq((300..=2100).step_by(300)));
}

/// A worker's bookmarks last a minute or more, so the first commit is within their life.
#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn transactions_that_stay_open_hold_up_no_others_and_are_not_passed_over() {
    let database = Database::create();
    let (queue, (tell, mut told)) = (open(&database.url()).await, mpsc::unbounded_channel());
    let worker = queue.worker(Policy::default(), move |job: Job<Raw>| {
        ready(tell.send(job.payload().get().to_owned()))
    });
    let mut next =
        async || tokio::time::timeout(Duration::from_secs(20), told.recv()).await.unwrap().unwrap();
    let pushing = async {
        let users = [
            connect(&database.url()).await,
            connect(&database.url()).await,
            connect(&database.url()).await,
        ];
        for slow in &users[1..] {
            slow.batch_execute("BEGIN; SELECT backoff.push('q', '0', delay => '2 s')")
                .await
                .unwrap();
        }
        for second in 1..=62 {
            users[0]
                .batch_execute(&format!("SELECT backoff.push('q', '{second}'), pg_sleep(1)"))
                .await
                .unwrap();
            assert_eq!(next().await, second.to_string());
            if let Some(slow) = [5, 62].iter().position(|&end| end == second) {
                users[1 + slow].batch_execute("COMMIT").await.unwrap();
                assert_eq!(next().await, "0");
            }
        }
    };
    worker.run(pushing).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn a_delay_counts_from_the_push_and_not_the_start_of_its_transaction() {
    let database = Database::create();
    let (queue, began) = (open(&database.url()).await, SystemTime::now());
    database.ask("SELECT pg_sleep(1); SELECT backoff.push('q', '1', 'a', delay => '1 h')");
    assert!(
        queue.job("a").await.unwrap().unwrap().summary().due_at()
            > Some(began + Duration::from_secs(3601))
    );
}

#[tokio::test]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn a_transaction_that_has_pushed_can_be_prepared() {
    let server = PostgresServer::start("max_prepared_transactions = 2").await;
    let (queue, user): (Queue<Raw>, _) = (open(&server.url()).await, connect(&server.url()).await);
    user.batch_execute("BEGIN; SELECT backoff.push('q', '1'); PREPARE TRANSACTION 'it'")
        .await
        .unwrap();
    let (tell, mut told) = mpsc::unbounded_channel();
    let worker = queue.worker(Policy::default(), move |_| ready(tell.send(())));
    let commit = async {
        eventually("the worker to look", async || {
            !server.ask("SELECT 1 FROM pg_stat_activity WHERE query ^@ 'LISTEN'").is_empty()
        })
        .await;
        assert!(told.is_empty());
        user.batch_execute("COMMIT PREPARED 'it'").await.unwrap();
        in_time("the job to run", told.recv()).await;
    };
    worker.run(commit).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn time_in_the_inbox_counts_as_time_that_a_job_was_due() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    database.ask(
        "SELECT backoff.push('q', '2', delay => '500 ms'), backoff.push('q', '1'), pg_sleep(1)",
    );
    assert!(queue.stats().await.unwrap().oldest_due() >= Some(Duration::from_secs(1)));
    assert_eq!(drain(&queue).await, ["1", "2"]);
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn a_whole_batch_of_clashes_is_filed() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    database.ask("SELECT count(backoff.push('q', n::text, 'x', (n % 500)::text)) FROM generate_series(1, 1500) AS n");
    assert_eq!(
        (drain(&queue).await, queue.stats().await.unwrap().dead()),
        (vec!["1".to_owned()], 1497)
    );
}

/// After a crash the server gives out again the ids of transactions that had written nothing to its log.
#[tokio::test]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn a_push_after_a_crash_is_not_taken_for_one_that_was_filed() {
    let server =
        PostgresServer::start("wal_writer_delay = 10s\nwal_writer_flush_after = 1GB").await;
    let queue = open(&server.url()).await;
    let user = connect(&server.url()).await;
    for _ in 0..100 {
        user.batch_execute("BEGIN; SELECT pg_current_xact_id(); ROLLBACK").await.unwrap();
    }
    queue.resume().await.unwrap();
    assert!(user.batch_execute("COPY (SELECT) TO PROGRAM 'kill -KILL $PPID'").await.is_err());
    let recovered = "SELECT backoff.push('q', '1', 'a') WHERE pg_stat_get_bgwriter_stat_reset_time() > pg_postmaster_start_time()";
    eventually("a recovery", async || psql(&server.url(), recovered).is_ok_and(|ids| ids == ["a"]))
        .await;
    assert_eq!(queue.cancel(["a"]).await.unwrap(), 1);
}
