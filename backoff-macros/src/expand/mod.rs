//! Writes the loop. For an async function it is, in outline:
//!
//! ```text
//! static SITE: Site = Site::new(…the policy's name and text…);
//! let mut call = Call::new();
//! let mut needs_admission = !SITE.is_free() && call.needs_admission(|| SITE.pass());
//! let error = loop {
//!     if !needs_admission {
//!         {
//!             let error = match async { BODY }.await { Ok(value) => return Ok(value), Err(e) => e };
//!             if let GiveUp = call.fail(…) { break error }
//!         } // The error is gone before the wait, so it holds no lock and need not be `Send`.
//!         call.wait(sleep).await;
//!     }
//!     ADMIT
//!     needs_admission = false;
//! };
//! Err(error)
//! ```
//!
//! ADMIT is `call.admit(…)`, with waits in line and a refusal where there may be a breaker.
//!
//! A blocking function has a closure, called on the spot, for the `async` block, and hands the
//! same pieces to a loop in core. Either way the body is written once, and `?` and `return` leave
//! only the attempt.
//!
//! What an attempt failed with is called `__failed`. It is the error or, with `until`, the whole
//! `Result`.

mod admit;
mod attempt;
mod callbacks;
mod site;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::Expr;
use syn::spanned::Spanned;

use self::admit::Kept;
use crate::body::Body;
use crate::handover::{Handover, hand_over};
use crate::options::{Callbacks, Options};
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
        // Core's loop takes a closure. An attempt could not move its clone of `self` out of that, and
        // rustc would blame it for a returned borrow, in place of the closure that carries our advice.
        let Handover { swap, may_lend, .. } = &self.handover;
        let until_give_up = match self.body.is_async || !swap.is_empty() || *may_lend {
            true => self.written_loop(),
            false => self.cores_loop(),
        };
        let success = self.declared(hygienic!(::core::result::Result::Ok(__value)));
        let return_last_value = self.options.callbacks.until.as_ref().map(|_| {
            hygienic! {
                let __failed = match __failed {
                    ::core::result::Result::Ok(__value) => return #success,
                    ::core::result::Result::Err(__error) => __error,
                };
            }
        });
        let gave_up = self.gave_up();
        let on_give_up = self.tell(&self.options.callbacks.on_give_up, hygienic!(&__failed));
        let result = self.fallback(hygienic! {
            let #gave_up = #until_give_up;
            #return_last_value
            #on_give_up
        });
        hygienic!(#site #raised #once #result)
    }

    /// What the loop gives when it gives up. The event is left out unless an option takes it, since
    /// a larger result costs a blocking success too.
    fn gave_up(&self) -> TokenStream {
        let Callbacks { on_give_up, fallback, .. } = &self.options.callbacks;
        let is_told = matches!(fallback, Some(Expr::Closure(closure)) if closure.inputs.len() == 2);
        if is_told || on_give_up.is_some() {
            hygienic!((__failed, __event))
        } else {
            hygienic!(__failed)
        }
    }

    /// An expression that returns a success from the function, or else gives up.
    fn written_loop(&self) -> TokenStream {
        let (private, (is_free, pass)) = (&self.private, self.shortcut());
        let success = self.declared(hygienic!(::core::result::Result::Ok(__value)));
        let (failed, gave_up) = (self.attempt_until(hygienic!(return #success)), self.gave_up());
        let give_up = hygienic!(break '__call #gave_up);
        let (admit, recover) =
            (self.admit(&give_up, Kept::Nothing), self.recover(failed, &give_up));
        let output = self.output();
        // The admission is written after the attempt, whose body may be what tells rustc the error's type.
        hygienic!('__call: {
            #output
            let mut __call = #private::Call::new();
            let mut __needs_admission = !#is_free && __call.needs_admission(#pass);
            loop {
                if __needs_admission || { #recover } {
                    #admit
                }
                __needs_admission = false;
            }
        })
    }

    /// The same through core's loop, which makes a blocking success cheaper.
    fn cores_loop(&self) -> TokenStream {
        let (private, (is_free, pass)) = (&self.private, self.shortcut());
        let (ok, err) = (quote!(::core::result::Result::Ok), quote!(::core::result::Result::Err));
        let (end, go_on) =
            (quote!(::core::ops::ControlFlow::Break), quote!(::core::ops::ControlFlow::Continue));
        let success = self.declared(hygienic!(#ok(__value)));
        let (failed, gave_up) =
            (self.attempt_until(hygienic!(return #end(#ok(__value)))), self.gave_up());
        let give_up = hygienic!(return #end(#err(#gave_up)));
        let (admit, recover) =
            (self.admit(&give_up, Kept::Nothing), self.recover(hygienic!(__failed), &give_up));
        let output = self.output();
        let take_step = hygienic! {
            #[inline(always)] |__call, __step| {
                #output
                match __step {
                    #private::Step::Attempt => #go_on(#private::Step::Recover(#failed)),
                    #private::Step::Recover(__failed) => {
                        let __needs_admission = { #recover };
                        #go_on(if __needs_admission { #private::Step::Admit } else { #private::Step::Attempt })
                    }
                    #private::Step::Admit => {
                        #admit
                        #go_on(#private::Step::Attempt)
                    }
                }
            }
        };
        hygienic! {
            match #private::drive(#is_free, #pass, #take_step) {
                #ok(__value) => return #success,
                #err(__gave_up) => __gave_up,
            }
        }
    }

    /// The inside of a block that records what `failed` gives, waits, and says whether the next attempt
    /// has still to be admitted. With `cancel` that is done here, while the failure is kept. `give_up`
    /// leaves the block, and may use `__failed` and `__event`.
    fn recover(&self, failed: TokenStream, give_up: &TokenStream) -> TokenStream {
        let (private, origin, sleep) = (&self.private, self.reported_origin(), self.sleep());
        let fail = self.for_error(self.fail(), hygienic!(__call.fail_on_value(&#origin)));
        let record = hygienic! {
            let __failed = #failed;
            let __event = #fail;
            if let #private::Event::GiveUp(__event) = __event {
                #give_up;
            }
        };
        let label = self.may_abandon().then(|| hygienic!('__recorded:));
        let Some(signal) = self.signal() else {
            let wait = match self.body.is_async {
                true => hygienic!(__call.wait(#sleep).await),
                false => hygienic!(__call.sleep(#sleep)),
            };
            return hygienic!(#label { #record } #wait; true);
        };
        let wait = match self.body.is_async {
            true => hygienic!(__call.wait(#sleep).unless(#signal).await),
            false => hygienic!(__call.sleep_unless(#signal)),
        };
        let (end_if_cancelled, admit) =
            (self.end_if_cancelled(give_up), self.admit(give_up, Kept::Failure));
        let with_failure = hygienic! {
            #record
            let __waited = #wait;
            #end_if_cancelled
            #admit
        };
        if !self.may_abandon() {
            return hygienic!(#with_failure false);
        }
        hygienic!('__recovered: {
            #label {
                #with_failure
                break '__recovered false;
            }
            let __waited = #wait;
            __call.end_wait_without_error(__waited);
            true
        })
    }

    /// A statement that gives up with `__failed`, if `__waited` says that `cancel` ended the wait.
    fn end_if_cancelled(&self, give_up: &TokenStream) -> TokenStream {
        let (private, origin) = (&self.private, self.reported_origin());
        let text = self.for_error(self.error_text(), quote!(#private::ErrorText::None));
        hygienic! {
            if let #private::Waited::Cancelled = __waited {
                let __event = __call.cancel(&#origin, #text);
                #give_up;
            }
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
