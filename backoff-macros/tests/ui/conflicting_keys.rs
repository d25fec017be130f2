use backoff_macros::retry;

#[retry(fixed(delay = "1s"), linear(base = "1s"))]
pub fn a() -> Result<(), ()> {
    Err(())
}

#[retry(max = 1, attempts = 2)]
pub fn b() -> Result<(), ()> {
    Err(())
}

#[retry(decorrelated(base = "1s"), jitter)]
pub fn c() -> Result<(), ()> {
    Err(())
}

#[retry(policy = "a", using = "b")]
pub fn d() -> Result<(), ()> {
    Err(())
}

#[retry(when = |_| true, when = |_| false)]
pub fn e() -> Result<(), ()> {
    Err(())
}

fn main() {}
