use backoff_macros::retry;

#[retry(throttle(rate = 50/s))]
fn unquoted() -> Result<(), ()> {
    Ok(())
}

#[retry(max = 2, throttle(burst = 5, rate = "50"))]
fn no_time() -> Result<(), ()> {
    Ok(())
}

#[retry(throttle = "50/s")]
fn no_parameter() -> Result<(), ()> {
    Ok(())
}

fn main() {}
