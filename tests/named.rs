//! `#[retry(policy = "…")]` with policies from TOML. The registry is global, so the tests take turns.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;
use std::{fs, io, thread};

use backoff_config::Loader;
use backoff_core::Reason;
use backoff_macros::retry;
use tokio::time::Instant;

/// What one call did: its waits in milliseconds, and why it stopped.
#[derive(Debug, Default, PartialEq)]
struct Trace(Vec<u128>, Option<Reason>);

#[retry(
    policy = "orders-db",
    sleep = |wait| trace.0.push(wait.as_millis()),
    on_give_up = |_, event| trace.1 = Some(event.reason()),
)]
fn bare(trace: &mut Trace, attempt: &mut dyn FnMut() -> Result<(), ()>) -> Result<(), ()> {
    attempt()
}

#[retry(
    policy = "library.fetch",
    fixed(delay = "7ms"),
    max = 1,
    sleep = |wait| trace.0.push(wait.as_millis()),
    on_give_up = |_, event| trace.1 = Some(event.reason()),
)]
fn with_default(trace: &mut Trace) -> Result<(), ()> {
    Err(())
}

#[retry(policy = "orders-db")]
async fn slow(takes: Duration) -> Result<(), ()> {
    tokio::time::sleep(takes).await;
    Err(())
}

fn trace(call: impl FnOnce(&mut Trace) -> Result<(), ()>) -> Trace {
    let mut trace = Trace::default();
    let _ = call(&mut trace);
    trace
}

fn failing() -> Trace {
    trace(|trace| bare(trace, &mut || Err(())))
}

fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    backoff_core::Policies::new().install_allowing_missing_names();
    turn
}

fn loader(text: &str) -> Loader {
    Loader::from_text(text).no_environment().variables::<String, String>([])
}

fn db(settings: &str) -> String {
    format!("[policies.orders_db]\n{settings}\n")
}

#[test]
fn a_missing_name_is_refused_with_its_function_and_the_nearest_name() {
    let _turn = turn();
    loader(&db("fixed = { delay = '1ms' }\nmax = 1")).install().unwrap();

    let misspelt = "[policies.order-db]\nmax = 0";
    let error = loader(misspelt).install().unwrap_err().to_string();
    let expected = "`named::bare` uses the policy `orders-db`, which is not defined and has no \
        inline default; did you mean `order-db`?";
    assert!(error.contains(expected), "{error}");
    assert_eq!(failing().0, [1], "the last good set stays");

    let installed = loader(misspelt).allow_missing_names().install().unwrap();
    assert_eq!(installed.warnings().len(), 3);
    assert_eq!(failing().0.len(), 3, "the default policy applies");
}

#[test]
fn an_inline_default_and_an_unusable_timeout_are_warnings() {
    let _turn = turn();
    let installed = loader(&db("timeout = '1s'")).install().unwrap();
    let warnings: Vec<_> = installed.warnings().iter().map(ToString::to_string).collect();
    let [bare, default] = warnings.as_slice() else { panic!("{warnings:?}") };
    assert!(bare.starts_with("`named::bare` uses the policy `orders-db`, whose `timeout`"));
    assert!(default.ends_with("which is not defined, so its inline default applies"));
}

