//! Prints what each retry library adds to a call, as Markdown tables. Needs valgrind.
//!
//! The program runs itself again, under callgrind or alone, for each count of instructions or memory.

mod breakers;
mod subjects;
mod throttles;

use std::hint::black_box;
use std::pin::{Pin, pin};
use std::process::Command;
use std::task::{Context, Waker};
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context as _, Result, ensure};
use backoff_core::Policy;
use subjects::{FAIL, POLICY, Reply, asynchronous, blocking, budgeted, failing};
use throttles::{throttled, throttled_async};

const WAITING_CALLS: usize = 100_000;

struct Case {
    group: &'static str,
    name: &'static str,
    /// Makes this many calls.
    run: fn(u64),
    future: Option<AsyncCase>,
}

struct AsyncCase {
    bytes: usize,
    /// Spawns one call that fails, and then waits.
    spawn: fn(),
}

fn cases() -> Vec<Case> {
    macro_rules! blocking {
        ($group:ident: $($name:ident)*) => {[$(Case {
            group: stringify!($group),
            name: stringify!($name),
            run: |calls| repeat(calls, $group::$name),
            future: None,
        }),*]};
    }
    macro_rules! asynchronous {
        ($group:ident: $($name:ident)*) => {[$(Case {
            group: stringify!($group),
            name: stringify!($name),
            run: |calls| repeat(calls, |input, policy| {
                poll_once(pin!($group::$name(input, policy)))
            }),
            future: Some(AsyncCase {
                bytes: size_of_val(&$group::$name(0, &POLICY)),
                spawn: || drop(tokio::spawn($group::$name(FAIL, &POLICY))),
            }),
        }),*]};
    }
    let mut cases = Vec::new();
    cases.extend(blocking!(blocking: bare by_hand inline named closure closure_named closure_untimed backon retry));
    cases.extend(asynchronous!(asynchronous: bare by_hand inline named closure closure_named closure_any_name backon tokio_retry));
    cases.extend(blocking!(failing: inline named closure_named backon));
    cases.extend(blocking!(budgeted: inline named tower));
    cases.extend(blocking!(breakers: bare inline named keyed keyed_beside_a_failing_key closure_named failsafe recloser));
    cases.extend(blocking!(throttled: bare plain throttle rate rate_named rate_closure governor rate_keyed governor_keyed concurrency semaphore));
    cases.extend(
        asynchronous!(throttled_async: bare plain throttle rate governor concurrency semaphore),
    );
    cases
}

fn repeat(calls: u64, call: impl Fn(u64, &'static Policy) -> Reply) {
    let policy = &*POLICY;
    for input in 0..calls {
        let _ = black_box(call(black_box(input), black_box(policy)));
    }
}

/// Not inlined, so that the future is really built in memory, as it is for an executor.
#[inline(never)]
fn poll_once(future: Pin<&mut impl Future<Output = Reply>>) -> Reply {
    match black_box(future).poll(&mut Context::from_waker(Waker::noop())) {
        std::task::Poll::Ready(reply) => reply,
        std::task::Poll::Pending => unreachable!("the operation succeeds at once"),
    }
}

fn main() -> Result<()> {
    subjects::install();
    breakers::fail_another_key();
    let (cases, arguments) = (cases(), env::args().skip(1).collect::<Vec<_>>());
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["run", index, calls] => (cases[index.parse::<usize>()?].run)(calls.parse()?),
        ["wait", index] => print!("{}", bytes_per_waiting_call(&cases[index.parse::<usize>()?])?),
        _ => report(&cases)?,
    }
    Ok(())
}

