//! `Installed::revision`, and its gauge.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::{fs, thread};

use backoff_config::Loader;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use crate::{NO_VARIABLES, loader, registry};

/// The revision in the environment `a`.
fn revision(text: &str) -> String {
    let _registry = registry();
    loader(text).environment("a").install().unwrap().revision().into()
}

#[test]
fn it_is_the_same_on_every_platform_and_in_every_run() {
    let text = "policies.db = 'fixed(delay = 1s), max = 5'\n\
                env.a.all = { hold = '1m', except = ['inline'] }";
    assert_eq!(revision(text), "241aa786a54f");
}

#[test]
fn equal_policies_have_one_revision_however_they_are_written() {
    let revisions = [
        "[policies.orders-db]\nmax = 5\ncap = '60s'\n[policies.mail]\n[env.a]",
        "\u{feff}# Mail first.\r\n[policies]\r\nMAIL = {}\r\nOrders_DB = 'cap = 1m, attempts = 6'\r\n[env.A]",
        "policies.mail = 'max = 3, allow = no_jitter'\n[env.a.policies.orders_db]\nextends = 'mail'\nmax = 5\ncap = '1m'",
        "policies.mail = {}\nenv.a.switch_to = 'b'\nenv.b.policies.orders-db = 'max = 5, cap = 1m'",
        "policies = { mail = {}, orders-db = 'max = 5, cap = 1m' }\nenv.a.all.except = ['inline']\nenv.b.all.max = 0",
    ]
    .map(revision);
    assert_eq!(BTreeSet::from(revisions).len(), 1);

    let revisions = [
        "policies.db.max = 0\nenv.a.all = { max = 0, except = ['one-a', 'two'] }",
        "policies.db.max = 0\nenv.a.all = 'attempts = 1, except = [TWO, db, one_a, two]'",
        "policies.db = {}\nenv.b.all.max = 0\nenv.a = { extends = 'b', all.except = ['two', 'one-a'] }",
    ]
    .map(revision);
    assert_eq!(BTreeSet::from(revisions).len(), 1);
}

#[test]
fn whatever_differs_in_force_changes_the_revision() {
    let settings = "max = 3; max = 4; fixed(delay = 1s); fixed(delay = 1000000001ns); cap = false; \
        jitter = false; jitter(add = 50%); deadline = 1m; timeout = 1m; timeout = false; \
        reset_after = 1m; max_retry_after = false; budget; budget(burst = 7); breaker; \
        breaker(wait = 1m); throttle; throttle(rate = 5/s); throttle(rate = 5/m); \
        throttle(concurrency = 5); inner_retries = false; hold = 1m";
    let mut texts = Vec::new();
    for setting in settings.split("; ") {
        texts.push(format!("policies.db = '{setting}'\n[env.a]"));
        texts.push(format!("env.a.all = '{setting}'"));
    }
    texts.extend(
        [
            "[env.a]",
            "[env.a.policies.mail]",
            "[env.a.policies.mail]\n[env.a.policies.db]",
            "env.a.all = 'deadline = false'",
            "env.a.all = 'max = 4, except = [inline]'",
            "env.a.all = 'max = 4, except = [in, line]'",
        ]
        .map(String::from),
    );
    let revisions: BTreeSet<_> = texts.iter().map(|text| revision(text)).collect();
    assert_eq!(revisions.len(), texts.len());
}

#[test]
fn a_variable_that_overrides_an_edit_shows_in_the_revision() {
    let _registry = registry();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("backoff.toml");
    let plain = Loader::new(&path).variables(NO_VARIABLES);
    let pinned = plain.clone().variables([("BACKOFF_POLICY_PAYMENTS", "max = 5")]);

    let [one, two, three] = [plain.clone(), plain, pinned].map(|loader| {
        fs::write(&path, "policies.payments.max = 5").unwrap();
        let watcher = loader.watch().unwrap();
        let before = watcher.installed();
        fs::write(&path, "policies.payments.max = 0").unwrap();
        [before, watcher.reload().unwrap()].map(|installed| installed.revision().to_owned())
    });
    assert_eq!(one, two);
    assert_ne!(one[0], one[1]);
    assert_eq!(three, [one[0].clone(), one[0].clone()]);
}

#[test]
fn the_gauge_moves_with_a_change_and_not_with_a_repeat_or_a_refusal() {
    let (_registry, gauges) = (registry(), Gauges::default());
    let install = |text| metrics::with_local_recorder(&gauges, || loader(text).install());
    let before = install("policies.db.max = 1").unwrap();
    let now = install("policies.db.max = 2").unwrap();
    install("policies.db.attempts = 3").unwrap();
    install("policies.db.mx = 4").unwrap_err();
    assert_eq!([before, now].map(|installed| gauges.of(installed.revision())), [0.0, 1.0]);
}

#[test]
fn the_gauge_shows_the_revision_in_force_when_installs_race() {
    let _registry = registry();
    let (gauges, start) = (Gauges::default(), Barrier::new(4));
    for _ in 0..200 {
        let install = |max| {
            start.wait();
            let loader = loader(&format!("policies.db.max = {max}"));
            metrics::with_local_recorder(&gauges, || loader.install().unwrap())
        };
        let installs = thread::scope(|scope| {
            [0, 1, 2, 3].map(|max| scope.spawn(move || install(max))).map(|run| run.join().unwrap())
        });
        let in_force = backoff_core::installed("db").unwrap().max().unwrap() as usize;
        for (max, installed) in installs.iter().enumerate() {
            assert_eq!(gauges.of(installed.revision()), f64::from(max == in_force));
        }
    }
}

/// The values of `backoff_policies_revision`, by their label.
#[derive(Default)]
struct Gauges(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Gauges {
    fn of(&self, revision: &str) -> f64 {
        f64::from_bits(self.0.lock().unwrap()[revision].load(SeqCst))
    }
}

impl Recorder for Gauges {
    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        if key.name() != "backoff_policies_revision" {
            return Gauge::noop();
        }
        // This gives another install the chance to overtake.
        thread::yield_now();
        let revision = key.labels().find(|label| label.key() == "revision").unwrap().value();
        let value = Arc::clone(self.0.lock().unwrap().entry(revision.into()).or_default());
        Gauge::from_arc(value)
    }

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }

    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
}
