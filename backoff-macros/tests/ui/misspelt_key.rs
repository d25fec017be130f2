use backoff_macros::retry;

#[retry(lineer(base = "50ms"))]
pub fn a() -> Result<(), ()> {
    Err(())
}

#[retry(linear(bsae = "50ms"))]
pub fn b() -> Result<(), ()> {
    Err(())
}

#[retry(wen = |_| true)]
pub fn c() -> Result<(), ()> {
    Err(())
}

#[retry(max_retries = 5)]
pub fn d() -> Result<(), ()> {
    Err(())
}

fn main() {}
