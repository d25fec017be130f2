//! Beside other attributes that rewrite the function, in either order.

use async_trait::async_trait;
use backoff_macros::retry;
use tracing::instrument;

use crate::{Busy, Flaky, both_ways, spawned};

#[derive(Debug, Default)]
struct Store {
    rows: Vec<String>,
}

#[async_trait]
trait Save: Send {
    fn flaky(&self) -> bool;
    async fn save(&mut self, row: String, flaky: &Flaky) -> Result<usize, Busy>;
    async fn traced(&mut self, row: String, flaky: &Flaky) -> Result<usize, Busy>;

    #[retry(keep(count), when = |_| self.flaky())]
    async fn by_default(&mut self, (mut count, until): (u32, u32)) -> Result<u32, Busy> {
        count += 1;
        if count < until { Err(Busy(count)) } else { Ok(count) }
    }
}

#[async_trait]
impl Save for Store {
    fn flaky(&self) -> bool {
        true
    }

    #[retry(clone(row), when = |_| self.rows.len() < 9, fallback = |_| Ok(self.rows.len() * 100))]
    async fn save(&mut self, mut row: String, flaky: &Flaky) -> Result<usize, Busy> {
        row.push('!');
        self.rows.push(row);
        flaky.call_async().await.map(|_| self.rows.concat().len())
    }

    #[instrument(err)]
    #[retry(clone(row), when = |_| self.flaky())]
    async fn traced(&mut self, row: String, flaky: &Flaky) -> Result<usize, Busy> {
        self.rows.push(row);
        flaky.call_async().await.map(|_| self.rows.len())
    }
}

#[test]
fn async_trait_methods() {
    let store = || -> Box<dyn Save> { Box::new(Store::default()) };
    spawned(async move {
        assert_eq!(store().save("a".into(), &Flaky::new(2)).await, Ok(6));
        assert_eq!(store().save("a".into(), &Flaky::new(9)).await, Ok(400));
        assert_eq!(store().traced("a".into(), &Flaky::new(2)).await, Ok(3));
        assert_eq!(store().by_default((0, 3)).await, Ok(3));
    });
}

/// Owned and `&mut` arguments are what `instrument` moves into its wrapper.
macro_rules! stacked {
    ($($name:ident: #[$outer:meta] #[$inner:meta];)*) => {$(
        both_ways!(
            $name,
            #[$outer]
            #[$inner]
            fn(flaky: &Flaky, rows: &mut Vec<String>, row: String) -> Result<u32, Busy> {
                rows.push(row.clone());
                flaky.call()
            },
            {
                let mut rows = Vec::new();
                assert_eq!(run!(&Flaky::new(2), &mut rows, "a".into()), Ok(3));
                assert_eq!(rows, ["a"; 3]);
            }
        );
    )*};
}

stacked! {
    retry_outside: #[retry] #[instrument(err)];
    instrument_outside: #[instrument] #[retry];
    instrument_err_outside: #[instrument(err)] #[retry];
    instrument_ret_outside: #[instrument(ret)] #[retry];
    instrument_ret_and_err_outside: #[instrument(ret, err)] #[retry];
}

#[test]
fn instrument_outside_a_function_that_returns_a_future() {
    macro_rules! check {
        ($($arguments:tt)*) => {{
            #[instrument($($arguments)*)]
            #[retry]
            #[allow(clippy::manual_async_fn)]
            fn call(flaky: Flaky) -> impl Future<Output = Result<u32, Busy>> {
                async move { flaky.call_async().await }
            }
            assert_eq!(spawned(call(Flaky::new(2))), Ok(3));
        }};
    }
    check!();
    check!(err);
    check!(ret);
    check!(ret, err);
}
