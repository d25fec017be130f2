//! Finds and renames variables in raw tokens, which reaches into macro calls and half-typed code.

use proc_macro2::{Group, Ident, Spacing, TokenStream, TokenTree};
use quote::ToTokens;

use crate::captures;

/// Whether `name` appears, other than as a field or a method.
pub(crate) fn mentions(tokens: &impl ToTokens, name: &str) -> bool {
    let mut dots = 0;
    tokens.to_token_stream().into_iter().any(|token| {
        let is_member = dots == 1;
        dots = if is_punct(Some(&token), '.') { dots + 1 } else { 0 };
        match token {
            TokenTree::Ident(ident) => ident == name && !is_member,
            TokenTree::Group(group) => mentions(&group.stream(), name),
            _ => false,
        }
    })
}

/// Replaces each `self` that means the function's receiver, which `let` cannot bind again. The
/// token keeps its hygiene.
pub(crate) fn rename_self(tokens: &impl ToTokens, name: &str) -> TokenStream {
    let rename: Map<'_> = &mut |receiver, _, _| Ident::new(name, receiver.span());
    map_receivers(tokens.to_token_stream(), rename, Some(name))
}

/// Whether `self` is used whole, where a `&mut self` may be moved instead of reborrowed.
pub(crate) fn passes_self(tokens: &TokenStream) -> bool {
    let mut passed = false;
    let note: Map<'_> = &mut |receiver, before, after| {
        // `?` and `%` are how `tracing` borrows a field's value.
        let is_borrowed = "*&?%".chars().any(|sigil| is_punct(before, sigil));
        passed |= !is_borrowed && !is_punct(after, '.');
        receiver.clone()
    };
    map_receivers(tokens.clone(), note, None);
    passed
}

type Map<'a> = &'a mut dyn FnMut(&Ident, Option<&TokenTree>, Option<&TokenTree>) -> Ident;

/// `renamed` is the name that `map` gives the receiver, if it changes it.
fn map_receivers(tokens: TokenStream, map: Map<'_>, renamed: Option<&str>) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    // From a nested `fn name` or a `use` to its end, `self` means something else.
    let mut in_item = false;
    let mut mapped = TokenStream::new();
    for (index, token) in tokens.iter().enumerate() {
        let (before, after) = (index.checked_sub(1).map(|at| &tokens[at]), tokens.get(index + 1));
        let is_path = matches!(after, Some(TokenTree::Punct(it))
            if it.as_char() == ':' && it.spacing() == Spacing::Joint);
        match token {
            _ if in_item => {
                in_item = match token {
                    TokenTree::Group(group) => group.delimiter() != proc_macro2::Delimiter::Brace,
                    _ => !is_punct(Some(token), ';'),
                };
                token.to_tokens(&mut mapped);
            }
            TokenTree::Ident(ident) if ident == "self" && !is_path => {
                map(ident, before, after).to_tokens(&mut mapped);
            }
            TokenTree::Group(group) => {
                let mut stream = map_receivers(group.stream(), map, renamed);
                if let (Some(name), [.., TokenTree::Ident(callee), bang]) = (renamed, &tokens[..index])
                    && is_punct(Some(bang), '!')
                    // A keyword here, as in `if !(…)`, makes the `!` a negation.
                    && syn::parse2::<Ident>(callee.to_token_stream()).is_ok()
                {
                    stream = captures::follow_rename(&callee.to_string(), stream, name);
                }
                let mut inner = Group::new(group.delimiter(), stream);
                inner.set_span(group.span());
                inner.to_tokens(&mut mapped);
            }
            _ => {
                in_item = matches!(token, TokenTree::Ident(it) if it == "fn" || it == "use")
                    && matches!(after, Some(TokenTree::Ident(_)));
                token.to_tokens(&mut mapped);
            }
        }
    }
    mapped
}

pub(crate) fn is_punct(token: Option<&TokenTree>, character: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == character)
}
