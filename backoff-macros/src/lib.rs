//! The [`retry`] attribute, which runs a blocking or async function again when it returns an error.
//!
//! ```
//! use backoff_macros::retry;
//!
//! #[retry(exponential(base = "1ms"), max = 5, jitter, when = |error| *error == "busy")]
//! fn fetch(replies: &mut Vec<Result<u32, &'static str>>) -> Result<u32, &'static str> {
//!     replies.remove(0)
//! }
//!
//! assert_eq!(fetch(&mut vec![Err("busy"), Err("busy"), Ok(7)]), Ok(7));
//! assert_eq!(fetch(&mut vec![Err("forbidden"), Ok(7)]), Err("forbidden"));
//! ```
//!
//! **The body must be safe to run twice.** [`retry`] lists every setting and option.
//!
//! The code that the attribute writes needs `backoff-core` as a dependency too. With
//! `backoff-config`, `#[retry(policy = "db")]` follows a policy in a TOML file.

/// `quote!`, with variables that the user's code can neither see nor shadow.
macro_rules! hygienic {
    ($($tokens:tt)*) => { quote::quote_spanned!(proc_macro2::Span::mixed_site()=> $($tokens)*) };
}

// The stages, in order: `options` and `function` parse, `body` finds the code to loop, `valid` checks
// it, `handover` gives it the arguments, and `expand` writes the loop.
mod bindings;
mod body;
mod buffers;
mod captures;
mod cfg;
mod expand;
mod fragments;
mod function;
mod handover;
mod options;
mod output;
mod receiver;
mod settings;
mod tails;
mod tokens;
mod valid;

use std::cell::Cell;

use proc_macro2::TokenStream;

