//! What a policy's parts say when they are out of range.

use alloc::string::String;

/// A value out of range, and the key or parameter under which it was written.
#[derive(Debug)]
pub(crate) struct Invalid {
    #[cfg_attr(not(feature = "std"), allow(dead_code))]
    pub(crate) name: &'static str,
    pub(crate) message: String,
}

impl Invalid {
    pub(crate) fn new(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, message: message.into() }
    }
}
