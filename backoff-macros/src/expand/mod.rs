//! Writes the loop. For an async function it is, in outline:
//!
//! ```text
//! static SITE: Site = Site::new(…the policy's name and text…);
//! let mut call = Call::new();
//! let mut next = SITE.shortcut();
//! let error = loop {
//!     if let Some(attempt) = next {
//!         {
//!             let error = match async { BODY }.await { Ok(value) => return Ok(value), Err(e) => e };
//!             if let GiveUp = call.fail(attempt, …) { break error }
//!         } // The error is gone before the wait, so it holds no lock and need not be `Send`.
//!         call.wait(sleep).await;
//!     }
//!     next = match call.admit(…).await { Ok(attempt) => Some(attempt), Err(refusal) => break … };
//! };
//! Err(error)
//! ```
//!
//! A blocking function has the same loop, with a closure that is called on the spot for the `async`
//! block. Either way the body is written once, and `?` and `return` leave only the attempt.
//!
//! What an attempt failed with is called `__failed`. It is the error or, with `until`, the whole
//! `Result`.

mod admit;
mod attempt;
mod callbacks;
mod site;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::spanned::Spanned;

use crate::body::Body;
use crate::handover::{Handover, hand_over};
use crate::options::Options;
use crate::{receiver, valid};

pub(crate) fn retry_loop(options: &Options, mut body: Body<'_>) -> syn::Result<TokenStream> {
    let raised = valid::check(&body, options)?;
    let mut options = options.clone();
    if let Some(name) = body.bindings.renamed_self() {
        for expr in options.expressions() {
            *expr = syn::parse2(receiver::rename(expr, name))?;
        }
    }
    let handover = hand_over(&mut body, &options);
    let core = &options.core;
    let private = quote!(#core::__private::expansion);
    Ok(Expansion { options: &options, body: &body, handover, private }.write(raised))
}

struct Expansion<'a> {
    options: &'a Options,
    body: &'a Body<'a>,
    handover: Handover,
    /// The path of core's hidden module.
    private: TokenStream,
}

impl Expansion<'_> {
    /// `raised` are the statements that raise warnings and errors.
    fn write(&self, raised: TokenStream) -> TokenStream {
        let (site, once) = (self.site(), &self.handover.once);
        let until_give_up = self.call();
        let success = self.declared(hygienic!(::core::result::Result::Ok(__value)));
        let return_last_value = self.options.callbacks.until.as_ref().map(|_| {
            hygienic! {
                let __failed = match __failed {
                    ::core::result::Result::Ok(__value) => return #success,
                    ::core::result::Result::Err(__error) => __error,
                };
            }
        });
        let on_give_up = self.tell(&self.options.callbacks.on_give_up, hygienic!(&__failed));
        let result = self.fallback(hygienic! {
            let (__failed, __event) = #until_give_up;
            #return_last_value
            #on_give_up
        });
        hygienic!(#site #raised #once #result)
    }

    /// An expression that returns a success from the function, or else gives `(__failed, __event)`.
    fn call(&self) -> TokenStream {
        let (private, origin, some) =
            (&self.private, self.reported_origin(), quote!(::core::option::Option::Some));
        let success = self.declared(hygienic!(::core::result::Result::Ok(__value)));
        let failed = self.attempt_until(hygienic!(return #success));
        let on_value = hygienic! {
            __call.fail(__attempt, &#origin, #private::Verdict::ON_VALUE, #private::ErrorText::None)
        };
        let fail = self.for_error(self.fail(), on_value);
        let label = self.may_abandon().then(|| hygienic!('__recorded:));
        // Only `cancel` has a use for the failure after the wait.
        let has_cancel = self.options.callbacks.cancel.is_some();
        let declare_kept =
            has_cancel.then(|| hygienic!(let mut __kept = ::core::option::Option::None;));
        let keep = has_cancel.then(|| hygienic!(__kept = #some(__failed);));
        let (output, shortcut, wait, admit) =
            (self.output(), self.shortcut(), self.wait(), self.admit());
        // The admission is written after the attempt, whose body may be what tells rustc the error's type.
        hygienic!('__call: {
            #output
            #declare_kept
            let mut __call = #private::Call::new();
            let mut __next = #shortcut;
            loop {
                if let #some(__attempt) = __next {
                    #label {
                        #[allow(unused_mut)]
                        let mut __attempt = __attempt;
                        let __failed = #failed;
                        if let #private::Event::GiveUp(__event) = #fail {
                            break '__call (__failed, __event);
                        }
                        #keep
                    }
                    #wait;
                }
                __next = #some(#admit);
            }
        })
    }

    fn wait(&self) -> TokenStream {
        let sleep = self.sleep();
        match (self.body.is_async, self.signal()) {
            (true, None) => hygienic!(__call.wait(#sleep).await),
            (true, Some(signal)) => hygienic!(__call.wait_unless(#sleep, #signal).await),
            (false, None) => hygienic!(__call.sleep(#sleep)),
            (false, Some(signal)) => hygienic!(__call.sleep_unless(#signal)),
        }
    }

    /// `with_error`, in which `__error` is a reference to it; or `with_value`, if `until` refused one.
    fn for_error(&self, with_error: TokenStream, with_value: TokenStream) -> TokenStream {
        if self.options.callbacks.until.is_none() {
            return hygienic!({ let __error = &__failed; #with_error });
        }
        hygienic! {
            match &__failed {
                ::core::result::Result::Ok(_) => #with_value,
                ::core::result::Result::Err(__error) => #with_error,
            }
        }
    }
}

/// A span that puts errors at the user's tokens, but tells lints that the code is not theirs.
fn located(tokens: &impl Spanned) -> Span {
    Span::mixed_site().located_at(tokens.span())
}

fn respan(tokens: TokenStream, span: Span) -> TokenStream {
    let moved = |mut token: proc_macro2::TokenTree| {
        token.set_span(token.span().located_at(span));
        token
    };
    tokens.into_iter().map(moved).collect()
}