#[test]
fn all_and_variables_reach_a_name_that_runs_on_its_inline_default() {
    let _turn = turn();
    let file = db("[env.patient]\nall = { max = 2 }\n[env.incident]\nall = { hold = '1m' }");
    let exhausted = |waits: &[u128]| Trace(waits.into(), Some(Reason::RetriesExhausted));

    loader(&file).environment("patient").install().unwrap();
    assert_eq!(trace(with_default), exhausted(&[7, 7]));
    loader(&file).environment("incident").install().unwrap();
    assert_eq!(trace(with_default), Trace(vec![], Some(Reason::OnHold)));
    let variable = [("BACKOFF_POLICY_LIBRARY_FETCH", r#"linear(base = "1ms")"#)];
    loader(&file).variables(variable).install().unwrap();
    assert_eq!(trace(with_default), exhausted(&[1, 2, 3]));
    loader(&file).allow_missing_names().install().unwrap();
    assert_eq!(trace(with_default), exhausted(&[7]));
}

#[test]
fn a_name_with_an_inline_default_may_come_and_go_with_an_environment_but_not_with_an_edit() {
    let _turn = turn();
    let file = db("[env.incident.policies.'library.fetch']\nmax = 0");
    let watcher = loader(&file).environment("incident").watch().unwrap();
    let misspelt = loader(&file.replace("library", "libary")).environment("incident").install();
    assert!(misspelt.is_err());
    assert_eq!(trace(with_default).0, []);

    watcher.clear_environment().unwrap();
    assert_eq!(trace(with_default).0, [7]);
}

#[test]
fn a_policy_that_just_misses_an_inline_default_is_refused_unless_it_is_meant() {
    let _turn = turn();
    let file = db("[policies.'libary.fetch']\nmax = 0");
    let error = loader(&file).install().unwrap_err().to_string();
    assert!(
        error.starts_with("<text>:2:") && error.contains("did you mean `library.fetch`?"),
        "{error}"
    );
    loader(&(file + "allow = ['doubtful_name']")).install().unwrap();
}

#[test]
fn all_that_makes_an_inline_default_grow_for_ever_is_a_warning() {
    let _turn = turn();
    let growing = |all: &str| {
        let file = db(&format!("cap = '1s'\n[env.patient]\nall = {{ {all} }}"));
        let installed = loader(&file).environment("patient").install().unwrap();
        let warnings = installed.warnings().iter().map(ToString::to_string);
        warnings.filter(|warning| warning.contains("grows for ever")).collect::<Vec<_>>()
    };
    let warnings = growing("max = 'unlimited', linear.base = '1s'");
    let [warning] = warnings.as_slice() else { panic!("{warnings:?}") };
    let start =
        "`named::with_default` uses the policy `library.fetch`, with `all` over its default";
    assert!(warning.starts_with(start), "{warning}");
    assert_eq!(growing("max = 'unlimited', linear.base = '1s', cap = '1m'"), [""; 0]);
    assert_eq!(growing("max = 'unlimited'"), [""; 0], "its default is a fixed wait");
}

#[test]
fn a_saved_file_reaches_a_loop_that_is_running() {
    let _turn = turn();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("backoff.toml");
    fs::write(&path, db("fixed = { delay = '1ms' }\nmax = 9")).unwrap();
    let (sender, reloads) = mpsc::channel();
    let tell = move |reload: Result<&_, &_>| _ = sender.send(reload.is_ok());
    let _watcher = Loader::new(&path).no_environment().on_reload(tell).watch().unwrap();

    let mut attempts = 0;
    let mut attempt = || {
        attempts += 1;
        if attempts == 3 {
            reloads.try_iter().for_each(drop);
            fs::write(&path, db("linear = { base = '10ms' }\nmax = 4")).unwrap();
            assert_eq!(reloads.recv_timeout(Duration::from_secs(30)), Ok(true));
        }
        Err(())
    };
    assert_eq!(trace(|trace| bare(trace, &mut attempt)).0, [1, 1, 30, 40]);
}

#[test]
fn a_deadline_that_is_installed_later_counts_the_first_attempt() {
    let _turn = turn();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let seconds_under = |settings| {
        loader(&db(settings)).install().unwrap();
        runtime.block_on(async {
            let start = Instant::now();
            assert_eq!(slow(Duration::from_secs(10)).await, Err(()));
            start.elapsed().as_secs()
        })
    };
    assert_eq!(seconds_under("fixed = { delay = '1s' }\nmax = 1"), 21);
    assert_eq!(seconds_under("fixed = { delay = '1s' }\ndeadline = '5s'"), 10);
}

#[test]
fn successes_refill_a_names_budget_across_swaps() {
    let _turn = turn();
    let budget = "budget = { ratio = '50%', per_second = 0, burst = 2 }\nmax = 9";
    let succeed = |times| (0..times).for_each(|_| drop(trace(|it| bare(it, &mut || Ok(())))));
    loader(&db(budget)).install().unwrap();
    assert_eq!(failing().0.len(), 2);

    loader(&db(budget)).install().unwrap();
    assert_eq!(failing(), Trace(vec![], Some(Reason::BudgetEmpty)));
    succeed(2);
    assert_eq!(failing().0.len(), 2);
    succeed(100);
    assert_eq!(failing().0.len(), 2);
}

#[test]
fn no_decision_sees_half_a_policy_while_threads_call() {
    let _turn = turn();
    // Mixing the two would give 1 ms, 10 ms, 100 ms or 1 s; whole, they give 10 or 100.
    let sets =
        ["fixed = { delay = '10ms' }\ncap = '1s'", "fixed = { delay = '1s' }\ncap = '100ms'"];
    let sets = sets.map(|settings| loader(&db(settings)).load().unwrap());
    sets[0].clone().install().unwrap();
    let done = AtomicBool::new(false);
    thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                for _ in (0..200_000).take_while(|_| !done.load(Relaxed)) {
                    let waits = failing().0;
                    assert!(waits.len() == 3 && waits.iter().all(|wait| [10, 100].contains(wait)));
                }
            });
        }
        sets.iter().cycle().take(2000).for_each(|set| drop(set.clone().install().unwrap()));
        done.store(true, Relaxed);
    });
}

#[test]
fn events_carry_the_errors_text_when_its_type_has_one() {
    #[derive(Debug)]
    struct OnlyDebug;
    struct Opaque;
    macro_rules! fail_with {
        ($name:ident, $ty:ty, $error:expr) => {
            #[retry(fixed(delay = "0s"), max = 1)]
            fn $name() -> Result<(), $ty> {
                Err($error)
            }
            assert!($name().is_err());
        };
    }

    let _turn = turn();
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .without_time()
        .with_writer(log.reopen().unwrap());
    tracing::subscriber::with_default(subscriber.finish(), || {
        fail_with!(displayed, io::Error, io::Error::other("two\nlines"));
        fail_with!(debugged, OnlyDebug, OnlyDebug);
        fail_with!(opaque, Opaque, Opaque);
    });
    let log = fs::read_to_string(log).unwrap();
    assert_eq!(
        log.lines().map(str::trim).collect::<Vec<_>>(),
        [
            r#"INFO backoff: retrying function="named::displayed" attempt=1 error="two\nlines" wait_ms=0.0"#,
            r#"WARN backoff: giving up function="named::displayed" attempt=2 error="two\nlines" reason="retries_exhausted""#,
            r#"INFO backoff: retrying function="named::debugged" attempt=1 error="OnlyDebug" wait_ms=0.0"#,
            r#"WARN backoff: giving up function="named::debugged" attempt=2 error="OnlyDebug" reason="retries_exhausted""#,
            r#"INFO backoff: retrying function="named::opaque" attempt=1 wait_ms=0.0"#,
            r#"WARN backoff: giving up function="named::opaque" attempt=2 reason="retries_exhausted""#,
        ]
    );
}
