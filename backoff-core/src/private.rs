//! What the sibling crates and the code that `#[retry]` writes need from core, by who needs it.
//!
//! None of it is public API. It changes freely, which is why our crates require each other with `=`.

/// For the code that `#[retry]` writes, at run time.
pub mod expansion {
    pub use crate::call::{Attempt, Call, Chosen, Origin, Refusal, TimedOut, Verdict};
    pub use crate::error_text::ErrorText;
    pub use crate::event::Event;
    pub use crate::expansion::*;
    pub use crate::key::KeyText;
    pub use crate::kind::Kind;
    pub use crate::registry::{Attribute, Site};
    pub use crate::timer::sleep as sleep_in_task;
    pub use crate::{
        __register_site as register_site,
        __return_an_index_or_an_owned_value_and_borrow_outside_the_retried_function as return_an_index_or_an_owned_value_and_borrow_outside_the_retried_function,
    };
    #[cfg(any(
        target_os = "linux",
        target_os = "macos",
        target_os = "windows",
        target_os = "freebsd"
    ))]
    pub use {crate::registry::linked::SITES, linkme};
}

/// For `backoff-macros` itself, which reads an attribute's settings at compile time.
pub mod macros {
    pub use crate::name::canonical_name;
    pub use crate::settings::suggest::did_you_mean;
    pub use crate::settings::syntax::{Entry, Item, Value};
    pub use crate::settings::{Settings, Span};
}

/// For `backoff-config`.
pub mod config {
    pub use crate::name::canonical_name;
    pub use crate::registry::linked::{names_in_use, names_with_defaults};
    pub use crate::registry::{InstallOptions, Need, needs};
    pub use crate::settings::foreign::is_respelling;
    pub use crate::settings::suggest::{did_you_mean, nearest, quoted};
    pub use crate::settings::syntax::{Entry, Item, Value};
    pub use crate::settings::unknown::{Translation, translate};
    pub use crate::settings::{Key, Problem, Setting, Settings, Span};
    pub use crate::telemetry::reloads::*;
    pub use crate::telemetry::warn;
}

/// For `backoff-http`.
pub mod http {
    pub use crate::call::caller::{InCaller, on_a_retry};
    pub use crate::call::nested::forbids_retries;
    pub use crate::call::{Attempt, Call, Chosen, Origin, Shows, Verdict};
    pub use crate::error_text::ErrorText;
    pub use crate::event::Event;
    pub use crate::key::KeyText;
    pub use crate::registry::held::Held;
    pub use crate::retry_after::{decimal_seconds, plausible};
    pub use crate::timer::sleep;
}

/// For the queue, Kafka and RabbitMQ.
#[cfg(feature = "tokio")]
pub mod consumers {
    pub use crate::__handler_options as handler_options;
    pub use crate::destination::{
        Allowance, BreakerChange, Changes, Destination, Evidence, Probing, Rules, ThrottleChange,
        Witnessed,
    };
    pub use crate::guards::Permit;
    pub use crate::message::{
        GiveUp, Handled, Handler, Outcome, Position, Reconnect, Release, StateError, wall_clock,
    };
    pub use crate::telemetry::warn;
    pub use crate::timer::sleep_in_real_time;
}

/// For `backoff-cli`, and its simulator.
pub mod cli {
    pub use crate::call::{Asking, Course, Shows};
    pub use crate::guards::{Admission, Guards, Permit};
    pub use crate::name::canonical_name;
    pub use crate::preview::{Reach, irregular_retries, longest_in_line, reach, skip_to, without};
    pub use crate::secrets::without_secrets;
    pub use crate::settings::rate::{format_rate, parse_rate};
    pub use crate::settings::scalar::parse_duration;
    pub use crate::settings::suggest::{did_you_mean, nearest, quoted};
    pub use crate::settings::syntax::Entry;
    pub use crate::settings::{Key, Settings, Span};
}
