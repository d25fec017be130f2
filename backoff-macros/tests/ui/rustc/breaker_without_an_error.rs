use backoff_macros::retry;

struct Busy;

#[retry(max = 2, breaker)]
fn fetch() -> Result<(), Busy> {
    Err(Busy)
}

fn main() {}
