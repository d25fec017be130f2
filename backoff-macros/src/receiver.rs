//! Gives `self` another name, where an attempt might move a `&mut self` away.
//!
//! `send(self)` moves the reference if `send` is generic, and the next attempt would have none. So
//! the attempt needs a reborrow of its own, and `let` cannot bind `self` again. But a macro that turns
//! its arguments into text would show the new name, so as few statements as possible are given it.

use proc_macro2::{Delimiter, Group, Ident, Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::visit::Visit;
use syn::{Block, MacroDelimiter, Stmt};

use crate::bindings::names_in;
use crate::captures::{self, Callee};
use crate::cfg::Condition;
use crate::fragments::needs_parentheses;
use crate::tokens::{is_punct, mentions};

const REBORROWED: &str = "__backoff_self";

/// The statements, changed so that they cannot move `receiver`, a `&mut self`.
pub(crate) fn reborrow(statements: &TokenStream, receiver: &Ident) -> TokenStream {
    let parsed = Block::parse_within.parse2(statements.clone()).unwrap_or_default();
    let Some(first) = first_to_rename(&parsed) else {
        return statements.clone();
    };
    let (kept, rest) = parsed.split_at(first);
    let (name, rest) = (Ident::new(REBORROWED, receiver.span()), quote!(#(#rest)*));
    let rest = rename(&rest, REBORROWED);
    quote!(#(#kept)* let #name = &mut *#receiver; #rest)
}

/// Replaces each `self` that means the function's receiver. The token keeps its hygiene.
pub(crate) fn rename(tokens: &impl ToTokens, name: &str) -> TokenStream {
    let rename: Map<'_> = &mut |receiver, _, _| Ident::new(name, receiver.span());
    map_receivers(tokens.to_token_stream(), rename, Some(name))
}

/// The first statement that may move `self`. If an earlier one may leave a borrow of `self` behind,
/// which a later reborrow would conflict with, it is that one.
fn first_to_rename(statements: &[Stmt]) -> Option<usize> {
    let moves =
        (0..statements.len()).find(|&at| may_move(&statements[at], &statements[at + 1..]))?;
    let borrows = (0..moves).find(|&at| may_leave_a_borrow(&statements[at], &statements[..at]));
    Some(borrows.unwrap_or(moves))
}

/// A function compiles without the attribute, so it never uses `self` after it has moved it.
fn may_move(statement: &Stmt, later: &[Stmt]) -> bool {
    let tokens = statement.to_token_stream();
    if !(passes_self(&tokens) || captures_self_by_move(tokens.clone())) {
        return false;
    }
    let may_leave =
        has_braces(tokens.clone()) || mentions(&tokens, "return") || may_leave_in_macro(statement);
    let surely_uses_self = |later: &Stmt| {
        uses_self(later)
            && !mentions(later, "stringify")
            && Condition::of_statement(later).is_always()
    };
    may_leave || !later.iter().any(surely_uses_self)
}

fn may_leave_a_borrow(statement: &Stmt, earlier: &[Stmt]) -> bool {
    let declares = match statement {
        Stmt::Local(_) | Stmt::Item(_) => true,
        Stmt::Macro(call) => {
            matches!(call.mac.delimiter, MacroDelimiter::Brace(_)) || mentions(call, "let")
        }
        Stmt::Expr(..) => false,
    };
    let may_assign_to = |earlier: &Stmt| {
        matches!(earlier, Stmt::Local(local) if names_in(&local.pat).iter().any(|variable| {
            mentions(statement, &variable.ident.to_string())
        }))
    };
    uses_self(statement) && (declares || earlier.iter().any(may_assign_to))
}

/// Whether this is like `ensure!(ok, wrap(self))`, which moves `self` only on its way out.
fn may_leave_in_macro(statement: &Stmt) -> bool {
    struct Find(bool);
    impl Visit<'_> for Find {
        fn visit_macro(&mut self, call: &syn::Macro) {
            let after_first =
                call.tokens.clone().into_iter().skip_while(|token| !is_punct(Some(token), ','));
            // A bare `self` there is nearly always an argument of a format string, which borrows it.
            self.0 |= after_first
                .filter(|token| matches!(token, TokenTree::Group(_)))
                .any(|group| passes_self(&group));
        }
    }
    let mut find = Find(false);
    find.visit_stmt(statement);
    find.0
}

/// Whether `self` comes after a `move`, in the same list of arguments or the same statement.
fn captures_self_by_move(tokens: TokenStream) -> bool {
    let tokens: Vec<_> = tokens.into_iter().collect();
    tokens.iter().enumerate().any(|(index, token)| match token {
        TokenTree::Ident(word) if word == "move" => {
            let rest = tokens[index..].iter().take_while(|token| !is_punct(Some(token), ';'));
            uses_self(&quote!(#(#rest)*))
        }
        TokenTree::Group(group) => captures_self_by_move(group.stream()),
        _ => false,
    })
}

fn has_braces(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| {
        matches!(token, TokenTree::Group(group)
            if group.delimiter() == Delimiter::Brace || has_braces(group.stream()))
    })
}

fn uses_self(tokens: &impl ToTokens) -> bool {
    any_receiver(tokens, |_, _| true)
}

/// Whether `self` is used whole, where a `&mut self` may be moved instead of reborrowed.
fn passes_self(tokens: &impl ToTokens) -> bool {
    any_receiver(tokens, |before, after| {
        // `?` and `%` are how `tracing` borrows a field's value.
        !"*&?%".chars().any(|sigil| is_punct(before, sigil)) && !is_punct(after, '.')
    })
}

/// Whether `holds` is true of the tokens on either side of any `self` that means the receiver.
fn any_receiver(
    tokens: &impl ToTokens,
    holds: impl Fn(Option<&TokenTree>, Option<&TokenTree>) -> bool,
) -> bool {
    let mut found = false;
    let note: Map<'_> = &mut |receiver, before, after| {
        found |= holds(before, after);
        receiver.clone()
    };
    map_receivers(tokens.to_token_stream(), note, None);
    found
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
        let is_path = matches!(after, Some(TokenTree::Punct(colon))
            if colon.as_char() == ':' && colon.spacing() == Spacing::Joint);
        match token {
            _ if in_item => {
                in_item = match token {
                    TokenTree::Group(group) => group.delimiter() != Delimiter::Brace,
                    _ => !is_punct(Some(token), ';'),
                };
                token.to_tokens(&mut mapped);
            }
            TokenTree::Ident(ident) if ident == "self" && !is_path => {
                map(ident, before, after).to_tokens(&mut mapped);
            }
            TokenTree::Group(group) => {
                let mut stream = map_receivers(group.stream(), map, renamed);
                if let (Some(name), Some(callee)) = (renamed, Callee::ending(&tokens[..index])) {
                    stream = captures::follow_rename(&callee, &group.stream(), stream, name);
                }
                if needs_parentheses(group, before, after) {
                    Group::new(Delimiter::Parenthesis, stream).to_tokens(&mut mapped);
                } else {
                    with_stream(group, stream).to_tokens(&mut mapped);
                }
            }
            _ => {
                in_item = matches!(token, TokenTree::Ident(word) if word == "fn" || word == "use")
                    && matches!(after, Some(TokenTree::Ident(_)));
                token.to_tokens(&mut mapped);
            }
        }
    }
    mapped
}

/// `group` with these contents. If they are the same it is left whole, and so are its fragments.
fn with_stream(group: &Group, stream: TokenStream) -> Group {
    if stream.to_string() == group.stream().to_string() {
        return group.clone();
    }
    let mut changed = Group::new(group.delimiter(), stream);
    changed.set_span(group.span());
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_renamed(statements: TokenStream) -> Option<usize> {
        first_to_rename(&Block::parse_within.parse2(statements).unwrap())
    }

    #[test]
    fn nothing_is_renamed_unless_self_may_be_moved() {
        assert_eq!(first_renamed(quote!(info!(?self); show(&self); self.send())), None);
        assert_eq!(first_renamed(quote!(let sent = send(self)?; check!(self.open); sent)), None);
    }

    #[test]
    fn a_move_counts_only_if_it_takes_self() {
        assert_eq!(first_renamed(quote!(a(); spawn(async move { self.send() }))), Some(1));
        assert_eq!(first_renamed(quote!(self.spawn(move || id))), None);
        assert_eq!(
            first_renamed(quote!(if a {
                spawn(move || id);
                self.send()
            })),
            None
        );
    }

    #[test]
    fn renaming_starts_at_the_last_use_or_at_one_that_may_be_the_last() {
        assert_eq!(first_renamed(quote!(send(self); check!(self.open); send(self))), Some(2));
        assert_eq!(first_renamed(quote!(a(); if done { return send(self); } self.b())), Some(1));
        assert_eq!(first_renamed(quote!(send(self); #[cfg(test)] self.check();)), Some(0));
    }

    #[test]
    fn renaming_starts_before_any_borrow_that_may_last() {
        assert_eq!(
            first_renamed(quote!(self.a(); let name = self.name(); show(self, name))),
            Some(1)
        );
        assert_eq!(
            first_renamed(quote!(let mut all = vec![]; all.push(&self.a); show(self))),
            Some(1)
        );
    }
}
