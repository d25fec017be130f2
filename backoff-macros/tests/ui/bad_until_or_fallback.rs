use backoff_macros::retry;

#[retry(until = || true)]
pub fn no_value() -> Result<(), ()> {
    Ok(())
}

#[retry(until = async |_| true)]
pub async fn not_awaited() -> Result<(), ()> {
    Ok(())
}

#[retry(fallback = |_, _, _| Ok(()))]
pub fn too_many_parameters() -> Result<(), ()> {
    Ok(())
}

fn main() {}
