//! Keeps the meaning of a macro call that uses `self` by its name, once `self` has been renamed.
//!
//! ```text
//! format!("{self:?}")   →   format!("{self:?}", self = renamed)
//! info!(?self.id)       →   info!(self.id = ?renamed.id)
//! assert!(self.open)    →   assert!(renamed.open, "assertion failed: {}", stringify!(self.open))
//! ```
//!
//! No string is edited, so a wrong guess about a macro is a compile error and never a changed value.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Expr, LitStr, Token};

use crate::tokens::{is_punct, mentions};

/// A macro that is being called.
pub(crate) struct Callee {
    name: String,
    /// Whether its path says that it is `tracing`'s. slog has the same names, with other arguments.
    is_of_tracing: bool,
}

impl Callee {
    /// The macro whose path and `!` are the last of these tokens.
    pub(crate) fn ending(tokens: &[TokenTree]) -> Option<Self> {
        let [path @ .., name, bang] = tokens else { return None };
        // A keyword here, as in `if !(…)`, makes the `!` a negation.
        let name: Ident =
            is_punct(Some(bang), '!').then(|| syn::parse2(name.to_token_stream()))?.ok()?;
        let is_of_tracing = matches!(path, [.., TokenTree::Ident(module), _, colon]
            if module == "tracing" && is_punct(Some(colon), ':'));
        Some(Self { name: name.to_string(), is_of_tracing })
    }
}

/// The arguments of a macro, in which each `self` token has already become `name`. `written` are the
/// user's own.
pub(crate) fn follow_rename(
    callee: &Callee,
    written: &TokenStream,
    arguments: TokenStream,
    name: &str,
) -> TokenStream {
    let (mut takes_fields, callee) = (callee.is_of_tracing, callee.name.as_str());
    if callee == "stringify" {
        return written.clone();
    }
    if mentions(&arguments, name)
        && let Some(message) = default_message(callee)
        && let Some(condition) = lone_argument(&arguments)
    {
        // Tokens that are taken apart lose their spacing, so a final comma is cut from the text.
        return quote!(#condition, #message, ::core::stringify!(#written).trim_end_matches(','));
    }
    let tokens: Vec<_> = arguments.into_iter().collect();
    let arguments: Vec<_> = tokens.split(|token| is_punct(Some(token), ',')).collect();
    let captured = arguments.iter().skip(values_before_format(callee)).find_map(|it| capture(it));

    let mut followed = TokenStream::new();
    for argument in tokens.split_inclusive(|token| is_punct(Some(token), ',')) {
        // A span's fields follow its name, but an event's end at its format string.
        takes_fields &= callee.ends_with("span") || !matches!(argument[0], TokenTree::Literal(_));
        followed.extend(field_name(argument, name, takes_fields));
        followed.extend(argument.iter().cloned());
    }
    if let Some(span) = captured {
        let comma = (!is_punct(tokens.last(), ',')).then(|| quote!(,));
        let (receiver, renamed) = (Ident::new("self", span), Ident::new(name, span));
        followed.extend(quote!(#comma #receiver = #renamed));
    }
    followed
}

/// What a macro says of a condition that is false, when it is given no message.
fn default_message(callee: &str) -> Option<&'static str> {
    match callee {
        "assert" | "debug_assert" => Some("assertion failed: {}"),
        "ensure" => Some("Condition failed: `{}`"),
        _ => None,
    }
}

/// The arguments without a final comma, if there is only one.
fn lone_argument(arguments: &TokenStream) -> Option<TokenStream> {
    let parsed = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(arguments.clone()).ok()?;
    let mut tokens: Vec<_> = arguments.clone().into_iter().collect();
    tokens.pop_if(|_| parsed.trailing_punct());
    (parsed.len() == 1).then(|| tokens.into_iter().collect())
}

/// How many leading arguments of a standard macro are plain values, even if they are strings.
fn values_before_format(callee: &str) -> usize {
    match callee.trim_start_matches("debug_") {
        "assert_eq" | "assert_ne" => 2,
        "vec" | "concat" | "matches" | "dbg" => usize::MAX,
        _ => 0,
    }
}

/// The span of an argument that is a format string with `{self}` or `{self:…}` in it.
fn capture(argument: &[TokenTree]) -> Option<Span> {
    let [literal] = argument else { return None };
    let literal: LitStr = syn::parse2(literal.to_token_stream()).ok()?;
    let text = literal.value().replace("{{", "");
    (text.contains("{self}") || text.contains("{self:")).then(|| literal.span())
}

/// `self.id =` for a `tracing` field that is named after its value: `?renamed.id`, `%renamed.id`, or
/// a bare `renamed.id` where the macro is known to take fields.
fn field_name(argument: &[TokenTree], name: &str, takes_fields: bool) -> Option<TokenStream> {
    let has_sigil = is_punct(argument.first(), '?') || is_punct(argument.first(), '%');
    let [TokenTree::Ident(receiver), rest @ ..] = &argument[usize::from(has_sigil)..] else {
        return None;
    };
    let path: Vec<_> = rest.iter().filter(|token| !is_punct(Some(token), ',')).collect();
    let is_path =
        path.iter().all(|token| matches!(token, TokenTree::Ident(_)) || is_punct(Some(token), '.'));
    (receiver == name && is_path && (has_sigil || takes_fields)).then(|| {
        let receiver = Ident::new("self", receiver.span());
        quote!(#receiver #(#path)* =)
    })
}

#[cfg(test)]
mod tests {
    use quote::quote;

    use crate::receiver::rename;

    #[test]
    fn tracing_fields_keep_their_names() {
        let renamed = rename(&quote!(info!(?self, %self.id, own = ?self, "done")), "it");
        let expected = quote!(info!(self = ?it, self.id = %it.id, own = ?it, "done"));
        assert_eq!(renamed.to_string(), expected.to_string());
    }

    #[test]
    fn a_bare_field_keeps_its_name_only_where_the_macro_is_surely_of_tracing() {
        let code = quote! {
            tracing::info!(self.id, "{}", self.id);
            tracing::info_span!("send", self.id);
            info!(self.logger, "sent");
        };
        let expected = quote! {
            tracing::info!(self.id = it.id, "{}", it.id);
            tracing::info_span!("send", self.id = it.id);
            info!(it.logger, "sent");
        };
        assert_eq!(rename(&code, "it").to_string(), expected.to_string());
    }

    #[test]
    fn other_strings_are_left_alone() {
        let code = quote! {
            println!("{{self}} {selfish}");
            assert_eq!(route, "{self}");
            vec!["{self}"];
            call("{self}");
            if !("{self}") {}
        };
        assert_eq!(rename(&code, "it").to_string(), code.to_string());
    }
}
