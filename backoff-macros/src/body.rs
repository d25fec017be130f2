//! Finds the user's own statements, which are what the loop must go round.
//!
//! An attribute that expanded earlier may have wrapped them in code that moves the arguments, and
//! so can run only once:
//!
//! ```text
//! Box::pin(async move { let __self = self; let __ret: T = { HERE }; __ret })   // async_trait
//! let future = async move { if false { … fake return … } { HERE } }; …         // tracing::instrument
//! let id = self.id; async move { HERE }                                        // the user
//! ```

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Pat, Stmt, Type, token};

use crate::bindings::Bindings;
use crate::fragments::KeepPrecedence;
use crate::function::Function;
use crate::tokens::mentions;
use crate::{output, tails};

/// The statements to retry, and what is true where they stand.
#[derive(Clone)]
pub(crate) struct Body<'f> {
    pub(crate) function: &'f Function,
    /// The user's own braces round the statements.
    pub(crate) braces: token::Brace,
    pub(crate) statements: TokenStream,
    pub(crate) is_async: bool,
    pub(crate) output: Type,
    pub(crate) bindings: Bindings,
}

type Expand<'a> = &'a dyn Fn(Body<'_>) -> syn::Result<TokenStream>;

/// The function's statements, with the user's own replaced by what `expand` makes of them.
pub(crate) fn rewrite(function: &Function, expand: Expand<'_>) -> syn::Result<TokenStream> {
    let body = Body {
        function,
        braces: function.braces,
        statements: function.statements.clone(),
        is_async: function.signature.asyncness.is_some(),
        output: output::declared(&function.signature)?,
        bindings: Bindings::of(&function.signature),
    };
    match Block::parse_within.parse2(function.statements.clone()) {
        Ok(stmts) => {
            let mut block = Block { brace_token: function.braces, stmts };
            KeepPrecedence.visit_block_mut(&mut block);
            descend(&mut block, body, expand)?;
            let statements = block.stmts;
            Ok(quote!(#(#statements)*))
        }
        // rustc reports a syntax error better, and an editor can still complete inside the loop.
        Err(_) if body.is_async || !output::is_future(&body.output) => expand(body),
        Err(error) => Err(error),
    }
}

fn descend(block: &mut Block, mut body: Body<'_>, expand: Expand<'_>) -> syn::Result<()> {
    let mut wrapped = Wrapped { body: &body, expand, outcome: None };
    wrapped.visit_block_mut(block);
    if let Some(outcome) = wrapped.outcome {
        return outcome;
    }
    if let Some(inner) = instrumented_future(block) {
        return descend(inner, body, expand);
    }
    if !body.is_async {
        let retry = |inner: &mut Block, bindings| {
            let output = output::awaited(&body.output);
            descend(inner, Body { is_async: true, output, bindings, ..body.clone() }, expand)
        };
        if tails::retry_each(block, &body.bindings, &retry)? {
            return Ok(());
        }
        if output::is_future(&body.output) {
            let tail = block.stmts.last().map(ToTokens::to_token_stream);
            return Err(tails::not_a_block(tail.unwrap_or(body.output.to_token_stream())));
        }
    }
    body.braces = block.brace_token;
    body.statements = block.stmts.iter().map(ToTokens::to_token_stream).collect();
    block.stmts = vec![Stmt::Expr(Expr::Verbatim(expand(body)?), None)];
    Ok(())
}

/// Looks, at any depth, for a block that `async_trait` or `instrument` has marked as theirs.
struct Wrapped<'a> {
    body: &'a Body<'a>,
    expand: Expand<'a>,
    outcome: Option<syn::Result<()>>,
}

impl VisitMut for Wrapped<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        if self.outcome.is_some() {
            return;
        }
        match block.stmts.as_mut_slice() {
            [Stmt::Expr(Expr::If(fake), _), Stmt::Expr(Expr::Block(inner), _)]
                if mentions(&fake.then_branch, "__tracing_attr_fake_return") =>
            {
                self.outcome = Some(descend(&mut inner.block, self.body.clone(), self.expand));
            }
            [Stmt::Expr(Expr::If(fake), _), moves @ .., Stmt::Local(ret), _]
                if mentions(&fake.cond, "__ret") =>
            {
                let (Pat::Type(typed), Some(init)) = (&ret.pat, &mut ret.init) else { return };
                let Expr::Block(inner) = &mut *init.expr else { return };
                let mut body =
                    Body { is_async: true, output: (*typed.ty).clone(), ..self.body.clone() };
                body.bindings.add_moved_arguments(moves);
                self.outcome = Some(descend(&mut inner.block, body, self.expand));
            }
            _ => visit_mut::visit_block_mut(self, block),
        }
    }

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}

/// The user's block, where `instrument` has wrapped the inside of a returned `async` block.
fn instrumented_future(block: &mut Block) -> Option<&mut Block> {
    let [_, Stmt::Local(local), _] = block.stmts.as_mut_slice() else { return None };
    if !mentions(&local.pat, "__tracing_instrument_future") {
        return None;
    }
    let Expr::Async(future) = &mut *local.init.as_mut()?.expr else { return None };
    // With `err` or `ret`, the user's block is awaited first and an event follows.
    let (first, last) = (future.block.stmts.first()?, future.block.stmts.last()?);
    let logs = |stmt: &Stmt| mentions(stmt, "tracing") && mentions(stmt, "event");
    let is_awaited_block =
        |expr: &Expr| matches!(expr, Expr::Await(it) if matches!(*it.base, Expr::Async(_)));
    let logged = match first {
        Stmt::Local(local) => {
            local.init.as_ref().is_some_and(|init| is_awaited_block(&init.expr))
                && future.block.stmts.get(1).is_some_and(logs)
        }
        Stmt::Expr(Expr::Match(it), _) => is_awaited_block(&it.expr) && logs(last),
        _ => false,
    };
    if !logged {
        return Some(&mut future.block);
    }
    let awaited = match future.block.stmts.first_mut()? {
        Stmt::Local(local) => &mut *local.init.as_mut()?.expr,
        Stmt::Expr(Expr::Match(it), _) => &mut *it.expr,
        _ => return None,
    };
    let Expr::Await(awaited) = awaited else { return None };
    let Expr::Async(inner) = &mut *awaited.base else { return None };
    Some(&mut inner.block)
}
