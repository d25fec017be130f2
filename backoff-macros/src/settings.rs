//! Turns the attribute's policy settings into core's neutral tree, and core's problems into errors.

use backoff_core::__private::macros::{self as core, Entry, Item, Settings, Value};
use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Lit, Token, parenthesized, token};

/// Core's spans are numbers, so this keeps the tokens' spans in a list and gives core the indices.
#[derive(Default)]
pub(crate) struct Reader {
    spans: Vec<Span>,
}

impl Reader {
    /// Reads what follows `key`: `= value`, `(entries)` or nothing.
    pub(crate) fn entry(&mut self, name: &Ident, input: ParseStream<'_>) -> syn::Result<Entry> {
        let key_span = self.index(name.span());
        let item = if input.parse::<Option<Token![=]>>()?.is_some() {
            self.item(name, input)?
        } else if input.peek(token::Paren) {
            let content;
            parenthesized!(content in input);
            let mut entries = Vec::new();
            // Without a key, as in `fixed("1s")`, core says which parameter is missing.
            if content.peek(Lit) || content.peek(token::Bracket) {
                content.parse::<TokenStream>()?;
                let value = Value::List(Vec::new());
                let item = Item { value, span: key_span.clone() };
                return Ok(Entry { key: name.to_string(), key_span, item });
            }
            while !content.is_empty() {
                entries.push(self.entry(&key(&content)?, &content)?);
                comma(&content)?;
            }
            Item { value: Value::Table(entries), span: key_span.clone() }
        } else {
            Item { value: Value::Bool(true), span: key_span.clone() }
        };
        Ok(Entry { key: name.to_string(), key_span, item })
    }

    pub(crate) fn settings(&self, entries: &[Entry], options: &[&str]) -> syn::Result<Settings> {
        Settings::read_whole(entries, options).map_err(|problems| {
            let errors = problems.iter().map(|it| Error::new(self.span(&it.span), &it.message));
            let combine = |mut all: Error, next| {
                all.combine(next);
                all
            };
            errors
                .reduce(combine)
                .unwrap_or_else(|| Error::new(Span::call_site(), "invalid policy"))
        })
    }

    pub(crate) fn span(&self, span: &core::Span) -> Span {
        self.spans.get(span.start).copied().unwrap_or_else(Span::call_site)
    }

    fn index(&mut self, span: Span) -> core::Span {
        self.spans.push(span);
        self.spans.len() - 1..self.spans.len()
    }

    fn item(&mut self, key: &Ident, input: ParseStream<'_>) -> syn::Result<Item> {
        let span = self.index(input.span());
        if !is_known(key) {
            // The key is the mistake, and core will say so. Its value may be any expression.
            input.parse::<syn::Expr>()?;
            return Ok(Item { value: Value::Bool(true), span });
        }
        let mut tokens = Vec::new();
        while !input.is_empty() && !input.peek(Token![,]) {
            tokens.push(input.parse::<TokenTree>()?);
        }
        let value = match tokens.as_slice() {
            [] => return Err(Error::new(key.span(), format!("`{key}` needs a value after `=`"))),
            [TokenTree::Group(group)] if group.delimiter() == Delimiter::None => {
                return (|inner: ParseStream<'_>| self.item(key, inner)).parse2(group.stream());
            }
            [TokenTree::Group(group)] if group.delimiter() == Delimiter::Bracket => {
                let items = |inner: ParseStream<'_>| {
                    let mut items = Vec::new();
                    while !inner.is_empty() {
                        items.push(self.item(key, inner)?);
                        comma(inner)?;
                    }
                    Ok(items)
                };
                Value::List(items.parse2(group.stream())?)
            }
            tokens => literal(key, tokens)?,
        };
        Ok(Item { value, span })
    }
}

pub(crate) fn key(input: ParseStream<'_>) -> syn::Result<Ident> {
    input.call(Ident::parse_any).map_err(|error| {
        Error::new(error.span(), "expected an option such as `max = 5` or `policy = \"name\"`")
    })
}

pub(crate) fn comma(input: ParseStream<'_>) -> syn::Result<()> {
    if input.is_empty() { Ok(()) } else { input.parse::<Token![,]>().map(drop) }
}

fn is_known(key: &Ident) -> bool {
    let key = key.to_string();
    let key = core::canonical_name(&key);
    Settings::words().any(|(word, parameters)| word == key || parameters.contains(&&*key))
}

fn literal(key: &Ident, tokens: &[TokenTree]) -> syn::Result<Value> {
    let stream: TokenStream = tokens.iter().cloned().collect();
    let is_number = |suffix: &str| suffix.is_empty() || suffix[1..].parse::<u8>().is_ok();
    match syn::parse2(stream.clone()) {
        Ok(Lit::Str(text)) => return Ok(Value::Text(text.value())),
        Ok(Lit::Bool(on)) => return Ok(Value::Bool(on.value)),
        Ok(Lit::Int(n)) if is_number(n.suffix()) => return n.base10_parse().map(Value::Number),
        Ok(Lit::Float(n)) if is_number(n.suffix()) => return n.base10_parse().map(Value::Number),
        _ => {}
    }
    let text: String = tokens.iter().map(ToString::to_string).collect();
    let message = match tokens {
        [TokenTree::Literal(_), next @ TokenTree::Ident(_), ..] if is_word(next) => {
            return Err(Error::new(next.span(), "expected `,`"));
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit())
            && text.chars().all(|c| c.is_alphanumeric() || ".%/".contains(c))
            || ["full", "equal", "unlimited"].contains(&text.as_str()) =>
        {
            format!("this value needs quotes; write \"{text}\"")
        }
        _ => format!(
            "`{key}` takes a literal, which is checked as the code compiles; for a value known \
             only at run time, build a `Policy` and write `using = …`"
        ),
    };
    Err(Error::new_spanned(stream, message))
}

/// Whether a token after a literal starts the next option, rather than being a unit.
fn is_word(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Ident(ident) if is_known(ident) || ident.to_string().len() > 3)
}
