//! A store in memory for the engine, and the test that holds Redis to it.

#[cfg(feature = "redis")]
mod mirror;
mod model;

pub(crate) use model::Model;
