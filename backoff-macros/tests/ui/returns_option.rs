use backoff_macros::retry;

#[retry]
pub fn f() -> Option<u8> {
    None
}

fn main() {}
