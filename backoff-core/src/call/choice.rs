//! A policy, or the name of one, chosen at run time.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use crate::policy::Policy;

/// A [`Policy`], or the name of an installed one as a string, or a pointer to either.
///
/// A name follows swaps. A consumer or an HTTP client refuses one that is not installed. Any other call
/// runs on the default policy then, with one warning. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a retry policy nor a policy's name",
    label = "expected a `Policy` or a string"
)]
pub trait PolicyOrName {
    #[doc(hidden)]
    fn choice(&self) -> Choice<'_>;
}

/// Users cannot name this type, which seals the trait.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Choice<'a> {
    Policy(&'a Policy),
    Name(&'a str),
}

impl<'a> Choice<'a> {
    pub(crate) fn name(self) -> Option<&'a str> {
        match self {
            Self::Policy(_) => None,
            Self::Name(name) => Some(name),
        }
    }
}

/// An owned choice. It borrows nothing, so a body is free to change the value that it came from.
#[derive(Clone, Debug)]
#[allow(missing_docs, clippy::large_enum_variant)] // A box would be an allocation for every call.
pub enum Chosen {
    Policy(Policy),
    Name(String),
}

impl Chosen {
    /// Copies the choice.
    pub fn new<P: PolicyOrName + ?Sized>(policy: &P) -> Self {
        match policy.choice() {
            Choice::Policy(policy) => Self::Policy(policy.clone()),
            Choice::Name(name) => Self::Name(name.into()),
        }
    }
}

impl PolicyOrName for Chosen {
    fn choice(&self) -> Choice<'_> {
        match self {
            Self::Policy(policy) => Choice::Policy(policy),
            Self::Name(name) => Choice::Name(name),
        }
    }
}

impl PolicyOrName for Policy {
    #[inline]
    fn choice(&self) -> Choice<'_> {
        Choice::Policy(self)
    }
}

impl PolicyOrName for str {
    #[inline]
    fn choice(&self) -> Choice<'_> {
        Choice::Name(self)
    }
}

macro_rules! through_deref {
    ($(impl[$($generics:tt)*] for $pointer:ty;)*) => {$(
        impl<$($generics)*> PolicyOrName for $pointer {
            #[inline]
            fn choice(&self) -> Choice<'_> {
                (**self).choice()
            }
        }
    )*};
}

through_deref! {
    impl[] for String;
    impl[P: PolicyOrName + ?Sized] for &P;
    impl[P: PolicyOrName + ?Sized] for &mut P;
    impl[P: PolicyOrName + ?Sized] for Box<P>;
    impl[P: PolicyOrName + ?Sized] for Rc<P>;
    impl[P: PolicyOrName + ?Sized] for Arc<P>;
    impl[P: PolicyOrName + ToOwned + ?Sized] for Cow<'_, P>;
    impl[P: PolicyOrName, F: FnOnce() -> P] for LazyLock<P, F>;
}
