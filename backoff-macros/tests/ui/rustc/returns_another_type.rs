use backoff_macros::retry;

#[retry]
pub fn f() -> String {
    String::new()
}

fn main() {}
