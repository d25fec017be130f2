//! What a response's headers say of the server's rate limits.
//!
//! | Convention | Example |
//! |---|---|
//! | the IETF draft | `RateLimit: "day";r=0;t=30`, with `RateLimit-Policy: "day";q=100;w=86400` |
//! | its earlier form | `RateLimit: limit=100, remaining=0, reset=30` |
//! | a pair of headers | `x-ratelimit-remaining-tokens: 0` and `x-ratelimit-reset-tokens: 6m0s` |
//!
//! Every provider names its pair differently, but with `remaining` in one name where the other has `reset`.

use std::time::{Duration, SystemTime};

use backoff_core::parse_retry_after;
use http::HeaderMap;

/// One limit, such as that on requests or on tokens.
#[derive(Debug)]
pub(crate) struct Limit {
    /// Whether nothing is left of it. `None` if the server does not say.
    pub(crate) is_spent: Option<bool>,
    pub(crate) resets_in: Option<Duration>,
}

/// `now` is the time on the server's clock.
pub(crate) fn all(headers: &HeaderMap, now: SystemTime) -> Vec<Limit> {
    let mut limits = in_pairs(headers, now);
    limits.extend(in_fields(headers, now));
    limits
}

/// Whether any limit may be spent. It allocates nothing and needs no clock, so every success can be asked.
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) fn may_be_spent(headers: &HeaderMap) -> bool {
    headers.iter().any(|(name, value)| {
        let text = || value.to_str().unwrap_or_default();
        match name.as_str() {
            "ratelimit" => text().split(',').any(|item| {
                parameter(item, "r").or_else(|| parameter(item, "remaining")).and_then(is_nothing)
                    == Some(true)
            }),
            name => name.contains("remaining") && is_nothing(text()) == Some(true),
        }
    })
}

/// Whether a count of what remains is none, if it can be read.
fn is_nothing(count: &str) -> Option<bool> {
    // A proxy may repeat a value in a list, and Docker Hub adds parameters to it.
    let count = count.split([',', ';']).next()?.trim().parse::<f64>().ok()?;
    // Some servers say -1 for no limit.
    Some((0.0..1.0).contains(&count))
}

fn in_pairs(headers: &HeaderMap, now: SystemTime) -> Vec<Limit> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let names = headers.keys().map(|name| name.as_str());
    let names = names.filter(|name| name.contains("ratelimit") || name.contains("rate-limit"));
    let limit = |name: &str| {
        let (remaining, reset) = match (name.contains("remaining"), name.contains("reset")) {
            (true, _) => (name.into(), name.replace("remaining", "reset")),
            // Discord's `reset-after` stands beside its `reset`.
            (_, true) => {
                (name.replace("reset-after", "reset").replace("reset", "remaining"), name.into())
            }
            _ => return None,
        };
        Some(Limit::read(text(&remaining), text(&reset), now))
    };
    names.filter_map(limit).collect()
}

fn in_fields(headers: &HeaderMap, now: SystemTime) -> Vec<Limit> {
    let values = |name| headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let items = |name| values(name).flat_map(|list| list.split(','));
    let name_of = |item: &'_ str| item.split(';').next().unwrap_or_default().trim().to_owned();

    let drafted = items("ratelimit").filter_map(|item| {
        // With no time of its own, a limit is reset within the window of its policy.
        let policy = || items("ratelimit-policy").find(|policy| name_of(policy) == name_of(item));
        let reset = parameter(item, "t").or_else(|| parameter(policy()?, "w"));
        Some(Limit::read(Some(parameter(item, "r")?), reset, now))
    });
    let earlier = values("ratelimit").filter_map(|value| {
        Some(Limit::read(Some(parameter(value, "remaining")?), parameter(value, "reset"), now))
    });
    drafted.chain(earlier).collect()
}

fn parameter<'a>(item: &'a str, name: &str) -> Option<&'a str> {
    item.split([';', ',']).find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

impl Limit {
    fn read(remaining: Option<&str>, reset: Option<&str>, now: SystemTime) -> Self {
        Self {
            is_spent: remaining.and_then(is_nothing),
            resets_in: reset.and_then(|reset| parse_retry_after(reset, now)),
        }
    }
}
