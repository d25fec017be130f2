use backoff_macros::retry;

#[retry(policy = "prices", key = price)]
fn fetch(price: f64) -> Result<f64, ()> {
    Ok(price)
}

fn main() {}
