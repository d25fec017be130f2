//! What running code sees when the set is replaced.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use backoff_core::{installed, retry};
use tracing::{Event, Metadata, Subscriber, field::Field, span};

use crate::{loader, registry};

/// The waits of a call that always fails, in milliseconds. `during` is told of each attempt.
fn waits(name: &str, mut during: impl FnMut(usize)) -> Vec<u128> {
    let (mut waits, mut attempt) = (Vec::new(), 0);
    let operation = || {
        attempt += 1;
        during(attempt);
        Err::<(), ()>(())
    };
    let _ = retry(name, operation).sleep(|wait: Duration| waits.push(wait.as_millis())).run();
    waits
}

#[test]
fn loading_installs_nothing_and_installing_replaces_the_set() {
    let _registry = registry();
    loader("[policies.old]").install().unwrap();
    loader("[policies.new]").load().unwrap();
    loader("[policies.new]\nbad = 1").install().unwrap_err();
    assert!(installed("old").is_some() && installed("new").is_none());

    loader("[policies.new]").install().unwrap();
    assert!(installed("old").is_none() && installed("new").is_some());
}

#[test]
fn a_swap_reaches_a_running_loop_and_its_count_carries_on() {
    let _registry = registry();
    let text = "policies.db = 'fixed(delay = 1ms), max = unlimited'\n\
                env.calm.policies.db = 'linear(base = 10ms), max = 4'";
    let watcher = loader(text).watch().unwrap();
    let swap = |attempt| {
        if attempt == 3 {
            watcher.set_environment("calm").unwrap();
        }
    };
    assert_eq!(waits("db", swap), [1, 1, 30, 40]);
}

#[test]
fn all_reaches_a_name_that_the_file_lacks() {
    let _registry = registry();
    loader("env.a.all = 'fixed(delay = 7ms), max = 2'").environment("a").install().unwrap();
    assert_eq!(waits("elsewhere", |_| ()), [7, 7]);
}

#[test]
fn no_call_sees_half_a_policy() {
    let _registry = registry();
    // These wait 1 and 5 ms. The strategy of `a` under the cap of `b` would wait 2, and a moment
    // with no policy at least 50.
    let text = "env.a.policies.db = 'fixed(delay = 2ms), cap = 1ms'\n\
                env.b.policies.db = 'fixed(delay = 9ms), cap = 5ms'";
    let watcher = loader(text).environment("a").watch().unwrap();
    let (done, seen) = (AtomicBool::new(false), Mutex::new(BTreeSet::new()));
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    let waits = waits("db", |_| ());
                    seen.lock().unwrap().extend(waits);
                }
            });
        }
        let mut swaps = 0;
        while swaps < 2000 || seen.lock().unwrap().len() < 2 {
            watcher.set_environment(["b", "a"][swaps % 2]).unwrap();
            swaps += 1;
        }
        done.store(true, SeqCst);
    });
    assert_eq!(seen.into_inner().unwrap(), BTreeSet::from([1, 5]));
}

#[test]
fn installs_and_refusals_are_logged() {
    let _registry = registry();
    let log = Arc::new(Log::default());
    tracing::subscriber::with_default(Arc::clone(&log), || {
        let watcher = loader("[policies.db]\n[env.a]").watch().unwrap();
        watcher.set_environment("A").unwrap();
        watcher.set_environment("zzz").unwrap_err();
    });
    assert_eq!(
        *log.0.lock().unwrap(),
        [
            r#"INFO message=policies installed source="<text>" policies=1 revision="e2b4efde1b5b""#,
            r#"INFO message=policies installed source="<text>" environment="a" policies=1 revision="e2b4efde1b5b""#,
            "ERROR message=policies refused source=\"<text>\" \
             error=\"<text>: the environment `zzz` is not declared; expected `a`\"",
        ],
    );
}

#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl Subscriber for Log {
    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event
            .record(&mut |field: &Field, value: &dyn Debug| line += &format!(" {field}={value:?}"));
        self.0.lock().unwrap().push(line);
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "backoff"
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
