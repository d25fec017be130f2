use backoff_macros::retry;

#[retry(clone(ordr))]
pub fn f(order: String) -> Result<(), String> {
    Err(order)
}

fn main() {}
