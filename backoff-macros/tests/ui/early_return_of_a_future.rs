use backoff_macros::retry;

#[retry]
pub fn f(skip: bool) -> std::pin::Pin<Box<dyn Future<Output = Result<(), ()>>>> {
    if skip {
        return Box::pin(async { Err(()) });
    }
    Box::pin(async { Err(()) })
}

fn main() {}
