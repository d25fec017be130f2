use backoff_macros::retry;

#[retry(when = |_| 1)]
pub fn f() -> Result<(), ()> {
    Err(())
}

fn main() {}
