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

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, Expr, Local, Pat, Stmt, Type, token};

use crate::bindings::Bindings;
use crate::function::Function;
use crate::output;
use crate::tokens::mentions;

/// The statements to retry, and what is true where they stand.
#[derive(Clone)]
pub(crate) struct Body {
    pub(crate) function: Ident,
    pub(crate) statements: TokenStream,
    pub(crate) is_async: bool,
    pub(crate) output: Type,
    pub(crate) bindings: Bindings,
}

type Expand<'a> = &'a dyn Fn(Body) -> syn::Result<TokenStream>;

/// The function's statements, with the user's own replaced by what `expand` makes of them.
pub(crate) fn rewrite(function: &Function, expand: Expand<'_>) -> syn::Result<TokenStream> {
    let body = Body {
        function: function.signature.ident.clone(),
        statements: function.statements.clone(),
        is_async: function.signature.asyncness.is_some(),
        output: output::declared(&function.signature)?,
        bindings: Bindings::of(&function.signature),
    };
    match Block::parse_within.parse2(function.statements.clone()) {
        Ok(stmts) => {
            let mut block = Block { brace_token: token::Brace::default(), stmts };
            descend(&mut block, body, expand)?;
            let statements = block.stmts;
            Ok(quote!(#(#statements)*))
        }
        // rustc reports a syntax error better, and an editor can still complete inside the loop.
        Err(_) if body.is_async || !output::is_future(&body.output) => expand(body),
        Err(error) => Err(error),
    }
}

fn descend(block: &mut Block, mut body: Body, expand: Expand<'_>) -> syn::Result<()> {
    let enter = |block: &mut Block, mut body: Body| {
        let statements = &block.stmts;
        body.statements = quote!(#(#statements)*);
        descend(block, body, expand)
    };

    let mut wrapped = Wrapped { body: &body, enter: &enter, outcome: None };
    wrapped.visit_block_mut(block);
    if let Some(outcome) = wrapped.outcome {
        return outcome;
    }
    if let Some(inner) = instrumented_future(block) {
        return enter(inner, body);
    }
    if !body.is_async {
        if let Some(inner) = async_tail(block, &mut body.bindings)? {
            body.is_async = true;
            body.output = output::awaited(&body.output);
            return enter(inner, body);
        }
        if output::is_future(&body.output) {
            let message = "only an `async` block can be run again; end the function with \
                `async move { … }` or `Box::pin(async move { … })`, and make the future inside it";
            let tail = block.stmts.last().map(ToTokens::to_token_stream);
            return Err(Error::new_spanned(tail.unwrap_or(body.output.to_token_stream()), message));
        }
    }
    block.stmts = vec![Stmt::Expr(Expr::Verbatim(expand(body)?), None)];
    Ok(())
}

/// Looks, at any depth, for a block that `async_trait` or `instrument` has marked as theirs.
struct Wrapped<'a> {
    body: &'a Body,
    enter: &'a dyn Fn(&mut Block, Body) -> syn::Result<()>,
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
                self.outcome = Some((self.enter)(&mut inner.block, self.body.clone()));
            }
            [Stmt::Expr(Expr::If(fake), _), moves @ .., Stmt::Local(ret), _]
                if mentions(&fake.cond, "__ret") =>
            {
                let (Pat::Type(typed), Some(init)) = (&ret.pat, &mut ret.init) else { return };
                let Expr::Block(inner) = &mut *init.expr else { return };
                let mut body =
                    Body { is_async: true, output: (*typed.ty).clone(), ..self.body.clone() };
                locals(moves).for_each(|local| body.bindings.add_moved_argument(local));
                self.outcome = Some((self.enter)(&mut inner.block, body));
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

/// The `async` block that a block ends in. What comes before it runs once.
fn async_tail<'a>(
    block: &'a mut Block,
    bindings: &mut Bindings,
) -> syn::Result<Option<&'a mut Block>> {
    let Some((Stmt::Expr(tail, _), prelude)) = block.stmts.split_last_mut() else {
        return Ok(None);
    };
    let mut inner_bindings = bindings.clone();
    locals(prelude).for_each(|local| inner_bindings.add_local(local));
    let Some(inner) = async_block(tail, &mut inner_bindings)? else { return Ok(None) };
    if let Some(early) = first_return(prelude) {
        let message = "the future that this returns would not be retried; move the check inside \
            the final `async` block";
        return Err(Error::new(early.span, message));
    }
    *bindings = inner_bindings;
    Ok(Some(inner))
}

fn async_block<'a>(
    expr: &'a mut Expr,
    bindings: &mut Bindings,
) -> syn::Result<Option<&'a mut Block>> {
    const ADAPTERS: [&str; 4] = ["boxed", "boxed_local", "instrument", "in_current_span"];
    let inner = match expr {
        Expr::Async(it) => return Ok(Some(&mut it.block)),
        Expr::Block(it) => return async_tail(&mut it.block, bindings),
        Expr::Group(it) => Some(&mut *it.expr),
        Expr::Paren(it) => Some(&mut *it.expr),
        Expr::Cast(it) => Some(&mut *it.expr),
        Expr::Return(it) => it.expr.as_deref_mut(),
        Expr::MethodCall(it) if ADAPTERS.iter().any(|name| it.method == name) => {
            Some(&mut *it.receiver)
        }
        Expr::Call(it) if mentions(&it.func, "Box") || mentions(&it.func, "Pin") => {
            it.args.first_mut()
        }
        _ => None,
    };
    inner.map_or(Ok(None), |inner| async_block(inner, bindings))
}

fn first_return(statements: &[Stmt]) -> Option<token::Return> {
    struct Find(Option<token::Return>);
    impl Visit<'_> for Find {
        fn visit_expr_return(&mut self, it: &syn::ExprReturn) {
            self.0.get_or_insert(it.return_token);
        }
        // A `return` in these leaves them, not the function.
        fn visit_expr_closure(&mut self, _: &syn::ExprClosure) {}
        fn visit_expr_async(&mut self, _: &syn::ExprAsync) {}
        fn visit_item(&mut self, _: &syn::Item) {}
    }
    let mut find = Find(None);
    statements.iter().for_each(|statement| find.visit_stmt(statement));
    find.0
}

fn locals(statements: &[Stmt]) -> impl Iterator<Item = &Local> {
    statements.iter().filter_map(|statement| match statement {
        Stmt::Local(local) => Some(local),
        _ => None,
    })
}
