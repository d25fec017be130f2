#![deny(deprecated)]

use backoff_macros::retry;

#[track_caller]
#[retry]
fn above() -> Result<(), ()> {
    Ok(())
}

#[retry]
#[cfg_attr(true, track_caller)]
fn below() -> Result<(), ()> {
    Ok(())
}

#[retry]
#[track_caller]
#[allow(deprecated)]
fn allowed() -> Result<(), ()> {
    Ok(())
}

fn main() {}
