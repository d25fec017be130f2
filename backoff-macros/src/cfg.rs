//! The conditions under which parts of a function exist.
//!
//! An attribute sees the function before `cfg` has removed anything from its parameters or its body,
//! and cannot tell which conditions hold. So whatever it writes for such a part, an error included,
//! goes under the same condition.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Meta, Stmt, Token};

use crate::tokens::is_punct;

/// Predicates that must all hold. As tokens it is a `#[cfg(…)]`, or nothing if there are none.
#[derive(Clone, Default)]
pub(crate) struct Condition(Vec<TokenStream>);

impl Condition {
    pub(crate) fn of(attributes: &[Attribute]) -> Self {
        Self(attributes.iter().filter_map(|attribute| predicate(&attribute.meta)).collect())
    }

    pub(crate) fn of_statement(statement: &Stmt) -> Self {
        let leading = |input: ParseStream<'_>| {
            let attributes = input.call(Attribute::parse_outer)?;
            input.parse::<TokenStream>().map(|_| attributes)
        };
        Self::of(&leading.parse2(statement.to_token_stream()).unwrap_or_default())
    }

    pub(crate) fn is_always(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        Self([&self.0[..], &other.0].concat())
    }

    pub(crate) fn not(&self) -> Self {
        let predicates = &self.0;
        Self(vec![quote!(not(all(#(#predicates),*)))])
    }

    /// The error itself if the condition always holds, or else a statement that raises it.
    pub(crate) fn refuse(&self, error: syn::Error) -> syn::Result<TokenStream> {
        if self.is_always() {
            return Err(error);
        }
        let error = error.into_compile_error();
        Ok(quote!(#self #error))
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(ToString::to_string).eq(other.0.iter().map(ToString::to_string))
    }
}

impl ToTokens for Condition {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        if let predicates @ [_, ..] = &self.0[..] {
            tokens.extend(quote!(#[cfg(all(#(#predicates),*))]));
        }
    }
}

/// What must hold for an attribute to leave its subject in place, if it is a `cfg` or may become one.
fn predicate(attribute: &Meta) -> Option<TokenStream> {
    let Meta::List(list) = attribute else { return None };
    if list.path.is_ident("cfg") {
        let predicate = &list.tokens;
        return Some(quote!(all(#predicate)));
    }
    if !list.path.is_ident("cfg_attr") {
        return None;
    }
    // The condition may be `true` or `false`, neither of which is a `Meta`.
    let mut tokens = list.tokens.clone().into_iter();
    let when: TokenStream =
        tokens.by_ref().take_while(|token| !is_punct(Some(token), ',')).collect();
    let then = Punctuated::<Meta, Token![,]>::parse_terminated.parse2(tokens.collect()).ok()?;
    let then: Vec<_> = then.iter().filter_map(predicate).collect();
    (!then.is_empty()).then(|| quote!(any(not(#when), all(#(#then),*))))
}