fn report(cases: &[Case]) -> Result<()> {
    let group = |name| cases.iter().enumerate().filter(move |(_, case)| case.group == name);
    for name in ["blocking", "asynchronous"] {
        println!(
            "\n| First-try success, {name} | Instructions added | ns | Future, bytes | Waiting, bytes |"
        );
        println!("|---|---|---|---|---|");
        let mut bare = None;
        for (index, case) in group(name) {
            let instructions = instructions(index)?;
            let added = instructions - *bare.get_or_insert(instructions);
            let (size, waiting) = match &case.future {
                Some(future) => {
                    (future.bytes.to_string(), rerun(&[], &["wait", &index.to_string()])?.0)
                }
                None => Default::default(),
            };
            let time = nanoseconds(case, 1, 2_000_000);
            println!("| {} | {added:+.0} | {time:.1} | {size} | {waiting} |", case.name);
        }
    }
    println!("\n| Each of six failed attempts | Instructions | ns |\n|---|---|---|");
    for (index, case) in group("failing") {
        let (instructions, time) =
            (instructions(index)? / 6.0, nanoseconds(case, 1, 100_000) / 6.0);
        println!("| {} | {instructions:.0} | {time:.0} |", case.name);
    }
    println!("\n| Success with a full budget | ns, one thread | ns, two threads |\n|---|---|---|");
    for (_, case) in group("budgeted") {
        let [one, two] = [1, 2].map(|threads| nanoseconds(case, threads, 1_000_000));
        println!("| {} | {one:.1} | {two:.1} |", case.name);
    }
    for (name, title) in [
        ("breakers", "through a closed breaker"),
        ("throttled", "under a throttle, blocking"),
        ("throttled_async", "under a throttle, async"),
    ] {
        println!("\n| Success {title} | Instructions added | ns, one thread | ns, two threads |");
        println!("|---|---|---|---|");
        let mut bare = None;
        for (index, case) in group(name) {
            let instructions = instructions(index)?;
            let added = instructions - *bare.get_or_insert(instructions);
            let [one, two] = [1, 2].map(|threads| nanoseconds(case, threads, 1_000_000));
            println!("| {} | {added:+.0} | {one:.1} | {two:.1} |", case.name);
        }
    }
    breakers::report_keys()?;
    breakers::report_lines()
}

/// The difference between a long and a short run, which leaves out the program's start.
fn instructions(index: usize) -> Result<f64> {
    let count = |calls: &str| -> Result<f64> {
        let callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"];
        let (_, log) = rerun(&callgrind, &["run", &index.to_string(), calls])?;
        let (_, rest) = log.split_once("Collected :").context("callgrind gave no count")?;
        Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
    };
    Ok((count("110000")? - count("010000")?) / 100_000.0)
}

/// The median of nine runs.
fn nanoseconds(case: &Case, threads: usize, calls: u64) -> f64 {
    let mut times = [(); 9].map(|()| {
        let start = Instant::now();
        thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(|| (case.run)(calls)))));
        start.elapsed()
    });
    times.sort();
    times[4].as_nanos() as f64 / calls as f64
}

/// The growth in resident memory, with tokio's task included.
fn bytes_per_waiting_call(case: &Case) -> Result<usize> {
    let spawn = case.future.as_ref().context("not an async case")?.spawn;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime.block_on(async {
        let before = resident()?;
        for _ in 0..WAITING_CALLS {
            spawn();
            tokio::task::yield_now().await;
        }
        Ok(resident()?.saturating_sub(before) / WAITING_CALLS)
    })
}

fn resident() -> Result<usize> {
    memory_stats::memory_stats().map(|memory| memory.physical_mem).context("no memory figure")
}

/// Runs this program again, under `wrapper` if there is one, and returns its output and its log.
fn rerun(wrapper: &[&str], arguments: &[&str]) -> Result<(String, String)> {
    let program = env::current_exe()?;
    let mut words = wrapper.iter().map(AsRef::as_ref).chain([program.as_os_str()]);
    let first = words.next().context("no program")?;
    let output = Command::new(first).args(words).args(arguments).output();
    let output = output.with_context(|| format!("cannot run {}", first.display()))?;
    let log = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{log}");
    Ok((String::from_utf8(output.stdout)?, log))
}
