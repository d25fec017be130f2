use std::{future::pending, thread::sleep};

use backoff_core::retry;

fn main() {
    let _ = retry("db", || Ok::<(), ()>(())).sleep(sleep).cancel(pending::<()>());
    let _ = retry("db", || Ok::<(), ()>(())).cancel(pending::<()>()).sleep(sleep);
}
