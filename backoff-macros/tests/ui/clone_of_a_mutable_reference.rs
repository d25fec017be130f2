use backoff_macros::retry;

#[retry(clone(rows))]
pub fn f(rows: &mut Vec<u8>) -> Result<u8, ()> {
    rows.pop().ok_or(())
}

fn main() {}
