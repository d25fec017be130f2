use backoff_macros::retry;

#[retry(timeout = "1s")]
pub fn f() -> Result<(), ()> {
    Err(())
}

fn main() {}
