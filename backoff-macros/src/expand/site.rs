//! Tells core which function is calling, and under which policy.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;

use super::{Expansion, located};
use crate::options::Choice;

impl Expansion<'_> {
    /// The statements that describe the attribute and, with `using`, choose the policy.
    pub(super) fn site(&self) -> TokenStream {
        let Self { private, options, body, .. } = self;
        let optional = |text: Option<String>| match text {
            Some(text) => quote!(::core::option::Option::Some(#text)),
            None => quote!(::core::option::Option::None),
        };
        let origin =
            quote!(static __BACKOFF_ORIGIN: #private::Origin<'static> = __BACKOFF_SITE.origin(););
        let (name, then) = match &options.choice {
            Choice::Inline => (None, origin),
            Choice::Named(name) => {
                (Some(name.clone()), quote!(#origin #private::register_site!(__BACKOFF_SITE);))
            }
            Choice::Using(expr) => {
                let chosen = quote_spanned!(located(expr)=> #private::Chosen::new(&(#expr)));
                (None, hygienic!(let __chosen = #chosen;))
            }
        };
        let function = format!("::{}", body.function.signature.ident.unraw());
        let (name, has_flags) = (optional(name), self.has_flags());
        let settings = optional(options.settings.as_ref().map(ToString::to_string));
        let kind = if body.is_async { quote!(Async) } else { quote!(Blocking) };
        let key = options.key.as_ref().map(|expr| {
            let text = hygienic!(&mut __key);
            let set = quote_spanned!(located(expr)=> #private::KeyText::set(#text, &(#expr)));
            hygienic!(let mut __key = #private::KeyText::EMPTY; #set;)
        });
        let attribute = hygienic! {
            #private::Attribute {
                function: ::core::concat!(::core::module_path!(), #function),
                name: #name,
                settings: #settings,
                has_flags: #has_flags,
                kind: #private::Kind::#kind,
            }
        };
        quote! {
            static __BACKOFF_SITE: #private::Site = #private::Site::new(#attribute);
            #then
            #key
        }
    }

    /// The expression that tells core whose call this is.
    pub(super) fn origin(&self) -> TokenStream {
        let origin = match self.options.choice {
            Choice::Using(_) => hygienic!(__BACKOFF_SITE.using(&__chosen)),
            _ => quote!(__BACKOFF_ORIGIN),
        };
        let key = self.key();
        if self.options.key.is_some() { quote!(#origin.keyed(#key)) } else { origin }
    }

    fn key(&self) -> TokenStream {
        match self.options.key {
            Some(_) => hygienic!(::core::option::Option::Some(&__key)),
            None => quote!(::core::option::Option::None),
        }
    }

    /// The statement that records a success, where anything could want to know of one.
    pub(super) fn succeed(&self) -> Option<TokenStream> {
        let origin = self.origin();
        self.options.may_wait_in_line().then(|| hygienic!(__call.succeed(__attempt, || #origin);))
    }

    /// The same for an event, which also names a method's type. A static cannot hold that.
    pub(super) fn reported_origin(&self) -> TokenStream {
        let origin = self.origin();
        if self.body.function.has_self_type() {
            quote!(#origin.method_of::<Self>())
        } else {
            origin
        }
    }

    /// An expression that gives the first attempt, if it needs no admission.
    pub(super) fn shortcut(&self) -> TokenStream {
        let (private, origin, key) = (&self.private, self.origin(), self.key());
        match self.options.choice {
            Choice::Inline if !self.has_flags() => {
                quote!(::core::option::Option::Some(#private::Attempt::FREE))
            }
            Choice::Inline | Choice::Named(_) => quote!(__BACKOFF_SITE.shortcut(#key)),
            Choice::Using(_) => quote!(#origin.shortcut()),
        }
    }

    fn has_flags(&self) -> bool {
        self.options.settings.as_ref().is_some_and(|settings| settings.has_flags())
    }
}
