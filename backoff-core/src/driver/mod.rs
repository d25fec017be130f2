//! Drives the state machine for a call in this process. The attribute and the closure API share it.

mod blocking;
mod call;
mod choice;
mod clock;
pub(crate) mod expansion;
#[cfg(all(test, feature = "tokio"))]
mod first_try;
mod origin;
mod site;
mod timer;

pub use blocking::{Step, Stepped, drive};
pub use call::{Call, ErrorText, Verdict};
pub(crate) use choice::Choice;
pub use choice::{Chosen, PolicyOrName};
pub use clock::Clock;
pub(crate) use origin::Origin;
#[cfg(feature = "tokio")]
pub(crate) use origin::{Needs, Ruling};
pub use site::Site;
pub use timer::TimedOut;
