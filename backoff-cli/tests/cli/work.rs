use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::shell::{Shell, eventually, finish, signal};

/// Its grandchild shares the worker's standard output, so `finish` returns only once that is dead.
const HANG: &str = "sleep 60 & touch started; wait";

/// A worker in a group of its own, as at a terminal, whose command has started.
fn busy_worker(shell: &Shell, grace: &str, script: &str) -> Child {
    let arguments = ["--policy", "max = 0", "--grace", grace, "--", "sh", "-c", script];
    let worker = shell.queue("work", &arguments).process_group(0).spawn().unwrap();
    eventually(|| shell.path("started").exists());
    worker
}

#[track_caller]
fn assert_prompt_and_no_attempt_spent(shell: &Shell, began: Instant) {
    assert!(began.elapsed() < Duration::from_secs(15));
    assert_eq!(shell.stats(), [1, 0, 0]);
    assert_eq!(shell.drain("max = 0", "echo $BACKOFF_ATTEMPT").out, "1\n");
}

#[test]
fn a_failing_job_is_retried_and_then_keeps_its_last_words() {
    let shell = Shell::new();
    shell.pipe("push", &["--id-field", "id"], r#"{"id":"a"}"#).ok();
    let script = "echo $BACKOFF_QUEUE $BACKOFF_JOB_ID $BACKOFF_ATTEMPT; seq 2000 >&2; exit 7";
    let ran = shell.drain(r#"fixed(delay = "5ms"), max = 1"#, script);
    assert_eq!(ran.out, "mail a 1\nmail a 2\n");
    assert!(ran.err.starts_with("1\n2\n3\n"));
    assert!(ran.err.contains("job a failed attempt 1, and runs again in 5ms: exit status 7"));
    assert!(ran.err.contains("warning: job a is a dead letter after 2 attempts"));

    let letter = shell.run("dead", &["a", "--json"]).json();
    let error = letter["error"].as_str().unwrap();
    assert!(error.starts_with("exit status 7: …") && error.ends_with("1999\n2000"), "{error}");
}

#[test]
fn until_empty_fails_for_the_dead_letters_that_it_made_and_for_no_others() {
    let shell = Shell::with_jobs("1\n2\n3\n");
    let options = ["--policy", "max = 0", "--until-empty", "--", "grep", "-q", "2"];
    let said = "error: this run made 2 dead letters\n  to see why, run `backoff queue dead sqlite://jobs.db mail`\n";
    shell.run("work", &options).fails(1, said);
    shell.pipe("push", &[], "2").ok();
    shell.run("work", &options).ok();
}

#[test]
fn only_a_worker_that_will_wait_makes_a_store_or_a_queue() {
    let mut shell = Shell::new();
    let once = ["--policy", "max = 0", "--until-empty", "--", "true"];
    shell.run("work", &once).fails(1, "jobs.db");
    assert!(!shell.path("jobs.db").exists());

    let worker = shell.start("work", &["--policy", "max = 0", "--", "true"]);
    eventually(|| shell.run("work", &once).code == Some(0));
    signal(&worker, Signal::TERM);
    finish(worker);
    shell.name = "mial".into();
    shell.run("work", &once).fails(1, "`mail`");
    assert!(!shell.ran(&["queue", "list", &shell.url]).ok().out.contains("mial"));
}

#[test]
fn a_worker_that_waits_stops_with_success_though_it_made_dead_letters() {
    let shell = Shell::with_jobs("1");
    let worker = shell.start("work", &["--policy", "max = 0", "--", "false"]);
    eventually(|| shell.stats() == [0, 0, 1]);
    signal(&worker, Signal::TERM);
    finish(worker).ok();
}

#[test]
fn a_hang_up_lets_the_running_job_finish_even_if_it_comes_twice() {
    let shell = Shell::with_jobs("1\n2\n");
    let script = "kill -HUP $PPID; until grep -q waiting log; do sleep 0.05; done; kill -HUP $PPID; sleep 0.3; cat";
    let mut worker =
        shell.queue("work", &["--policy", r#"max = 0, timeout = "1m""#, "--", "sh", "-c", script]);
    worker.stderr(fs::File::create(shell.path("log")).unwrap());
    assert_eq!(finish(worker.spawn().unwrap()).ok().out, "1\n");
    assert_eq!(shell.stats(), [1, 0, 0]);
}

#[test]
fn at_the_end_of_grace_the_job_goes_back_only_once_its_command_has_tidied_up() {
    let shell = Shell::with_jobs("1");
    let script = "trap 'touch asked; sleep 60' TERM; touch started; sleep 60 & wait";
    let worker = busy_worker(&shell, "1ms", &format!("echo $$ >pid; {script}"));
    signal(&worker, Signal::TERM);
    eventually(|| shell.stats() == [1, 0, 0]);
    let command = Pid::from_raw(shell.read("pid").trim().parse().unwrap()).unwrap();
    assert!(shell.path("asked").exists() && rustix::process::test_kill_process(command).is_err());
    finish(worker).ok();
}

#[test]
fn a_command_that_ignores_sigterm_is_killed_within_a_lease_that_is_being_lost() {
    for (is_killed, grace) in [(false, "150ms"), (true, "1s")] {
        let (shell, script) = (Shell::with_jobs("1"), "trap '' TERM; touch started; sleep 600");
        let options = ["--policy", "max = 0", "--lease", "3s", "--", "sh", "-c", script];
        let log = fs::File::create(shell.path("log")).unwrap();
        let worker = shell.queue("work", &options).stderr(log).spawn().unwrap();
        eventually(|| shell.path("started").exists());
        let store = rusqlite::Connection::open(shell.path("jobs.db")).unwrap();
        match is_killed {
            true => signal(&worker, Signal::KILL),
            false => eventually(|| store.execute_batch("BEGIN IMMEDIATE").is_ok()),
        }
        eventually(|| shell.read("log").contains(&format!("outlasted SIGTERM by {grace}")));
        signal(&worker, Signal::KILL);
        finish(worker);
    }
}

#[test]
fn a_command_need_not_read_its_payload() {
    let shell = Shell::with_jobs(&format!("\"{}\"", "x".repeat(500_000)));
    shell.drain("max = 0", "true");
    assert_eq!(shell.stats(), [0, 0, 0]);
}

#[test]
fn commands_run_side_by_side() {
    let shell = Shell::with_jobs("1\n2\n");
    let meet = "touch $(cat); until [ -e 1 ] && [ -e 2 ]; do sleep 0.01; done";
    let options = ["--policy", r#"max = 0, timeout = "10s""#, "--concurrency", "2"];
    shell.run("work", &[&options[..], &["--until-empty", "--", "sh", "-c", meet]].concat()).ok();
    assert_eq!(shell.stats(), [0, 0, 0]);
}

#[test]
fn a_timeout_kills_the_command_and_its_children() {
    let (shell, began) = (Shell::with_jobs("1"), Instant::now());
    assert!(shell.drain(r#"max = 0, timeout = "300ms""#, HANG).err.contains("timed out"));
    assert!(began.elapsed() < Duration::from_secs(15));
}

#[test]
fn ctrl_c_lets_the_running_job_finish_and_takes_no_other() {
    let shell = Shell::with_jobs("1\n2\n");
    let worker = busy_worker(&shell, "20s", "touch started; sleep 1; cat");
    kill_process_group(Pid::from_child(&worker), Signal::INT).unwrap();
    assert_eq!(finish(worker).ok().out, "1\n");
    assert_eq!(shell.stats(), [1, 0, 0]);
}

#[test]
fn the_end_of_grace_hands_the_job_back() {
    let (shell, began) = (Shell::with_jobs("1"), Instant::now());
    let worker = busy_worker(&shell, "100ms", HANG);
    signal(&worker, Signal::TERM);
    finish(worker).ok();
    assert_prompt_and_no_attempt_spent(&shell, began);
}

#[test]
fn a_second_signal_hands_the_job_back_at_once() {
    let (shell, began) = (Shell::with_jobs("1"), Instant::now());
    let worker = busy_worker(&shell, "1m", HANG);
    signal(&worker, Signal::TERM);
    signal(&worker, Signal::INT);
    finish(worker).fails(1, "stopped at once");
    assert_prompt_and_no_attempt_spent(&shell, began);
}

#[test]
fn a_command_that_shares_the_stop_signal_spends_no_attempt() {
    let (shell, began) = (Shell::with_jobs("1"), Instant::now());
    finish(busy_worker(&shell, "1m", "touch started; kill $PPID; sleep 0.5; kill $$")).ok();
    assert_prompt_and_no_attempt_spent(&shell, began);
}

#[test]
fn a_command_that_cannot_start_stops_the_worker_and_spends_no_attempt() {
    let (shell, began) = (Shell::with_jobs("1"), Instant::now());
    fs::write(shell.path("script"), "#!/no/such/interpreter\n").unwrap();
    fs::set_permissions(shell.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
    for program in ["./absent", "./script"] {
        shell.run("work", &["--policy", "max = 0", "--", program]).fails(1, "cannot run");
    }
    assert_prompt_and_no_attempt_spent(&shell, began);
}

#[test]
fn a_named_policy_follows_its_file() {
    let shell = Shell::with_jobs("1");
    let save = |max: &str| {
        let base = "[policies.mail]\nfixed = { delay = '50ms' }\n";
        fs::write(shell.path("new"), format!("{base}[env.live.policies.mail]\nmax = {max}"))
            .unwrap();
        fs::rename(shell.path("new"), shell.path("backoff.toml")).unwrap();
    };
    let work = |name| {
        let policy = ["--policy", name, "--config", "backoff.toml", "--env", "live"];
        let command = ["--until-empty", "--", "sh", "-c", "echo >>runs; false"];
        shell.start("work", &[&policy[..], &command].concat())
    };
    save("'unlimited'");
    finish(work("mial")).fails(2, "`mail`");
    let worker = work("mail");
    eventually(|| shell.read("runs").len() > 5);
    save("0");
    eventually(|| shell.stats() == [0, 0, 1]);
    finish(worker).fails(1, "1 dead letter");
}

#[test]
#[ignore = "needs a server: tests/with-servers redis"]
fn the_ends_of_commands_do_not_interrupt_calls_to_redis() {
    let (shell, url) = (Shell::new(), std::env::var("REDIS_URL").expect("REDIS_URL"));
    let name = format!("signals-{}", std::process::id());
    let mut push = shell.backoff(&["queue", "push", &url, &name]).spawn().unwrap();
    push.stdin.take().unwrap().write_all("1\n".repeat(1000).as_bytes()).unwrap();
    finish(push).ok();
    let options = ["--policy", "max = 0", "--concurrency", "4", "--until-empty", "--", "cat"];
    let ran = shell.ran(&[&["queue", "work", &url, &name][..], &options].concat()).ok();
    assert_eq!(ran.out.lines().count(), 1000);
    assert!(!ran.err.contains("trying again"), "{}", ran.err);
}

#[test]
fn a_store_that_is_unavailable_at_the_start_is_waited_for() {
    let (shell, server) = (Shell::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("redis://{}", server.local_addr().unwrap());
    std::thread::spawn(move || server.incoming().take(100).for_each(drop));
    let work = |patience, mode: &[&str]| {
        let options = ["--policy", "max = 0", "--wait-for-store", patience, "--", "true"];
        shell.ran(&[&["queue", "work", &url, "q"], mode, &options].concat()).fails(1, "Redis at")
    };
    for mode in [&[][..], &["--until-empty"]] {
        assert!(!work("0s", mode).err.contains("trying again"));
        let began = Instant::now();
        assert!(work("700ms", mode).err.contains("trying again"));
        assert!(began.elapsed() >= Duration::from_millis(700));
    }
}

#[test]
fn bad_options_are_bad_usage() {
    let shell = Shell::new();
    shell.run("work", &["--policy", "", "--", "true"]).fails(2, "empty");
    shell.run("work", &["--policy", "mail", "--", "true"]).fails(2, "--config");
    shell.run("work", &["--policy", "max=1", "--lease", "1ms", "--", "true"]).fails(2, "lease");
    shell.run("work", &["--policy", "max=1", "--env", "live", "--", "true"]).fails(2, "--config");
}

#[test]
fn per_key_limits_the_commands_and_keep_done_keeps_their_ids() {
    let (shell, fields) = (Shell::new(), ["--key-field", "to", "--id-field", "n"]);
    let input: String = (0..6).map(|n| format!("{{\"n\":{n},\"to\":\"a\"}}\n")).collect();
    shell.pipe("push", &fields, &input).ok();
    let alone = ["--until-empty", "--", "sh", "-c", "mkdir lock && sleep 0.02 && rmdir lock"];
    let work = |per_key| {
        let options = ["--policy", "max = 0", "--concurrency", "6", "--keep-done", "1h"];
        shell.run("work", &[&options[..], &["--per-key", per_key], &alone].concat())
    };
    work("0").fails(2, "at least 1");
    work("1").ok();
    assert_eq!(shell.stats(), [0, 0, 0]);
    assert_eq!(
        shell.pipe("push", &fields, &input).ok().out,
        "pushed 0 jobs, skipped 6 duplicates\n"
    );
}

#[test]
fn a_breaker_says_when_it_opens_and_closes() {
    let shell = Shell::new();
    shell.pipe("push", &["--key-field", "to"], "{\"to\":\"shop\"}\n".repeat(5)).ok();
    let policy = r#"fixed(delay = "1ms"), max = 1, breaker(after = 2, probe = "10ms")"#;
    let ran = shell.drain(policy, "echo >>tries; [ $(wc -l <tries) -gt 12 ]");
    for said in [
        "warning: the policy has a `breaker` and no `deadline`",
        "warning: the breaker of key shop has opened, after 2 jobs failed",
        "the breaker of key shop has closed",
    ] {
        assert_eq!(ran.err.matches(said).count(), 1, "{ran:?}");
    }
    assert_eq!(shell.stats(), [0, 0, 0]);
}
