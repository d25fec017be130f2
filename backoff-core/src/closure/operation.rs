//! The two kinds of operation, and the ways to wait between their attempts.

use std::time::Duration;

use sealed::{Described, Sealed};

use crate::kind::Kind;
use crate::timer;

/// A closure that blocks.
#[derive(Debug)]
pub struct Blocking<F>(pub(super) F);

/// A closure that makes a future.
#[derive(Debug)]
pub struct Async<F>(pub(super) F);

/// [`Blocking`] or [`Async`]. This trait is sealed.
pub trait Operation: Sealed<()> {
    /// What a failed attempt returns.
    type Error;
}

/// An [`Operation`], with the type of its value. This trait is sealed.
pub trait Returns: Operation + Described {
    /// What an attempt returns in `Ok`.
    type Value;
}

impl<F> Sealed<()> for Blocking<F> {}
impl<F> Described for Blocking<F> {
    type Function = F;
    const KIND: Kind = Kind::Blocking;
}

impl<F: FnMut() -> Result<T, E>, T, E> Operation for Blocking<F> {
    type Error = E;
}

impl<F: FnMut() -> Result<T, E>, T, E> Returns for Blocking<F> {
    type Value = T;
}

impl<F> Sealed<()> for Async<F> {}
impl<F> Described for Async<F> {
    type Function = F;
    const KIND: Kind = Kind::Async;
}

impl<F: FnMut() -> A, A: Future<Output = Result<T, E>>, T, E> Operation for Async<F> {
    type Error = E;
}

impl<F: FnMut() -> A, A: Future<Output = Result<T, E>>, T, E> Returns for Async<F> {
    type Value = T;
}

/// `std::thread::sleep` for a blocking operation, and for an async one a timer that works on any
/// executor. Inside a tokio runtime it is tokio's.
#[derive(Debug)]
pub struct DefaultSleep(pub(super) ());

/// A way to wait between the attempts of the operation `O`. This trait is sealed.
pub trait Timer<O>: Sealed<(O,)> {
    #[doc(hidden)]
    type Sleep;
    #[doc(hidden)]
    fn sleep(&mut self, wait: Duration) -> Self::Sleep;
}

impl<O> Sealed<(O,)> for DefaultSleep {}
impl<F> Timer<Blocking<F>> for DefaultSleep {
    type Sleep = ();

    fn sleep(&mut self, wait: Duration) {
        std::thread::sleep(wait);
    }
}

impl<F> Timer<Async<F>> for DefaultSleep {
    type Sleep = timer::Sleep;

    fn sleep(&mut self, wait: Duration) -> Self::Sleep {
        timer::sleep(wait)
    }
}

impl<O, N: FnMut(Duration) -> W, W> Sealed<(O,)> for N {}
impl<O, N: FnMut(Duration) -> W, W> Timer<O> for N {
    type Sleep = W;

    fn sleep(&mut self, wait: Duration) -> W {
        self(wait)
    }
}

mod sealed {
    pub trait Described {
        /// The closure, whose type is named after the function that it is written in.
        type Function;
        const KIND: crate::kind::Kind;
    }

    /// The parameter keeps the impls for `Operation` and `Timer` apart.
    pub trait Sealed<For> {}
}
