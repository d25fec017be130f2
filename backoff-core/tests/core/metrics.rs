//! The counters and the histogram.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use backoff_core::testing::Scope;
use backoff_core::{__private, Backoff, retry};
use metrics::{Counter, CounterFn, Gauge, GaugeFn, Histogram, HistogramFn};
use metrics::{Key, KeyName, Metadata, Recorder, SharedString, Unit};

use crate::harness::policy;

/// Every value that one series was given.
#[derive(Default)]
struct Series(Mutex<Vec<f64>>);

impl CounterFn for Series {
    fn increment(&self, value: u64) {
        self.record(value as f64);
    }
    fn absolute(&self, _: u64) {
        unreachable!("counters only go up");
    }
}

impl GaugeFn for Series {
    fn increment(&self, value: f64) {
        self.record(value);
    }
    fn decrement(&self, value: f64) {
        self.record(-value);
    }
    fn set(&self, _: f64) {
        unreachable!("several policies may share a label, so none can set its gauge");
    }
}

impl HistogramFn for Series {
    fn record(&self, value: f64) {
        self.0.lock().unwrap().push(value);
    }
}

#[derive(Default)]
struct Recording(Mutex<BTreeMap<String, Arc<Series>>>);

impl Recording {
    fn series(&self, kind: &str, key: &Key) -> Arc<Series> {
        let labels: Vec<_> =
            key.labels().map(|it| format!("{}={}", it.key(), it.value())).collect();
        let name = format!("{kind} {}{{{}}}", key.name(), labels.join(","));
        Arc::clone(self.0.lock().unwrap().entry(name).or_default())
    }
}

impl Recorder for Recording {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.series("counter", key))
    }
    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.series("gauge", key))
    }
    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(self.series("histogram", key))
    }
}

/// A line for each series that `f` touches, with its values.
fn recorded<R>(f: impl FnOnce() -> R) -> Vec<String> {
    let recording = Recording::default();
    let scope = Scope::new().policy("orders-db", policy("linear(base = 250ms), max = 2"));
    metrics::with_local_recorder(&recording, || scope.run(f));
    let all = recording.0.into_inner().unwrap();
    all.iter().map(|(name, series)| format!("{name} {:?}", series.0.lock().unwrap())).collect()
}

fn poll() -> Result<(), ()> {
    Ok(())
}

fn save() -> Result<(), &'static str> {
    Err("locked")
}

#[test]
fn retries_waits_and_give_ups() {
    let labels = "function=core::metrics::save,policy=orders_db";
    assert_eq!(
        recorded(|| retry("Orders-DB", save).trace_errors().run()),
        [
            format!("counter backoff_give_ups_total{{{labels},reason=retries_exhausted}} [1.0]"),
            format!("counter backoff_retries_total{{{labels}}} [1.0, 1.0]"),
            format!("histogram backoff_wait_seconds{{{labels}}} [0.25, 0.5]"),
        ],
    );
}

#[test]
fn a_refused_value_is_a_retry_and_a_cancelled_wait_a_give_up() {
    let labels = "function=core::metrics::poll,policy=orders_db";
    assert_eq!(
        recorded(|| retry("orders-db", poll).until(|()| false).cancel(async {}).run()),
        [
            format!("counter backoff_give_ups_total{{{labels},reason=cancelled}} [1.0]"),
            format!("counter backoff_retries_total{{{labels}}} [1.0]"),
            format!("histogram backoff_wait_seconds{{{labels}}} [0.25]"),
        ],
    );
}

#[test]
fn a_backoff_counts_under_its_file() {
    let labels = format!("function={},policy=orders_db", file!());
    assert_eq!(
        recorded(|| Backoff::new("orders-db").next_wait()),
        [
            format!("counter backoff_retries_total{{{labels}}} [1.0]"),
            format!("histogram backoff_wait_seconds{{{labels}}} [0.25]"),
        ],
    );
}

#[test]
fn a_first_success_records_nothing() {
    assert_eq!(recorded(|| retry("orders-db", || Ok::<_, ()>(())).run()), [""; 0]);
}

#[test]
fn policies_and_names_made_at_run_time_add_no_series() {
    let series = recorded(|| {
        for n in 0..3 {
            let _ = retry(format!("tenant-{n}"), save).when(|_| false).run();
            let _ = retry(policy(&format!("max = {n}")), save).when(|_| false).run();
        }
    });
    let expected = ["(inline)", "(unknown)"].map(|label| {
        let labels = format!("function=core::metrics::save,policy={label},reason=not_retryable");
        format!("counter backoff_give_ups_total{{{labels}}} [1.0, 1.0, 1.0]")
    });
    assert_eq!(series, expected);
}

#[test]
fn reloads() {
    let series = recorded(|| {
        __private::config::reloaded("backoff.toml", None, None, 2, "b");
        __private::config::reload_failed("backoff.toml", &"it is empty");
    });
    assert_eq!(
        series,
        [
            "counter backoff_reloads_total{outcome=installed} [1.0]",
            "counter backoff_reloads_total{outcome=refused} [1.0]",
        ],
    );
}

#[test]
fn open_breakers_calls_in_line_and_refusals_have_no_key_in_a_label() {
    let policy = policy(r#"max = 0, breaker(after = 1, probe = "1h", wait = "1s")"#);
    let call = |key| retry(&policy, save).key(key).on_open(|_| "refused").run();
    let mut series = recorded(|| ["a", "a", "b"].map(call));
    series.retain(|line| !line.contains("give_ups"));
    let wait = series.pop().unwrap();
    assert!(wait.starts_with("histogram backoff_line_wait_seconds{policy=(inline)} [1."), "{wait}");
    assert_eq!(
        series,
        [
            "counter backoff_breaker_refusals_total{function=core::metrics::save,policy=(inline)} [1.0]",
            "gauge backoff_breakers_open{policy=(inline)} [1.0, 1.0]",
            "gauge backoff_calls_in_line{policy=(inline)} [1.0, -1.0]",
        ],
    );
}
