use backoff_macros::retry;

#[retry(when)]
pub fn a() -> Result<(), ()> {
    Err(())
}

#[retry(when = "is_busy")]
pub fn b() -> Result<(), ()> {
    Err(())
}

#[retry(on_retry = |error| ())]
pub fn c() -> Result<(), ()> {
    Err(())
}

#[retry(on_retry = |_, _| async {})]
pub fn d() -> Result<(), ()> {
    Err(())
}

#[retry(on_timeout = || ())]
pub fn e() -> Result<(), ()> {
    Err(())
}

fn main() {}
