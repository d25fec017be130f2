//! `backoff queue serve`, by plain requests: its guards, its refusals and `/metrics`.

use rustix::process::Signal;

use crate::looking::with_trouble;
use crate::server::Server;
use crate::shell::{Shell, eventually, finish, signal};

const PURGE: &str = "/changes?queue=mail&action=purge";
const TOKEN: &str = "0123456789abcdef";

/// Waits until the page of a change has this text.
fn reaches(server: &Server, change: &str, text: &str) {
    eventually(|| server.get(change).text.contains(text));
}

#[test]
fn by_default_it_is_read_only() {
    let shell = with_trouble(Shell::new());
    let mut server = Server::start(&shell, &[]);
    server.post(PURGE).is(403, "--allow-changes");
    for path in [
        "/jobs?queue=mail&key=a",
        "/jobs?queue=mail&state=dead",
        "/job?queue=mail&id=a1",
        "/keys?queue=mail",
    ] {
        let page = server.get(path);
        page.is(200, "frame-ancestors 'none'");
        assert!(!page.text.contains("method=\"post\""), "{path}");
    }
    signal(&server.process.0, Signal::TERM);
    assert_eq!((server.process.0.wait().unwrap().code(), shell.stats()), (Some(0), [3, 0, 3]));
}

#[test]
fn only_our_own_names_are_answered_and_only_our_own_forms_obeyed() {
    let shell = with_trouble(Shell::new());
    let server = Server::start(&shell, &["--allow-changes", "--allow-host", "queues.example:8443"]);
    for (host, status) in [
        ("localhost:1", 200),
        ("[::1]", 200),
        ("Queues.example", 200),
        ("other.example", 403),
        ("127.0.0.1.example", 403),
        ("192.0.2.1", 403),
    ] {
        for path in ["/", "/metrics"] {
            assert_eq!(
                server.request("GET", path, &[&format!("Host: {host}")]).status,
                status,
                "{host}"
            );
        }
    }
    server.request("GET", "/", &[]).is(403, "--allow-host");

    let change = server.post(PURGE).location().to_owned();
    reaches(&server, &change, "Purge 3 dead letters?");
    let (host, confirm) = (format!("Host: {}", server.host), format!("{change}/confirm"));
    for origin in [
        "Origin: http://other.example",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
        "Accept: */*",
    ] {
        for path in [PURGE, &confirm] {
            server
                .request("POST", path, &[&host, origin])
                .is(403, "did not come from this server's own page");
        }
    }
    assert_eq!([PURGE, &confirm].map(|path| server.get(path).status), [405; 2]);
    assert_eq!(shell.stats(), [3, 0, 3]);
}

#[test]
fn off_loopback_it_will_not_start_without_a_sound_token() {
    let shell = Shell::new();
    // Both are refused before anything is bound.
    shell
        .ran(&["queue", "serve", &shell.url, "--listen", "0.0.0.0:0"])
        .fails(2, "needs a token; set BACKOFF_SERVE_TOKEN");
    for token in ["", "short"] {
        finish(Server::command(&shell, &[]).env("BACKOFF_SERVE_TOKEN", token).spawn().unwrap())
            .fails(2, "16 or more");
    }
}

#[test]
fn a_token_is_needed_for_everything_once_it_is_set() {
    let shell = Shell::with_jobs("1");
    let server = Server::spawn(
        Server::command(&shell, &["--allow-changes"]).env("BACKOFF_SERVE_TOKEN", TOKEN),
    );
    let with = |path, credentials: &str| {
        server.request("GET", path, &["Host: localhost", &format!("Authorization: {credentials}")])
    };
    for path in ["/", "/metrics", "/style.css"] {
        server.get(path).is(401, "www-authenticate: Basic");
        assert_eq!(with(path, &format!("Bearer {}", &TOKEN[1..])).status, 401);
        assert_eq!(with(path, &format!("Bearer {TOKEN}")).status, 200);
        // `ada:` and the token.
        assert_eq!(with(path, "Basic YWRhOjAxMjM0NTY3ODlhYmNkZWY=").status, 200);
    }
    assert_eq!(server.post(PURGE).status, 401);
}

