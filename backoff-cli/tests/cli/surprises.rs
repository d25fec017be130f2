//! What `backoff check` finds in a file that does not do what its author meant, and `allow`.

use std::collections::BTreeSet;

use backoff_config::__private::WarningName;

use crate::check::warnings;
use crate::shell::Shell;

#[test]
fn a_setting_that_a_default_keeps_out_of_reach() {
    let text = r#"[policies]
a = { fixed.delay = "1s", jitter = true, deadline = "1m" }
b = { timeout = "2s", deadline = "1m" }
c = { exponential.base = "1s", cap = "1m", jitter = true }
d = { hybrid.base = "1s", jitter = true }
e = { schedule.delays = ["1s", "2s", "3s"], max = 2, jitter = true }
f = { timeout = "1s", reset_after = "1m" }
g = { timeout = "1m", deadline = "1s", max = 1 }
"#;
    assert_eq!(
        warnings(text),
        [
            "2:42 `a` has a deadline of 1m, but the default `max = 3` stops it after 4.5s of waiting at most",
            "3:23 `b` has a deadline of 1m, but the default `max = 3` stops it after 9.05s at most",
            "4:32 `c` has a cap of 1m, but the default `max = 3` stops it at a wait of 6s",
            "5:7 `d` needs 4 retries to reach the exponential part of its waits, but the default `max = 3` stops it sooner",
            "6:7 `e` needs 3 retries to reach the last wait of its schedule, but its `max = 2` stops it sooner",
            "7:23 `f` resets after 1m, but its timeout ends each attempt at 1s",
            "8:7 `g` has a timeout of 1m, longer than its deadline of 1s",
        ],
    );
}

#[test]
fn a_setting_that_an_inherited_one_keeps_out_of_reach() {
    let text = r#"[policies]
base = { max = 2, deadline = "10s" }
off = { max = 0 }
a = { extends = "base", deadline = "1m" }
b = { extends = "base", max_retry_after = "1m" }
c = { extends = "off", decorrelated.base = "1s" }
[env.child]
extends = "production"
[env.production.policies.base]
schedule.delays = ["1s", "2s", "3s"]
jitter = true
"#;
    assert_eq!(
        warnings(text),
        [
            "4:25 `a` has a deadline of 1m, but the inherited `max = 2` stops it after 450ms of waiting at most",
            "5:25 `b` honours hints of up to 1m, but inherits a deadline of 10s",
            "6:24 `c` never uses its strategy, since the inherited `max = 0` allows no retry",
            "10:1 `base` in the environment `production` needs 3 retries to reach the last wait of its schedule, but the inherited `max = 2` stops it sooner",
        ],
    );
}

#[test]
fn a_setting_that_an_inherited_deadline_or_cap_keeps_out_of_reach() {
    let text = r#"[policies]
base = { max = "unlimited", deadline = "20s", cap = "10s", jitter = true }
a = { extends = "base", fixed.delay = "1m", cap = false }
b = { extends = "base", cap = "5m" }
c = { extends = "base", hybrid = { base = "5s", after = 10 } }
d = { extends = "base", schedule.delays = ["1s", "1m"] }
"#;
    assert_eq!(
        warnings(text),
        [
            "3:25 `a` allows unlimited retries, but its deadline of 20s leaves room for 0",
            "4:25 `b` has a cap of 5m, but inherits a deadline of 20s",
            "5:25 `c` needs 11 retries to reach the exponential part of its waits, but a deadline of 20s stops it sooner",
            "6:25 `d` lists a wait of 1m, but inherits a cap of 10s",
        ],
    );
}

#[test]
fn an_inherited_all_is_judged_against_what_the_environment_writes() {
    let text =
        "policies.p.max = 5\nenv.i.all.max = 2\nenv.j = { extends = 'i', policies.p.max = 0 }";
    assert_eq!(
        warnings(text),
        [
            "2:11 `p` in the environment `j` is loosened by `all`: it has 2 retries where it had 0 retries"
        ],
    );
}

#[test]
fn a_switch_that_drops_the_environments_limits_unless_it_holds() {
    let text = "policies.p.max = 5\nenv.live = { switch_to = 'incident', policies.p.max = 1 }\n";
    assert_eq!(
        warnings(&format!("{text}env.incident.all.budget = true")),
        [
            "2:26 `p` in the environment `live` is loosened by `switch_to`: it has 5 retries where it had 1 retry"
        ],
    );
    assert_eq!(warnings(&format!("{text}env.incident.all.hold = '1m'")), [""; 0]);
}

#[test]
fn bounds_that_were_chosen_together_or_lowered_on_purpose_pass() {
    let text = r#"[policies]
both = { max = 2, deadline = "1m", cap = "1m" }
heir = { extends = "both", max = 1 }
slow = { timeout = "30s", deadline = "1m" }
listed = { schedule.delays = ["1s", "2s"], jitter = true, deadline = "1m" }
template = { deadline = "10m", cap = "30s" }
patient = { extends = "template", max = 20 }
[env.production.policies.both]
cap = "5s"
[env.incident]
all = { max = 0 }
"#;
    assert_eq!(warnings(text), [""; 0]);
}

