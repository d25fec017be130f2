//! Keeps `$a * 2` from becoming `1 + 1 * 2`.
//!
//! `macro_rules!` wraps each fragment in an invisible group, which rustc ignores once a procedural
//! macro has taken the surrounding code apart. Real parentheses must take its place.

use proc_macro2::{Delimiter, Group, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Type, parse_quote};

use crate::tokens::is_punct;

/// Puts the parentheses into parsed code.
pub(crate) struct KeepPrecedence;

impl VisitMut for KeepPrecedence {
    /// With the group taken away, syn prints the parentheses that are needed.
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        while let Expr::Group(group) = expr
            && group.attrs.is_empty()
        {
            *expr = std::mem::replace(&mut *group.expr, Expr::PLACEHOLDER);
        }
        visit_mut::visit_expr_mut(self, expr);
    }

    /// `&$ty`, where that is `dyn A + B`.
    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        if let Type::Group(group) = ty
            && let Type::TraitObject(object) = &*group.elem
            && object.bounds.len() > 1
        {
            *ty = parse_quote!((#object));
        }
    }
}

/// Whether a group of raw tokens, between these neighbours, is a fragment that needs parentheses.
pub(crate) fn needs_parentheses(
    group: &Group,
    before: Option<&TokenTree>,
    after: Option<&TokenTree>,
) -> bool {
    let separates =
        |token: Option<&TokenTree>| token.is_none() || is_punct(token, ',') || is_punct(token, ';');
    if group.delimiter() != Delimiter::None || separates(before) && separates(after) {
        return false;
    }
    match syn::parse2(group.stream()) {
        Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Range(_)) => true,
        Ok(Expr::Unary(_) | Expr::Reference(_) | Expr::Lit(_)) => is_punct(after, '.'),
        _ => false,
    }
}
