//! Writes the calls of the user's options, so that they need no type annotations and rustc's
//! errors land on them.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use super::{Expansion, located, respan};
use crate::options::Callbacks;

impl Expansion<'_> {
    /// An expression that asks the options about `__error`, records the failure and gives its event.
    pub(super) fn fail(&self) -> TokenStream {
        let (private, origin, text) = (&self.private, self.reported_origin(), self.error_text());
        let Callbacks { when, down_when, busy_when, retry_after, on_retry, .. } =
            &self.options.callbacks;
        let (error, none) = (hygienic!(__error), quote!(::core::option::Option::None));
        let when = when
            .as_ref()
            .map_or(quote!(true), |f| self.ask(f, error.clone(), quote!(::core::primitive::bool)));
        let [is_down, is_busy] = [down_when, busy_when].map(|test| {
            test.as_ref().map_or(hygienic!(__retryable), |f| {
                self.ask(f, error.clone(), quote!(::core::primitive::bool))
            })
        });
        let hint = retry_after.as_ref().map_or(none.clone(), |f| {
            let hint =
                self.ask(f, error.clone(), quote!(::core::option::Option<::core::time::Duration>));
            hygienic!(if __retryable || __busy { #hint } else { #none })
        });
        let on_retry = self
            .tell(on_retry, error)
            .map(|tell| hygienic!(if let #private::Event::Retry(__event) = __event { #tell }));
        hygienic!({
            let __retryable = #when;
            let __busy = #is_busy;
            let __hint = #hint;
            let __verdict = #private::Verdict::new(__retryable, #is_down, __hint).busy(__busy);
            let __event = __call.fail(__attempt, &#origin, __verdict, #text);
            #on_retry
            __event
        })
    }

    /// The text of `__error`, if its type has one.
    pub(super) fn error_text(&self) -> TokenStream {
        let private = &self.private;
        hygienic!({
            use #private::ErrorTextOf as _;
            (&&&&&#private::Probe(__error)).error_text()
        })
    }

    /// The error of an attempt that ran past the `timeout` at `span`.
    pub(super) fn timeout_error(&self, span: Span) -> TokenStream {
        let private = &self.private;
        match &self.options.callbacks.on_timeout {
            Some(f @ Expr::Closure(_)) => quote!(#private::attempt(#f)),
            Some(f) => call(f, quote!()),
            None => respan(quote!(#private::FromTimedOut::timed_out()), span),
        }
    }

    /// The error of a call that a breaker refuses with `__open`, if the attribute says how to make one.
    pub(super) fn refusal_error(&self) -> Option<TokenStream> {
        let (private, open) = (&self.private, hygienic!(__open));
        Some(match &self.options.callbacks.on_open {
            Some(f @ Expr::Closure(_)) => quote_spanned!(located(f)=> #private::on_open(#open, #f)),
            Some(f) => call(f, open),
            None => {
                let from =
                    respan(quote!(#private::FromBreakerOpen::refused), self.options.breaker?);
                quote_spanned!(self.options.breaker?=> #from(#open))
            }
        })
    }

    pub(super) fn sleep(&self) -> TokenStream {
        let private = &self.private;
        match &self.options.callbacks.sleep {
            Some(f @ Expr::Closure(_)) => quote!(#f),
            Some(f) => {
                let sleep = call(f, hygienic!(__wait));
                hygienic!(|__wait| #sleep)
            }
            None if self.body.is_async => quote!(#private::sleep_in_task),
            None => quote!(#private::sleep_on_thread),
        }
    }

    /// The future that `cancel` gives.
    pub(super) fn signal(&self) -> Option<TokenStream> {
        let cancel = self.options.callbacks.cancel.as_ref()?;
        let private = respan(self.private.clone(), cancel.span());
        Some(quote_spanned!(located(cancel)=> #private::Signal::into_signal(#cancel)))
    }

    /// The function's last statements. `give_up` binds `__failed`, an error, and `__event`.
    ///
    /// A closure is not called but written out in place, so that it may use `?` and `.await`. Only
    /// its own pattern then holds the error.
    pub(super) fn fallback(&self, give_up: TokenStream) -> TokenStream {
        let error = hygienic!(__error);
        let closure = match &self.options.callbacks.fallback {
            Some(Expr::Closure(closure)) => closure,
            other => {
                let result = match other {
                    Some(f) => call(f, error),
                    None => self.declared(hygienic!(::core::result::Result::Err(#error))),
                };
                return hygienic!(let __error = { #give_up __failed }; #result);
            }
        };
        let result = match &*closure.body {
            Expr::Async(block) if self.body.is_async => statements(&block.block),
            Expr::Block(block) if block.label.is_none() => statements(&block.block),
            other => other.to_token_stream(),
        };
        let error = &closure.inputs[0];
        match closure.inputs.get(1) {
            None => hygienic!(let #error = { #give_up __failed }; { #result }),
            Some(event) => hygienic! {
                let __last_event;
                let #error = { #give_up __last_event = __event; __failed };
                let #event = &__last_event;
                { #result }
            },
        }
    }

    /// `f(reference)`, which must give the type `answer`.
    pub(super) fn ask(&self, f: &Expr, reference: TokenStream, answer: TokenStream) -> TokenStream {
        let private = &self.private;
        match f {
            Expr::Closure(_) => {
                quote_spanned!(located(f)=> #private::call1::<_, #answer>(#reference, #f))
            }
            _ => {
                let called = call(f, reference);
                hygienic!({ let __answer: #answer = #called; __answer })
            }
        }
    }

    /// `f(error, &__event);`, if there is such a hook.
    pub(super) fn tell(&self, f: &Option<Expr>, error: TokenStream) -> Option<TokenStream> {
        let (f, private, arguments) = (f.as_ref()?, &self.private, hygienic!(#error, &__event));
        let told = match f {
            Expr::Closure(_) => quote_spanned!(located(f)=> #private::call2(#arguments, #f)),
            _ => call(f, arguments),
        };
        // A future or a `Result` would otherwise be dropped in silence.
        Some(hygienic!(let () = #told;))
    }
}

/// Calls a path, or any other expression, directly, so that its arguments can be coerced.
fn call(f: &Expr, arguments: TokenStream) -> TokenStream {
    match f {
        Expr::Path(_) => quote_spanned!(located(f)=> #f(#arguments)),
        _ => quote_spanned!(located(f)=> (#f)(#arguments)),
    }
}

fn statements(block: &syn::Block) -> TokenStream {
    block.stmts.iter().map(ToTokens::to_token_stream).collect()
}
