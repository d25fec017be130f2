use backoff_macros::retry;

#[retry(max = 5 jitter)]
pub fn a() -> Result<(), ()> {
    Err(())
}

#[retry(jitter max = 5)]
pub fn b() -> Result<(), ()> {
    Err(())
}

fn main() {}
