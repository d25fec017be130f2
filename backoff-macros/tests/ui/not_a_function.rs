use backoff_macros::retry;

#[retry]
pub struct Client;

pub trait Store {
    #[retry]
    fn save(&self) -> Result<(), ()>;
}

fn main() {}