#[test]
fn a_change_is_made_once_and_only_to_the_letters_that_were_counted() {
    let shell = with_trouble(Shell::new());
    let server = Server::start(&shell, &["--allow-changes"]);
    let [purge, stopped] =
        [0; 2].map(|_| server.post(&format!("{PURGE}&key=a")).location().to_owned());
    reaches(&server, &purge, "Purge 2 dead letters?");
    shell.run("cancel", &["--key", "b"]).ok();
    shell.run("run-now", &["--all"]).ok();
    shell.drain("max = 0", "false");

    server.post(&format!("{stopped}/stop"));
    server.post(&format!("{stopped}/confirm"));
    server.get(&stopped).is(200, "Nothing was changed.");
    assert_eq!(shell.stats(), [0, 0, 5]);
    for _ in 0..2 {
        server.post(&format!("{purge}/confirm"));
        reaches(&server, &purge, "2 dead letters purged.");
    }
    assert_eq!(shell.ids(&[]), ["b-503", "a1", "a2"]);
    assert_eq!(shell.read("serve.log"), "queue=mail key=\"a\": 2 dead letters purged\n");
}

#[test]
fn a_bad_request_gets_a_page_that_says_why() {
    let shell = with_trouble(Shell::new());
    let server = Server::start(&shell, &["--allow-changes"]);
    server.get("/jobs").is(400, "missing field `queue`");
    server.get("/jobs?queue=male").is(404, "There is no such queue");
    server.get("/jobs?queue=%3Cb%3E").is(400, "name holds &#39;&#60;&#39;");
    server.get("/jobs?queue=mail&state=lost").is(400, "`waiting`, `running`");
    server.get("/jobs?queue=mail&after=7").is(400, "no cursor");
    server.get("/changes/7").is(404, "There is no such change");
    server.post(&format!("{PURGE}&kee=a")).is(400, "unknown field `kee`");
    server.post("/changes?queue=mail&action=pause&id=a1").is(400, "a pause only a key");
    reaches(&server, server.post(&format!("{PURGE}&key=")).location(), "Nothing was changed.");
}

#[test]
fn an_older_format_is_not_upgraded() {
    let shell = Shell::in_format_1();
    let server = Server::start(&shell, &["--allow-changes"]);
    for path in ["/", "/keys?queue=mail", "/jobs?queue=mail", "/job?queue=mail&id=dead"] {
        server.get(path).is(409, "backoff queue upgrade");
    }
}

#[test]
fn metrics_have_the_counts_of_each_queue_and_no_key() {
    let shell = with_trouble(Shell::new());
    shell.run("pause", &["--key", "a"]).ok();
    let metrics = Server::start(&shell, &[]).get("/metrics");
    metrics.is(200, "# TYPE backoff_queue_jobs gauge\n");
    let expected = [
        r#"backoff_queue_readable{queue="mail"} 1"#,
        r#"backoff_queue_jobs{queue="mail",state="due"} 0"#,
        r#"backoff_queue_jobs{queue="mail",state="delayed"} 3"#,
        r#"backoff_queue_jobs{queue="mail",state="running"} 0"#,
        r#"backoff_queue_jobs{queue="mail",state="dead"} 3"#,
        r#"backoff_queue_jobs{queue="mail",state="done"} 0"#,
        r#"backoff_queue_oldest_due_seconds{queue="mail"} 0"#,
        r#"backoff_queue_breakers_open{queue="mail"} 0"#,
        r#"backoff_queue_paused{queue="mail"} 0"#,
        r#"backoff_queue_paused_keys{queue="mail"} 1"#,
    ];
    assert_eq!(
        metrics.text.lines().filter(|line| line.starts_with("backoff_")).collect::<Vec<_>>(),
        expected
    );
}

#[test]
#[ignore = "needs a server: tests/with-servers postgres"]
fn the_page_and_the_metrics_show_a_queue_in_postgresql() {
    let shell = with_trouble(Shell::on_postgres());
    let (server, name) = (Server::start(&shell, &[]), &shell.name);
    server.get("/").is(200, name);
    server.get(&format!("/jobs?queue={name}&state=dead&error=503")).is(200, "a-503");
    server.get(&format!("/job?queue={name}&id=a-503")).is(200, "status 503");
    server
        .get("/metrics")
        .is(200, &format!(r#"backoff_queue_jobs{{queue="{name}",state="dead"}} 3"#));
    assert_eq!(shell.ran(&["queue", "schema"]).ok().out, backoff_queue::SCHEMA_SQL);
}
