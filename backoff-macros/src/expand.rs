//! Writes the loop. For an async function it is, in outline:
//!
//! ```text
//! static SITE: Site = Site::new(…the policy's name and text…);
//! let mut call = SITE.start();
//! let error = loop {
//!     {
//!         let error = match async { BODY }.await { Ok(value) => return Ok(value), Err(e) => e };
//!         if let GiveUp = call.fail(…) { break error }
//!     } // The error is gone before the wait, so it need not be `Send`.
//!     call = call.wait(sleep).await;
//! };
//! Err(error)
//! ```
//!
//! A blocking function has a closure, called on the spot, for the `async` block, and hands the
//! same pieces to a loop in core. Either way the body is written once, and `?` and `return` leave
//! only the attempt.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Expr, ext::IdentExt};

use crate::bindings::{Handover, hand_over};
use crate::body::Body;
use crate::options::{Callbacks, Choice, Options};
use crate::output;
use crate::tokens::rename_self;

/// `quote!`, with variables that the user's code can neither see nor shadow.
macro_rules! hygienic {
    ($($tokens:tt)*) => { quote_spanned!(Span::mixed_site()=> $($tokens)*) };
}

pub(crate) fn retry_loop(options: &Options, mut body: Body) -> syn::Result<TokenStream> {
    output::check(&body.output)?;
    if let (Some(span), false) = (options.timeout, body.is_async) {
        let message = "`timeout` needs an async function, because a blocking call cannot be \
            interrupted; set a timeout on the call itself, and `deadline` here";
        return Err(Error::new(span, message));
    }
    let mut options = options.clone();
    if let Some(name) = body.bindings.renamed_self() {
        for expr in options.expressions() {
            *expr = syn::parse2(rename_self(expr, name))?;
        }
    }
    let handover = hand_over(&mut body, &options)?;
    let core = &options.core;
    let private = quote!(#core::__private);
    Ok(Expansion { options: &options, body: &body, handover, private }.write())
}

struct Expansion<'a> {
    options: &'a Options,
    body: &'a Body,
    handover: Handover,
    /// The path of core's hidden module.
    private: TokenStream,
}

