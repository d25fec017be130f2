//! Passwords, ACL users and TLS.

use std::path::Path;
use std::process::Command;

use backoff_queue::{ErrorKind, Queue};
use backoff_tests::{Process, RedisServer, eventually, free_port, logs};

use crate::harness::*;

async fn open(server: &RedisServer, login: &str) -> Result<Queue<String>, backoff_queue::Error> {
    logs();
    Queue::open(&server.url().replace("//", &format!("//{login}")), "q").await
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_password_is_needed_and_never_shown() {
    let mut server = RedisServer::start("requirepass hunter2@/:").await;
    let mut shown = String::new();
    for login in ["", ":hunter2@", "nobody:hunter2@"] {
        let error = open(&server, login).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied, "{error}");
        shown += &format!("{error} {error:?}");
    }
    push(&open(&server, ":hunter2@/:@").await.unwrap(), ["a"]).await;
    let queue = open(&server, "default:hunter2%40%2F%3A@").await.unwrap();
    assert_eq!(finish(&queue).await.len(), 1);

    let worker = queue.worker(retries(0), fail);
    shown += &format!("{queue:?} {worker:?}");
    server.kill();
    let (worker, outage) = (Running::start(worker), format!(":{}: ", server.port()));
    eventually("the outage to be logged", async || logs().contains(&outage)).await;
    worker.stop().await;
    let error = open(&server, ":hunter2@").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(!format!("{shown} {error:?} {}", logs()).contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_worker_keeps_its_leases_when_the_password_changes_under_it() {
    let server = RedisServer::start("user app on >one ~* &* +@all").await;
    let (queue, latch) = (open(&server, "app:one@").await.unwrap(), Latch::default());
    push(&queue, ["a"]).await;
    let worker = Running::start(latch.worker(&queue).lease(ms(3000)));
    latch.holds(1).await;
    server.ask::<()>("ACL SETUSER app resetpass >two");

    let lease_end = || server.ask::<f64>("ZSCORE backoff:{q}:running a");
    let first_end = lease_end();
    eventually("a whole lease to pass", async || lease_end() > first_end + 3000.0).await;
    latch.release(Ok(()));
    worker.stop().await;
    assert_eq!(counts(&queue).await, (0, 0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_server_that_repeats_the_password_is_not_quoted() {
    let server = RedisServer::start(r#"rename-command AUTH """#).await;
    let error = open(&server, ":hunter2@").await.unwrap_err();
    assert!(!format!("{error:?}").contains("hunter2"), "{error}");
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_user_needs_only_the_keys_of_its_queue() {
    let server = RedisServer::start("user app on >pw ~backoff:{q}:* +@all -@dangerous").await;
    let queue = open(&server, "app:pw@").await.unwrap();
    push(&queue, ["a"]).await;
    drain(queue.worker(retries(1), fail)).await;
    assert_eq!(queue.redrive(["a"]).await.unwrap(), 1);
    assert_eq!(finish(&queue).await.len(), 1);

    let url = server.url().replace("//", "//app:pw@");
    assert_eq!(Queue::<String>::open(&url, "other").await.unwrap_err().kind(), ErrorKind::Denied);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_user_that_may_not_write_is_denied() {
    let server = RedisServer::start("user reader on >pw ~* +@all -@write").await;
    push(&open(&server, "").await.unwrap(), ["a"]).await;
    let queue = open(&server, "reader:pw@").await.unwrap();
    let error = queue.push_job(job("b")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied, "{error}");
    let error = Running::start(queue.worker(retries(0), fail)).failure().await;
    assert_eq!(error.kind(), ErrorKind::Denied, "{error}");
    assert_eq!(counts(&queue).await, (1, 0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn the_url_chooses_a_database() {
    let server = RedisServer::start("").await;
    let open = async |end| Queue::<String>::open(&format!("{}/{end}", server.url()), "q").await;
    push(&open(3).await.unwrap(), ["a"]).await;
    assert_eq!(counts(&open(0).await.unwrap()).await, (0, 0, 0));
    assert_eq!(finish(&open(3).await.unwrap()).await.len(), 1);
    assert!(open(99).await.unwrap_err().to_string().contains("out of range"));
}

/// Makes `NAME.key` and `NAME.pem`.
async fn certify(folder: &Path, name: &str, options: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.pem {options}"
    );
    let mut command = Command::new("openssl");
    Process::start(command.args(arguments.split_whitespace()).current_dir(folder))
        .succeeded()
        .await;
}

#[tokio::test]
#[ignore = "needs redis-server and openssl: tests/with-servers redis"]
async fn tls_trusts_only_the_given_authority_and_name() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let (folder, shown) = (folder.path(), folder.path().display());
    certify(folder, "ours", "").await;
    certify(folder, "theirs", "").await;
    let signed = "-CA ours.pem -CAkey ours.key -addext basicConstraints=CA:FALSE \
                  -addext subjectAltName=IP:127.0.0.1";
    certify(folder, "server", signed).await;
    let _server = RedisServer::start(&format!(
        "requirepass hunter2\ntls-port {port}\ntls-auth-clients no\n\
         tls-cert-file {shown}/server.pem\ntls-key-file {shown}/server.key"
    ))
    .await;
    let start = |authority: &str, arguments: &[&str]| {
        let mut command = client(arguments);
        command.env("SSL_CERT_FILE", folder.join(authority)).env_remove("SSL_CERT_DIR");
        Process::start(&mut command)
    };

    let url = format!("rediss://:hunter2@127.0.0.1:{port}");
    start("ours.pem", &["push", &url, "q", "3", "100000"]).succeeded().await;
    for (authority, url) in
        [("theirs.pem", &url), ("ours.pem", &url.replace("127.0.0.1", "localhost"))]
    {
        let mut refused = start(authority, &["push", url, "q", "1", "1"]);
        assert_eq!(refused.ended().await.code(), Some(1));
        let output = refused.output();
        assert!(output.contains("certificate") && !output.contains("hunter2"), "{output}");
    }
    let output = start("ours.pem", &["work", &url, "q"]).succeeded().await;
    assert_eq!(output.matches("done ").count(), 3);
}
