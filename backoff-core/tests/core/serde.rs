//! A policy inside an application's own configuration.

use backoff_core::Policy;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::harness::policy;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Config {
    retry: Policy,
}

fn config() -> Config {
    let text = "schedule(delays = [1s, 1m]), max = 5, jitter, budget(per_second = 0.5), \
                breaker(wait = 2m), throttle(rate = 5/s), inner_retries = false";
    Config { retry: policy(text) }
}

fn refusal(value: serde_json::Value) -> String {
    serde_json::from_value::<Policy>(value).unwrap_err().to_string()
}

#[test]
fn a_table_and_text_read_alike() {
    let table = r#"
        [retry]
        schedule = { delays = ["1s", "1m"] }
        max = 5
        jitter = true
        budget = { per_second = 0.5 }
        breaker = { wait = "2m" }
        throttle = { rate = "5/s" }
        inner_retries = false
    "#;
    let text = "retry = 'schedule(delays = [1s, 1m]), max = 5, jitter, budget(per_second = 0.5), \
                breaker(wait = 2m), throttle(rate = 5/s), inner_retries = false'";
    assert_eq!(toml::from_str(table), Ok(config()));
    assert_eq!(toml::from_str(text), Ok(config()));
}

#[test]
fn a_policy_is_written_as_text_and_read_back() {
    let value = serde_json::to_value(config()).unwrap();
    assert_eq!(value, json!({ "retry": config().retry.to_string() }));
    assert_eq!(serde_json::from_value::<Config>(value).unwrap(), config());
}

#[test]
fn a_format_that_does_not_describe_itself_round_trips() {
    let bytes = postcard::to_allocvec(&config()).unwrap();
    assert_eq!(postcard::from_bytes(&bytes), Ok(config()));
}

#[test]
fn a_policy_can_be_flattened_into_its_parent() {
    #[derive(Deserialize)]
    struct Service {
        url: String,
        #[serde(flatten)]
        retry: Policy,
    }
    let service: Service = toml::from_str("url = 'db'\nmax = 1").unwrap();
    assert_eq!((service.url.as_str(), service.retry), ("db", policy("max = 1")));
}

#[test]
fn both_shapes_are_validated() {
    let misspelt = "unknown key `jiter`; did you mean `jitter`?";
    assert_eq!(refusal(json!({ "jiter": true })), misspelt);
    assert_eq!(refusal(json!("jiter")), format!("column 1: {misspelt}"));
    assert_eq!(
        refusal(json!({ "fixed": { "delay": 50 } })),
        r#"`delay` is 50, which has no unit; write "50ms" or "50s""#,
    );
    let endless = json!({ "linear": { "base": "1s" }, "max": "unlimited" });
    assert!(refusal(endless).starts_with("with unlimited retries this wait grows"));
}

#[test]
fn other_shapes_are_refused() {
    for value in [json!(3), json!(true), json!(["max = 1"])] {
        assert_eq!(refusal(value), "expected a retry policy, as a table or as text");
    }
    assert_eq!(
        refusal(json!({ "cap": null })),
        "invalid type: null, expected a retry policy or one of its settings",
    );
}

#[test]
fn a_repeated_key_is_refused() {
    let error = serde_json::from_str::<Policy>(r#"{"max": 1, "max": 2}"#).unwrap_err();
    assert_eq!(error.to_string(), "`max` is written twice; keep one");
}

#[test]
fn nesting_and_the_list_of_problems_are_bounded() {
    let deep = (0..100).fold(json!(1), |inner, _| json!({ "max": inner }));
    assert_eq!(refusal(deep), "nested more than 16 deep");

    let wide = (0..1000).map(|n| (format!("key{n}"), json!(1))).collect();
    assert_eq!(refusal(serde_json::Value::Object(wide)).lines().nth(20), Some("and 980 more"));
}
