//! Parses the attribute's own options, and hands the rest to `settings`.

use std::ops::RangeInclusive;

use backoff_core::__private::macros::{Settings, canonical_name};
use proc_macro2::{Ident, Span};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::visit_mut::VisitMut;
use syn::{Error, Expr, ExprLit, Lit, Path, Token, parenthesized, parse_quote, token};

use crate::fragments::KeepPrecedence;
use crate::settings::{Reader, comma, key};

const OPTIONS: &[&str] = &[
    "policy",
    "using",
    "when",
    "until",
    "retry_after",
    "fallback",
    "on_retry",
    "on_give_up",
    "on_timeout",
    "key",
    "down_when",
    "busy_when",
    "on_open",
    "cancel",
    "attempt_as",
    "clone",
    "keep",
    "sleep",
    "crate",
];

#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) choice: Choice,
    /// `None` if the attribute writes no setting.
    pub(crate) settings: Option<Settings>,
    /// The key that lets an attempt time out: a `timeout` that is on, or else `on_timeout`.
    pub(crate) timeout: Option<Ident>,
    /// Where the attribute writes a `breaker` that is on.
    pub(crate) breaker: Option<Span>,
    pub(crate) key: Option<Expr>,
    pub(crate) callbacks: Callbacks,
    pub(crate) attempt_as: Option<Ident>,
    pub(crate) clone: Vec<Ident>,
    pub(crate) keep: Vec<Ident>,
    pub(crate) core: Path,
}

#[derive(Clone)]
pub(crate) enum Choice {
    Inline,
    Named(String),
    Using(Box<Expr>),
}

#[derive(Clone, Default)]
pub(crate) struct Callbacks {
    pub(crate) when: Option<Expr>,
    pub(crate) until: Option<Expr>,
    pub(crate) retry_after: Option<Expr>,
    pub(crate) fallback: Option<Expr>,
    pub(crate) on_retry: Option<Expr>,
    pub(crate) on_give_up: Option<Expr>,
    pub(crate) on_timeout: Option<Expr>,
    pub(crate) down_when: Option<Expr>,
    pub(crate) busy_when: Option<Expr>,
    pub(crate) on_open: Option<Expr>,
    pub(crate) sleep: Option<Expr>,
    /// An expression that gives a future, where the others are functions.
    pub(crate) cancel: Option<Expr>,
}

impl Options {
    /// Whether the attribute writes a breaker or a throttle, or the policy comes from elsewhere.
    pub(crate) fn may_wait_in_line(&self) -> bool {
        self.breaker.is_some() || self.may_have(Settings::has_throttle)
    }

    fn may_have(&self, setting: fn(&Settings) -> bool) -> bool {
        self.settings.as_ref().is_some_and(setting) || !matches!(self.choice, Choice::Inline)
    }

    /// Whether an attempt can mean something to the calls inside it: as a probe, by its slot at a throttle,
    /// or by `inner_retries`.
    pub(crate) fn may_mark_attempts(&self) -> bool {
        self.may_wait_in_line()
            || self.settings.as_ref().is_some_and(Settings::forbids_inner_retries)
    }

    /// Whether an async attempt may have a timeout that the attribute says nothing of. Whether the
    /// function can make an error of it is then up to the error's type.
    pub(crate) fn infers_timeout_error(&self) -> bool {
        self.timeout.is_none() && !matches!(self.choice, Choice::Inline)
    }

    /// The same for a refusal by a breaker or a throttle.
    pub(crate) fn infers_refusal_error(&self) -> bool {
        self.may_wait_in_line() && self.breaker.is_none() && self.callbacks.on_open.is_none()
    }

    /// Every expression that may use `self`.
    pub(crate) fn expressions(&mut self) -> impl Iterator<Item = &mut Expr> {
        let Callbacks {
            when,
            until,
            retry_after,
            fallback,
            on_retry,
            on_give_up,
            on_timeout,
            down_when,
            busy_when,
            on_open,
            sleep,
            cancel,
        } = &mut self.callbacks;
        let using = match &mut self.choice {
            Choice::Using(expr) => Some(&mut **expr),
            _ => None,
        };
        let callbacks =
            [when, until, retry_after, fallback, on_retry, on_give_up, on_timeout, sleep, cancel];
        callbacks
            .into_iter()
            .chain([down_when, busy_when, on_open, &mut self.key])
            .flatten()
            .chain(using)
    }

