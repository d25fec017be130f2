//! What attempts share: receivers, references, clones and kept values.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;

use backoff_macros::retry;

use crate::{Busy, Flaky, both_ways, spawned, unwaited};

both_ways!(
    clone_gives_each_attempt_a_fresh_value,
    #[retry(clone(cents, note))]
    fn(flaky: &Flaky, mut cents: u32, note: String) -> Result<(u32, Vec<u8>), Busy> {
        cents += 30;
        let note = note.into_bytes();
        flaky.call().map(|_| (cents, note))
    },
    { assert_eq!(run!(&Flaky::new(2), 100, "a".into()), Ok((130, b"a".to_vec()))); }
);

both_ways!(
    keep_carries_changes_over_even_in_a_pattern,
    #[retry(keep(total))]
    fn(flaky: &Flaky, (mut total, step): (u32, u32), _: bool) -> Result<u32, Busy> {
        total += step;
        flaky.call().map(|_| total)
    },
    { assert_eq!(run!(&Flaky::new(2), (100, 30), true), Ok(190)); }
);

both_ways!(
    a_mutable_reference_may_be_moved_into_a_generic_call,
    #[retry]
    fn(flaky: &Flaky, out: &mut Vec<u8>) -> Result<u32, Busy> {
        fn mark(mut out: impl std::io::Write) {
            out.write_all(b"x").unwrap();
        }
        mark(out);
        flaky.call()
    },
    {
        let mut out = Vec::new();
        assert_eq!(run!(&Flaky::new(2), &mut out), Ok(3));
        assert_eq!(out, b"xxx");
    }
);

#[derive(Clone, Debug, Default)]
struct Counter(u32);

impl AsMut<u32> for Counter {
    fn as_mut(&mut self) -> &mut u32 {
        &mut self.0
    }
}

fn third(mut counter: impl AsMut<u32>) -> Result<u32, Busy> {
    *counter.as_mut() += 1;
    Some(*counter.as_mut()).filter(|&count| count == 3).ok_or(Busy(*counter.as_mut()))
}

/// Defines a method for each kind of receiver, blocking or async.
macro_rules! receivers {
    ($name:ident $($async:ident)?) => {
        struct $name(Flaky, Counter);

        impl AsMut<u32> for $name {
            fn as_mut(&mut self) -> &mut u32 {
                &mut self.1.0
            }
        }

        impl $name {
            fn new() -> Self {
                Self(Flaky::new(2), Counter(0))
            }
            #[retry(when = |_| self.0.calls() < 9)]
            $($async)? fn shared(&self) -> Result<u32, Busy> {
                self.0.call()
            }
            #[retry(when = |_| self.1.0 < 9)]
            $($async)? fn exclusive(&mut self) -> Result<u32, Busy> {
                third(&mut self.1)
            }
            #[retry]
            $($async)? fn passed_whole(&mut self) -> Result<u32, Busy> {
                third(self)
            }
            #[retry]
            $($async)? fn owned(self) -> Result<u32, Busy> {
                self.0.call()
            }
            #[retry(keep(self))]
            $($async)? fn kept(mut self) -> Result<u32, Busy> {
                third(&mut self.1)
            }
            #[retry]
            #[allow(clippy::boxed_local)]
            $($async)? fn boxed(self: Box<Self>) -> Result<u32, Busy> {
                self.0.call()
            }
            #[retry(clone(self))]
            $($async)? fn counted(self: Arc<Self>) -> Result<u32, Busy> {
                std::thread::spawn(move || self.0.call()).join().unwrap()
            }
            #[retry]
            $($async)? fn pinned(mut self: Pin<&mut Self>) -> Result<u32, Busy> {
                third(Pin::as_mut(&mut self).get_mut())
            }
        }
    };
}
receivers!(Blocking);
receivers!(Async async);

#[test]
fn every_receiver_blocking() {
    let new = Blocking::new;
    let results = unwaited(|| {
        [
            new().shared(),
            new().exclusive(),
            new().passed_whole(),
            new().owned(),
            new().kept(),
            Box::new(new()).boxed(),
            Arc::new(new()).counted(),
            pin!(new()).pinned(),
        ]
    });
    assert_eq!(results, [Ok(3); 8]);
}

#[test]
fn every_receiver_async() {
    let new = Async::new;
    let results = spawned(async move {
        [
            new().shared().await,
            new().exclusive().await,
            new().passed_whole().await,
            new().owned().await,
            new().kept().await,
            Box::new(new()).boxed().await,
            Arc::new(new()).counted().await,
            pin!(new()).pinned().await,
        ]
    });
    assert_eq!(results, [Ok(3); 8]);
}

