use backoff_macros::retry;

#[retry(cancel = || std::future::pending::<()>())]
pub async fn closure() -> Result<(), ()> {
    Ok(())
}

#[retry(cancel = std::future::pending::<()>().await)]
pub async fn awaited() -> Result<(), ()> {
    Ok(())
}

#[retry(cancel = true)]
pub fn literal() -> Result<(), ()> {
    Ok(())
}

#[retry(cancel = std::future::pending::<()>(), sleep = std::thread::sleep)]
pub fn with_a_sleep_that_cannot_be_ended() -> Result<(), ()> {
    Ok(())
}

fn main() {}
