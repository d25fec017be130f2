//! `backoff run`.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, test_kill_process};

use crate::shell::{Ran, Shell, eventually, finish, signal};

const QUICK: &str = r#"fixed(delay = "1ms"), max = 2"#;
/// The timeout gives the command a group of its own, even where the tests run at a terminal.
const SLOW: &str = r#"fixed(delay = "1h"), cap = "1h", timeout = "1h""#;

fn script(shell: &Shell, policy: &str, script: &str) -> Command {
    shell.backoff(&["run", "--policy", policy, "--", "sh", "-c", script])
}

fn ran(shell: &Shell, policy: &str, text: &str) -> Ran {
    finish(script(shell, policy, text).spawn().unwrap())
}

fn piped(mut command: Command, input: Vec<u8>) -> Ran {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::spawn(move || stdin.write_all(&input));
    finish(child)
}

/// Starts a script that writes the file `ready`, and waits for that.
fn started(shell: &Shell, mut command: Command) -> Child {
    let child = command.spawn().unwrap();
    eventually(|| shell.path("ready").exists());
    child
}

#[test]
fn only_the_last_output_is_ours_each_retry_is_reported_and_the_last_status_is_ours() {
    let shell = Shell::new();
    let failed = ran(
        &shell,
        QUICK,
        "echo out $BACKOFF_ATTEMPT; echo err >&2; exit $((BACKOFF_ATTEMPT + 4))",
    );
    let err = "err\nout 1\nbackoff: attempt 1 failed (exit status 5); trying again in 1ms\n\
        err\nout 2\nbackoff: attempt 2 failed (exit status 6); trying again in 1ms\n\
        err\nbackoff: gave up after 3 attempts (exit status 7): retries_exhausted\n";
    assert_eq!((failed.code, &*failed.out, &*failed.err), (Some(7), "out 3\n", err));
    assert_eq!(ran(&shell, QUICK, "[ $BACKOFF_ATTEMPT = 2 ]").ok().err.lines().count(), 1);
    assert_eq!(ran(&shell, QUICK, "true").ok().err, "");
    ran(&shell, QUICK, "kill -KILL $$").fails(137, "after 3 attempts (signal: 9");
}

