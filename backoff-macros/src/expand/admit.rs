//! Writes the admission of an attempt: its waits at a breaker, and the error of a refusal.

use proc_macro2::TokenStream;
use quote::quote;

use super::Expansion;

/// What a call holds while it waits in line.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kept {
    Nothing,
    /// `__failed`, for `cancel` to return.
    Failure,
}

impl Expansion<'_> {
    /// Statements that have the next attempt admitted. `give_up` leaves them, and may use `__failed`
    /// and `__event`.
    pub(super) fn admit(&self, give_up: &TokenStream, kept: Kept) -> TokenStream {
        let origin = self.origin();
        if !self.options.may_have_breaker() {
            return hygienic!(__call.admit(&#origin););
        }
        let wait = match (self.body.is_async, self.signal()) {
            (true, Some(signal)) => hygienic!(__call.wait_in_line_unless(#signal).await),
            (true, None) => hygienic!(__call.wait_in_line().await),
            (false, Some(signal)) => hygienic!(__call.sleep_in_line_unless(#signal)),
            (false, None) => hygienic!(__call.sleep_in_line()),
        };
        // With nothing to return, a cancelled call is one that can wait no longer.
        let end_if_cancelled = (kept == Kept::Failure).then(|| self.end_if_cancelled(give_up));
        let (can_be_refused, refused) = self.refusal();
        let end_if_refused = self.end_if_refused(refused, give_up);
        hygienic! {
            while __call.admit(&#origin.refusable(#can_be_refused)) {
                let __waited = #wait;
                #end_if_cancelled
            }
            #end_if_refused
        }
    }

    /// Whether the function can be refused, and an `Option` of its result if it has been.
    fn refusal(&self) -> (TokenStream, TokenStream) {
        let (private, some, none) = (
            &self.private,
            quote!(::core::option::Option::Some),
            quote!(::core::option::Option::None),
        );
        let Some(error) = self.refusal_error() else {
            let maker =
                hygienic!(({ use #private::RefusalMaker as _; (&&__output).refusal_maker() }));
            let refused =
                hygienic!(#maker.zip(__call.refusal()).map(|(__make, __open)| __make(__open)));
            return (quote!(#maker.is_some()), refused);
        };
        // This gives the error the type that the function declares, which the probe for its text needs.
        let result = self.declared(quote!(::core::result::Result::Err(#error)));
        (
            quote!(true),
            hygienic!(match __call.refusal() { #some(__open) => #some(#result), #none => #none }),
        )
    }

    fn end_if_refused(&self, refused: TokenStream, give_up: &TokenStream) -> TokenStream {
        let (outcome, origin, text) =
            (self.result(hygienic!(__refused)), self.reported_origin(), self.error_text());
        let failed = match self.options.callbacks.until {
            Some(_) => hygienic!(::core::result::Result::Err(__failed)),
            None => hygienic!(__failed),
        };
        hygienic! {
            if let ::core::option::Option::Some(__refused) = #refused {
                if let ::core::result::Result::Err(__failed) = #outcome {
                    let __event = {
                        let __error = &__failed;
                        __call.refuse(&#origin, #text)
                    };
                    let __failed = #failed;
                    #give_up;
                }
            }
        }
    }
}
