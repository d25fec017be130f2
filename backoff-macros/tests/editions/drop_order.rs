// Runs the same bodies with the attribute and without. `src/lib.rs` makes a doctest of this for each
// edition, and gives it `EXPECTED`.

use std::cell::RefCell;

type Log = RefCell<Vec<&'static str>>;

/// Logs its name when it is dropped.
struct Noisy<'a>(&'static str, &'a Log);

impl Noisy<'_> {
    fn nothing(&self) -> Option<()> {
        None
    }
}

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().push(self.0);
    }
}

#[derive(Clone)]
struct Count(RefCell<u32>);

macro_rules! check {
    ($retried:tt $(, $async:ident $await:ident)?) => {{
        #[cfg_attr($retried, backoff_macros::retry)]
        $($async)? fn drops(argument: Noisy<'_>) -> Result<Option<()>, ()> {
            let log = argument.1;
            let _local = Noisy("local", log);
            if let Some(()) = Noisy("scrutinee", log).nothing() {
            } else {
                log.borrow_mut().push("else");
            }
            Ok(Noisy("tail", log).nothing())
        }
        let log = Log::default();
        assert_eq!(drops(Noisy("argument", &log))$(.$await)?, Ok(None));
        assert_eq!(log.take().join(" "), EXPECTED);

        // In every edition, the tail's temporaries may borrow an argument.
        #[cfg_attr($retried, backoff_macros::retry(clone(count)))]
        $($async)? fn read(count: Count) -> Result<u32, ()> {
            Ok(*count.0.borrow())
        }
        assert_eq!(read(Count(RefCell::new(7)))$(.$await)?, Ok(7));
    }};
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    check!(false);
    check!(true);
    check!(false, async await);
    check!(true, async await);
}
