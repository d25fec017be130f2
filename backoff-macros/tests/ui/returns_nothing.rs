use backoff_macros::retry;

#[retry]
pub fn f() {
    println!();
}

fn main() {}
