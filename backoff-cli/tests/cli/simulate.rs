//! `backoff simulate`.

use serde_json::Value;

use crate::shell::{Ran, Shell};

const NO_WAIT: &str = r#"fixed(delay = "0s"), max = "unlimited""#;
const FULL_JITTER: &str =
    r#"exponential(base = "10ms"), cap = "2s", jitter = "full", max = "unlimited""#;

fn simulate(arguments: &[&str]) -> Ran {
    Shell::new().ran(&[&["simulate"], arguments].concat())
}

fn numbers<const N: usize>(row: &Value, keys: [&str; N]) -> [f64; N] {
    keys.map(|key| row[key].as_f64().unwrap_or_else(|| panic!("no number {key} in {row}")))
}

#[test]
fn contention_agrees_with_the_simulator_of_aws_within_five_percent() {
    let rows = simulate(&["contention", NO_WAIT, FULL_JITTER, "--json"]).json();
    for (index, policy, theirs) in
        [(0, NO_WAIT, [2426.0, 2031.0]), (1, FULL_JITTER, [796.0, 4909.0])]
    {
        assert_eq!(
            (rows[index]["policy"].as_str(), rows[index]["gave_up"].as_f64()),
            (Some(policy), Some(0.0))
        );
        for (ours, theirs) in numbers(&rows[index], ["calls", "time_ms"]).into_iter().zip(theirs) {
            assert!((ours / theirs - 1.0).abs() < 0.05, "{policy}: {ours} against {theirs}");
        }
    }
}

#[test]
fn a_lone_client_writes_once_and_clients_without_retries_give_up() {
    let lone = simulate(&["contention", "max = 3", "--clients", "1", "--json"]).json();
    let [calls, time] = numbers(&lone[0], ["calls", "time_ms"]);
    assert!(calls == 1.0 && (39.0..41.0).contains(&time), "{lone}");

    let crowd = simulate(&["contention", "max = 0", "--json"]).json();
    let [calls, gave_up] = numbers(&crowd[0], ["calls", "gave_up"]);
    assert!(calls == 100.0 && (98.0..=99.0).contains(&gave_up), "{crowd}");
}

#[test]
fn a_seed_decides_the_results() {
    for model in ["contention", "outage"] {
        let run = |seed| {
            simulate(&[model, "max = 3", "--clients", "20", "--seed", seed, "--json"]).json()
        };
        assert_eq!(run("7"), run("7"));
        assert_ne!(run("7"), run("8"));
    }
}

#[test]
fn without_retries_an_outage_costs_exactly_its_share_of_the_calls() {
    let rows =
        simulate(&["outage", "max = 0", "--clients", "100", "--trials", "7", "--json"]).json();
    let keys = ["success_rate", "amplification", "peak_load", "recovery_ms"];
    assert_eq!(numbers(&rows[0], keys), [50.0 / 60.0, 1.0, 1.0, 0.0]);
}

#[test]
fn jitter_lowers_the_peak_and_a_budget_the_load() {
    let plain = r#"exponential(base = "1s"), max = 4"#;
    let (jittered, budgeted) = (&format!("{plain}, jitter"), &format!("{plain}, jitter, budget"));
    let rows =
        simulate(&["outage", plain, jittered, budgeted, "--clients", "300", "--json"]).json();
    let [plain, jittered, budgeted] =
        [0, 1, 2].map(|row| numbers(&rows[row], ["peak_load", "amplification"]));
    assert!(jittered[0] < plain[0] / 2.0, "{jittered:?} {plain:?}");
    assert!(budgeted[1] < 1.1 && jittered[1] > 1.5, "{budgeted:?} {jittered:?}");
}

const RETRIES: &str = r#"exponential(base = "1s"), max = 4, jitter"#;

/// The share that succeeds, the requests for each call and the peak load, under `RETRIES` and more.
fn outage(more: &str, options: &str) -> [f64; 3] {
    let (policy, options) = (format!("{RETRIES}, {more}"), options.split_whitespace());
    let arguments: Vec<_> = ["outage", &policy, "--json"].into_iter().chain(options).collect();
    numbers(&simulate(&arguments).json()[0], ["success_rate", "amplification", "peak_load"])
}

