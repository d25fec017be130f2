use backoff_macros::retry;

#[retry]
pub fn f() -> Result<(), ()> {
    let x = ;
    Err(())
}

fn main() {}