/// Runs a function again when it returns an error, waiting in between as a policy says.
///
/// ```
/// use backoff_macros::retry;
///
/// #[retry(linear(base = "1ms"), max = 5, jitter)]
/// fn save(calls: &mut u32) -> Result<(), &'static str> {
///     *calls += 1;
///     if *calls < 3 { Err("the row is locked") } else { Ok(()) }
/// }
///
/// let mut calls = 0;
/// assert_eq!(save(&mut calls), Ok(()));
/// assert_eq!(calls, 3);
/// ```
///
/// **The body must be safe to run twice**: an attempt that failed may still have taken effect.
/// **`max` counts retries**, so `max = 5` allows six attempts.
///
/// It takes a blocking or async function that returns `Result`, or a function whose tail is an
/// `async` block that does. `?`, `return` and `bail!` end the attempt, not the call. The signature
/// and its bounds stay as they are. An async function waits on any executor, and follows tokio's
/// clock inside a tokio runtime.
///
/// # The policy
///
/// | Setting | Forms |
/// |---|---|
/// | strategy | `fixed(delay = "2s")`, `linear(base, step)`, `exponential(base, factor)`, `hybrid(base, step, after, factor)`, `fibonacci(base)`, `decorrelated(base)`, `schedule(delays = ["1s", "1m"])` |
/// | jitter | `jitter`, `jitter = "full"`, `jitter = "equal"`, `jitter(spread = "20%")`, `jitter(add = "1s")` |
/// | limits | `max` or `attempts`, `cap`, `deadline`, `timeout`, `reset_after`, `max_retry_after`, `budget(ratio, per_second, burst)`, `hold` |
/// | rate limits | `throttle`, `throttle(rate = "50/s", burst, concurrency)` |
/// | outages | `breaker(after, probe, wait)`, `inner_retries = false` |
///
/// With no strategy it is `exponential(base = "100ms"), cap = "30s", jitter`. `max` defaults to 3.
///
/// # Options
///
/// | Option | Meaning |
/// |---|---|
/// | `policy = "name"` | the installed policy of that name; inline settings are its default |
/// | `using = expr` | a `Policy`, or a policy's name, evaluated once as each call begins |
/// | `when = f` | retry only errors for which `f(&error)` holds |
/// | `until = f` | an `Ok` value for which `f(&value)` is false is a failed attempt; the last one is returned |
/// | `retry_after = f` | `f(&error)` gives the server's hint, an `Option<Duration>` |
/// | `fallback = \|error\| expr` | the function's result when it would return an error; `\|error, event\|` is told why |
/// | `on_retry = f`, `on_give_up = f` | called as `f(&error, &event)` |
/// | `cancel = future` | evaluated for each wait, which it ends; the call then gives up with its last error |
/// | `key = expr` | the destination, such as a host; each has its own breaker, throttle and budget |
/// | `down_when = f` | `f(&error)` says which errors a breaker counts as failures; the default is `when` |
/// | `busy_when = f` | `f(&error)` says which errors mean "slow down" to a throttle; the default is `when` |
/// | `on_open = f` | `f(BreakerOpen)` is the error of a call that a breaker or a throttle refuses; the default is `From<BreakerOpen>` |
/// | `attempt_as = name` | binds the attempt's number, a `u32` from 1, in the body |
/// | `clone(a, b)` | a fresh clone of these arguments for each attempt |
/// | `keep(a, self)` | changes to these `mut` arguments carry over between attempts |
/// | `on_timeout = \|\| error` | the error for an attempt that ran past `timeout`; the default is `From<TimedOut>` |
/// | `sleep = f` | waits with `f(duration)` instead of the default timer |
/// | `crate = path` | where `backoff-core` is, if it was renamed |
///
/// Each `f` is a path or a closure. It needs no type annotation, and may use `self` and the arguments.
///
/// ```
/// # use backoff_macros::retry;
/// # #[derive(Debug, PartialEq)] enum Error { Busy, Declined }
/// struct Gateway {
///     calls: u32,
/// }
///
/// impl Gateway {
///     #[retry(policy = "payments", max = 2, when = |e| *e == Error::Busy, clone(order))]
///     async fn charge(&mut self, order: String) -> Result<String, Error> {
///         self.calls += 1;
///         if self.calls == 1 {
///             return Err(Error::Busy);
///         }
///         Ok(order + " paid")
///     }
/// }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let receipt = Gateway { calls: 0 }.charge("order 7".into()).await;
/// assert_eq!(receipt.as_deref(), Ok("order 7 paid"));
/// # }
/// ```
///
/// # It changes nothing but the retrying
///
/// The body keeps its edition, its order of drops, its `cfg` conditions and its coverage regions.
/// The exceptions are few:
///
/// - An attempt is a closure or an `async` block, so backtraces and type names gain `{{closure}}`.
/// - `#[track_caller]` does not reach the body, and the compiler warns of it.
/// - In a `&mut self` method that may move `self`, as `send(self)` can, `self` has another name. It
///   can show in a macro that turns its arguments into text. Write `send(&mut *self)` to avoid that.
///
/// # What Rust refuses
///
/// A loop cannot return a borrow of what it changes through a `&mut` argument, because the next
/// attempt would borrow it again. Retry a function that returns a length, an index or an owned value,
/// and borrow outside it.
///
/// An async attempt borrows the arguments, so an owned one that is not `Sync` stops the future from
/// being `Send`. Declare it `mut` and list it in `keep`, which borrows it exclusively.
///
/// A `fallback` is awaited only where you say so: for an `async fn`, write
/// `fallback = |error| from_cache(error).await`.
#[proc_macro_attribute]
pub fn retry(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    // The function is kept beside an error, so that its callers still compile and editors see it.
    let refuse =
        |error: syn::Error| [error.into_compile_error(), item.clone()].into_iter().collect();
    transform(options.into(), item.clone()).unwrap_or_else(refuse).into()
}

fn transform(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let mut function: function::Function = syn::parse2(item)?;
    let options: options::Options = syn::parse2(options)?;
    let swaps_self = Cell::new(false);
    let body = body::rewrite(&function, &|body| {
        swaps_self.set(handover::swaps_self(&body.bindings, &options));
        expand::retry_loop(&options, body)
    })?;
    if swaps_self.get() {
        function.make_self_mutable();
    }
    Ok(function.with_body(body))
}

/// A body follows its own crate's edition. A doctest is the cheapest crate that can have another.
#[cfg(doctest)]
mod editions {
    macro_rules! drop_orders {
        ($($edition:ident: $expected:literal,)*) => {$(
            #[doc = concat!("```", stringify!($edition))]
            #[doc = "#![deny(warnings)]"]
            #[doc = concat!("const EXPECTED: &str = ", stringify!($expected), ";")]
            #[doc = include_str!("../tests/editions/drop_order.rs")]
            #[doc = "```"]
            mod $edition {}
        )*};
    }

    drop_orders! {
        edition2018: "else scrutinee local tail argument",
        edition2021: "else scrutinee local tail argument",
        edition2024: "scrutinee else tail local argument",
    }
}