#[test]
fn with_a_breaker_an_outage_costs_neither_the_calls_nor_the_server() {
    for (options, [least_success, most_requests, most_load]) in [
        ("", [0.995, 1.05, 2.0]),
        ("--seed 2 --clients 200 --capacity 3", [0.995, 1.05, 4.0]),
        ("--processes 100", [0.995, 1.12, f64::MAX]),
        ("--downtime 60s", [0.99, 1.05, f64::MAX]),
        ("--flaky 20% --capacity 2", [0.99, 1.5, f64::MAX]),
    ] {
        let all @ [success, requests, load] = outage(r#"breaker(wait = "2m")"#, options);
        let is_met = success >= least_success && requests <= most_requests && load <= most_load;
        assert!(is_met, "{options}: {all:?}");
    }
}

#[test]
fn a_breaker_leaves_a_server_that_fails_in_part_alone() {
    let options = "--flaky 0.4 --downtime 0s --capacity 3";
    let without = outage("", options);
    assert!((1.6..1.7).contains(&without[1]), "{without:?}");
    assert_eq!(outage("breaker", options), without);
}

#[test]
fn each_process_has_its_own_budget() {
    let [one, many] =
        [1, 100].map(|count| outage("budget", &format!("--clients 100 --processes {count}")));
    assert!(one[1] < 1.1 && many[1] > 1.5, "{one:?} {many:?}");
}

#[test]
fn calls_that_gave_up_are_told_from_calls_still_pending() {
    let policies = ["max = 0", r#"fixed(delay = "1h")"#];
    let rows = simulate(&["outage", policies[0], policies[1], "--clients", "60", "--json"]).json();
    let shares = [0, 1].map(|row| numbers(&rows[row], ["gave_up_rate", "pending_rate"]));
    assert_eq!(shares, [[10.0 / 60.0, 0.0], [0.0, 10.0 / 60.0]]);
}

#[test]
fn a_storm_that_sustains_itself_never_recovers() {
    let storm = r#"fixed(delay = "100ms"), max = 30"#;
    let arguments = ["outage", storm, "--clients", "50"];
    assert_eq!(
        simulate(&[&arguments[..], &["--json"]].concat()).json()[0]["recovery_ms"],
        Value::Null
    );
    assert!(simulate(&arguments).ok().out.contains("never"));
}

#[test]
fn extreme_policies_end() {
    let longest = r#"exponential(base = "500000000000y", factor = 1000), max = 50"#;
    for model in ["contention", "outage"] {
        for policy in [
            longest,
            r#"timeout = "1ns", max = 2"#,
            r#"hold = "1m", max = "unlimited""#,
            r#"max = "unlimited", breaker(after = 1, probe = "1ns")"#,
            r#"breaker(after = 1, probe = "500000000000y", wait = "500000000000y")"#,
        ] {
            let rows =
                simulate(&[model, policy, "--clients", "5", "--trials", "2", "--json"]).json();
            assert_eq!(rows[0]["policy"], policy);
        }
    }
}

#[test]
fn sizes_past_the_limits_are_refused() {
    simulate(&["contention", "max = 3", "--clients", "10001"]).fails(2, "1..=10000");
    simulate(&["contention", NO_WAIT, "--clients", "10000"]).fails(2, "the limit is 300 million");
    simulate(&["outage", NO_WAIT, "--clients", "100000"]).fails(2, "the limit is 300 million");
    simulate(&["outage", "max = 0", "--clients", "200000", "--downtime", "10M"])
        .fails(2, "20000000");
    simulate(&["outage", "max = 0", "--capacity", "NaN"]).fails(2, "from 1 to 100");
    simulate(&["outage", "max = 0", "--flaky", "20"]).fails(2, "such as 20%");
    simulate(&["outage", "max = 0", "--processes", "1001"]).fails(2, "use fewer processes");
    simulate(&[&["outage"], &["max = 0"; 21][..]].concat()).fails(2, "the limit is 20");
}

#[test]
fn a_name_from_a_file_stays_text_in_svg_and_json() {
    let (shell, name) = (Shell::new(), "</text><script>&\"\u{ffff}");
    std::fs::write(shell.path("p.toml"), format!("[policies.'{name}']\nmax = 1")).unwrap();
    for model in ["contention", "outage"] {
        let arguments = [
            "simulate",
            model,
            name,
            "--config",
            "p.toml",
            "--clients",
            "5",
            "--svg",
            "c.svg",
            "--json",
        ];
        assert_eq!(shell.ran(&arguments).json()[0]["policy"], name);
        let svg = shell.read("c.svg");
        let svg = roxmltree::Document::parse(&svg).unwrap();
        assert!(svg.descendants().all(|node| !node.has_tag_name("script")));
        assert!(
            svg.descendants()
                .any(|node| node.text().is_some_and(|it| it.contains("</text><script>&\"")))
        );
    }
}

const AT_A_LIMIT: &str = r#"exponential(base = "500ms"), max = 4, jitter"#;

/// For each server: its name, the share that succeed, the requests a call, and the time against the least.
fn limited(throttle: &str, options: &str) -> Vec<(String, [f64; 3])> {
    let policy = format!("{AT_A_LIMIT}, {throttle}");
    let arguments = ["limit", &policy, "--json"].into_iter().chain(options.split_whitespace());
    let rows = simulate(&arguments.collect::<Vec<_>>()).json();
    let figures = |row: &Value| {
        let [succeed, requests, time, least, share] =
            numbers(row, ["success_rate", "amplification", "time_ms", "least_ms", "least_share"]);
        assert!(share >= 0.25, "a process starves: {share} {options}");
        (row["server"].as_str().unwrap().to_owned(), [succeed, requests, time / least])
    };
    rows.as_array().unwrap().iter().map(figures).collect()
}

#[test]
fn a_bare_throttle_learns_each_kind_of_server() {
    for (server, figures @ [succeed, requests, time]) in limited("throttle", "--seed 2 --trials 3")
    {
        let (most_requests, longest) = match &*server {
            "small-burst-hint" => (1.1, 1.35),
            "shared" => (1.2, 1.2),
            "random" => (1.3, 1.5),
            "unlimited" => (1.0, 1.05),
            _ => (1.1, 1.15),
        };
        assert!(
            succeed >= 0.999 && requests <= most_requests && time <= longest,
            "{server}: {figures:?}"
        );
    }
}

#[test]
fn the_same_rule_serves_other_rates_latencies_and_arrivals() {
    for options in [
        "--rate 1/m",
        "--rate 1/5s --clients 1 --calls 2000",
        "--rate 10000/s --burst 1000 --clients 2000",
        "--rate 50/s --latency 2ms",
        "--rate 50/s --latency 5s --clients 500 --calls 15000 --retry-after",
        "--rate 50/s --burst 5 --arrivals 100/s",
        "--rate 50/s --arrivals 60/s",
        "--rate 50/s --processes 10 --calls 40000",
        "--concurrency 1",
        "--concurrency 8 --latency 3s --retry-after",
    ] {
        let figures @ [succeed, requests, time] = limited("throttle", options)[0].1;
        assert!(succeed >= 0.999 && requests <= 1.1 && time <= 1.15, "{options}: {figures:?}");
    }
}

#[test]
fn refusals_at_random_do_not_bring_the_rate_to_nothing() {
    for share in ["20%", "40%"] {
        let [_, _, time] =
            limited("throttle", &format!("--rate 200/s --flaky {share} --calls 12000"))[0].1;
        assert!(time < 4.0, "{share}: {time}");
    }
}

#[test]
fn a_written_limit_that_is_the_servers_own_meets_no_refusal() {
    for (throttle, options) in [
        ("rate = 50/s", "--server bucket,small-burst,small-burst-hint"),
        ("rate = 1/m", "--rate 1/m --calls 300"),
        ("rate = 600/10s, burst = 1", "--rate 60/s --burst 1"),
        ("concurrency = 8", "--server at-once"),
    ] {
        for (server, [succeed, requests, time]) in
            limited(&format!("throttle({throttle})"), options)
        {
            assert!(
                [succeed, requests] == [1.0; 2] && time <= 1.03,
                "{throttle} {server}: {requests} {time}"
            );
        }
    }
}

#[test]
fn limit_refuses_what_it_cannot_run() {
    for (options, message) in [
        (&["--rate", "50"][..], r#"write "50/s""#),
        (&["--rate", "1/d"], "use 1/h to"),
        (&["--burst", "5"], "--rate"),
        (&["--server", "shared", "--clients", "3"], "10 processes and only 3 clients"),
        (&["--rate", "1/h", "--calls", "2000000"], "over ten years"),
    ] {
        simulate(&[&["limit", "throttle"], options].concat()).fails(2, message);
    }
    simulate(&["limit", NO_WAIT, "--rate", "1/m"]).fails(2, "million requests");
}