#[test]
fn a_breaker_that_cannot_work_as_meant() {
    let text = r#"[policies]
a = { breaker.after = 1 }
b = { breaker = { probe = "5s", wait = "2s" } }
c = { breaker.wait = "1m", deadline = "10s", max = 3 }
d = { breaker.wait = "2h" }
sound = { breaker = true }
fast = { breaker.wait = "0s" }
patient = { breaker.wait = "2m" }
"#;
    assert_eq!(
        warnings(text),
        [
            "2:7 `a` has a breaker that opens after 1 failure",
            "3:7 `b` waits at its breaker for 2s at most, but probes every 5s",
            "4:7 `c` has a breaker with a wait of 1m, but a deadline of 10s",
            "5:7 `d` has a worst case of 2h 1.05s, which is more than an hour",
        ],
    );
}

#[test]
fn a_throttle_whose_next_turn_is_past_the_deadline() {
    let text = r#"[policies]
a = { throttle.rate = "1/m", deadline = "10s", max = 3 }
b = { throttle = { rate = "1/m", burst = 4 }, deadline = "10s", max = 3 }
c = { throttle.rate = "60/m", deadline = "10s", max = 3 }
"#;
    assert_eq!(
        warnings(text),
        ["2:7 `a` has a turn at its throttle every 1m, but a deadline of 10s"]
    );
}

#[test]
fn zero_waits_under_any_strategy() {
    let zero = [
        "fixed(delay = 0s)",
        "linear(base = 0s)",
        "exponential(base = 0s), jitter",
        "hybrid(base = 0s)",
        "fibonacci(base = 0s)",
        "decorrelated(base = 0s)",
        "schedule(delays = [1s, 0s])",
        "cap = 0s",
    ];
    let is_hot = |policy: &str| {
        warnings(&format!("policies.p = '{policy}'")).iter().any(|title| title.contains("no wait"))
    };
    for waits in zero {
        assert!(is_hot(&format!("{waits}, max = unlimited, deadline = 5m")), "{waits}");
        assert!(is_hot(&format!("{waits}, max = 1000")), "{waits}");
        assert!(!is_hot(&format!("{waits}, max = 10")), "{waits}");
    }
    for sound in [
        "linear(base = 0s, step = 1ms), max = 1000",
        "fixed(delay = 0s), jitter(add = 5ms), max = 1000",
        "fixed(delay = 0s), max = unlimited, deadline = 10ms",
        "fixed(delay = 0s), max = unlimited, budget",
    ] {
        assert!(!is_hot(sound), "{sound}");
    }
}

#[test]
fn an_all_that_loosens_a_policy() {
    let loosened = |own: &str, all: &str| {
        let titles = warnings(&format!("policies.p = '{own}'\nenv.e.all = '{all}'"));
        titles.iter().find_map(|title| Some(title.split_once("loosened by `all`: ")?.1.to_owned()))
    };
    let hourly = "fixed(delay = 1h), max = 1";
    for (own, all, change) in [
        ("max = 0", "max = 1", "it has 1 retry where it had 0 retries"),
        ("max = 1", "max = unlimited, hold = 1m", "it has unlimited retries where it had 1 retry"),
        ("deadline = 1m", "deadline = false", "it retries past its deadline of 1m"),
        (hourly, "fixed(delay = 1m)", "retry 1 comes after about 1m where it came after 1h"),
        ("max = 9", "cap = 1s", "retry 5 comes after about 1s where it came after 1.6s"),
        (hourly, "jitter = full", "retry 1 comes after about 30m where it came after 1h"),
        ("budget", "budget(burst = 101)", "its budget is enlarged or removed"),
        ("max = 1", "reset_after = 1s", "an attempt of 1s now starts its retries afresh"),
        ("breaker", "breaker = false", "its breaker is removed"),
        ("throttle", "throttle = false", "its throttle is widened or removed"),
        ("throttle(rate = 1/s)", "throttle(rate = 61/m)", "its throttle is widened or removed"),
        ("throttle(concurrency = 2), max = 0", "throttle", "its throttle is widened or removed"),
        ("inner_retries = false", "inner_retries", "the calls inside its retries may retry"),
        ("hold = 5m", "hold = 1m", "its hold of 5m is shortened or lifted"),
    ] {
        assert_eq!(loosened(own, all).as_deref(), Some(change), "{own} under {all}");
    }
    for (own, all) in [
        (hourly, "hold = 1m"),
        ("throttle(rate = 1/s)", "throttle(rate = 59/m, concurrency = 2)"),
        (hourly, "max = 0, fixed(delay = 1s)"),
        (hourly, "fixed(delay = 1m), except = [p]"),
        ("exponential(base = 1s), max = 9, cap = 4s", "jitter, budget, deadline = 1m"),
    ] {
        assert_eq!(loosened(own, all), None, "{own} under {all}");
    }
}

