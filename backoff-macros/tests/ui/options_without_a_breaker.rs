use backoff_macros::retry;

#[retry(max = 2, key = host)]
fn fetch(host: &str) -> Result<usize, ()> {
    Ok(host.len())
}

#[retry(max = 2, down_when = |_| true)]
fn save() -> Result<(), ()> {
    Ok(())
}

#[retry(breaker = false, on_open = |_| ())]
fn send() -> Result<(), ()> {
    Ok(())
}

#[retry(breaker, busy_when = |_| true)]
fn ask() -> Result<(), ()> {
    Ok(())
}

fn main() {}
