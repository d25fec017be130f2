//! Writes one attempt: the user's statements, in a closure or an `async` block.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::{Expansion, respan};
use crate::handover::Handover;
use crate::output;

impl Expansion<'_> {
    /// An expression that makes an attempt, and gives what it failed with. After a success
    /// `succeeded` leaves it, and may use `__value`.
    pub(super) fn attempt_until(&self, succeeded: TokenStream) -> TokenStream {
        let (Handover { swap, before, swap_back, .. }, attempt) = (&self.handover, self.attempt());
        let number =
            self.options.attempt_as.as_ref().map(|_| hygienic!(let __number = __call.attempt();));
        let (guard, failed) = match &self.options.callbacks.until {
            Some(f) => {
                let holds = self.ask(f, hygienic!(&__value), quote!(::core::primitive::bool));
                (quote!(if #holds), hygienic!(__failed))
            }
            None => (quote!(), hygienic!(::core::result::Result::Err(__failed))),
        };
        hygienic!({
            #swap
            let __outcome = { #number #before #attempt };
            #swap_back
            match __outcome {
                ::core::result::Result::Ok(__value) #guard => {
                    __call.succeed();
                    #succeeded
                }
                #failed => __failed,
            }
        })
    }

    /// One attempt, as an expression of type `Result`.
    fn attempt(&self) -> TokenStream {
        let Self { private, body, .. } = self;
        let output = output::inferable(&body.output);
        if !body.is_async {
            let block = self.block(quote!());
            let closure = hygienic!(|| -> #output #block);
            return self.result(hygienic!(#private::attempt(#closure)));
        }
        // An `async` block cannot declare its type, but `?` and coercions need to know it.
        let block = self.block(hygienic! {
            if let ::core::option::Option::Some(__never) = ::core::option::Option::None::<#output> {
                return __never;
            }
        });
        let block = self.advised(hygienic!(async #block));
        let Some(span) = self.options.timeout else { return self.result(hygienic!(#block.await)) };

        let (error, sleep) = (self.timeout_error(span), self.sleep());
        let finished = self.result(hygienic!(__outcome));
        hygienic! {
            let __alarm = __call.alarm(#sleep);
            let __finished = {
                let __attempt = ::core::pin::pin!(#block);
                __call.limit(__attempt, __alarm).await
            };
            match __finished {
                ::core::option::Option::Some(__outcome) => #finished,
                ::core::option::Option::None => ::core::result::Result::Err(#error),
            }
        }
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
        in_braces(quote!(#first #inside #number #own))
    }

    /// A `Result`, as the type that the function declares.
    pub(super) fn declared(&self, result: TokenStream) -> TokenStream {
        self.convert(quote!(from_result), result)
    }

    /// A value of the type that the function declares, as a `Result`.
    fn result(&self, declared: TokenStream) -> TokenStream {
        self.convert(quote!(into_result), declared)
    }

    /// Every use has the return type's span, so rustc reports a wrong type once, and there.
    fn convert(&self, method: TokenStream, argument: TokenStream) -> TokenStream {
        let (span, output) = (self.body.output.span(), output::inferable(&self.body.output));
        let private = respan(self.private.clone(), span);
        quote_spanned!(span=> <#output as #private::IsResult<_, _>>::#method(#argument))
    }
}
