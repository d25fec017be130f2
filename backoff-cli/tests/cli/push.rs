use std::io::Write;

use rustix::process::Signal;

use crate::shell::{Shell, eventually, finish, signal};

#[test]
fn payloads_arrive_as_written_however_the_file_was_saved() {
    let clean = "{\"z\": 1.10, \"a\":123456789012345678901234567890}\n\"é\\u00e9\"\n1e999\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n \r\n").trim_end());
    for input in [clean, &windows] {
        assert_eq!(Shell::with_jobs(input).drain("max = 0", "cat").out, clean);
    }
}

#[test]
fn a_file_with_a_bad_line_pushes_nothing() {
    let shell = Shell::new();
    let ran = shell.file("push", &[], "1\n".repeat(2500) + "{oops}\n2\n");
    ran.fails(1, "line 2501 is not JSON: key must be a string at column 2\n  nothing was pushed");
    assert_eq!(shell.stats(), [0, 0, 0]);
}

#[test]
fn a_pipe_is_pushed_up_to_its_bad_line() {
    let shell = Shell::new();
    let ran = shell.pipe("push", &[], "1\n".repeat(2500) + "{oops}\n2\n");
    ran.fails(1, "through line 2500 (2500 jobs), and nothing after it; resume from line 2501");
    assert_eq!(shell.stats(), [2500, 0, 0]);
}

#[test]
fn an_idle_pipe_holds_no_line_back_and_a_signal_says_how_far_it_got() {
    let shell = Shell::with_jobs("");
    let mut push = shell.start("push", &[]);
    let mut pipe = push.stdin.take().unwrap();
    pipe.write_all(b"1\n2\n\n{\"half").unwrap();
    eventually(|| shell.stats() == [2, 0, 0]);
    signal(&push, Signal::INT);
    finish(push).fails(1, "interrupted\n  pushed the input through line 2");
}

#[test]
fn the_limit_is_exact_and_an_endless_line_is_not_read() {
    let shell = Shell::new();
    let string = |bytes: usize| format!("\u{feff}\"{}\"\r\n", "x".repeat(bytes - 2));
    shell.file("push", &[], string(1 << 20)).ok();
    shell.file("push", &[], string((1 << 20) + 1)).fails(1, "limit of 1048576 bytes");

    let mut push = shell.start("push", &[]);
    let mut pipe = push.stdin.take().unwrap();
    assert!((0..1000).any(|_| pipe.write_all(&[b'1'; 10_000]).is_err()));
    finish(push).fails(1, "line 1 is longer than the limit");
}

#[test]
fn other_encodings_and_layouts_are_named() {
    let shell = Shell::new();
    for input in [&b"\xff\xfe1\0\n\0"[..], b"\xfe\xff\x001\0\n", b"1\0\n\0", b"\x001\0\n"] {
        shell.pipe("push", &[], input).fails(1, "line 1 looks like UTF-16");
    }
    shell.file("push", &[], b"1\n\"\xe9\"\n").fails(1, "line 2 is not UTF-8 at byte 2");
    shell.pipe("push", &[], "{\n  \"a\": 1\n}\n").fails(1, "jq -c");
    shell.pipe("push", &[], "1\r2\r").fails(1, "bare CR");
    assert_eq!(shell.stats(), [0, 0, 0]);
}

#[test]
fn an_id_field_skips_duplicates() {
    let shell = Shell::new();
    let input = "{\"n\":123456789012345678901}\n\n{\"n\":\"a\"}\n{\"n\":\"\\u0061\"}\n";
    let receipts = shell.pipe("push", &["--id-field", "n", "--json"], input).ok().out;
    assert!(receipts.lines().eq([
        r#"{"line":1,"id":"123456789012345678901","duplicate":false,"revived":false}"#,
        r#"{"line":3,"id":"a","duplicate":false,"revived":false}"#,
        r#"{"line":4,"id":"a","duplicate":true,"revived":false}"#,
    ]));
    let again = shell.pipe("push", &["--id-field", "n"], input);
    assert_eq!(again.ok().out, "pushed 0 jobs, skipped 3 duplicates\n");
    for bad in ["[]", "{}", r#"{"n":null}"#, r#"{"n":""}"#, r#"{"n":"\n"}"#] {
        shell.pipe("push", &["--id-field", "n"], bad).fails(1, "line 1 ");
    }
}

