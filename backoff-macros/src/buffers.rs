//! Finds a `&mut` argument that the body fills, and then lends through its result.
//!
//! Only the borrow checker can be sure of that, and its words do not help. So the plainest cases get
//! a warning beside its error, and a function that may well compile gets none.

use proc_macro2::{Ident, TokenStream};
use syn::parse::Parser;
use syn::visit::{self, Visit};
use syn::{Block, Expr, ExprMethodCall, FnArg, Pat, Type};

use crate::body::Body;
use crate::output::Lifetimes;
use crate::tokens::mentions;

/// The name of this argument, if it is such a buffer.
pub(crate) fn filled_and_lent<'a>(body: &Body<'_>, input: &'a FnArg) -> Option<&'a Ident> {
    let FnArg::Typed(argument) = input else { return None };
    let (Pat::Ident(pat), Type::Reference(reference)) = (&*argument.pat, &*argument.ty) else {
        return None;
    };
    let is_lent = match reference.lifetime.as_ref().filter(|lifetime| lifetime.ident != "_") {
        Some(lifetime) => mentions(&body.output, &lifetime.ident.to_string()),
        None => body.function.signature.receiver().is_none() && Lifetimes::of(&body.output).elided,
    };
    (reference.mutability.is_some() && is_lent && fills(&body.statements, &pat.ident))
        .then_some(&pat.ident)
}

/// Whether the statements have a call such as `buffer.push(…)` or `file.read(buffer)`.
fn fills(statements: &TokenStream, buffer: &Ident) -> bool {
    struct Find<'b> {
        buffer: &'b Ident,
        found: bool,
    }
    impl Visit<'_> for Find<'_> {
        fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
            let is_buffer =
                |expr: &Expr| matches!(expr, Expr::Path(path) if path.path.is_ident(self.buffer));
            let method = call.method.to_string();
            self.found |= match method.split('_').next().unwrap_or_default() {
                "push" | "extend" | "append" | "insert" | "fill" | "resize" | "clear" => {
                    is_buffer(&call.receiver)
                }
                "read" | "recv" => call.args.iter().any(is_buffer),
                _ => false,
            };
            visit::visit_expr_method_call(self, call);
        }
        fn visit_item(&mut self, _: &syn::Item) {}
    }
    let mut find = Find { buffer, found: false };
    let statements = Block::parse_within.parse2(statements.clone()).unwrap_or_default();
    statements.iter().for_each(|statement| find.visit_stmt(statement));
    find.found
}
