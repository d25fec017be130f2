use backoff_macros::retry;

#[tokio::main(flavor = "current_thread")]
#[retry(timeout = "1s")]
async fn start() -> std::io::Result<()> {
    Ok(())
}

#[retry(timeout = "1s")]
#[tokio::main(flavor = "current_thread")]
async fn as_advised() -> std::io::Result<()> {
    Ok(())
}

fn main() {}
