use backoff_macros::retry;

#[retry(linear(base = 50))]
pub fn a() -> Result<(), ()> {
    Err(())
}

#[retry(linear(base = "50"))]
pub fn b() -> Result<(), ()> {
    Err(())
}

#[retry(exponential(base = "1s", factor = 0.5))]
pub fn c() -> Result<(), ()> {
    Err(())
}

#[retry(max = -1)]
pub fn d() -> Result<(), ()> {
    Err(())
}

#[retry(jitter = "ful")]
pub fn e() -> Result<(), ()> {
    Err(())
}

#[retry(fixed("1s"))]
pub fn f() -> Result<(), ()> {
    Err(())
}

#[retry(linear)]
pub fn g() -> Result<(), ()> {
    Err(())
}

fn main() {}
