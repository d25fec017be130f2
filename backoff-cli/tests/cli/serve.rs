//! `backoff queue serve`, by plain requests: its guards, its refusals and `/metrics`.

use rustix::process::Signal;

use crate::looking::with_trouble;
use crate::server::Server;
use crate::shell::{Shell, finish, signal};

const PURGE: &str = "/propose?queue=mail&action=purge";
const TOKEN: &str = "0123456789abcdef";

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
        "/errors?queue=mail",
    ] {
        let page = server.get(path);
        page.is(200, "frame-ancestors 'none'");
        page.is(200, "--allow-changes");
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
                server.signed("GET", path, &[&format!("Host: {host}")]).status,
                status,
                "{host}"
            );
        }
    }
    server.request("GET", "/", &[]).is(403, "--allow-host");

    let change = server.propose("queue=mail&action=purge", "Purge all 3 dead letters?");
    server.get(&change).is(200, "None: every key and every error");
    let (host, confirm) = (format!("Host: {}", server.host), change.replace("change", "confirm"));
    for origin in [
        "Origin: http://other.example",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
        "Sec-Fetch-Site: same-site",
        "Sec-Fetch-Site: cross-site",
        "Accept: */*",
    ] {
        for path in [PURGE, &confirm] {
            server
                .signed("POST", path, &[&host, origin])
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
fn the_operators_own_token_guards_the_metrics_too() {
    let shell = Shell::new();
    shell.push_keyed("a", [1], &[]);
    let server = Server::spawn(
        Server::command(&shell, &["--allow-changes"]).env("BACKOFF_SERVE_TOKEN", TOKEN),
    );
    let with = |path, credentials: &str| {
        server.request("GET", path, &["Host: localhost", &format!("Authorization: {credentials}")])
    };
    assert_eq!(server.token, "", "the operator's token is printed");
    for path in ["/", "/metrics", "/job?queue=mail&id=1"] {
        server.get(path).is(401, "www-authenticate: Basic");
        assert_eq!(with(path, &format!("Bearer {}", &TOKEN[1..])).status, 401);
        assert_eq!(with(path, &format!("Bearer {TOKEN}")).status, 200);
        // `ada:` and the token.
        assert_eq!(with(path, "Basic YWRhOjAxMjM0NTY3ODlhYmNkZWY=").status, 200);
    }
    assert_eq!(server.post(PURGE).status, 401);
}

#[test]
fn by_default_only_the_printed_token_opens_a_payload() {
    let shell = with_trouble(Shell::new());
    let [server, other] = [0; 2].map(|_| Server::start(&shell, &["--allow-changes"]));
    assert!(server.token.len() >= 32 && server.token != other.token);
    let get =
        |path: &str, header: &str| server.request("GET", path, &["Host: localhost:7", header]);
    let job = "/job?queue=mail&id=a1";
    for path in ["/", job, "/jobs?queue=mail", "/errors?queue=mail", "/keys?queue=mail", "/other"] {
        for header in ["Accept: text/html", "Accept: */*", "Cookie: backoff-token-7="] {
            let answer = get(path, header);
            assert!(answer.status == 401 && !answer.text.contains("jobs.db"), "{}", answer.text);
        }
    }
    get(&format!("{job}&token={}", other.token), "Accept: */*").is(401, "not this server");
    let origin = "Origin: http://localhost";
    assert_eq!(server.request("POST", PURGE, &["Host: localhost", origin]).status, 401);
    get("/metrics", "Accept: */*").is(200, "backoff_queue_jobs");

    let entry = get(&format!("{job}&token={}", server.token), "Accept: */*");
    assert_eq!(entry.location(), format!(".{job}"));
    let (cookie, attributes) = entry.header("set-cookie").split_once("; ").unwrap();
    assert_eq!(attributes, "HttpOnly; SameSite=Lax");
    let page = get(job, &format!("Cookie: other=1; {cookie}"));
    assert!(page.status == 200 && !page.text.contains(&server.token), "{}", page.text);
    let elsewhere =
        get(&format!("//other.example/?token={}", server.token), "X-Forwarded-Proto: https");
    assert_eq!(elsewhere.location(), "./");
    assert!(elsewhere.header("set-cookie").ends_with("; Secure"));
}

#[test]
fn a_bad_request_gets_a_page_that_says_why() {
    let shell = with_trouble(Shell::new());
    let server = Server::start(&shell, &["--allow-changes"]);
    server.get("/jobs").is(400, "missing field `queue`");
    server.get("/jobs?queue=mial").is(404, "Did you mean mail?");
    server.get("/jobs?queue=%3Cb%3E").is(400, "name holds &#39;&#60;&#39;");
    server.get("/jobs?queue=mail&state=lost").is(400, "`waiting`, `running`");
    server.get("/jobs?queue=mail&after=7").is(400, "no cursor");
    server.get("/change?id=7").is(404, "There is no such change");
    server.post(&format!("{PURGE}&kee=a")).is(400, "unknown field `kee`");
    server.post("/propose?queue=mail&action=pause&id=a1").is(400, "a pause only a key");
    shell.push_keyed("acme", ["x"], &[]);
    server.propose("queue=mail&action=pause&key=acne", "did you mean &#34;acme&#34;?");
    for field in ["key", "error", "like"] {
        server.propose(&format!("queue=mail&action=purge&{field}="), "Nothing was changed.");
    }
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
fn a_file_that_is_replaced_is_reported_and_neither_it_nor_the_old_is_changed() {
    let (shell, restored) = (with_trouble(Shell::new()), with_trouble(Shell::new()));
    let server = Server::start(&shell, &["--allow-changes"]);
    let purge = server.propose("queue=mail&action=purge", "Purge all 3 dead letters?");

    std::fs::rename(restored.path("jobs.db"), shell.path("jobs.db")).unwrap();
    for path in ["/", "/pulse?queue=mail", "/jobs?queue=mail", "/errors?queue=mail", "/metrics"] {
        let answer = server.get(path);
        assert!(
            answer.status >= 500 && answer.text.contains("deleted or replaced"),
            "{}",
            answer.text
        );
    }
    server.reply(&purge, "confirm");
    server.reaches(&purge, "0 of 3 dead letters purged;");
    server.get(&purge).is(200, "deleted or replaced");

    // As the message says.
    drop(server);
    for file in ["jobs.db-wal", "jobs.db-shm"] {
        std::fs::remove_file(shell.path(file)).unwrap();
    }
    Server::start(&shell, &[]).get("/jobs?queue=mail&state=dead").is(200, "1–3 of 3");
}

#[test]
fn a_held_key_that_has_no_row_is_counted_and_can_be_searched_for() {
    let shell = Shell::new();
    let lines = (0..120).map(|n| format!("{{\"to\": \"Shop-{n:03}\"}}\n"));
    shell.file("push", &["--key-field", "to"], lines.collect::<String>()).ok();
    (0..120).for_each(|n| drop(shell.run("pause", &["--key", &format!("Shop-{n:03}")]).ok()));
    let server = Server::start(&shell, &[]);
    let page = server.get("/keys?queue=mail");
    page.is(200, "Search to find them.");
    let mut names = (0..120).map(|n| format!("Shop-{n:03}"));
    let unlisted = names.find(|name| !page.text.contains(name)).unwrap();
    let found = server.get(&format!("/keys?queue=mail&search={}", unlisted.to_lowercase()));
    found.is(200, &format!(">{unlisted}</a>"));
    assert_eq!(found.text.matches(">paused</span>").count(), 1);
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
