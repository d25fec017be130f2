use backoff_macros::retry;

#[retry]
pub const fn f() -> Result<(), ()> {
    Err(())
}

fn main() {}
