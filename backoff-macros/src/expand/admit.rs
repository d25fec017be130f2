//! Writes the admission of an attempt, and the end of a call that gets none.

use proc_macro2::TokenStream;
use quote::quote;

use super::Expansion;

impl Expansion<'_> {
    /// An expression that gives the next attempt, or else leaves `'__call`.
    pub(super) fn admit(&self) -> TokenStream {
        let (origin, reported) = (self.origin(), self.reported_origin());
        let (can_be_refused, refused) = self.refusal();
        // The user's `cancel` is evaluated only if there is a wait for it to end.
        let (signal, keeps_error, take_kept, failed) = match self.signal() {
            None => (quote!(::core::future::pending::<()>()), quote!(false), None, refused),
            Some(signal) => (
                hygienic!(async { let _ = #signal.await; }),
                hygienic!(__keeps_error),
                Some(hygienic!(let __kept = __kept.take(); let __keeps_error = __kept.is_some();)),
                hygienic! {
                    match __kept {
                        ::core::option::Option::Some(__failed) if __refusal.is_cancelled => __failed,
                        _ => #refused,
                    }
                },
            ),
        };
        let origin = hygienic!(#origin.ending_by(#can_be_refused, #keeps_error));
        let admitted = match self.body.is_async {
            true => hygienic!(__call.admit(|| #origin, #signal).await),
            false => hygienic!(__call.admit_blocking(&#origin, #signal)),
        };
        let text = self.for_error(self.error_text(), {
            let private = &self.private;
            quote!(#private::ErrorText::None)
        });
        let give_up =
            match self.options.may_wait_in_line() || self.options.callbacks.cancel.is_some() {
                false => quote!(::core::unreachable!()),
                true => hygienic!({
                    let __failed = #failed;
                    let __event = __call.give_up(__refusal, &#reported, #text);
                    break '__call (__failed, __event);
                }),
            };
        hygienic!({
            #take_kept
            match #admitted {
                ::core::result::Result::Ok(__attempt) => __attempt,
                ::core::result::Result::Err(__refusal) => #give_up,
            }
        })
    }

    /// Whether a breaker or a throttle can refuse the function, and what it has then failed with.
    fn refusal(&self) -> (TokenStream, TokenStream) {
        if !self.options.may_wait_in_line() {
            return (quote!(false), quote!(::core::unreachable!()));
        }
        let private = &self.private;
        let (can_be_refused, declared) = match self.refusal_error() {
            // This gives the error the type that the function declares, which the probe for its text needs.
            Some(error) => {
                (quote!(true), self.declared(quote!(::core::result::Result::Err(#error))))
            }
            None => {
                let maker =
                    hygienic!(({ use #private::RefusalMaker as _; (&&__output).refusal_maker() }));
                (quote!(#maker.is_some()), hygienic!(#private::made(#maker, __open)))
            }
        };
        let result = self.result(declared);
        let failed = match self.options.callbacks.until {
            Some(_) => result,
            None => quote!(#private::error_of(#result)),
        };
        (can_be_refused, hygienic!({ let __open = __refusal.open; #failed }))
    }
}
