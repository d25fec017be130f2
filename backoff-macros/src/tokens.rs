//! Looks into raw tokens, which reaches into macro calls and half-typed code.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::Block;
use syn::parse::Parser;
use syn::visit::Visit;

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

/// Whether a path in these statements starts with `name`. Nested items and macro calls are left out,
/// since it may mean something else there.
pub(crate) fn mentions_outside_items(statements: &TokenStream, name: &str) -> bool {
    struct Find<'n> {
        name: &'n str,
        found: bool,
    }
    impl Visit<'_> for Find<'_> {
        fn visit_path(&mut self, path: &syn::Path) {
            self.found |= path.segments.first().is_some_and(|first| first.ident == self.name);
        }
        fn visit_item(&mut self, _: &syn::Item) {}
    }
    let mut find = Find { name, found: false };
    let statements = Block::parse_within.parse2(statements.clone()).unwrap_or_default();
    statements.iter().for_each(|statement| find.visit_stmt(statement));
    find.found
}

pub(crate) fn is_punct(token: Option<&TokenTree>, character: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == character)
}
