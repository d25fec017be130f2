//! Finds the `async` blocks that a function may end in. Under `cfg` it can have several:
//!
//! ```text
//! let id = self.id;                                     // runs once
//! #[cfg(unix)]      { Box::pin(async move { HERE }) }
//! #[cfg(not(unix))] { Box::pin(async move { HERE }) }
//! ```

use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, Expr, Stmt};

use crate::bindings::Bindings;
use crate::cfg::Condition;
use crate::tokens::mentions;

/// Puts the loop into an `async` block, which has these variables in scope.
type Retry<'a> = &'a dyn Fn(&mut Block, Bindings) -> syn::Result<()>;

/// Calls `retry` on each `async` block that `block` may end in, and says whether there was one.
///
/// If there was, any other way out of `block` would give a future that runs once, so it is refused.
pub(crate) fn retry_each(
    block: &mut Block,
    bindings: &Bindings,
    retry: Retry<'_>,
) -> syn::Result<bool> {
    let (mut retried, mut others) = (Vec::new(), Vec::new());
    let mut nothing_follows = Condition::default();
    for index in (0..block.stmts.len()).rev() {
        let (prelude, rest) = block.stmts.split_at_mut(index);
        let (statement, mut bindings) = (&mut rest[0], bindings.clone());
        let exists = Condition::of_statement(statement);
        bindings.add_locals(prelude);
        if let Stmt::Expr(tail, None) | Stmt::Expr(tail @ Expr::Return(_), _) = statement
            && retry_within(tail, &bindings, retry)?
        {
            retried.push(index);
        } else if gives_a_value(statement) {
            others.push((nothing_follows.and(&exists), not_a_block(statement)));
        }
        if exists.is_always() {
            break;
        }
        nothing_follows = nothing_follows.and(&exists.not());
    }
    if retried.is_empty() {
        return Ok(false);
    }
    for (index, statement) in block.stmts.iter_mut().enumerate() {
        if !retried.contains(&index) {
            RefuseReturns.visit_stmt_mut(statement);
        }
    }
    for (is_the_tail, error) in others {
        block.stmts.insert(0, Stmt::Expr(Expr::Verbatim(is_the_tail.refuse(error)?), None));
    }
    Ok(true)
}

/// The error for a future that is made in some other way.
pub(crate) fn not_a_block(future: impl ToTokens) -> Error {
    let message = "only an `async` block can be run again; end the function with \
        `async move { … }` or `Box::pin(async move { … })`, and make the future inside it";
    Error::new_spanned(future, message)
}

fn retry_within(expr: &mut Expr, bindings: &Bindings, retry: Retry<'_>) -> syn::Result<bool> {
    const ADAPTERS: [&str; 4] = ["boxed", "boxed_local", "instrument", "in_current_span"];
    let inner = match expr {
        Expr::Async(future) => return retry(&mut future.block, bindings.clone()).map(|()| true),
        Expr::Block(inner) => return retry_each(&mut inner.block, bindings, retry),
        Expr::Group(group) => Some(&mut *group.expr),
        Expr::Paren(paren) => Some(&mut *paren.expr),
        Expr::Cast(cast) => Some(&mut *cast.expr),
        Expr::Return(exit) => exit.expr.as_deref_mut(),
        Expr::MethodCall(call) if ADAPTERS.iter().any(|name| call.method == name) => {
            Some(&mut *call.receiver)
        }
        Expr::Call(call) if mentions(&call.func, "Box") || mentions(&call.func, "Pin") => {
            call.args.first_mut()
        }
        _ => None,
    };
    inner.map_or(Ok(false), |inner| retry_within(inner, bindings, retry))
}

/// Whether a block that ends in this statement has a value, and not `()` or a panic.
fn gives_a_value(statement: &Stmt) -> bool {
    const NO_VALUE: [&str; 5] = ["panic", "todo", "unimplemented", "unreachable", "compile_error"];
    let call = match statement {
        Stmt::Expr(Expr::Block(inner), None) => {
            return inner.block.stmts.last().is_some_and(gives_a_value);
        }
        Stmt::Expr(Expr::Macro(call), None) => &call.mac,
        Stmt::Macro(call) if call.semi_token.is_none() => &call.mac,
        Stmt::Expr(expr, None) => return !matches!(expr, Expr::Return(_)),
        _ => return false,
    };
    !NO_VALUE.iter().any(|name| mentions(&call.path, name))
}

/// Puts an error in place of what each `return` gives, where `cfg` removes it with the `return`.
struct RefuseReturns;

impl VisitMut for RefuseReturns {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Return(exit) => {
                let message = "the future that this returns would not be retried; move the check \
                    inside the final `async` block";
                let error = Error::new(exit.return_token.span, message).into_compile_error();
                exit.expr = Some(Box::new(Expr::Verbatim(error)));
            }
            // A `return` in these leaves them, not the function.
            Expr::Closure(_) | Expr::Async(_) => {}
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}
