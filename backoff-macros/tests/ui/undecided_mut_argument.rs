use backoff_macros::retry;

#[retry]
pub fn f(mut cents: u32) -> Result<(), u32> {
    cents += 30;
    Err(cents)
}

fn main() {}
