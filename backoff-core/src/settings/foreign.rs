//! What other libraries call our keys. These words are translated in messages, and never accepted.
//!
//! They come from resilience4j, gRPC, Temporal, Istio, Envoy, Dapr, Polly, tenacity, the AWS SDKs
//! and Rust's other retry crates.

use Meaning::{FirstWait, InCode, Key, Missing, Parameter, Strategy};

/// Where we say what a word says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Key(&'static str),
    /// A key, and one of its parameters.
    Parameter(&'static str, &'static str),
    /// The first wait, of whichever strategy.
    FirstWait,
    /// The word's value chooses a strategy, where we have a key for each.
    Strategy,
    /// An option of the attribute or the call.
    InCode(&'static str),
    /// Nowhere, for this reason.
    Missing(&'static str),
}

/// Each meaning, and its words with spaces between them.
const WORDS: &[(Meaning, &str)] = &[
    (
        Key("max"),
        "retries max_retries maximum_retries num_retries retry_count retry_limit max_times \
         max_retry_attempts max_error_retry stop stop_never stop_any stop_all",
    ),
    (
        Key("attempts"),
        "tries max_tries max_attempts maximum_attempts total_max_attempts max_attempt_number \
         stop_after_attempt",
    ),
    (
        Key("cap"),
        "max_delay maximum_delay max_interval maximum_interval max_backoff maximum_backoff \
         max_backoff_time max_backoff_delay max_retry_delay max_wait max_wait_duration \
         exponential_max_wait_duration",
    ),
    (
        Key("deadline"),
        "max_elapsed_time max_elapsed max_duration max_time total_delay total_timeout \
         total_request_timeout schedule_to_close_timeout expiration_interval stop_after_delay \
         stop_before_delay api_call_timeout operation_timeout upstream_rq_timeout",
    ),
    (
        Key("timeout"),
        "timeouts timeout_duration per_try_timeout per_try_idle_timeout attempt_timeout \
         per_attempt_timeout per_attempt_recv_timeout start_to_close_timeout \
         api_call_attempt_timeout operation_attempt_timeout upstream_rq_per_try_timeout",
    ),
    (
        Key("jitter"),
        "use_jitter with_jitter jitter_strategy jitter_type randomize randomizer wait_random \
         enable_randomized_wait",
    ),
    (Key("budget"), "retry_budget retry_throttling retry_quota token_bucket"),
    (
        Key("breaker"),
        "circuit_breaker circuit_breakers outlier_detection failure_rate_threshold failure_ratio \
         sliding_window_size sliding_window_type sampling_duration",
    ),
    (
        Parameter("breaker", "after"),
        "trip failure_threshold consecutive_failures consecutive_5xx consecutive_5xx_errors \
         minimum_number_of_calls minimum_throughput",
    ),
    (
        Parameter("breaker", "probe"),
        "wait_duration_in_open_state break_duration duration_of_break base_ejection_time reset_timeout",
    ),
    (Key("throttle"), "rate_limiter limiter adaptive throttling bulkhead"),
    (
        Parameter("throttle", "rate"),
        "rate_limit rps qps rpm max_rate requests_per_second requests_per_minute limit_for_period \
         limit_refresh_period permit_limit tokens_per_period quota",
    ),
    (
        Parameter("throttle", "concurrency"),
        "max_concurrency concurrency_limit max_concurrent max_concurrent_calls max_in_flight \
         max_parallelization max_requests",
    ),
    (Key("extends"), "base_config inherits parent"),
    (Key("fixed"), "constant wait_fixed wait_none"),
    (Key("linear"), "wait_incrementing"),
    (
        Key("exponential"),
        "exponential_backoff enable_exponential_backoff retry_back_off retry_delay_options \
         wait_exponential wait_exponential_jitter wait_random_exponential wait_full_jitter",
    ),
    (Key("schedule"), "fast_first wait_chain sleep_durations"),
    (
        Parameter("exponential", "base"),
        "initial initial_interval initial_backoff initial_delay base_interval base_delay backoff \
         min min_delay min_backoff min_interval median_first_retry_delay min_retry_delay throttling_base_delay",
    ),
    (
        Parameter("exponential", "factor"),
        "multiplier backoff_multiplier backoff_coefficient backoff_factor backoff_rate exp_base \
         exponential_backoff_multiplier",
    ),
    (FirstWait, "delay duration interval wait_duration sleep_duration retry_delay retry_interval"),
    (Parameter("linear", "base"), "start"),
    (Parameter("linear", "step"), "increment"),
    (Parameter("jitter", "spread"), "randomization_factor randomized_wait_factor jitter_factor"),
    (Parameter("budget", "ratio"), "token_ratio budget_percent percent"),
    (Parameter("budget", "burst"), "max_tokens min_retry_concurrency"),
    (
        Strategy,
        "strategy policy wait mode retry_mode retry_policy retry_strategy backoff_type \
         backoff_strategy custom_backoff delay_generator sleep_duration_provider \
         interval_function interval_bi_function wait_combine",
    ),
    (
        InCode("when"),
        "when retry retry_on retry_if retry_condition should_handle matching retry_exceptions \
         ignore_exceptions retry_exception_predicate retry_on_exception_predicate \
         retryable_status_codes retriable_status_codes retriable_headers http_status_codes \
         grpc_status_codes non_retryable_error_types non_retryable_errors retry_if_exception \
         retry_if_exception_type retry_if_not_exception_type retry_if_exception_message retry_unless_exception_type retry_on_exception retry_grpc_on \
         retriable_request_headers do_not_retry non_retryable_error_reasons non_fatal_status_codes \
         retryables",
    ),
    (
        InCode("until"),
        "until retry_on_result result_predicate retry_on_result_predicate retry_if_result retry_if_not_result",
    ),
    (
        InCode("retry_after"),
        "retry_after rate_limited_retry_back_off reset_headers should_retry_after_header",
    ),
    (
        InCode("on_retry"),
        "on_retry on_retry_async notify before before_sleep consume_result_before_retry_attempt",
    ),
    (InCode("down_when"), "down_when record_exceptions record_failure_predicate"),
    (InCode("busy_when"), "busy_when"),
    (InCode("on_open"), "on_open"),
    (InCode("key"), "key"),
    (InCode("on_give_up"), "on_give_up"),
    (InCode("on_timeout"), "on_timeout"),
    (InCode("fallback"), "fallback retry_error_callback"),
    (InCode("sleep"), "sleep"),
    (
        Missing("a call that gives up always returns its last error"),
        "reraise retry_error_cls fail_after_max_attempts",
    ),
    (
        Missing("attempts never overlap"),
        "hedging_policy hedging_delay hedge_policy hedge_on_per_try_timeout",
    ),
    (
        Missing("it is a setting of the client, and not of its retries"),
        "connect_timeout read_timeout wait_for_ready heartbeat_timeout schedule_to_start_timeout",
    ),
    (
        Missing("a policy does not choose hosts"),
        "retry_remote_localities retry_ignore_previous_hosts retry_host_predicate retry_priority \
         host_selection_retry_max_attempts",
    ),
];

/// What `key` means in another library.
pub(super) fn meaning(key: &str) -> Option<Meaning> {
    let is_listed = |words: &str| words.split(' ').any(|word| is_respelling(key, word));
    WORDS.iter().find(|(_, words)| is_listed(words)).map(|&(meaning, _)| meaning)
}

/// `key`, and then what is left of it without a vendor or a unit, as in `AWS_MAX_ATTEMPTS` and `delayMs`.
pub(super) fn stems(key: &str) -> Vec<String> {
    const VENDORS: [&str; 4] = ["", "aws", "xenvoy", "backoff"];
    const UNITS: [&str; 8] =
        ["", "ms", "millis", "milliseconds", "inmillis", "secs", "seconds", "inseconds"];
    let key: String = letters(key).collect();
    let rests = VENDORS.iter().filter_map(|vendor| key.strip_prefix(vendor));
    let stems = rests.flat_map(|rest| UNITS.iter().filter_map(|unit| rest.strip_suffix(unit)));
    stems.map(String::from).collect()
}

/// Whether two words differ only in letter case and separators.
pub fn is_respelling(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    #[test]
    fn each_word_has_one_meaning_and_it_is_in_our_vocabulary() {
        for &(listed, words) in WORDS {
            words.split(' ').for_each(|word| assert_eq!(meaning(word), Some(listed), "{word}"));
            let exists = Settings::words().any(|(word, parameters)| match listed {
                Key(key) => key == word || key == "extends",
                Parameter(key, parameter) => key == word && parameters.contains(&parameter),
                _ => true,
            });
            assert!(exists, "{listed:?}");
        }
    }
}