#[test]
fn no_shell_reads_the_command() {
    let shell = Shell::new();
    let run = |words: &[&str]| shell.ran(&[&["run", "--policy", QUICK, "--"], words].concat());
    assert_eq!(run(&["printf", "%s|", "$HOME; *", "--policy"]).ok().out, "$HOME; *|--policy|");
    run(&["echo hi"]).fails(127, "no shell reads COMMAND");
    fs::write(shell.path("broken"), "#!/no/such/interpreter\n").unwrap();
    run(&["./broken"]).fails(126, "no such executable file");
    fs::set_permissions(shell.path("broken"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    assert_eq!(run(&["./broken"]).fails(126, "cannot run").err.lines().count(), 1);
}

#[test]
fn a_listed_status_is_not_retried() {
    let shell = Shell::new();
    let run = |list| {
        shell.ran(&[
            "run",
            "--policy",
            QUICK,
            "--give-up-on",
            list,
            "--",
            "sh",
            "-c",
            "exit $((BACKOFF_ATTEMPT + 4))",
        ])
    };
    run("6,9").fails(6, "after 2 attempts (exit status 6): `--give-up-on` lists its status");
    run("0").fails(2, "--give-up-on");
}

#[test]
fn a_policy_may_be_named_and_follows_its_file() {
    let shell =
        Shell::with_config("[policies.deploy]\nfixed = { delay = \"10ms\" }\nmax = \"unlimited\"");
    let fails = "[ $BACKOFF_ATTEMPT -lt 5 ] || touch ready; exit 3";
    let run = started(
        &shell,
        shell.backoff(&[
            "run",
            "--policy",
            "deploy",
            "--config",
            "backoff.toml",
            "--",
            "sh",
            "-c",
            fails,
        ]),
    );
    fs::write(shell.path("backoff.toml"), "[policies.deploy]\nmax = 0").unwrap();
    finish(run).fails(3, "retries_exhausted");
}

#[test]
fn a_timeout_kills_all_that_the_attempt_started() {
    let shell = Shell::new();
    let policy = r#"fixed(delay = "1ms"), max = 1, timeout = "1s""#;
    // A `sleep` that lived on would hold the output open, and this would not return.
    ran(&shell, policy, "sleep 600 & wait").fails(124, "gave up after 2 attempts (timed out)");
}

#[test]
fn every_attempt_gets_all_of_a_pipe_however_little_the_last_one_read() {
    let (shell, input) = (Shell::new(), (0..200_000).map(|n| format!("{n}\n")).collect::<String>());
    let reads = "case $BACKOFF_ATTEMPT in 1) head -c 300000 >/dev/null;; *) cat >got$BACKOFF_ATTEMPT;; esac; false";
    piped(script(&shell, QUICK, reads), input.clone().into()).fails(1, "after 3 attempts");
    assert!(shell.read("got2") == input && shell.read("got3") == input);
}

#[test]
fn a_pipe_that_never_ends_holds_up_no_attempt() {
    let mut run = script(&Shell::new(), QUICK, "read -r line; echo $line; false")
        .current_dir("/")
        .spawn()
        .unwrap();
    let mut stdin = run.stdin.take().unwrap();
    stdin.write_all(b"first\n").unwrap();
    let ran = finish(run);
    assert_eq!((&*ran.out, ran.err.matches("first\n").count()), ("first\n", 2));
}

#[test]
fn a_pipe_too_long_to_keep_is_given_whole_and_only_once() {
    let shell = Shell::new();
    let ran = piped(script(&shell, QUICK, "wc -c; exit 9"), vec![b'x'; (64 << 20) + 1]);
    assert_eq!(
        ran.fails(9, "after 1 attempt (exit status 9): standard input was a pipe of over 64 MiB")
            .out
            .trim(),
        "67108865"
    );
}

#[test]
fn every_attempt_reads_a_file_from_where_the_first_began() {
    let shell = Shell::new();
    fs::write(shell.path("input"), "skipped\nkept\n").unwrap();
    let mut input = File::open(shell.path("input")).unwrap();
    input.seek(SeekFrom::Start(8)).unwrap();
    finish(script(&shell, QUICK, "cat >>got; false").stdin(input).spawn().unwrap());
    assert_eq!(shell.read("got"), "kept\n".repeat(3));
    finish(script(&shell, QUICK, "[ -c /dev/stdin ]").stdin(Stdio::null()).spawn().unwrap()).ok();
}

#[test]
#[cfg(target_os = "linux")]
fn a_reader_that_an_earlier_attempt_left_behind_takes_nothing_from_a_later_one() {
    let shell = Shell::new();
    fs::write(shell.path("input"), "whole\n").unwrap();
    let attempts = "await() { for _ in $(seq 600); do [ -e $1 ] && return; sleep 0.1; done; }
        if [ $BACKOFF_ATTEMPT = 1 ]; then exec 3<&0; (await second; cat <&3 >/dev/null; touch read) & exit 1; fi
        touch second; await read; cat";
    let input = File::open(shell.path("input")).unwrap();
    assert_eq!(
        finish(script(&shell, QUICK, attempts).stdin(input).spawn().unwrap()).ok().out,
        "whole\n"
    );
}

#[test]
fn a_command_whose_reader_has_gone_is_not_retried() {
    let (shell, (_, writer)) = (Shell::new(), std::io::pipe().unwrap());
    let ran = finish(script(&shell, QUICK, "exec yes").stdout(writer).spawn().unwrap());
    ran.fails(141, "after 1 attempt");
}

#[test]
fn input_that_cannot_be_read_is_never_taken_for_its_end() {
    let shell = Shell::new();
    let folder = File::open(shell.path("")).unwrap();
    let ran = finish(script(&shell, SLOW, "cat; echo ended").stdin(folder).spawn().unwrap());
    assert_eq!(ran.fails(126, "cannot read standard input").out, "");
}

#[test]
fn a_signal_reaches_the_command_and_one_that_asks_to_stop_ends_the_retries() {
    for (stop, name) in [(Signal::TERM, "TERM"), (Signal::INT, "INT"), (Signal::QUIT, "QUIT")] {
        let shell = Shell::new();
        let traps = format!(
            "trap 'touch told' USR1; trap 'exit 42' {name}; touch ready; for _ in $(seq 600); do sleep 0.1; done"
        );
        let run = started(&shell, script(&shell, SLOW, &traps));
        signal(&run, Signal::USR1);
        eventually(|| shell.path("told").exists());
        signal(&run, stop);
        finish(run).fails(42, "after 1 attempt (exit status 42): a signal asked to stop");
    }
}

#[test]
fn a_signal_ends_a_wait_and_an_interrupt_ends_the_script_that_called() {
    for (stop, ending) in [(Signal::TERM, (Some(143), None)), (Signal::INT, (None, Some(2)))] {
        let shell = Shell::new();
        let mut command = script(&shell, SLOW, "false");
        let mut run = command.stderr(File::create(shell.path("log")).unwrap()).spawn().unwrap();
        eventually(|| shell.read("log").contains("trying again in 1h"));
        signal(&run, stop);
        let status = run.wait().unwrap();
        assert_eq!((status.code(), std::os::unix::process::ExitStatusExt::signal(&status)), ending);
    }
}

#[test]
fn a_signal_reaches_a_command_that_is_stopped() {
    let shell = Shell::new();
    let stops = "(sleep 0.2; touch ready) & kill -STOP $$";
    let run = started(&shell, script(&shell, SLOW, stops));
    signal(&run, Signal::TERM);
    finish(run).fails(143, "a signal asked to stop");
}

#[test]
#[cfg(target_os = "linux")]
fn nohup_still_works() {
    let shell = Shell::new();
    let mut nohup = Command::new("nohup");
    let waits =
        "echo $$ >pid; touch ready; for _ in $(seq 600); do [ -e go ] && exit; sleep 0.1; done";
    nohup.args([env!("CARGO_BIN_EXE_backoff"), "run", "--policy", SLOW, "--", "sh", "-c", waits]);
    nohup
        .current_dir(shell.path(""))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let run = started(&shell, nohup);
    signal(&run, Signal::HUP);
    let command = Pid::from_raw(shell.read("pid").trim().parse().unwrap()).unwrap();
    assert!(test_kill_process(command).is_ok());
    fs::write(shell.path("go"), "").unwrap();
    finish(run).ok();
}

#[test]
#[cfg(target_os = "linux")]
fn at_a_terminal_each_attempt_can_prompt() {
    let shell = Shell::new();
    let asks = "read -r answer </dev/tty; echo $answer >>answers; [ $answer = yes ]";
    let line =
        format!("'{}' run --policy '{QUICK}' -- sh -c '{asks}'", env!("CARGO_BIN_EXE_backoff"));
    let mut terminal = Command::new("timeout");
    terminal.args(["60", "script", "--quiet", "--return", "--command", &line, "/dev/null"]);
    terminal.current_dir(shell.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
    piped(terminal, "no\nyes\n".into()).ok();
    assert_eq!(shell.read("answers"), "no\nyes\n");
}
