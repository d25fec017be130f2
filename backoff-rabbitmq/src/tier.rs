//! Which delay queue a wait is spent in.
//!
//! Messages expire only at the head of a queue, so each queue takes waits within a factor of two.
//! Whatever is ahead of a message leaves within the tier's TTL, which bounds its lateness.
//! From RabbitMQ 4, a message of high priority would overtake the rest, so those wait apart.

use std::time::Duration;

use lapin::types::{AMQPValue, FieldTable, MAX_SHORT_STRING_LENGTH, ShortString};

use crate::inquiry::Lifetime;
use crate::leases::MARGIN;

const SHORTEST_MS: u64 = 64;
/// Nearly 25 days: the last power of two that every release of RabbitMQ takes as a TTL.
const LONGEST_MS: u64 = 1 << 31;
/// A quorum queue has two priorities, and this is the least `priority` that it counts as high.
const HIGH_PRIORITY: u8 = 5;

/// One stay in a delay queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stay {
    pub(crate) tier: Tier,
    pub(crate) expiration_ms: u64,
    /// What is left of the wait afterwards, for further stays.
    pub(crate) left_ms: u64,
}

/// One of a queue's delay queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tier {
    ttl_ms: u64,
    is_high: bool,
    /// If it is temporary: for how many seconds past its TTL it lasts unused.
    linger_s: Option<u64>,
}

impl Stay {
    pub(crate) fn first_of(wait: Duration, priority: Option<u8>) -> Self {
        // One more, because the broker rounds the time of arrival down to a millisecond.
        let total = u64::try_from(wait.as_nanos().div_ceil(1_000_000) + 1).unwrap_or(u64::MAX);
        let expiration_ms = total.min(LONGEST_MS);
        let ttl_ms = expiration_ms.next_power_of_two().max(SHORTEST_MS);
        let tier = Tier { ttl_ms, is_high: priority >= Some(HIGH_PRIORITY), linger_s: None };
        Self { tier, expiration_ms, left_ms: total - expiration_ms }
    }
}

impl Tier {
    /// The tier for a source with this lifetime. A lasting source may refuse a retry for any time, so
    /// only the delay queues of a temporary one can expire.
    pub(crate) fn for_source(self, lifetime: Lifetime) -> Self {
        let linger = match lifetime {
            Lifetime::Lasting => None,
            Lifetime::Expiring(unused) => Some(unused.saturating_add(MARGIN)),
            Lifetime::Fleeting => Some(MARGIN),
        };
        Self { linger_s: linger.map(|it| it.as_secs().min(LONGEST_MS / 1000)), ..self }
    }

    pub(crate) fn is_temporary(self) -> bool {
        self.linger_s.is_some()
    }

    /// Ours is a prefix, so that the source's policies do not match it, and `amq.` does not begin it.
    pub(crate) fn name(self, source: &ShortString) -> ShortString {
        let priority = if self.is_high { "-high" } else { "" };
        let linger = self.linger_s.map(|seconds| format!("-temp{seconds}s")).unwrap_or_default();
        let mut name = format!("backoff.{}ms{priority}{linger}.{source}", self.ttl_ms);
        if name.len() > MAX_SHORT_STRING_LENGTH {
            let hash = format!("~{:016x}", fnv1a(source.as_str()));
            while name.len() + hash.len() > MAX_SHORT_STRING_LENGTH {
                name.pop();
            }
            name += &hash;
        }
        name.into()
    }

    /// Brokers keep these, and refuse a declaration that differs: to change them, change the name.
    pub(crate) fn arguments(self, source: &ShortString) -> FieldTable {
        let mut arguments = quorum();
        if let Some(seconds) = self.linger_s {
            // Renewing its lease hands a message back.
            arguments = without_delivery_limit();
            let expires = AMQPValue::LongLongInt((self.ttl_ms + 1000 * seconds) as i64);
            arguments.insert("x-expires".into(), expires);
        }
        arguments.insert("x-message-ttl".into(), AMQPValue::LongLongInt(self.ttl_ms as i64));
        for (key, value) in [
            // The default exchange leads to the source alone, so no other subscriber sees a retry.
            ("x-dead-letter-exchange", ""),
            ("x-dead-letter-routing-key", source.as_str()),
            ("x-dead-letter-strategy", "at-least-once"),
            // Without this the broker quietly falls back to at-most-once.
            ("x-overflow", "reject-publish"),
        ] {
            arguments.insert(key.into(), AMQPValue::LongString(value.into()));
        }
        arguments
    }
}

/// A quorum queue in which looking at a message does not wear it out. RabbitMQ 4 takes -1 for no
/// limit, but under it RabbitMQ 3 drops a message that is handed back once.
pub(crate) fn without_delivery_limit() -> FieldTable {
    let mut arguments = quorum();
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
    arguments
}

fn quorum() -> FieldTable {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    arguments
}

/// Unlike the standard library's hashers, it is the same in every release.
fn fnv1a(text: &str) -> u64 {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, mix)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_stay_is_never_short_and_its_tier_is_under_twice_as_long(nanos: u64, shift in 0..64) {
            let wait = Duration::from_nanos(nanos >> shift);
            let Stay { tier, expiration_ms, left_ms } = Stay::first_of(wait, None);
            prop_assert!(Duration::from_millis(expiration_ms + left_ms - 1) >= wait);
            prop_assert!(tier.ttl_ms.is_power_of_two());
            prop_assert!((expiration_ms..=LONGEST_MS).contains(&tier.ttl_ms));
            prop_assert!(tier.ttl_ms == SHORTEST_MS || tier.ttl_ms < 2 * expiration_ms);
        }
    }

    #[test]
    fn the_extremes_have_a_tier() {
        let parts = |stay: Stay| (stay.tier.ttl_ms, stay.expiration_ms, stay.left_ms);
        assert_eq!(parts(Stay::first_of(Duration::ZERO, None)), (64, 1, 0));
        assert_eq!(
            parts(Stay::first_of(Duration::MAX, None)),
            (1 << 31, 1 << 31, u64::MAX - (1 << 31))
        );
    }

    #[test]
    fn long_names_are_cut_between_characters_and_stay_apart() {
        let name = |source: String| {
            Tier { ttl_ms: 128, is_high: false, linger_s: None }.name(&source.into())
        };
        assert_eq!(name("orders".into()).as_str(), "backoff.128ms.orders");
        assert_ne!(name("é".repeat(127) + "a"), name("é".repeat(127) + "b"));
        assert_eq!(fnv1a("foobar"), 0x8594_4171_f739_67e8);
    }
}
