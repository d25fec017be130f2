use backoff_macros::retry;

#[retry]
pub fn f(order: String) -> Result<(), String> {
    Err(order)
}

fn main() {}
