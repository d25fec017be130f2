//! The attribute changes nothing but the retrying.
//!
//! `bodies.rs` is compiled four times: with the attribute and without, blocking and async. The two
//! builds without it prove that what the tests expect is what Rust itself does.

// Without the attribute, many bodies have a needless `Result`, `async` or argument by value.
#![allow(non_local_definitions)]
#![allow(clippy::duplicate_mod, clippy::needless_pass_by_value)]
#![allow(clippy::unnecessary_wraps, clippy::unused_async)]

/// In each build, `subject!` writes a function and `run!` gives the result of a call.
macro_rules! builds {
    ($d:tt $($name:ident: $condition:tt, $($async:ident $await:ident)?;)*) => {$(
        #[path = "."]
        mod $name {
            macro_rules! subject {
                (#[$d retry:meta] $d($d function:tt)*) => {
                    #[cfg_attr($condition, $d retry)]
                    $($async)? $d($d function)*
                };
            }
            macro_rules! run {
                ($d call:expr) => { crate::on_paused_clock(async { $d call $(.$await)? }) };
            }
            mod bodies;
        }
    )*};
}

builds! {
    $
    plain_blocking: false,;
    plain_async: false, async await;
    retried_blocking: true,;
    retried_async: true, async await;
}
