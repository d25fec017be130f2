//! Prints what retrying adds to an HTTP request that succeeds, as Markdown tables. Needs valgrind.
//!
//! The program runs itself again under callgrind for each count of instructions.

mod counts;
mod peers;
mod rates;

use std::env;

use anyhow::Result;
use backoff_core::{Policies, Policy, PolicyOrName};

const PLAIN: &str = r#"exponential(base = "100ms"), jitter, max = 3"#;

const README: &str =
    r#"exponential(base = "1s"), max = 4, jitter, timeout = "5s", breaker(wait = "2m"), throttle"#;

/// The README gives its policy as a value. The others are named.
fn policy(name: &str) -> Box<dyn PolicyOrName> {
    match name {
        "readme" => Box::new(README.parse::<Policy>().expect("it is valid")),
        name => Box::new(name.to_owned()),
    }
}

fn main() -> Result<()> {
    let mut policies = Policies::new();
    policies.insert("plain", PLAIN.parse()?);
    policies.insert("breaker", format!("{PLAIN}, budget, breaker").parse()?);
    policies.insert("timeout", format!(r#"{PLAIN}, timeout = "5s""#).parse()?);
    policies.insert("all", format!(r#"{PLAIN}, budget, breaker, timeout = "5s""#).parse()?);
    policies.install()?;

    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["run", client, request, calls] => counts::run(client, request, calls.parse()?),
        ["counts"] => counts::report(),
        ["rates"] => rates::report(),
        _ => counts::report().and_then(|()| rates::report()),
    }
}
