//! What `cfg` keeps is what is retried.

use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use backoff_macros::retry;

use crate::{Busy, Flaky, both_ways, spawned};

type Reply<'a> = Pin<Box<dyn Future<Output = Result<u32, Busy>> + Send + 'a>>;

both_ways!(
    a_chosen_tail_is_retried,
    #[retry]
    fn(flaky: &Flaky) -> Result<u32, Busy> {
        #[cfg(true)]
        {
            flaky.call()
        }
        #[cfg(false)]
        {
            Ok(0)
        }
    },
    { assert_eq!(run!(&Flaky::new(2)), Ok(3)); }
);

#[retry]
fn first(flaky: &Flaky) -> Reply<'_> {
    #[cfg(true)]
    {
        Box::pin(async move { flaky.call_async().await })
    }
    #[cfg(false)]
    {
        Box::pin(async move { Ok(0) })
    }
}

#[retry]
#[allow(clippy::manual_async_fn)]
fn last(flaky: &Flaky) -> impl Future<Output = Result<u32, Busy>> {
    #[cfg(false)]
    {
        async move { Ok(0) }
    }
    #[cfg_attr(true, cfg(true))]
    async move {
        flaky.call_async().await
    }
}

#[retry]
fn nested(flaky: &Flaky) -> Reply<'_> {
    #[cfg(true)]
    {
        #[cfg(false)]
        {
            made_elsewhere()
        }
        #[cfg(true)]
        {
            Box::pin(async move { flaky.call_async().await })
        }
    }
    #[cfg_attr(true, cfg(false))]
    {
        unreachable!("`cfg` removes this tail")
    }
}

#[retry]
#[allow(clippy::needless_return)]
fn returned(flaky: &Flaky) -> Reply<'_> {
    #[cfg(false)]
    if flaky.calls() > 0 {
        return made_elsewhere();
    }
    #[cfg(true)]
    return Box::pin(async move { flaky.call_async().await });
    #[cfg(false)]
    return made_elsewhere();
}

#[retry]
fn after_a_statement(flaky: &Flaky) -> Reply<'_> {
    #[cfg(true)]
    {
        assert_eq!(flaky.calls(), 0);
    }
    #[cfg(true)]
    {
        Box::pin(async move { flaky.call_async().await })
    }
    #[cfg(false)]
    compile_error!("this platform has no sockets");
}

#[test]
fn a_chosen_async_block_is_retried() {
    let results = spawned(async {
        let new = || Flaky::new(2);
        [
            first(&new()).await,
            last(&new()).await,
            nested(&new()).await,
            returned(&new()).await,
            after_a_statement(&new()).await,
        ]
    });
    assert_eq!(results, [Ok(3); 5]);
}

#[test]
fn a_local_hides_an_argument_only_if_it_exists() {
    #[retry(clone(flaky, step))]
    fn add(flaky: Arc<Flaky>, mut step: u32) -> Reply<'static> {
        #[cfg(false)]
        let step = 0;
        #[cfg(true)]
        let flaky = (flaky,);
        Box::pin(async move {
            step += 10;
            let (flaky,) = flaky;
            flaky.call().map(|call| call + step)
        })
    }
    assert_eq!(spawned(add(Arc::new(Flaky::new(2)), 100)), Ok(113));
}

#[test]
fn async_trait_moves_only_the_parameters_that_exist() {
    #[async_trait]
    trait Send: Sync {
        #[retry(clone(note))]
        async fn send(
            &self,
            #[cfg(false)] mut gone: u32,
            #[cfg(true)] note: String,
            flaky: &Flaky,
        ) -> Result<Vec<u8>, Busy> {
            let note = note.into_bytes();
            flaky.call().map(|_| note)
        }
    }
    impl Send for () {}
    assert_eq!(spawned(async { ().send("a".into(), &Flaky::new(2)).await }), Ok(b"a".to_vec()));
}
