//! The standard streams of `run` and `queue work`, in pipelines that end early, stall or are shared.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::{Child, Command};

use rustix::io::ioctl_fionbio;
use rustix::process::Signal;

use crate::shell::{Ran, Shell, eventually, finish, signal};

const RUN: &str = r#"backoff run --policy 'fixed(delay = "1ms"), max = 2'"#;
const HALF_THEN_WHOLE: &str = "sh -c 'printf half; [ $BACKOFF_ATTEMPT = 2 ] && echo whole'";

fn typed(shell: &Shell, line: &str) -> Ran {
    finish(shell.typed(line).spawn().unwrap())
}

fn run(shell: &Shell, policy: &str, script: &str) -> Command {
    shell.backoff(&["run", "--policy", policy, "--", "sh", "-c", script])
}

/// A pipe that has no room, and that nobody reads.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    ioctl_fionbio(&writer, true).unwrap();
    while writer.write(&[b'.'; 4096]).is_ok() {}
    ioctl_fionbio(&writer, false).unwrap();
    (reader, writer)
}

#[track_caller]
fn status(mut child: Child) -> Option<i32> {
    eventually(|| child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_reads_nothing_takes_nothing_from_a_loop() {
    let line = format!("seq 100 | while read x; do {RUN} -- echo $x; done");
    let ran = typed(&Shell::new(), &line).ok();
    assert_eq!((ran.out.lines().count(), &*ran.err), (100, ""));
}

#[test]
#[cfg(target_os = "linux")]
fn what_no_attempt_has_read_is_left_in_a_pipe_a_socket_or_a_file() {
    use std::os::fd::OwnedFd;

    let shell = Shell::new();
    let input: String = (0..100_000).map(|n| format!("{n}\n")).collect();
    fs::write(shell.path("input"), &input).unwrap();
    let (pipe, socket) = (io::pipe().unwrap(), std::os::unix::net::UnixStream::pair().unwrap());
    let fed = |reader: OwnedFd, writer: OwnedFd| {
        let input = input.clone();
        std::thread::spawn(move || File::from(writer).write_all(input.as_bytes()));
        File::from(reader)
    };
    let reads = "head -c $((BACKOFF_ATTEMPT * 100001)) >got; [ $BACKOFF_ATTEMPT = 2 ]";
    for stdin in [
        fed(pipe.0.into(), pipe.1.into()),
        fed(socket.0.into(), socket.1.into()),
        File::open(shell.path("input")).unwrap(),
    ] {
        let mut line = shell.typed(&format!("{RUN} -- sh -c '{reads}' && cat"));
        let rest = finish(line.stdin(stdin).spawn().unwrap()).ok().out;
        assert!(shell.read("got") == input[..200_002] && rest == input[200_002..]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_long_pipe_is_fed_in_large_pieces_and_still_only_as_far_as_it_is_read() {
    let shell = Shell::new();
    // The pauses let the writer get ahead. Each `dd` makes one read, and so shows a piece's size.
    let reads = "for _ in $(seq 40); do sleep 0.02; dd bs=1M count=1 status=none | tee -a got | wc -c; done";
    let line = format!(
        "seq 1000000 >input; cat input | {{ {RUN} -- sh -c '{reads}' && cat got - | cmp - input; }}"
    );
    let sizes = typed(&shell, &line).ok().out;
    // The first piece is written before the pipe has been narrowed at all.
    assert!(sizes.lines().skip(1).any(|size| size.parse::<u32>().unwrap() > 4096), "{sizes}");
}

#[test]
fn standard_input_and_output_may_be_non_blocking() {
    let (shell, (stdin, mut feed), (mut out, stdout)) =
        (Shell::new(), io::pipe().unwrap(), full_pipe());
    ioctl_fionbio(&stdin, true).unwrap();
    ioctl_fionbio(&stdout, true).unwrap();
    let script = "sleep 0.2; touch ready; cat; touch done";
    let child = run(&shell, "max = 0", script).stdin(stdin).stdout(stdout).spawn().unwrap();
    eventually(|| shell.path("ready").exists());
    feed.write_all(b"late").unwrap();
    drop(feed);
    eventually(|| shell.path("done").exists());
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(io::read_to_string(&mut out).unwrap().trim_start_matches('.'), "late");
    finish(child).ok();
}

#[test]
fn a_file_or_a_pipe_gets_only_the_last_attempts_output() {
    let shell = Shell::new();
    for (to, held) in [(">file", ""), (">>file", "halfwhole\n"), ("| cat >file", "")] {
        let ran = typed(&shell, &format!("{RUN} -- {HALF_THEN_WHOLE} {to}")).ok();
        assert_eq!(shell.read("file"), format!("{held}halfwhole\n"));
        assert!(ran.err.starts_with("halfbackoff: attempt 1 failed"), "{ran:?}");
    }
    let large = "sh -c 'head -c 300000$BACKOFF_ATTEMPT /dev/zero; [ $BACKOFF_ATTEMPT = 2 ]'";
    let ran = typed(&shell, &format!("{RUN} -- {large}")).ok();
    assert_eq!((ran.out.len(), ran.err.matches('\0').count()), (3_000_002, 3_000_001));
}

#[test]
fn the_output_of_an_attempt_that_timed_out_goes_to_standard_error() {
    let policy = r#"fixed(delay = "1ms"), max = 30, timeout = "1s""#;
    let script = "if [ -e ready ]; then echo whole; else echo half; : >ready; sleep 600; fi";
    let shell = Shell::new();
    let ran = finish(run(&shell, policy, script).spawn().unwrap()).ok();
    assert!(ran.out == "whole\n" && ran.err.contains("half\nbackoff: attempt"), "{ran:?}");
}

#[test]
fn output_streams_by_the_option_or_when_both_streams_are_one() {
    let shell = Shell::new();
    let ran = typed(&shell, &format!("{RUN} --stream -- {HALF_THEN_WHOLE}")).ok();
    assert_eq!(ran.out, "halfhalfwhole\n");
    let waits =
        "sh -c 'echo early; for _ in $(seq 600); do [ -s log ] && exit; sleep 0.1; done; false'";
    for options in ["--stream -- {} >log", "-- {} >log 2>&1"] {
        typed(&shell, &format!("{RUN} {}", options.replace("{}", waits))).ok();
        assert_eq!(shell.read("log"), "early\n");
    }
}

#[test]
fn output_that_was_thrown_away_does_not_reach_standard_error() {
    let ran = typed(&Shell::new(), &format!("{RUN} -- {HALF_THEN_WHOLE} >/dev/null")).ok();
    assert!(!ran.err.contains("half"), "{ran:?}");
}

#[test]
fn output_that_cannot_be_held_back_is_given_whole_and_only_once() {
    let line = format!("TMPDIR=absent {RUN} -- sh -c 'seq 500000; exit 9'");
    let ran = typed(&Shell::new(), &line)
        .fails(9, "after 1 attempt (exit status 9): its output could not be held back");
    assert!(ran.out == (1..=500_000).map(|n| format!("{n}\n")).collect::<String>());
}

#[test]
fn output_that_cannot_be_written_is_no_success() {
    let shell = Shell::with_config("");
    let unwritable = File::open(shell.path("backoff.toml")).unwrap();
    finish(run(&shell, "max = 0", "echo result").stdout(unwritable).spawn().unwrap())
        .fails(126, "cannot write the output");
}

#[test]
fn a_server_that_the_command_started_holds_nothing_up_and_keeps_its_output() {
    let shell = Shell::new();
    let server =
        "(for _ in $(seq 600); do [ -e go ] && break; sleep 0.1; done; echo late) & echo early";
    let log = File::create(shell.path("log")).unwrap();
    assert_eq!(status(run(&shell, "max = 0", server).stdout(log).spawn().unwrap()), Some(0));
    fs::write(shell.path("go"), "").unwrap();
    eventually(|| shell.read("log") == "early\nlate\n");
}

#[test]
fn a_broken_pipe_of_the_commands_own_is_retried() {
    let script = "[ $BACKOFF_ATTEMPT = 2 ] || kill -PIPE $$";
    let shell = Shell::with_jobs("1");
    for option in ["", "--stream"] {
        let ran = typed(&shell, &format!("{RUN} {option} -- sh -c '{script}'")).ok();
        assert!(ran.err.contains("attempt 1 failed (signal: 13"), "{ran:?}");
    }
    assert!(shell.drain("max = 1", script).err.contains("failed attempt 1"));
}

#[test]
fn a_worker_whose_reader_has_gone_hands_the_job_back_and_stops() {
    let closed = "touch ready; until [ -e closed ]; do sleep 0.01; done";
    for (writes, left) in [("exec cat", 3), ("cat || exit 7", 3), ("cat; true", 2)] {
        let (shell, script) = (Shell::with_jobs("1\n2\n3\n"), format!("{closed}; {writes}"));
        // Another test's child may hold a copy of the reader for a moment, so wait until none does.
        let (reader, mut writer) = io::pipe().unwrap();
        let options = ["--policy", "max = 0", "--until-empty", "--", "sh", "-c", &script];
        let worker = shell.queue("work", &options).stdout(writer.try_clone().unwrap()).spawn();
        eventually(|| shell.path("ready").exists());
        drop(reader);
        eventually(|| writer.write(b".").is_err());
        fs::write(shell.path("closed"), "").unwrap();
        finish(worker.unwrap()).fails(1, "nothing reads standard output any more");
        assert_eq!(shell.drain("max = 0", "echo $BACKOFF_ATTEMPT").out, "1\n".repeat(left));
    }
}

#[test]
fn timeouts_act_though_nobody_reads_standard_error() {
    let (shell, (_reader, stderr)) = (Shell::with_jobs("1"), full_pipe());
    let (policy, script) =
        (r#"fixed(delay = "1ms"), max = 1, timeout = "300ms""#, "echo out; yes >&2");
    let ran = run(&shell, policy, script).stderr(stderr.try_clone().unwrap()).spawn().unwrap();
    assert_eq!(status(ran), Some(124));
    let options = ["--policy", policy, "--until-empty", "--", "sh", "-c", script];
    assert_eq!(status(shell.queue("work", &options).stderr(stderr).spawn().unwrap()), Some(1));
    assert_eq!(shell.stats(), [0, 0, 1]);
}

#[test]
fn a_signal_acts_though_nobody_reads_either_stream() {
    let (shell, (_out, stdout), (_err, stderr)) = (Shell::with_jobs("1"), full_pipe(), full_pipe());
    let script = "[ $BACKOFF_ATTEMPT = 1 ] && exit 1; (echo out; yes >&2) & touch ready; wait";
    let policy = r#"fixed(delay = "1ms"), max = 1"#;
    let options = ["--policy", policy, "--grace", "100ms", "--", "sh", "-c", script];
    for (mut parent, code) in
        [(run(&shell, policy, script), 143), (shell.queue("work", &options), 0)]
    {
        parent.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let parent = parent.spawn().unwrap();
        eventually(|| fs::remove_file(shell.path("ready")).is_ok());
        signal(&parent, Signal::TERM);
        assert_eq!(status(parent), Some(code));
    }
    assert_eq!(shell.stats(), [1, 0, 0]);
}

#[test]
fn a_slow_reader_gets_all_the_output_of_a_command_that_a_signal_ended_until_another_comes() {
    const BYTES: usize = 4 << 20;
    let script = format!(
        "trap 'sleep 0.2; exit 0' TERM; head -c {BYTES} /dev/zero; kill $PPID; while :; do sleep 0.05; done"
    );
    for insists in [false, true] {
        let shell = Shell::new();
        let mut run = run(&shell, "max = 0", &script).spawn().unwrap();
        let (mut out, mut buffer, mut total) = (run.stdout.take().unwrap(), vec![0; 64 << 10], 0);
        while let length @ 1.. = out.read(&mut buffer).unwrap() {
            if insists && total == 0 {
                signal(&run, Signal::TERM);
            }
            total += length;
            // Each of the 64 or more reads is soon after the last, and together they take long.
            std::thread::sleep(std::time::Duration::from_millis(if insists { 200 } else { 50 }));
        }
        assert_eq!((total == BYTES, status(run)), (!insists, Some(if insists { 143 } else { 0 })));
    }
}

#[test]
fn a_reader_of_standard_error_that_comes_late_loses_nothing() {
    let (shell, (mut reader, stderr)) = (Shell::with_jobs("1\n2\n"), full_pipe());
    let options = ["--policy", "max = 0", "--until-empty", "--", "sh", "-c", "cat >&2"];
    let worker = shell.queue("work", &options).stderr(stderr).spawn().unwrap();
    eventually(|| shell.stats() == [0, 0, 0]);
    // Longer than a worker waits after a signal.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert_eq!((text.trim_start_matches('.'), status(worker)), ("1\n2\n", Some(0)));
}
