//! Looks into raw tokens, which reaches into macro calls and half-typed code.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::Parser;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr};

/// Whether `name` appears, other than as a field or a method.
pub(crate) fn mentions(tokens: &impl ToTokens, name: &str) -> bool {
    count_mentions(tokens, name) > 0
}

pub(crate) fn count_mentions(tokens: &impl ToTokens, name: &str) -> usize {
    let mut dots = 0;
    let count = |token: TokenTree| {
        let is_member = dots == 1;
        dots = if is_punct(Some(&token), '.') { dots + 1 } else { 0 };
        match token {
            TokenTree::Ident(ident) => usize::from(ident == name && !is_member),
            TokenTree::Group(group) => count_mentions(&group.stream(), name),
            _ => 0,
        }
    };
    tokens.to_token_stream().into_iter().map(count).sum()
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

/// Keeps `$a * 2` from becoming `1 + 1 * 2`.
///
/// `macro_rules!` wraps each fragment in an invisible group, which rustc ignores once it has been
/// through a procedural macro. With the group taken away, syn prints the parentheses that are needed.
pub(crate) struct KeepPrecedence;

impl VisitMut for KeepPrecedence {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        while let Expr::Group(group) = expr
            && group.attrs.is_empty()
        {
            *expr = std::mem::replace(&mut *group.expr, Expr::PLACEHOLDER);
        }
        visit_mut::visit_expr_mut(self, expr);
    }
}

pub(crate) fn is_punct(token: Option<&TokenTree>, character: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == character)
}
