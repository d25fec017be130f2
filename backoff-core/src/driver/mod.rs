//! Drives the state machine for a call in this process. The attribute and the closure API share it.

mod call;
mod choice;
mod clock;
pub(crate) mod expansion;
mod origin;
mod site;
mod timer;

pub use call::{Call, ErrorText, Verdict};
pub(crate) use choice::Choice;
pub use choice::{Chosen, PolicyOrName};
pub use clock::Clock;
pub(crate) use origin::Origin;
pub use site::Site;
pub use timer::TimedOut;
