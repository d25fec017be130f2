//! Runs each starting policy of `docs/choosing-a-policy.md` against the case that it is for.

use std::process::Command;
use std::time::Duration;

use backoff_core::Policy;
use backoff_core::machine::Randomness;
use serde_json::Value;

const PAGE: &str = include_str!("../../docs/choosing-a-policy.md");

/// The case and the policy in each row of the page's first table.
fn rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    let table = PAGE.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
    let rows = table.take_while(|line| line.starts_with('|'));
    rows.map(|row| (row.split('|').nth(1).unwrap(), row.split('`').nth(1).unwrap()))
}

fn policy_for(case: &str) -> &'static str {
    rows().find(|row| row.0.contains(case)).unwrap().1
}

fn backoff(arguments: &[&str]) -> Vec<u8> {
    let output = Command::new(env!("CARGO_BIN_EXE_backoff")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Gives a field of the simulator's answer.
fn simulate(case: &str, model: &str) -> impl Fn(&str) -> f64 + use<> {
    let model = Vec::from_iter(model.split(' '));
    let json = backoff(&[&["simulate"], &model[..], &["--json", policy_for(case)]].concat());
    let answer: Value = serde_json::from_slice(&json).unwrap();
    move |field| answer[0][field].as_f64().unwrap()
}

#[test]
fn each_passes_the_check() {
    let policies =
        rows().enumerate().map(|(row, (_, text))| format!("policies.p{row} = '{text}'\n"));
    let policies = Vec::from_iter(policies);
    assert_eq!(policies.len(), 6, "each needs a test here");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, policies.concat()).unwrap();
    backoff(&["check", "--deny-warnings", file.path().to_str().unwrap()]);
}

#[test]
fn a_hundred_writers_of_one_row_all_get_through() {
    let crowd = simulate("row conflict", "contention --clients 100 --trials 20");
    assert!(crowd("gave_up") < 0.1 && crowd("time_ms") < 5000.0);
}

#[test]
fn an_http_call_gets_past_a_flaky_server_and_spares_one_that_is_down() {
    let flaky = simulate("HTTP call", "outage --clients 200 --downtime 0s --flaky 10%");
    assert!(flaky("success_rate") > 0.999 && flaky("longest_call_ms") < 3000.0);
    let down = simulate("HTTP call", "outage --clients 200");
    assert!(down("amplification") < 1.1 && down("recovery_ms") < 1000.0);
}

#[test]
fn a_batch_loses_nothing_at_a_rate_limit() {
    for server in ["bucket", "at-once", "shared"] {
        let batch = simulate("batch", &format!("limit --server {server}"));
        assert!(batch("success_rate") > 0.999 && batch("amplification") < 1.2, "{server}");
        assert!(batch("time_ms") < 1.1 * batch("least_ms"), "{server}");
    }
    let growing = simulate("batch", "limit --server shared --arrivals 70/s");
    assert!(growing("success_rate") > 0.999 && growing("amplification") < 1.2);
}

#[test]
fn background_calls_and_jobs_outlast_an_outage_with_probes_alone() {
    for (case, downtime) in [("background", "4m"), ("queue", "10m")] {
        let model = format!("outage --clients 10 --capacity 5 --downtime {downtime}");
        let outage = simulate(case, &model);
        assert!(outage("success_rate") > 0.999 && outage("amplification") < 1.1, "{case}");
        assert_eq!(outage("gave_up_rate"), 0.0, "{case}");
    }
}

#[test]
fn clients_that_were_cut_off_together_reconnect_apart() {
    let policy: Policy = policy_for("reconnecting").parse().unwrap();
    let mut back_in_second = [0; 30];
    for client in 0..1000 {
        let (mut waits, mut time) =
            (policy.delays_with(Randomness::seeded(client)), Duration::ZERO);
        while time.as_secs() < 120 {
            time += waits.next().unwrap();
        }
        back_in_second[time.as_secs() as usize - 120] += 1;
    }
    assert!(back_in_second.iter().all(|&clients| clients < 100), "{back_in_second:?}");
}
