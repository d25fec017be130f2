use backoff_macros::retry;

#[retry(attempt_as = "attempt")]
pub fn quoted() -> Result<(), ()> {
    Ok(())
}

#[retry(attempt_as)]
pub fn no_name() -> Result<(), ()> {
    Ok(())
}

#[retry(attempt_as = id)]
pub fn hides_an_argument(id: u32) -> Result<u32, ()> {
    Ok(id)
}

fn main() {}
