use std::sync::atomic::{AtomicBool, Ordering};

use backoff_core::retry;

#[backoff_macros::retry(cancel = stop.load(Ordering::Relaxed))]
pub fn attribute(stop: &AtomicBool) -> Result<(), ()> {
    Ok(())
}

pub fn closure(stop: &AtomicBool) {
    let _ = retry("db", || Ok::<(), ()>(())).cancel(stop);
}

fn main() {}
