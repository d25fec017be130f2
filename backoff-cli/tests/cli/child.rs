//! How `run` and `queue work` start and end a command. Each test tries both, where both apply.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::shell::{Ran, Shell, eventually, finish, signal};

/// Each is followed by a policy.
const PARENTS: [&str; 2] =
    ["backoff run --policy", "backoff queue work sqlite://jobs.db mail --until-empty --policy"];
/// A slow machine may time an attempt out before it is ready, so the scripts go by the file `ready`
/// and not by the attempt's number.
const IMPATIENT: &str = r#"'fixed(delay = "1ms"), max = 30, timeout = "1s"'"#;

/// A queue of one job, and an executable file named `script`.
fn with_script(text: &str) -> Shell {
    let shell = Shell::with_jobs("1");
    // Another test's child could inherit a file that we had open for writing, and make it busy.
    fs::write(shell.path("text"), text).unwrap();
    typed(&shell, "cp text script").ok();
    fs::set_permissions(shell.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
    shell
}

fn typed(shell: &Shell, line: &str) -> Ran {
    finish(shell.typed(line).spawn().unwrap())
}

fn is_running(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_timeout_lets_the_command_tidy_up_before_the_next_attempt() {
    for parent in PARENTS {
        let shell = with_script(
            "#!/bin/sh
            if [ -e ready ]; then [ -e lock ] && echo stranded || echo free; exit; fi
            trap 'echo tidying; echo tidying >&2; sleep 0.2; rm lock; exit 1' TERM
            : >lock; : >ready; sleep 600 & wait",
        );
        let ran = typed(&shell, &format!("{parent} {IMPATIENT} -- ./script")).ok();
        assert!(ran.out.ends_with("free\n") && ran.err.contains("tidying"), "{ran:?}");
    }
}

#[test]
fn a_timeout_ends_all_that_was_started_in_any_group_before_the_next_attempt() {
    for parent in PARENTS {
        let shell = with_script(
            r#"#!/bin/sh
            if [ -e ready ]; then
                for id in $(cat ids); do grep -sv ') Z ' /proc/$id/stat; done; echo checked; exit
            fi
            deaf='trap "" TERM; echo $$ >>ids; exec sleep 600'
            : >ids
            sh -c "$deaf" &
            env -i setsid sh -c "$deaf" &
            (setsid sh -c "$deaf" &)
            (env -i sh -c "$deaf" &)
            until [ $(wc -l <ids) = 4 ]; do sleep 0.01; done; : >ready; wait"#,
        );
        let ran = typed(&shell, &format!("{parent} {IMPATIENT} -- ./script")).ok();
        assert_eq!(ran.out, "checked\n");
        assert!(ran.err.contains("killed, as it outlasted SIGTERM by 2s"), "{ran:?}");
    }
}

#[test]
fn a_timeout_spares_the_command_of_another_job() {
    let shell = Shell::with_jobs("1\n");
    // The second job starts later, so it is running when the first is ended.
    let script = "if [ $(cat) = 1 ]; then
            trap 'touch ended; exit' TERM; sleep 1.5; touch late; sleep 600 & wait
        fi
        trap 'touch hit' TERM; until [ -e ended ]; do sleep 0.02; done";
    let options = ["--policy", r#"max = 0, timeout = "5s""#, "--concurrency", "2", "--until-empty"];
    let worker = shell.start("work", &[&options[..], &["--", "sh", "-c", script]].concat());
    eventually(|| shell.path("late").exists());
    shell.pipe("push", &[], "2").ok();
    finish(worker).fails(1, "made 1 dead letter");
    assert!(!shell.path("hit").exists());
}

#[test]
fn what_a_failed_attempt_leaves_running_is_named() {
    for parent in PARENTS {
        let shell = with_script(
            "#!/bin/sh\n[ -e id ] && exit\nsleep 60 >/dev/null 2>&1 & echo $! >id; exit 1",
        );
        let ran = typed(&shell, &format!("{parent} 'max = 1' -- ./script && kill $(cat id)")).ok();
        let warning = format!("the command failed and left process {} (", shell.read("id").trim());
        assert!(ran.err.contains(&warning), "{ran:?}");
    }
}

#[test]
fn all_that_was_started_ends_with_a_parent_that_is_killed() {
    for parent in PARENTS {
        let shell = with_script(
            "#!/bin/sh
            trap ': >tidied' TERM
            sleep 600 & echo $$ $! >ids; (setsid sleep 600 & echo $! >>ids); : >ready; wait",
        );
        let mut line = shell.typed(&format!("exec {parent} 'max = 0' -- ./script"));
        let parent = line.process_group(0).spawn().unwrap();
        eventually(|| shell.path("ready").exists());
        kill_process_group(Pid::from_child(&parent), Signal::KILL).unwrap();
        eventually(|| !shell.read("ids").split_whitespace().any(is_running));
        assert!(shell.path("tidied").exists());
        finish(parent);
    }
}

#[test]
fn a_command_that_outlives_its_worker_for_a_moment_has_its_whole_payload() {
    let shell = Shell::with_jobs(&format!("\"{}\"", "x".repeat(199_997)));
    let script = "trap '' TERM; kill -KILL $PPID; wc -c; exec sleep 600";
    let ran = shell.run("work", &["--policy", "max = 0", "--", "sh", "-c", script]);
    assert_eq!((ran.code, &*ran.out), (None, "200000\n"));
}

#[test]
fn a_command_never_takes_the_death_of_run_for_the_end_of_its_input() {
    let shell = Shell::new();
    let script = "trap '' TERM; (read -r line; : >ready; cat; : >ended)";
    let mut run =
        shell.backoff(&["run", "--policy", "max = 0", "--", "sh", "-c", script]).spawn().unwrap();
    let mut stdin = run.stdin.take().unwrap();
    stdin.write_all(b"half\n").unwrap();
    eventually(|| shell.path("ready").exists());
    signal(&run, Signal::KILL);
    // The script shares standard error, so this returns only once it is dead.
    finish(run);
    assert!(!shell.path("ended").exists());
}

#[test]
fn a_command_that_ends_as_a_signal_comes_is_the_last_attempt() {
    let shell = Shell::new();
    // Both get it at once, as at a Ctrl-C. It is a race, so it is run often.
    let script = "sleep 0.02; echo out; kill -TERM $PPID $$";
    for _ in 0..60 {
        let ran = shell.ran(&["run", "--policy", "max = 1", "--", "sh", "-c", script]);
        let ran = ran.fails(143, "a signal asked to stop");
        assert!(ran.out == "out\n" && !ran.err.contains("trying again"), "{ran:?}");
    }
}

#[test]
fn a_signal_that_was_inherited_as_ignored_stays_so() {
    for parent in PARENTS {
        let shell = with_script(
            "#!/bin/sh\nfor s in INT QUIT HUP; do kill -$s $PPID $$; done; sleep 0.2; echo lived",
        );
        let line = format!("trap '' INT QUIT HUP; exec {parent} 'max = 0' -- ./script");
        let ran = typed(&shell, &line).ok();
        assert_eq!((&*ran.out, &*ran.err), ("lived\n", ""));
    }
}

#[test]
fn a_status_is_seen_though_sigchld_was_inherited_as_ignored() {
    for parent in PARENTS {
        let shell = with_script("#!/bin/sh\nexit $((6 - 3 * BACKOFF_ATTEMPT))");
        let line = format!("trap '' CHLD; exec {parent} 'max = 1' -- ./script");
        assert!(typed(&shell, &line).ok().err.contains("exit status 3"));
    }
}

#[test]
fn a_script_needs_no_first_line_but_a_foreign_binary_is_not_run_as_one() {
    for parent in PARENTS {
        for call in ["{} -- ./script", "PATH=$PWD:$PATH {} -- script"] {
            let line = call.replace("{}", &format!("{parent} 'max = 0'")) + " 'a b' <<<1";
            assert_eq!(typed(&with_script("echo \"$1\" $(cat)"), &line).ok().out, "a b 1\n");
        }
        let ran = typed(&with_script("\x7fELF\0\0"), &format!("{parent} 'max = 0' -- ./script"));
        assert!(ran.code != Some(0) && ran.err.contains("cannot run"), "{ran:?}");
    }
}

#[test]
fn a_program_is_found_with_no_path_and_with_an_empty_one() {
    for parent in PARENTS {
        let parent = parent.replacen("backoff", env!("CARGO_BIN_EXE_backoff"), 1);
        for (path, command) in [("-u PATH", "echo found"), ("PATH=", "script")] {
            let line = format!("env {path} {parent} 'max = 0' -- {command}");
            assert_eq!(typed(&with_script("#!/bin/sh\necho found"), &line).ok().out, "found\n");
        }
    }
}

#[test]
fn a_process_that_cannot_be_killed_is_named() {
    // Root gives up its right to signal other users, and the command becomes one of them.
    let (limited, other) = ("setpriv --bounding-set -kill", "setpriv --reuid 65534");
    let shell = Shell::new();
    if typed(&shell, &format!("{limited} {other} true")).code != Some(0) {
        return eprintln!("skipped, as it needs root");
    }
    let script = format!("exec >ready 2>&1; exec {other} sh -c \"echo $$; exec sleep 60\"");
    let line = format!(
        "{limited} backoff run --policy {IMPATIENT} -- sh -c '[ -s ready ] || {{ {script}; }}'"
    );
    let ran = typed(&shell, &format!("{line} && kill $(cat ready)")).ok();
    let warning = format!("cannot kill process {} (sleep), so a retry", shell.read("ready").trim());
    assert!(ran.err.contains(&warning), "{ran:?}");
}
