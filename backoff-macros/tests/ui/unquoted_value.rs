use backoff_macros::retry;

#[retry(linear(base = 50ms))]
pub fn a() -> Result<(), ()> {
    Err(())
}

#[retry(jitter(add = 20%))]
pub fn b() -> Result<(), ()> {
    Err(())
}

#[retry(max = unlimited)]
pub fn c() -> Result<(), ()> {
    Err(())
}

#[retry(max = MAX)]
pub fn d() -> Result<(), ()> {
    Err(())
}

#[retry(policy = db)]
pub fn e() -> Result<(), ()> {
    Err(())
}

fn main() {}