    fn parse_option(&mut self, name: &str, key: &Ident, input: ParseStream<'_>) -> syn::Result<()> {
        let function =
            |parameters, form| callback(key, input, parameters..=parameters, form).map(Some);
        let hook = "|error, event| …";
        match name {
            "policy" | "using" if !matches!(self.choice, Choice::Inline) => {
                let message = "`policy` and `using` both choose the policy; keep one";
                return Err(Error::new(key.span(), message));
            }
            "policy" => self.choice = Choice::Named(policy_name(&value(key, input, "\"name\"")?)?),
            "using" => self.choice = Choice::Using(value(key, input, "self.policy")?.into()),
            "when" => self.callbacks.when = function(1, "|error| …")?,
            "until" => self.callbacks.until = function(1, "|value| …")?,
            "retry_after" => self.callbacks.retry_after = function(1, "|error| …")?,
            "fallback" => {
                let forms = "|error| …` or `fallback = |error, event| …";
                self.callbacks.fallback = Some(callback(key, input, 1..=2, forms)?);
            }
            "on_retry" => self.callbacks.on_retry = function(2, hook)?,
            "on_give_up" => self.callbacks.on_give_up = function(2, hook)?,
            "on_timeout" => self.callbacks.on_timeout = function(0, "|| error")?,
            "key" => self.key = Some(value(key, input, "self.host")?),
            "down_when" => self.callbacks.down_when = function(1, "|error| …")?,
            "busy_when" => self.callbacks.busy_when = function(1, "|error| …")?,
            "on_open" => self.callbacks.on_open = function(1, "|open| error")?,
            "sleep" => self.callbacks.sleep = function(1, "|duration| …")?,
            "cancel" => self.callbacks.cancel = Some(signal(key, input)?),
            "attempt_as" => self.attempt_as = Some(variable(key, input)?),
            "clone" => self.clone = names(key, input)?,
            "keep" => self.keep = names(key, input)?,
            _ => match value(key, input, "path::to::backoff_core")? {
                Expr::Path(path) => self.core = path.path,
                other => return Err(Error::new_spanned(other, "`crate` takes a path, unquoted")),
            },
        }
        Ok(())
    }
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let mut options = Self {
            choice: Choice::Inline,
            settings: None,
            timeout: None,
            breaker: None,
            key: None,
            callbacks: Callbacks::default(),
            attempt_as: None,
            clone: Vec::new(),
            keep: Vec::new(),
            core: parse_quote!(::backoff_core),
        };
        let (mut reader, mut entries) = (Reader::default(), Vec::new());
        let mut seen: Vec<(&str, Span)> = Vec::new();
        while !input.is_empty() {
            let key = key(input)?;
            let written = key.to_string();
            match OPTIONS.iter().find(|&&name| name == canonical_name(&written)) {
                Some(name) if seen.iter().any(|(earlier, _)| earlier == name) => {
                    let message = format!("`{name}` is written twice; keep one");
                    return Err(Error::new(key.span(), message));
                }
                Some(name) => {
                    seen.push((name, key.span()));
                    options.parse_option(name, &key, input)?;
                }
                None => entries.push(reader.entry(&key, input)?),
            }
            comma(input)?;
        }

        if !entries.is_empty() {
            let settings = reader.settings(&entries, OPTIONS)?;
            let timeout = entries.iter().find(|it| it.is("timeout") && settings.has_timeout());
            options.timeout =
                timeout.map(|entry| Ident::new("timeout", reader.span(&entry.key_span)));
            let breaker =
                entries.iter().find(|entry| entry.is("breaker") && settings.has_breaker());
            options.breaker = breaker.map(|entry| reader.span(&entry.key_span));
            options.settings = Some(settings);
        }
        for &(name, span) in &seen {
            let has_budget = entries.iter().any(|entry| entry.is("budget"));
            let needs = match name {
                "down_when" if !options.may_have(Settings::has_breaker) => {
                    "a breaker; add `breaker`"
                }
                "busy_when" if !options.may_have(Settings::has_throttle) => {
                    "a throttle; add `throttle`"
                }
                "on_open" if !options.may_wait_in_line() => {
                    "a breaker or a throttle; add `breaker` or `throttle`"
                }
                "key" if !options.may_wait_in_line() && !has_budget => {
                    "a breaker, a throttle or a budget; add `breaker`, `throttle` or `budget`"
                }
                _ => continue,
            };
            let message = format!("`{name}` needs {needs}, or a `policy` that may have one");
            return Err(Error::new(span, message));
        }
        if let Some(&(_, span)) = seen.iter().find(|(name, _)| *name == "on_timeout") {
            if options.timeout.is_none() && matches!(options.choice, Choice::Inline) {
                let message = "`on_timeout` needs a timeout; add one such as `timeout = \"2s\"`, or \
                    a `policy` that may have one";
                return Err(Error::new(span, message));
            }
            options.timeout.get_or_insert(Ident::new("on_timeout", span));
        }
        Ok(options)
    }
}

