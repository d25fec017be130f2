//! Parses the function. Its body stays as tokens, so that a half-typed one still expands.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, FnArg, Signature, Token, Visibility, braced, token};

use crate::tokens::{mentions, mentions_outside_items};

pub(crate) struct Function {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    pub(crate) signature: Signature,
    pub(crate) braces: token::Brace,
    inner_attributes: Vec<Attribute>,
    pub(crate) statements: TokenStream,
}

impl Function {
    /// The attribute of this name, outside the function or inside it.
    pub(crate) fn attribute(&self, name: &str) -> Option<&Attribute> {
        let mut all = self.attributes.iter().chain(&self.inner_attributes);
        all.find(|attribute| attribute.path().is_ident(name))
    }

    /// Whether the function plainly belongs to an `impl` or a trait, and so may name `Self`.
    pub(crate) fn has_self_type(&self) -> bool {
        self.signature.receiver().is_some()
            || mentions(&self.signature, "Self")
            || mentions_outside_items(&self.statements, "Self")
    }

    /// Declares the receiver `mut`, which its callers cannot see.
    pub(crate) fn make_self_mutable(&mut self) {
        if let Some(FnArg::Receiver(receiver)) = self.signature.inputs.first_mut() {
            receiver.mutability.get_or_insert(Token![mut](receiver.self_token.span));
        }
    }

    pub(crate) fn with_body(&self, body: TokenStream) -> TokenStream {
        let Self { attributes, visibility, signature, inner_attributes, .. } = self;
        let mut tokens = quote!(#(#attributes)* #visibility #signature);
        self.braces.surround(&mut tokens, |tokens| {
            quote!(#(#inner_attributes)* #body).to_tokens(tokens);
        });
        tokens
    }
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility = input.parse()?;
        let signature: Signature = input.parse().map_err(|_| {
            Error::new(Span::call_site(), "`#[retry]` goes on a function or a method")
        })?;
        if let Some(constness) = signature.constness {
            return Err(Error::new(constness.span, "a `const fn` cannot wait; remove `const`"));
        }
        if input.peek(Token![;]) {
            return Err(input.error("`#[retry]` needs a body; put it on each implementation"));
        }
        let content;
        Ok(Self {
            attributes,
            visibility,
            signature,
            braces: braced!(content in input),
            inner_attributes: content.call(Attribute::parse_inner)?,
            statements: content.parse()?,
        })
    }
}
