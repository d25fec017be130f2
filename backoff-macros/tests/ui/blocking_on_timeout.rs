use backoff_macros::retry;

#[retry(using = "db", on_timeout = || ())]
fn save() -> Result<(), ()> {
    Ok(())
}

fn main() {}
