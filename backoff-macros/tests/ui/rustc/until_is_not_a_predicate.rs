use backoff_macros::retry;

#[retry(until = |rows| rows.len())]
pub fn f() -> Result<Vec<u8>, ()> {
    Ok(Vec::new())
}

fn main() {}
