use backoff_macros::retry;

#[retry(exponential(base = "1s"), max = "unlimited")]
pub fn f() -> Result<(), ()> {
    Err(())
}

fn main() {}
