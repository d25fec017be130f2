//! Writes one attempt: the user's statements, in a closure or an `async` block.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::{Expansion, respan};
use crate::handover::{Handover, ORIGINAL_SELF};
use crate::{output, receiver};

/// An async attempt that may race a timeout.
struct Race {
    /// Statements that give its result, or `None` if the timeout has ended it.
    finished: TokenStream,
    /// Its `Result` in that case.
    timed_out: TokenStream,
}

impl Expansion<'_> {
    /// An expression that makes an attempt, and gives what it failed with. After a success
    /// `succeeded` leaves it, and may use `__value`.
    pub(super) fn attempt_until(&self, succeeded: TokenStream) -> TokenStream {
        let (attempt, succeed) = (self.attempt(), self.succeed());
        let (guard, failed) = match &self.options.callbacks.until {
            Some(f) => {
                let holds = self.ask(f, hygienic!(&__value), quote!(::core::primitive::bool));
                (quote!(if #holds), hygienic!(__failed))
            }
            None => (quote!(), hygienic!(::core::result::Result::Err(__failed))),
        };
        hygienic!({
            #attempt
            match __outcome {
                ::core::result::Result::Ok(__value) #guard => {
                    #succeed
                    #succeeded
                }
                #failed => __failed,
            }
        })
    }

    /// Statements that make one attempt, and bind its `Result` to `__outcome`.
    fn attempt(&self) -> TokenStream {
        let Handover { swap, before, swap_back, .. } = &self.handover;
        let number =
            self.options.attempt_as.as_ref().map(|_| hygienic!(let __number = __call.attempt();));
        let outcome = if !self.body.is_async {
            let (private, closure) = (&self.private, self.closure());
            let mark = self
                .options
                .may_mark_attempts()
                .then(|| hygienic!(let __inside = __attempt.enter();));
            let outcome = hygienic!({ #mark #private::attempt(#closure) });
            if self.infers_errors() { hygienic!(__output.is_value(#outcome)) } else { outcome }
        } else if let Some(Race { finished, timed_out }) = self.race() {
            let outcome = self.result(hygienic!(__outcome));
            return hygienic! {
                #swap
                let __finished = { #number #finished };
                #swap_back
                let __outcome = match __finished {
                    ::core::option::Option::Some(__outcome) => #outcome,
                    ::core::option::Option::None => #timed_out,
                };
            };
        } else {
            let future = self.future();
            hygienic!(#future.await)
        };
        let outcome = self.result(outcome);
        hygienic!(#swap let __outcome = { #number #before #outcome }; #swap_back)
    }

    /// `None` if an async attempt has nothing to race, and means nothing to the calls inside it.
    fn race(&self) -> Option<Race> {
        let (private, before, future) = (&self.private, &self.handover.before, self.future());
        let future =
            if self.infers_errors() { hygienic!(__output.is_future(#future)) } else { future };
        if let Some(timeout) = &self.options.timeout {
            // `sleep` and `on_timeout` get the original arguments, since the attempt may move its clones.
            let sleep = match self.handover.swap.is_empty() {
                true => self.sleep(),
                false => receiver::rename(&self.sleep(), ORIGINAL_SELF),
            };
            let error = self.timeout_error(timeout.span());
            let finished = hygienic! {
                let __alarm = __attempt.alarm(#sleep);
                #before
                let __work = ::core::pin::pin!(#future);
                __attempt.race(__work, __alarm, |_| true).await
            };
            return Some(Race { finished, timed_out: quote!(::core::result::Result::Err(#error)) });
        }
        let (ends, timed_out) = if self.may_abandon() {
            let maker =
                hygienic!(({ use #private::TimeoutMaker as _; (&&__output).timeout_maker() }));
            let (origin, has_when) =
                (self.reported_origin(), self.options.callbacks.when.is_some());
            let made = self.result(hygienic!(__make(#private::TimedOut)));
            let timed_out = hygienic! {
                match #maker {
                    ::core::option::Option::Some(__make) => #made,
                    ::core::option::Option::None => break '__recorded,
                }
            };
            (
                hygienic!(|__attempt| #maker.is_some() || __call.abandon(__attempt, &#origin, #has_when)),
                timed_out,
            )
        } else if self.options.may_mark_attempts() {
            (quote!(|_| false), quote!(::core::unreachable!()))
        } else {
            return None;
        };
        // Two awaits, so that a first try pays for no wrapper. The timer is our own, since the user's
        // `sleep` may borrow what the attempt changes.
        let finished = hygienic! {
            #before
            let __work = #future;
            if __attempt.needs_race() {
                __attempt.race_boxed(__work, #ends).await
            } else {
                ::core::option::Option::Some(__work.await)
            }
        };
        Some(Race { finished, timed_out })
    }

    /// Whether an attempt may time out with no error, and leave the block `'__recorded` early.
    pub(super) fn may_abandon(&self) -> bool {
        self.body.is_async && self.options.infers_timeout_error()
    }

    fn infers_errors(&self) -> bool {
        self.may_abandon() || self.options.infers_refusal_error()
    }

    /// Declares `__output`, through which the error's type is asked what it can be made from.
    pub(super) fn output(&self) -> Option<TokenStream> {
        let (private, output) = (&self.private, output::inferable(&self.body.output));
        self.infers_errors().then(|| hygienic!(let __output = #private::Output::<#output>::NEW;))
    }

    /// The closure of a blocking attempt.
    fn closure(&self) -> TokenStream {
        let (output, block) = (output::inferable(&self.body.output), self.block(quote!()));
        self.advised(hygienic!(|| -> #output, #block)).unwrap_or(hygienic!(|| -> #output #block))
    }

    /// The `async` block of an async attempt.
    fn future(&self) -> TokenStream {
        let output = output::inferable(&self.body.output);
        // An `async` block cannot declare its type, but `?` and coercions need to know it.
        let block = self.block(hygienic! {
            if let ::core::option::Option::Some(__never) = ::core::option::Option::None::<#output> {
                return __never;
            }
        });
        self.advised(hygienic!(async #block)).unwrap_or(hygienic!(async #block))
    }

    /// If the result may borrow what an attempt changes, a call of the macro whose name is advice.
    /// It writes the closure or `async` block, which rustc then blames.
    fn advised(&self, parts: TokenStream) -> Option<TokenStream> {
        let private = &self.private;
        self.handover.may_lend.then(|| hygienic! {
            #private::return_an_index_or_an_owned_value_and_borrow_outside_the_retried_function!(#parts)
        })
    }

    /// The block of an attempt: `first`, the handover, and then the user's block.
    ///
    /// Both blocks have the user's braces, from which rustc takes the edition and the extent of
    /// coverage. The user's statements keep a block to themselves, so that lints see them as written.
    fn block(&self, first: TokenStream) -> TokenStream {
        let (inside, statements) = (&self.handover.inside, &self.body.statements);
        let number = self.options.attempt_as.as_ref().map(|name| hygienic!(let #name = __number;));
        let in_braces = |contents: TokenStream| {
            let mut block = TokenStream::new();
            self.body.braces.surround(&mut block, |block| block.extend(contents));
            block
        };
        // Without the `;`, the braces round a lone expression would be called unnecessary.
        let own = in_braces(hygienic!(; #statements));
        // These braces are of edition 2024, so the tail's temporaries end here, before the arguments
        // that `inside` declares. In a function of any edition they end before the arguments too.
        let own = hygienic!({ #own });
        in_braces(quote!(#first #inside #number #own))
    }

    /// A `Result`, as the type that the function declares.
    pub(super) fn declared(&self, result: TokenStream) -> TokenStream {
        self.convert(quote!(from_result), result)
    }

    /// A value of the type that the function declares, as a `Result`.
    pub(super) fn result(&self, declared: TokenStream) -> TokenStream {
        self.convert(quote!(into_result), declared)
    }

    /// Every use has the return type's span, so rustc reports a wrong type once, and there.
    fn convert(&self, method: TokenStream, argument: TokenStream) -> TokenStream {
        let (span, output) = (self.body.output.span(), output::inferable(&self.body.output));
        let private = respan(self.private.clone(), span);
        quote_spanned!(span=> <#output as #private::IsResult<_, _>>::#method(#argument))
    }
}
