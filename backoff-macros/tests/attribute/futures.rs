//! Functions that return a future.

use std::pin::Pin;
use std::sync::Arc;

use backoff_macros::retry;
use futures_util::future::{BoxFuture, FutureExt};

use crate::{Busy, Flaky, spawned};

type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T, Busy>> + Send + 'a>>;

#[retry(when = |error| error.0 < 9)]
#[allow(clippy::manual_async_fn)]
fn opaque(flaky: &Flaky) -> impl Future<Output = Result<u32, Busy>> + Send {
    async move { flaky.call_async().await }
}

#[retry]
fn pinned(flaky: &Flaky) -> Pin<Box<dyn Future<Output = Result<u32, Busy>> + Send + '_>> {
    Box::pin(async move { flaky.call_async().await })
}

#[retry]
fn boxed(flaky: &Flaky) -> BoxFuture<'_, Result<u32, Busy>> {
    async move { flaky.call_async().await }.boxed()
}

#[retry(when = |error| error.0 < 9)]
fn aliased(flaky: &Flaky) -> Reply<'_, u32> {
    Box::pin(async move {
        let call = flaky.call_async().await?;
        Ok(call)
    })
}

#[test]
fn the_tail_block_is_retried_however_it_is_wrapped() {
    let results = spawned(async {
        let new = || Flaky::new(2);
        [opaque(&new()).await, pinned(&new()).await, boxed(&new()).await, aliased(&new()).await]
    });
    assert_eq!(results, [Ok(3); 4]);
}

#[test]
fn what_precedes_the_block_runs_once_and_its_locals_can_be_cloned() {
    #[retry(clone(flaky))]
    fn detached(shared: &Arc<Flaky>, prepared: &mut u32) -> Reply<'static, u32> {
        *prepared += 1;
        let flaky = Arc::clone(shared);
        Box::pin(async move { tokio::spawn(async move { flaky.call() }).await.unwrap() })
    }
    let mut prepared = 0;
    assert_eq!(spawned(detached(&Arc::new(Flaky::new(2)), &mut prepared)), Ok(3));
    assert_eq!(prepared, 1);
}

#[test]
fn a_calls_future_has_room_for_one_attempt_however_that_is_timed() {
    const LARGE: usize = 4096;
    async fn large() -> std::io::Result<()> {
        let buffer = [0_u8; LARGE];
        std::future::ready(()).await;
        assert_eq!(buffer[0], 0);
        Ok(())
    }
    #[retry]
    async fn untimed() -> std::io::Result<()> {
        large().await
    }
    #[retry(timeout = "1s")]
    async fn timed() -> std::io::Result<()> {
        large().await
    }
    #[retry(using = "any")]
    async fn perhaps_timed() -> std::io::Result<()> {
        large().await
    }
    let sizes = [size_of_val(&untimed()), size_of_val(&timed()), size_of_val(&perhaps_timed())];
    assert_eq!(sizes.map(|size| size / LARGE), [1; 3], "{sizes:?}");
}
