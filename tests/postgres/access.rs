//! Hosts, passwords, TLS, roles and the making of the schema.

use backoff_queue::{Error, ErrorKind, NewJob, Queue, SCHEMA_SQL, Store};
use backoff_tests::{Database, PostgresServer, Proxy, eventually, free_port, logs, psql};
use tokio::task::JoinSet;

use crate::{Raw, connect, drain, open, raw};

async fn refusal(url: &str) -> Error {
    Queue::<Raw>::open(url, "q").await.unwrap_err()
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn programs_may_make_the_schema_together_and_none_that_only_looks_does() {
    let database = Database::create();
    let store = Store::open_existing(&database.url()).await.unwrap();
    let looking = store.queue("q").await.unwrap();
    assert!(store.queues().await.unwrap().is_empty() && !looking.stats().await.unwrap().exists());
    assert_eq!(looking.push(&raw("0")).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(database.ask("SELECT count(*) FROM pg_namespace WHERE nspname = 'backoff'"), ["0"]);

    let push = |url: String| async move { open(&url).await.push(&raw("1")).await.unwrap() };
    JoinSet::from_iter((0..8).map(|_| push(database.url()))).join_all().await;
    assert_eq!(drain(&looking).await.len(), 8);
    assert_eq!(refusal(&format!("{}_not", database.url())).await.kind(), ErrorKind::NotFound);
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn opening_runs_no_ddl_and_waits_for_no_push() {
    let database = Database::create();
    database.ask(SCHEMA_SQL);
    database.ask(
        "CREATE FUNCTION forbid() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no DDL'; END $$;
         CREATE EVENT TRIGGER forbid ON ddl_command_start EXECUTE FUNCTION forbid()",
    );
    let user = connect(&database.url()).await;
    user.batch_execute("BEGIN; SELECT backoff.push('q', '1')").await.unwrap();
    let queue = open(&database.url()).await;
    queue.push(&raw("2")).await.unwrap();
    assert_eq!(drain(&queue).await, ["2"]);
}

#[tokio::test]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn roles_need_only_the_documented_rights_and_no_password_is_shown() {
    logs();
    let server = PostgresServer::start("").await;
    server.ask(
        "CREATE ROLE worker LOGIN PASSWORD 'hunter2@/'; CREATE ROLE shop LOGIN PASSWORD 'hunter2'",
    );
    let url = |login: &str| server.url().replace("postgres@", &format!("{login}@"));
    let (worker, mut shown) = (url("worker:hunter2%40%2F"), String::new());
    let mut is_denied = async |url: &str, advice: &str| {
        let error = refusal(url).await;
        assert!(error.kind() == ErrorKind::Denied && error.to_string().contains(advice), "{error}");
        shown += &format!("{error:?}");
    };
    is_denied(&url("worker:hunter2"), "password").await;
    is_denied(&url("worker"), "password").await;
    is_denied(&worker, "`backoff queue schema`").await;
    server.ask(SCHEMA_SQL);
    is_denied(&worker, "USAGE ON SCHEMA backoff").await;

    let manual = include_str!("../../docs/queue-postgres.md");
    server.ask(
        &manual.lines().filter(|line| line.starts_with("GRANT ")).collect::<Vec<_>>().join("\n"),
    );
    let (queue, shop) = (open(&worker).await, url("shop:hunter2"));
    psql(&shop, "SELECT backoff.push('q', '1'), backoff.push('q', to_jsonb(2))").unwrap();
    connect(&shop)
        .await
        .execute(backoff_queue::PUSH_SQL, &[&queue.encode([NewJob::new(raw("3"))]).unwrap()])
        .await
        .unwrap();
    assert!(psql(&shop, "TABLE backoff.inbox").unwrap_err().contains("permission denied"));
    queue.push(&raw("4")).await.unwrap();
    queue.pause().await.unwrap();
    queue.resume().await.unwrap();
    assert_eq!(drain(&queue).await, ["1", "2", "3", "4"]);
    assert!(!format!("{shown} {queue:?} {}", logs()).contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn sslmode_means_what_it_means_to_libpq() {
    let server = PostgresServer::start(
        "ssl = on\nssl_cert_file = 'cert.pem'\nssl_key_file = 'key.pem'\nssl_ca_file = 'ca.pem'",
    )
    .await;
    server.ask("CREATE ROLE tenant LOGIN SUPERUSER");
    let (folder, other) = (std::env::var("TLS_FOLDER").unwrap(), server.folder().join("other.pem"));
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other -keyout /dev/null -out";
    assert!(
        std::process::Command::new("openssl")
            .args(make.split(' '))
            .arg(&other)
            .output()
            .unwrap()
            .status
            .success()
    );
    let (ours, theirs) =
        (format!("&sslrootcert={folder}/ca.pem"), format!("&sslrootcert={}", other.display()));
    let identity = format!("{ours}&user=tenant&sslcert={folder}/cert.pem&sslkey={folder}/key.pem");
    for (case, (host, mode, more, is_encrypted)) in [
        ("127.0.0.1", "disable", "", Some("f")),
        ("127.0.0.1", "prefer", "", Some("t")),
        ("localhost", "require", "", Some("t")),
        ("localhost", "require", &theirs, None),
        ("localhost", "verify-ca", &ours, Some("t")),
        ("localhost", "verify-ca", &theirs, None),
        ("localhost", "verify-full", &ours, None),
        ("127.0.0.1", "verify-full", &ours, Some("t")),
        ("127.0.0.1", "verify-full", "&sslrootcert=system", None),
        ("127.0.0.1", "verify-full", &identity, Some("t")),
        (&server.folder().to_str().unwrap().replace('/', "%2F"), "require", "", Some("f")),
    ]
    .into_iter()
    .enumerate()
    {
        let url = format!(
            "{}?application_name={case}&sslmode={mode}{more}",
            server.url().replace("127.0.0.1", host)
        );
        match (Queue::<Raw>::open(&url, "q").await, is_encrypted) {
            (Ok(_open), Some(expected)) => {
                let sql = format!(
                    "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{case}'"
                );
                assert_eq!(server.ask(&sql), [expected], "{url}");
            }
            (Err(error), None) => {
                assert!(error.to_string().contains("certificate"), "{url}: {error}")
            }
            (outcome, _) => panic!("{url}: {outcome:?}"),
        }
    }
    let plain =
        refusal(&format!("{}?sslmode=require", std::env::var("POSTGRES_URL").unwrap())).await;
    assert!(plain.to_string().contains("TLS"), "{plain}");
}

#[tokio::test]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn a_certificate_with_no_extensions_serves_if_none_is_checked() {
    let mut server =
        PostgresServer::start("ssl = on\nssl_cert_file = 'cert.pem'\nssl_key_file = 'key.pem'")
            .await;
    // Their lengths take each of DER's three forms.
    for key in ["ed25519", "rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-521"] {
        let make = format!(
            "openssl req -new -newkey {key} -nodes -subj /CN=db -keyout key.pem -out request.pem &&
             openssl x509 -req -in request.pem -signkey key.pem -out cert.pem"
        );
        let mut shell = std::process::Command::new("sh");
        let made = shell.args(["-c", &make]).current_dir(server.folder().join("data")).output();
        assert!(made.unwrap().status.success());
        server.restart().await;
        let queue = open(&format!("{}?sslmode=require", server.url())).await;
        queue.push(&raw("1")).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn of_several_hosts_it_takes_the_one_that_takes_writes_and_leaves_one_that_stops() {
    let primary = PostgresServer::start("").await;
    let (replica, silent) = (primary.replica().await, Proxy::to(primary.port()).await);
    silent.silence();
    let hosts = [free_port(), silent.port(), replica.port(), primary.port()]
        .map(|port| format!("127.0.0.1:{port}"));
    let queue =
        open(&format!("postgres://postgres@{}/postgres?connect_timeout=2", hosts.join(","))).await;
    queue.push(&raw("1")).await.unwrap();
    eventually("the replica to have it", async || {
        psql(&replica.url(), "SELECT count(*) FROM backoff.jobs").is_ok_and(|it| it == ["1"])
    })
    .await;

    primary.ask("ALTER SYSTEM SET default_transaction_read_only = on");
    primary.ask("SELECT pg_reload_conf()");
    replica.ask("SELECT pg_promote()");
    queue.push(&raw("2")).await.unwrap();
    assert_eq!(replica.ask("SELECT count(*) FROM backoff.jobs"), ["2"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: tests/with-servers postgres pgbouncer"]
async fn pgbouncer_is_left_with_no_state() {
    let (database, pooler) = (Database::create(), std::env::var("PGBOUNCER_URL").unwrap());
    let url = format!("{}/{}", pooler.rsplit_once('/').unwrap().0, database.name());
    let queue = open(&url).await;
    queue.push_many((0..50).map(|_| NewJob::new(raw("1")))).await.unwrap();
    assert_eq!(drain(&queue).await.len(), 50);
    let state = "SELECT (SELECT count(*) FROM pg_listening_channels()) + (SELECT count(*) FROM pg_prepared_statements)
        + (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> ALL ('{application_name,client_encoding}'))
        + (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())";
    // It gives its connections out in turn.
    for _ in 0..8 {
        assert_eq!(psql(&url, state).unwrap(), ["0"]);
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn with_no_pooler_a_plan_is_kept_until_the_server_loses_a_statement() {
    let database = Database::create();
    // The server alters this name.
    let queue = open(&format!("{}?application_name=caf%C3%A9", database.url())).await;
    database.ask(
        "CREATE TABLE seen (reuses bigint);
         CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO public.seen SELECT coalesce(max(generic_plans), 0) FROM pg_prepared_statements
             WHERE statement LIKE '%INSERT INTO backoff.jobs%';
             IF NEW.payload = '3' THEN DEALLOCATE ALL; END IF;
             RETURN NEW;
         END $$;
         CREATE TRIGGER look AFTER INSERT ON backoff.jobs FOR EACH ROW EXECUTE FUNCTION look()",
    );
    for payload in ["1", "2", "3", "4"] {
        queue.push(&raw(payload)).await.unwrap();
    }
    assert_eq!(database.ask("TABLE seen"), ["1", "2", "0", "0"]);
    assert_eq!(drain(&queue).await, ["1", "2", "3", "4"]);
}