#[test]
fn a_cloned_self_starts_afresh_and_nested_items_keep_their_own() {
    #[derive(Clone)]
    struct Counter(u32);
    impl Counter {
        #[retry(clone(self))]
        fn afresh(mut self, flaky: &Flaky) -> Result<String, Busy> {
            struct Nested(u32);
            impl Nested {
                fn get(&self) -> u32 {
                    self.0
                }
            }
            self.0 += Nested(1).get();
            flaky.call().map(|_| format!("{}", self.0))
        }
    }
    assert_eq!(unwaited(|| Counter(0).afresh(&Flaky::new(2))), Ok("1".into()));
}

#[test]
fn the_future_is_send_without_sync_arguments_or_a_send_error() {
    struct Connection(Cell<u32>);
    impl Connection {
        fn bump(&self) -> u32 {
            self.0.replace(self.0.get() + 1)
        }
        #[retry(keep(kept), clone(cloned))]
        async fn query(&mut self, mut kept: Cell<u32>, cloned: Cell<u32>) -> Result<u32, Rc<str>> {
            tokio::task::yield_now().await;
            match self.bump() {
                2 => Ok(kept.get() + cloned.get()),
                _ => Err("not yet".into()),
            }
        }
    }
    let query = async { Connection(Cell::new(0)).query(1.into(), 2.into()).await.ok() };
    assert_eq!(spawned(query), Some(3));
}

#[test]
fn a_mutable_reference_may_be_moved_when_the_result_borrows_something_else() {
    struct Table(String);
    impl Table {
        #[retry]
        fn beside_self(&self, counter: &mut Counter) -> Result<&str, Busy> {
            third(counter).map(|_| &*self.0)
        }
    }
    #[retry]
    async fn by_name<'a>(key: &'a str, counter: &mut Counter) -> Result<&'a str, Busy> {
        third(counter).map(|_| key)
    }
    let table = Table("row".into());
    assert_eq!(unwaited(|| table.beside_self(&mut Counter(0))), Ok("row"));
    assert_eq!(spawned(async { by_name("key", &mut Counter(0)).await }), Ok("key"));
}

#[test]
fn format_strings_see_the_attempts_own_self() {
    #[derive(Clone, Debug)]
    struct Counter(u32);
    impl AsMut<u32> for Counter {
        fn as_mut(&mut self) -> &mut u32 {
            &mut self.0
        }
    }
    impl Counter {
        #[retry(clone(self))]
        fn cloned(mut self) -> anyhow::Result<()> {
            self.0 += 1;
            anyhow::bail!("{self:?}")
        }
        #[retry]
        fn reborrowed(&mut self) -> Result<String, Busy> {
            tracing::info!(?self, "{self:?}");
            let before = format!("{self:?} to {}", self.0 + 1);
            third(self).map(|_| before)
        }
    }
    assert_eq!(unwaited(|| Counter(0).cloned()).unwrap_err().to_string(), "Counter(1)");
    assert_eq!(unwaited(|| Counter(0).reborrowed()), Ok("Counter(2) to 3".into()));
}

#[test]
fn options_see_the_original_self_while_an_attempt_has_its_clone() {
    #[derive(Clone)]
    struct Client(String);
    impl Client {
        async fn pause(&self, wait: std::time::Duration) {
            assert_eq!(self.0, "original");
            tokio::time::sleep(wait).await;
        }
        #[retry(
            max = 1,
            timeout = "1s",
            clone(self),
            sleep = |wait| self.pause(wait),
            on_timeout = || format!("{} timed out", self.0),
            when = |_| self.0 == "original",
        )]
        async fn hang(mut self) -> Result<(), String> {
            self.0.push('!');
            drop(self);
            std::future::pending().await
        }
    }
    assert_eq!(spawned(Client("original".into()).hang()), Err("original timed out".into()));
}

#[test]
fn on_timeout_sees_the_original_of_a_cloned_argument() {
    #[retry(max = 1, timeout = "1s", clone(name), on_timeout = || format!("{name} timed out"))]
    async fn hang(name: String) -> Result<(), String> {
        drop(name);
        std::future::pending().await
    }
    assert_eq!(spawned(hang("ada".into())), Err("ada timed out".into()));
}

both_ways!(
    the_result_may_borrow_a_part_that_attempts_do_not_change,
    #[retry]
    fn(pair: &mut (u32, String)) -> Result<&str, Busy> {
        pair.0 += 1;
        if pair.0 < 3 { Err(Busy(pair.0)) } else { Ok(&pair.1) }
    },
    {
        let mut pair = (0, "name".to_owned());
        assert_eq!(run!(&mut pair), Ok("name"));
        assert_eq!(pair.0, 3);
    }
);

both_ways!(
    the_result_may_borrow_a_buffer_that_is_only_read,
    #[retry]
    fn(bytes: &mut [u8]) -> Result<&u8, Busy> {
        if bytes.is_empty() { Err(Busy(0)) } else { Ok(&bytes[0]) }
    },
    {
        let mut bytes = vec![7];
        assert_eq!(run!(&mut bytes), Ok(&7));
    }
);
