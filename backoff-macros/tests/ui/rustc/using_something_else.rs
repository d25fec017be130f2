use backoff_macros::retry;

#[retry(using = 5)]
pub fn f() -> Result<(), ()> {
    Err(())
}

fn main() {}
