//! Signatures: generics, lifetimes, `impl Trait`, aliases, traits and `macro_rules!`.

use std::fmt::{Debug, Display};

use backoff_macros::retry;

use crate::{Busy, Flaky, both_ways, spawned, unwaited};

both_ways!(
    impl_trait_in_arguments_and_results,
    #[retry(when = |_| true)]
    fn(f: impl Fn() -> Result<u32, Busy>) -> Result<impl Display, impl Debug> { f() },
    {
        let flaky = Flaky::new(2);
        assert_eq!(run!(|| flaky.call()).unwrap().to_string(), "3");
    }
);

both_ways!(
    results_are_coerced_to_the_declared_type,
    #[retry(fallback = |_| Ok(Box::new("spare")))]
    fn(flaky: &Flaky) -> Result<Box<dyn Display>, Box<dyn std::error::Error>> {
        Ok(Box::new(flaky.call()?))
    },
    {
        assert_eq!(run!(&Flaky::new(2)).unwrap().to_string(), "3");
        assert_eq!(run!(&Flaky::new(9)).unwrap().to_string(), "spare");
    }
);

type Reply = Result<u32, Busy>;

both_ways!(
    the_result_may_be_an_alias_and_the_body_may_use_our_names,
    #[retry]
    #[allow(clippy::used_underscore_binding)]
    fn(call: &Flaky, error: u32) -> Reply {
        let __call = call.call()?;
        Ok(__call + error)
    },
    { assert_eq!(run!(&Flaky::new(2), 10), Ok(13)); }
);

#[test]
fn generics_need_no_new_bound_and_results_may_borrow() {
    struct Opaque;
    #[retry]
    fn pick<'a, T, E, const N: usize>(
        items: &'a [T; N],
        f: &dyn Fn() -> Result<usize, E>,
    ) -> Result<&'a T, E>
    where
        T: 'a,
    {
        Ok(&items[f()?])
    }
    let flaky = Flaky::new(1);
    let index = || flaky.call().map(|call| call as usize).map_err(|_| Opaque);
    assert_eq!(unwaited(|| pick(&['a', 'b', 'c'], &index)).ok(), Some(&'c'));
}

#[test]
fn a_result_may_borrow_from_a_mutable_receiver_that_is_only_read() {
    struct Named(Flaky, String);
    impl Named {
        #[retry]
        async fn name(&mut self) -> Result<&str, Busy> {
            self.0.call_async().await.map(|_| self.1.as_str())
        }
    }
    let name = async { Named(Flaky::new(2), "n".into()).name().await.map(str::to_owned) };
    assert_eq!(spawned(name), Ok("n".into()));
}

#[test]
fn trait_impls_and_default_methods() {
    trait Source {
        type Error;
        fn once(&self) -> Result<u32, Self::Error>;
        #[retry(max = 1)]
        fn by_default(&self) -> Result<u32, Self::Error> {
            self.once()
        }
        fn later(&self) -> impl Future<Output = Result<u32, Self::Error>> + Send;
    }
    impl Source for Flaky {
        type Error = Busy;
        #[retry(max = 1)]
        fn once(&self) -> Result<u32, Self::Error> {
            self.call()
        }
        #[retry]
        async fn later(&self) -> Result<u32, Self::Error> {
            self.call_async().await
        }
    }
    assert_eq!(unwaited(|| Flaky::new(9).by_default()), Err(Busy(4)));
    assert_eq!(spawned(async { Flaky::new(2).later().await }), Ok(3));
}

#[test]
fn macro_rules_may_supply_every_part() {
    macro_rules! retried {
        ($name:ident, $policy:literal, $base:expr, $max:literal, $when:expr, $arg:ident: $ty:ty, $body:expr) => {
            #[retry(policy = $policy, linear(base = $base), max = $max, when = $when, clone($arg))]
            fn $name($arg: $ty) -> Reply {
                $body
            }
        };
    }
    retried!(made, "made", "1ms", 4, |e| e.0 < 9, flaky: &Flaky, flaky.call());
    assert_eq!(unwaited(|| made(&Flaky::new(9))), Err(Busy(5)));
}

#[test]
fn the_prelude_may_be_shadowed() {
    #[allow(dead_code, non_camel_case_types)]
    mod hostile {
        struct Ok;
        struct Err;
        struct Some;
        struct None;
        struct Result;
        struct bool;
        mod core {}

        #[backoff_macros::retry(policy = "hostile", max = 2, retry_after = |_| Option::None)]
        pub(super) fn call(flaky: &crate::Flaky) -> super::Reply {
            #![allow(unused_variables)]
            let inner_attributes_stay_on_the_function = ();
            flaky.call()
        }
    }
    assert_eq!(unwaited(|| hostile::call(&Flaky::new(2))), Ok(3));
}