#[test]
fn an_except_that_undoes_the_parents_all_loosens_too() {
    let text = "policies.row = {}\nenv.production.all.max = 1\n\
                [env.incident]\nextends = 'production'\nall = { except = ['row'] }";
    let beside_a_setting = Shell::with_config(text.replace("{ except", "{ hold = '1m', except"));
    beside_a_setting.ran(&["check", "backoff.toml"]).fails(1, "also takes from `row` the `max`");
    assert_eq!(
        warnings(text),
        [
            "5:1 `row` in the environment `incident` is loosened by `all`: it has 3 retries where it had 1 retry"
        ],
    );
}

#[test]
fn a_name_that_looks_special_unless_something_extends_it() {
    let check = |text: &str| Shell::with_config(text).ran(&["check", "backoff.toml"]).ok().err;
    for text in ["[policies.Default]", "[policies.'db.*']", "[policies.all]", "[env.default]"] {
        assert!(check(text).contains("has an ordinary name"), "{text}");
    }
    assert_eq!(check("policies = { default = {}, db.extends = 'default' }"), "");
    assert_eq!(check("env = { default = {}, production.extends = 'default' }"), "");
}

#[test]
fn every_warning_prints_a_name_that_silences_it() {
    let cases = [
        ("no_jitter", "policies.p = { jitter = false, ALLOW }"),
        ("unlimited_retries", "policies.p = { max = 'unlimited', ALLOW }"),
        ("unreachable_retries", "policies.p = { max = 99, deadline = '1s', ALLOW }"),
        ("low_cap", "policies.p = { cap = '1ms', ALLOW }"),
        ("long_worst_case", "policies = { base = { ALLOW }, p = { extends = 'base', max = 999 } }"),
        ("unreachable_setting", "policies.p = { deadline = '1m', ALLOW }"),
        ("long_timeout", "policies.p = { max = 1, timeout = '1m', deadline = '1s', ALLOW }"),
        ("zero_waits", "policies.p = { decorrelated.base = '0s', max = 99, ALLOW }"),
        ("touchy_breaker", "policies.p = { breaker.after = 4, ALLOW }"),
        ("short_breaker_wait", "policies.p = { breaker.probe = '5s', ALLOW }"),
        ("looser_all", "policies.p = {}\nenv.e.all = { max = 4, ALLOW }"),
        ("looser_all", "policies.p = { ALLOW }\nenv.e.all = { max = 4 }"),
        (
            "looser_switch",
            "policies.p = {}\nenv = { b = {}, a = { switch_to = 'b', all = { max = 1, ALLOW } } }",
        ),
        ("special_name", "policies.default = { ALLOW }"),
        ("unknown_except", "env.e.all = { except = ['inline'], ALLOW }"),
        ("unknown_allow", "policies.p = { allow = ['later', NAME] }"),
        (
            "chained_switch",
            "env = { a = { switch_to = 'b', all = { ALLOW } }, b.switch_to = 'c', c = {} }",
        ),
    ];
    for (name, text) in cases {
        let check = |allowed: &str| {
            let text = text.replace("ALLOW", "allow = [NAME]").replace("NAME", allowed);
            Shell::with_config(text).ran(&["check", "backoff.toml", "--deny-warnings"])
        };
        let warned = check("").fails(1, "has 1 warning");
        assert!(warned.err.contains(&format!("`allow = [\"{name}\"]`")), "{warned:?}");
        assert_eq!(check(&format!("'{name}'")).ok().err, "");
    }
    let warnings = WarningName::ALL.iter().filter(|&&name| name != WarningName::DoubtfulName);
    let warnings: BTreeSet<_> = warnings.map(|name| name.as_str()).collect();
    assert_eq!(BTreeSet::from(cases.map(|(name, _)| name)), warnings);
}

#[test]
fn a_misspelt_override_is_an_error_unless_it_is_allowed() {
    for text in [
        "policies.orders = {}\nenv.e = { policies.order = {}, all = { ALLOW } }",
        "policies.orders = {}\nenv.e.policies.order = { ALLOW }",
        "policies.orders = {}\nenv.e.all = { except = ['order'], ALLOW }",
        "env.production = {}\nenv.prodcution.all = { ALLOW }",
    ] {
        let allow = r#"allow = ["doubtful_name"]"#;
        let check = |allow| {
            Shell::with_config(text.replace("ALLOW", allow)).ran(&["check", "backoff.toml"])
        };
        let refused = check("").fails(1, "has 1 error");
        assert!(
            refused.err.contains(allow) && refused.err.contains("backoff.toml:2:"),
            "{refused:?}"
        );
        assert_eq!(check(allow).ok().err, "");
    }
}

#[test]
fn an_allow_in_one_environment_leaves_the_others_warned() {
    let text = "policies.p = {}\nenv.quiet = { extends = 'loud', all.allow = ['no_jitter'] }\n\
                env.loud.policies.p.jitter = false";
    assert_eq!(warnings(text), ["3:21 `p` in the environment `loud` has no jitter"]);
}