fn value(key: &Ident, input: ParseStream<'_>, form: &str) -> syn::Result<Expr> {
    if input.parse::<Token![=]>().is_err() || input.is_empty() || input.peek(Token![,]) {
        return Err(Error::new(
            key.span(),
            format!("`{key}` needs a value; write `{key} = {form}`"),
        ));
    }
    let mut expr = input.parse()?;
    KeepPrecedence.visit_expr_mut(&mut expr);
    Ok(expr)
}

fn policy_name(expr: &Expr) -> syn::Result<String> {
    let message = match expr {
        Expr::Lit(ExprLit { lit: Lit::Str(name), .. }) if name.value().trim().is_empty() => {
            "the policy's name is empty; write one such as \"db\""
        }
        Expr::Lit(ExprLit { lit: Lit::Str(name), .. }) => return Ok(name.value()),
        _ => "`policy` takes a name in quotes; for a constant or a variable, write `using = …`",
    };
    Err(Error::new_spanned(expr, message))
}

fn callback(
    key: &Ident,
    input: ParseStream<'_>,
    arity: RangeInclusive<usize>,
    form: &str,
) -> syn::Result<Expr> {
    let expr = value(key, input, form)?;
    let problem = match &expr {
        Expr::Lit(_) => "takes a function's path or a closure, not a literal",
        Expr::Closure(closure) if !arity.contains(&closure.inputs.len()) => {
            "has the wrong parameters"
        }
        // The future would be dropped, and the hook would silently never run.
        Expr::Closure(closure)
            if (key == "until" || key.to_string().starts_with("on_"))
                && (closure.asyncness.is_some() || matches!(*closure.body, Expr::Async(_))) =>
        {
            "is not awaited, so it cannot be async"
        }
        _ => return Ok(expr),
    };
    Err(Error::new_spanned(expr, format!("`{key}` {problem}; write `{key} = {form}`")))
}

/// The value of `cancel`.
fn signal(key: &Ident, input: ParseStream<'_>) -> syn::Result<Expr> {
    let form = "token.cancelled()";
    let expr = value(key, input, form)?;
    let message = match &expr {
        Expr::Lit(_) => format!("`{key}` takes a future, not a literal; write `{key} = {form}`"),
        Expr::Closure(_) => format!(
            "`{key}` takes a future, and is evaluated afresh for each wait; remove the `||`, as in \
             `{key} = {form}`"
        ),
        Expr::Await(_) => format!("`{key}` takes the future itself; remove the `.await`"),
        _ => return Ok(expr),
    };
    Err(Error::new_spanned(expr, message))
}

/// The value of `attempt_as`.
fn variable(key: &Ident, input: ParseStream<'_>) -> syn::Result<Ident> {
    let expr = value(key, input, "attempt")?;
    syn::parse2(expr.to_token_stream()).map_err(|_| {
        let message = format!("`{key}` takes a name for a new variable; write `{key} = attempt`");
        Error::new_spanned(expr, message)
    })
}

fn names(key: &Ident, input: ParseStream<'_>) -> syn::Result<Vec<Ident>> {
    let advice = format!("`{key}` takes arguments' names; write `{key}(a, b)`");
    if !input.peek(token::Paren) {
        return Err(Error::new(key.span(), advice));
    }
    let content;
    parenthesized!(content in input);
    let names = content.parse_terminated(Ident::parse_any, Token![,]);
    names.map(Vec::from_iter).map_err(|error| Error::new(error.span(), advice))
}