impl Expansion<'_> {
    fn write(&self) -> TokenStream {
        let (site, once, (pattern, fallback)) = (self.site(), &self.handover.once, self.fallback());
        let chosen = match &self.options.choice {
            Choice::Using(expr) => {
                let private = &self.private;
                let chosen = quote_spanned!(located(expr)=> #private::Chosen::new(&(#expr)));
                hygienic!(let __chosen = #chosen;)
            }
            _ => quote!(),
        };
        let until_give_up =
            if self.body.is_async { self.async_loop() } else { self.blocking_loop() };
        hygienic! {
            #site
            #chosen
            #once
            let #pattern = #until_give_up;
            #fallback
        }
    }

    /// An expression that returns a success from the function, or else gives the last error.
    fn async_loop(&self) -> TokenStream {
        let (before, attempt, sleep) = (&self.handover.before, self.attempt(), self.sleep());
        let ((_, start), error_of) = (self.start(), self.error_of(hygienic!(__outcome)));
        let decide = self.decide(hygienic!(break __failure;));
        hygienic!({
            let mut __call = #start;
            loop {
                {
                    let __outcome = { #before #attempt };
                    let __failure = #error_of;
                    let __error = &__failure;
                    #decide
                }
                __call = __call.wait(#sleep).await;
            }
        })
    }

    fn blocking_loop(&self) -> TokenStream {
        let (private, before) = (&self.private, &self.handover.before);
        let ((idle, start), attempt, sleep) = (self.start(), self.attempt(), self.sleep());
        let decide = self.decide(hygienic!(return #private::Stepped::GaveUp;));
        self.error_of(hygienic! {
            #private::drive(#idle, #[inline(always)] |__step| match __step {
                #private::Step::Attempt => #private::Stepped::Attempted({ #before #attempt }),
                #private::Step::Start => #private::Stepped::Started(#start),
                #private::Step::Recover(__call, __error) => {
                    #decide
                    __call.sleep(#sleep);
                    #private::Stepped::Waited
                }
            })
        })
    }

    fn error_of(&self, result: TokenStream) -> TokenStream {
        let success = self.outcome(hygienic!(::core::result::Result::Ok(__value)));
        hygienic! {
            match #result {
                ::core::result::Result::Ok(__value) => return #success,
                ::core::result::Result::Err(__error) => __error,
            }
        }
    }

    /// Statements that report `__error`, a reference, and run `give_up` if that is the verdict.
    fn decide(&self, give_up: TokenStream) -> TokenStream {
        let (private, origin) = (&self.private, self.origin());
        let Callbacks { when, retry_after, on_retry, on_give_up, .. } = &self.options.callbacks;
        let none = quote!(::core::option::Option::None);
        let when =
            when.as_ref().map_or(quote!(true), |f| self.ask(f, quote!(::core::primitive::bool)));
        let hint = retry_after.as_ref().map_or(none.clone(), |f| {
            let hint = self.ask(f, quote!(::core::option::Option<::core::time::Duration>));
            hygienic!(if __retryable { #hint } else { #none })
        });
        let [on_retry, on_give_up] =
            [on_retry, on_give_up].map(|f| f.as_ref().map(|f| self.tell(f)));
        hygienic! {
            let __retryable = #when;
            let __hint = #hint;
            let __text = {
                use #private::ErrorTextOf as _;
                (&&&#private::Probe(__error)).error_text()
            };
            match __call.fail(#origin, __retryable, __hint, __text) {
                #private::Verdict::Retry(__event) => { #on_retry }
                #private::Verdict::GiveUp(__event) => { #on_give_up #give_up }
            }
        }
    }

    fn site(&self) -> TokenStream {
        let Self { private, options, body, .. } = self;
        let optional = |text: Option<String>| match text {
            Some(text) => quote!(::core::option::Option::Some(#text)),
            None => quote!(::core::option::Option::None),
        };
        let name = match &options.choice {
            Choice::Named(name) => Some(name.clone()),
            _ => None,
        };
        let register = name.is_some().then(|| quote!(#private::register_site!(__BACKOFF_SITE);));
        let function = format!("::{}", body.function.unraw());
        let (name, text) =
            (optional(name), optional(options.settings.as_ref().map(ToString::to_string)));
        let (eager, has_timeout) = (self.is_eager(), options.timeout.is_some());
        let clock = if body.is_async { quote!(Async) } else { quote!(Blocking) };
        quote! {
            static __BACKOFF_SITE: #private::Site = #private::Site::new(
                ::core::concat!(::core::module_path!(), #function),
                #name,
                #text,
                #eager,
                #has_timeout,
                #private::Clock::#clock,
            );
            #register
        }
    }

    /// Expressions that tell whether the call needs no work up front, and that begin it.
    fn start(&self) -> (TokenStream, TokenStream) {
        let (private, origin) = (&self.private, self.origin());
        match self.options.choice {
            Choice::Inline if !self.is_eager() => (quote!(true), quote!(#private::Call::idle())),
            Choice::Inline | Choice::Named(_) => {
                (quote!(__BACKOFF_SITE.is_idle()), quote!(__BACKOFF_SITE.start()))
            }
            Choice::Using(_) => (quote!(#origin.is_idle()), quote!(#private::Call::start(#origin))),
        }
    }

    /// The expression that tells core whose call this is.
    fn origin(&self) -> TokenStream {
        match self.options.choice {
            Choice::Using(_) => hygienic!(__BACKOFF_SITE.using(&__chosen)),
            _ => quote!(__BACKOFF_SITE.origin()),
        }
    }

    /// One attempt, as an expression of type `Result`.
    fn attempt(&self) -> TokenStream {
        let Self { private, body, handover: Handover { inside, .. }, .. } = self;
        let (statements, output) = (&body.statements, output::inferable(&body.output));
        if !body.is_async {
            return self
                .result(hygienic!(#private::attempt(|| -> #output { #inside #statements })));
        }
        // An `async` block cannot declare its type, but `?` and coercions need to know it.
        let block = hygienic! {
            async {
                if let ::core::option::Option::Some(__never) = ::core::option::Option::None::<#output> {
                    return __never;
                }
                #inside
                #statements
            }
        };
        let Some(span) = self.options.timeout else { return self.result(hygienic!(#block.await)) };

        let error = match &self.options.callbacks.on_timeout {
            Some(f @ Expr::Closure(_)) => quote!(#private::attempt(#f)),
            Some(f) => call(f, quote!()),
            None => respan(quote!(#private::FromTimedOut::timed_out()), span),
        };
        let (sleep, finished) = (self.sleep(), self.result(hygienic!(__outcome)));
        hygienic! {
            let __timer = __call.timer(#sleep);
            let __finished = {
                let __attempt = ::core::pin::pin!(#block);
                __call.limit(__attempt, __timer).await
            };
            match __finished {
                ::core::option::Option::Some(__outcome) => #finished,
                ::core::option::Option::None => ::core::result::Result::Err(#error),
            }
        }
    }

    fn sleep(&self) -> TokenStream {
        let private = &self.private;
        match &self.options.callbacks.sleep {
            Some(f @ Expr::Closure(_)) => quote!(#f),
            Some(f) => {
                let sleep = call(f, hygienic!(__wait));
                hygienic!(|__wait| #sleep)
            }
            None if self.body.is_async => quote!(#private::tokio_sleep!()),
            None => quote!(#private::sleep_on_thread),
        }
    }

    /// The pattern that takes the last error, and the function's result. A closure is not called
    /// but written out in place, so that it may use `?` and `.await`.
    fn fallback(&self) -> (TokenStream, TokenStream) {
        let error = hygienic!(__error);
        let result = match &self.options.callbacks.fallback {
            Some(Expr::Closure(closure)) => {
                let statements = match &*closure.body {
                    Expr::Async(it) if self.body.is_async => Some(&it.block.stmts),
                    Expr::Block(it) if it.label.is_none() => Some(&it.block.stmts),
                    _ => None,
                };
                let result =
                    statements.map_or(closure.body.to_token_stream(), |it| quote!(#(#it)*));
                return (closure.inputs.first().to_token_stream(), hygienic!({ #result }));
            }
            Some(f) => call(f, error.clone()),
            None => self.outcome(hygienic!(::core::result::Result::Err(__error))),
        };
        (error, result)
    }

    /// `f(&error)`.
    fn ask(&self, f: &Expr, answer: TokenStream) -> TokenStream {
        let (private, error) = (&self.private, hygienic!(__error));
        match f {
            Expr::Closure(_) => {
                quote_spanned!(located(f)=> #private::call1::<_, #answer>(#error, #f))
            }
            _ => {
                let called = call(f, error);
                hygienic!({ let __answer: #answer = #called; __answer })
            }
        }
    }

    /// `f(&error, &event);`.
    fn tell(&self, f: &Expr) -> TokenStream {
        let (private, arguments) = (&self.private, hygienic!(__error, &__event));
        let told = match f {
            Expr::Closure(_) => quote_spanned!(located(f)=> #private::call2(#arguments, #f)),
            _ => call(f, arguments),
        };
        // A future or a `Result` would otherwise be dropped in silence.
        hygienic!(let () = #told;)
    }

    fn outcome(&self, result: TokenStream) -> TokenStream {
        self.through_outcome(quote!(from_result), result)
    }

    fn result(&self, outcome: TokenStream) -> TokenStream {
        self.through_outcome(quote!(into_result), outcome)
    }

    /// Every use has the return type's span, so rustc reports a wrong type once, and there.
    fn through_outcome(&self, method: TokenStream, argument: TokenStream) -> TokenStream {
        let (span, output) = (self.body.output.span(), output::inferable(&self.body.output));
        let private = respan(self.private.clone(), span);
        quote_spanned!(span=> <#output as #private::Outcome<_, _>>::#method(#argument))
    }

    fn is_eager(&self) -> bool {
        self.options.settings.as_ref().is_some_and(|settings| settings.is_eager())
    }
}

/// Calls a path, or any other expression, directly, so that its arguments can be coerced.
fn call(f: &Expr, arguments: TokenStream) -> TokenStream {
    match f {
        Expr::Path(_) => quote_spanned!(located(f)=> #f(#arguments)),
        _ => quote_spanned!(located(f)=> (#f)(#arguments)),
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
