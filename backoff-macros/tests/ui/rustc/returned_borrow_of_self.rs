use backoff_macros::retry;

struct Reader(String);

impl Reader {
    #[retry]
    fn blocking(&mut self) -> Result<&str, ()> {
        self.0.push('x');
        Ok(&self.0)
    }

    #[retry]
    async fn later(&mut self) -> Result<&mut String, ()> {
        Ok(&mut self.0)
    }
}

fn main() {}
