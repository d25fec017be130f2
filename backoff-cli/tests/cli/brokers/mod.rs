//! `backoff kafka` and `backoff rabbitmq`.

#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;

use crate::shell::Shell;

#[test]
fn a_build_without_a_broker_says_how_to_get_it() {
    for (broker, is_built) in
        [("kafka", cfg!(feature = "kafka")), ("rabbitmq", cfg!(feature = "rabbitmq"))]
    {
        let complaint = if is_built { "--limit".into() } else { format!("--features {broker}") };
        Shell::new().ran(&[broker, "dead", "here", "dead", "--limit", "0"]).fails(2, &complaint);
    }
}
