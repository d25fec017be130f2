//! What editors and shells are given: `backoff schema`, held to the parser, and `backoff completions`.

use std::collections::BTreeSet;

use backoff_config::__private::WarningName;
use backoff_config::Loader;
use backoff_core::__private::cli::Settings;
use serde_json::{Value, json};

use crate::shell::Shell;

const GOOD_POLICIES: &str = r#"
fixed = { delay = "0s" }
linear = { base = "50ms", step = "1m 30s" }
exponential = { base = "1.5s", factor = 1.5 }
hybrid = { base = "5us", step = "0s", after = 1, factor = 1 }
fibonacci = { base = "2 hours" }
decorrelated = { base = "1d" }, jitter = false
schedule = { delays = ["1s", "1m30s"] }
jitter = true, max = 0
cap = ".5s", deadline = "1 hour, and 5. minutes", timeout = "+500 milliseconds", max_retry_after = "0"
allow = ["no_jitter", "long_worst_case"]
jitter = "full", max = 4294967295
jitter = "equal", attempts = 1
jitter = { spread = "12.5%" }, max = "unlimited"
jitter = { add = "1s" }, attempts = "unlimited"
cap = "0s", deadline = "0s", max_retry_after = "0s"
cap = false, deadline = false, timeout = false, reset_after = false, hold = false
timeout = "0.5s", reset_after = "1m", hold = "1m", budget = true
breaker = true, inner_retries = false
breaker = { after = 1, probe = "1ms", wait = "0s" }
throttle = true
throttle = { rate = "600/10s", burst = 10, concurrency = 1 }
throttle = { rate = "0.5 per minute" }
budget = {}, max_retry_after = false
budget = { ratio = "10000%", per_second = 0.5, burst = 1 }"#;

const BAD_POLICIES: &str = r#"
jiter = true
fixed = "1s"
fixed = {}
fixed = { delay = 1 }
fixed = { delay = "1" }
fixed = { delay = "-1s" }
fixed = { delay = "1 fortnight" }
fixed = { delay = "1s", base = "1s" }
exponential = { base = "1s", factor = 0.5 }
hybrid = { base = "1s", after = 0 }
decorrelated = { base = "1s" }, jitter = true
schedule = { delays = [] }
schedule = { delays = ["1s", 2] }
jitter = "half"
jitter = {}
jitter = { spread = "1s", add = "1s" }
jitter = { spread = 20 }
jitter = { add = "10001%" }
max = -1
max = 1.5
max = 4294967296
max = false
attempts = 0
max = 1, attempts = 2
cap = true
deadline = "none"
timeout = "0s"
reset_after = "0ms"
hold = "0.0s"
budget = { ratio = 0.2 }
budget = { per_second = -1 }
budget = { per_second = 2e9 }
budget = { burst = 0 }
cap = "1,5s"
hold = "0"
breaker = { after = 0 }
breaker = { probe = "0s" }
breaker = { wait = false }
throttle = "50/s"
throttle = { rate = 50 }
throttle = { rate = "0/s" }
throttle = { rate = "50/0s" }
throttle = { rate = "50/" }
throttle = { burst = 0 }
throttle = { concurrency = 0 }
inner_retries = 0
allow = [1]
switch_to = "a"
extends = 1"#;

const GOOD_FILES: &[&str] = &[
    "#:schema ./backoff.schema.json\n[policies]",
    "policies = { db = 'max = 1', 'a.b' = { extends = 'db' } }",
    "[policies.db]\n[env.a]\nswitch_to = 'b'\n[env.b]\nall = { max = 0, except = ['db'] }",
    "[env.a]\n[env.b]\nextends = 'a'\nall = 'hold = \"1m\"'",
];

const BAD_FILES: &[&str] = &[
    "",
    "[policy.db]",
    "policies = 1",
    "policies.db = 1",
    "policies.db = ' '",
    "[policies.' db']",
    "[policies.'']",
    "[env.a]\nmax = 1",
    "[env.a]\nswitch_to = true",
    "[env.a.all]\nexcept = [1]",
    "[policies.db]\nexcept = ['db']",
    "[env.a]\nextends = ['b']",
    "[policies.db]\n[env.a.all]\nextends = 'db'",
];

fn schema() -> Value {
    Shell::new().ran(&["schema"]).json()
}

/// Whether the schema accepts a file, and whether the parser does.
fn judge() -> impl Fn(&str) -> (bool, bool) {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    move |text| {
        let loaded = Loader::from_text(text).variables([("", ""); 0]).load();
        (validator.is_valid(&toml::from_str(text).unwrap()), loaded.is_ok())
    }
}

#[test]
fn the_schema_agrees_with_the_parser() {
    let judge = judge();
    for (policies, files, good) in
        [(GOOD_POLICIES, GOOD_FILES, true), (BAD_POLICIES, BAD_FILES, false)]
    {
        let places = ["policies.db", "env.a.policies.db", "env.a.all"];
        let policies = policies.trim().lines();
        let policies = policies.flat_map(|keys| places.map(|it| format!("{it} = {{ {keys} }}")));
        for text in policies.chain(files.iter().map(|it| it.to_string())) {
            assert_eq!(judge(&text), (good, good), "{text}");
        }
    }
}

#[test]
fn no_two_strategies_go_together() {
    let (judge, strategies) = (judge(), GOOD_POLICIES.trim().lines().take(7).collect::<Vec<_>>());
    for (index, one) in strategies.iter().enumerate() {
        for other in &strategies[..index] {
            assert_eq!(judge(&format!("policies.db = {{ {one}, {other} }}")), (false, false));
        }
    }
}

#[test]
fn they_differ_as_the_manual_says() {
    let judge = judge();
    for keys in ["Reset-After = '1s'", "cap = '1S'", "max = '5'"] {
        assert_eq!(judge(&format!("[policies.db]\n{keys}")), (false, true), "{keys}");
    }
    for text in ["policies.db = 'nonsense'", "policies.db.extends = 'nothing'"] {
        assert_eq!(judge(text), (true, false), "{text}");
    }
}

#[test]
fn the_schema_describes_exactly_cores_vocabulary() {
    fn described(schema: &Value) -> BTreeSet<&str> {
        let table = schema["anyOf"].as_array().and_then(|it| it.last()).unwrap_or(schema);
        let keys = table["properties"].as_object().into_iter().flatten();
        keys.filter(|(_, it)| it["description"].is_string()).map(|(key, _)| key.as_str()).collect()
    }
    let policy = &schema()["definitions"]["policy"];
    let words = Settings::words().map(|(word, _)| word);
    assert_eq!(described(policy), words.chain(["extends", "except", "allow"]).collect());
    for (word, parameters) in Settings::words() {
        assert_eq!(described(&policy["properties"][word]), parameters.iter().copied().collect());
    }
}

#[test]
fn the_schema_lists_exactly_the_names_of_warnings() {
    let names: Vec<_> = WarningName::ALL.iter().map(|name| name.as_str()).collect();
    assert_eq!(
        schema()["definitions"]["policy"]["properties"]["allow"]["items"]["enum"],
        json!(names)
    );
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        assert!(Shell::new().ran(&["completions", shell]).ok().out.contains("deny-warnings"));
    }
    Shell::new().ran(&["completions", "dos"]).fails(2, "possible values");
}
