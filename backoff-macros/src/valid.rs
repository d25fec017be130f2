//! Refuses options that do not fit the function, and warns of what the loop will change.

use backoff_core::__private::macros::did_you_mean;
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::spanned::Spanned;
use syn::{Error, FnArg};

use crate::bindings::{Binding, Kind};
use crate::body::Body;
use crate::options::Options;
use crate::{buffers, output};

/// Gives the statements that raise warnings, and the errors that depend on `cfg`.
pub(crate) fn check(body: &Body<'_>, options: &Options) -> syn::Result<TokenStream> {
    output::check(&body.output)?;
    if !body.is_async {
        check_blocking(body, options)?;
    }
    check_lists(body, options)?;
    let mut raised = TokenStream::new();
    for binding in body.bindings.iter() {
        if let Some(error) = mistake(binding, options) {
            raised.extend(binding.in_scope.refuse(error)?);
        }
    }
    raised.extend(lost_caller(body));
    raised
        .extend(body.function.signature.inputs.iter().filter_map(|input| lent_buffer(body, input)));
    Ok(raised)
}

/// Refuses the options that only an async function can have.
fn check_blocking(body: &Body<'_>, options: &Options) -> syn::Result<()> {
    if let Some(key) = &options.timeout {
        // An attribute that expanded earlier may have put the async body inside a runtime.
        let advice = if body.statements.to_string().contains("block_on") {
            "and this one blocks on a runtime; put `#[retry]` above `#[tokio::main]` or \
             `#[tokio::test]`, or on the async function that it runs"
        } else if key == "timeout" {
            "because a blocking call cannot be interrupted; set a timeout on the call itself, and \
             `deadline` here"
        } else {
            "because a blocking call cannot be interrupted; remove it, and set a timeout on the call \
             itself"
        };
        return Err(Error::new(key.span(), format!("`{key}` needs an async function, {advice}")));
    }
    if let (Some(_), Some(sleep)) = (&options.callbacks.cancel, &options.callbacks.sleep) {
        let message = "a blocking function cannot have both `cancel` and `sleep`, because nothing \
            can end your own `sleep` early; remove one of the two";
        return Err(Error::new_spanned(sleep, message));
    }
    Ok(())
}

/// Checks the names in `clone` and `keep`.
fn check_lists(body: &Body<'_>, options: &Options) -> syn::Result<()> {
    let listed: Vec<_> = options.clone.iter().chain(&options.keep).collect();
    for (index, name) in listed.iter().enumerate() {
        let refuse = |message: String| Err(Error::new(name.span(), message));
        if !body.bindings.iter().any(|binding| binding.is_called(name)) {
            let names: Vec<_> = body.bindings.iter().map(Binding::name).collect();
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let advice = did_you_mean(&name.to_string(), &names);
            return refuse(format!("`{name}` is not an argument of this function; {advice}"));
        }
        if listed[..index].contains(name) {
            return refuse(format!("`{name}` is listed twice; put it in `clone` or in `keep`"));
        }
    }
    Ok(())
}

/// What is wrong with the options, if this variable is in scope.
fn mistake(binding: &Binding, options: &Options) -> Option<Error> {
    let find = |list: &[Ident]| list.iter().find(|name| binding.is_called(name)).map(Ident::span);
    let (name, cloned) = (binding.name(), find(&options.clone));
    let is_reference = !matches!(binding.kind, Kind::Value | Kind::SharedSelf | Kind::Local);
    let may_change = binding.is_mut && !matches!(binding.kind, Kind::PinnedReference | Kind::Local);

    let (span, message) = if let Some(span) = find(options.attempt_as.as_slice()) {
        let message = format!(
            "`attempt_as` would hide this function's own `{name}` from its body; choose another name"
        );
        (span, message)
    } else if let Some(span) = cloned.filter(|_| is_reference) {
        let message = format!(
            "`{name}` is a mutable reference, so every attempt works on the same value; remove it \
             from `clone`, and clone what it points to in the body"
        );
        (span, message)
    } else if may_change && cloned.or(find(&options.keep)).is_none() {
        let message = format!(
            "one attempt's changes to `{name}` would reach the next; add `clone({name})` to start \
             each attempt afresh, or `keep({name})` to carry them over"
        );
        (binding.ident.span(), message)
    } else {
        return None;
    };
    Some(Error::new(span, message))
}

/// A blocking attempt is a closure, which stable Rust cannot give `#[track_caller]`. In an `async`
/// block the caller is lost with or without us.
fn lost_caller(body: &Body<'_>) -> Option<TokenStream> {
    let attribute = body.function.attribute("track_caller").filter(|_| !body.is_async)?;
    let message = "`#[track_caller]` does not reach a retried body, so `Location::caller()` and \
        panics give a place inside this function; put it on a wrapper that passes \
        `Location::caller()` as an argument";
    Some(warning("track_caller_with_retry", attribute.path().span(), message))
}

/// It is only a warning, since the result may borrow something else after all.
fn lent_buffer(body: &Body<'_>, input: &FnArg) -> Option<TokenStream> {
    let ident = buffers::filled_and_lent(body, input)?;
    let binding = body.bindings.iter().find(|binding| binding.ident == *ident)?;
    let message = format!(
        "a retried function cannot both change `{}` and return a borrow of it, because the next \
         attempt would borrow it again; return a length, an index or an owned value, and borrow \
         outside the function",
        binding.name(),
    );
    let (in_scope, warning) =
        (&binding.in_scope, warning("borrow_with_retry", ident.span(), &message));
    Some(quote!(#in_scope #warning))
}

/// On stable Rust, a macro can warn only by using something that is deprecated.
fn warning(name: &str, span: Span, message: &str) -> TokenStream {
    let (declared, used) = (Ident::new(name, Span::call_site()), Ident::new(name, span));
    quote!({
        #[deprecated(note = #message)]
        fn #declared() {}
        #used();
    })
}
