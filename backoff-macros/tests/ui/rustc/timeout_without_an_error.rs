use backoff_macros::retry;

#[retry(timeout = "1s")]
pub async fn f() -> Result<(), ()> {
    Err(())
}

fn main() {}
