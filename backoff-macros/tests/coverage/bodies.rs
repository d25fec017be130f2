// `main.rs` compiles this. Each line that ends in `// counted` must begin a coverage region.

use backoff_macros::retry;

pub fn plain(number: u8) -> Result<u8, ()> {
    match number {
        0 => Err(()), // counted
        _ => Ok(number), // counted
    }
}

#[retry]
pub fn blocking(number: u8) -> Result<u8, ()> {
    let half = number / 2; // counted
    match half {
        0 => Err(()), // counted
        _ => Ok(half), // counted
    }
}

#[retry(clone(name), attempt_as = attempt, timeout = "1s", on_timeout = || ())]
pub async fn timed(name: String) -> Result<String, ()> {
    match attempt {
        1 => Err(()), // counted
        _ => Ok(name), // counted
    }
}

#[retry]
pub fn returned(number: u8) -> impl Future<Output = Result<u8, ()>> {
    let half = number / 2; // counted
    async move {
        match half {
            0 => Err(()), // counted
            _ => Ok(half), // counted
        }
    }
}

pub struct Table(String);

impl Table {
    #[retry]
    pub fn lends(&mut self) -> Result<&str, ()> {
        match self.0.len() {
            0 => Err(()), // counted
            _ => Ok(&self.0), // counted
        }
    }

    #[retry]
    pub async fn lends_later(&mut self) -> Result<&str, ()> {
        match self.0.len() {
            0 => Err(()), // counted
            _ => Ok(&self.0), // counted
        }
    }

    #[retry]
    pub async fn passes_self(&mut self) -> Result<usize, ()> {
        match self.0.len() {
            0 => Err(()), // counted
            _ => Ok(size_of_val(self)), // counted
        }
    }
}