#[test]
fn the_id_of_a_dead_letter_brings_it_back() {
    let (shell, by_id) = (Shell::new(), ["--id-field", "n"]);
    assert_eq!(shell.pipe("push", &by_id, "{\"n\":1}\n{\"n\":2}").ok().err, "");
    shell.drain("max = 0", "false");

    let ran = shell.pipe("push", &by_id, "{\"n\":3}\n{\"n\":2,\"mended\":true}\n{\"n\":3}").ok();
    assert_eq!(ran.out, "pushed 2 jobs (bringing back 1 dead letter), skipped 1 duplicate\n");
    assert_eq!(shell.run("show", &["2", "--json"]).json()["payload"]["mended"], true);
    let ran = shell.pipe("push", &["--id-field", "n", "--json"], r#"{"n":1}"#);
    assert_eq!(
        ran.json(),
        serde_json::json!({"line": 1, "id": "1", "duplicate": false, "revived": true})
    );
}

#[test]
fn a_push_stops_at_an_id_that_another_key_has() {
    let (shell, fields) = (Shell::new(), ["--id-field", "n", "--key-field", "to", "--ids"]);
    let lines = "{\"n\":1001,\"to\":\"a\"}\n{\"n\":1001,\"to\":\"b\"}\n{\"n\":1002,\"to\":\"b\"}\n";
    let ran = shell.file("push", &fields, lines);
    assert!(ran.err.contains("through line 1 (1 job)") && ran.out == "1001\n", "{ran:?}");
    ran.fails(1, r#"line 2 has the id "1001" of a job with another key"#);
    assert_eq!(shell.stats(), [1, 0, 0]);
}

#[test]
fn a_payload_that_no_worker_could_read_is_a_bad_line() {
    let shell = Shell::new();
    shell
        .file("push", &[], format!("1\n{}{}\n", "[".repeat(128), "]".repeat(128)))
        .fails(1, "line 2 ");
    assert_eq!(shell.stats(), [0, 0, 0]);
}

#[test]
fn an_order_field_holds_jobs_behind_a_dead_letter_until_a_worker_passes_it() {
    let shell = Shell::new();
    let lines = [("a", 7), ("b", 7), ("c", 7), ("d", 8)]
        .map(|(id, of)| format!("{{\"id\":\"{id}\",\"of\":{of}}}\n"));
    shell.pipe("push", &["--id-field", "id", "--order-field", "of"], lines.concat()).ok();
    shell.pipe("push", &["--order-field", "of"], "{}").fails(1, "line 1 ");
    let script = "echo $BACKOFF_JOB_ID; test $BACKOFF_JOB_ID != a";
    assert_eq!(shell.drain("max = 0", script).out, "a\nd\n");
    let shown = shell.run("show", &["c"]).ok().out;
    assert!(shown.contains("ordered by") && shown.contains(r#""a""#), "{shown}");
    let passing =
        ["--policy", "max = 0", "--pass-dead-letters", "--until-empty", "--", "sh", "-c", script];
    assert_eq!(shell.run("work", &passing).ok().out, "b\nc\n");
}

#[test]
fn a_delay_and_earlier_attempts_reach_the_worker() {
    let (shell, began) = (Shell::new(), std::time::Instant::now());
    shell.pipe("push", &["--delay", "500ms", "--attempts", "2"], "1").ok();
    assert_eq!(shell.drain("max = 5", "echo $BACKOFF_ATTEMPT").out, "3\n");
    assert!(began.elapsed().as_millis() >= 500);
}

#[test]
fn a_reader_that_leaves_costs_no_input() {
    let shell = Shell::new();
    let mut push = shell.start("push", &["--ids"]);
    drop(push.stdout.take());
    push.stdin.take().unwrap().write_all("1\n".repeat(3000).as_bytes()).unwrap();
    finish(push).ok();
    assert!(!shell.path("jobs.db-wal").exists());
    assert_eq!(shell.stats(), [3000, 0, 0]);
}

#[test]
fn a_key_field_reaches_the_command_and_the_dead_letter() {
    let (shell, by_key) = (Shell::new(), ["--key-field", "to", "--id-field", "n"]);
    let input = r#"{"n":1,"to":"a $(b)\n"}
        {"n":2,"to":"a $(b)\n"}
        {"n":3,"to":17}"#;
    shell.pipe("push", &by_key, input).ok();
    shell.pipe("push", &by_key[2..], r#"{"n":4,"to":"unused"}"#).ok();
    let ran =
        shell.drain("max = 0", r#"printf '%s=%s;' $BACKOFF_JOB_ID "$BACKOFF_JOB_KEY"; false"#);
    let mut seen: Vec<_> = ran.out.split_terminator(';').collect();
    assert_eq!(seen.pop(), Some("2=a $(b)\n"));
    seen.sort();
    assert_eq!(seen, ["1=a $(b)\n", "3=17", "4="]);
    let key = |id| shell.run("dead", &[id, "--json"]).json()["key"].clone();
    assert_eq!([key("3"), key("4")], [serde_json::json!("17"), serde_json::Value::Null]);

    let long = format!(r#"{{"to":"{}"}}"#, "x".repeat(257));
    for (bad, says) in [
        ("{}", r#"has no field "to" for its key"#),
        (r#"{"to":null}"#, "neither a string nor a number"),
        (r#"{"to":""}"#, "has a key of 0 bytes"),
        (&long, "has a key of 257 bytes"),
        (r#"{"to":"\u0000"}"#, "NUL"),
    ] {
        shell.file("push", &by_key[..2], format!("{{\"to\":1}}\n{bad}")).fails(1, says);
    }
    assert_eq!(shell.stats(), [0, 0, 4]);
}
