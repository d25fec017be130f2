use backoff_macros::retry;

#[retry]
pub fn f() -> impl Future<Output = Result<(), ()>> {
    std::future::ready(Err(()))
}

fn main() {}
