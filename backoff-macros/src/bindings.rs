//! Decides how each attempt gets at the function's arguments.

use backoff_core::__private::macros::did_you_mean;
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Attribute, Error, FnArg, Local, Pat, ReceiverKind, Signature, Type};

use crate::body::Body;
use crate::options::Options;
use crate::output::{self, Lifetimes};
use crate::tokens::{mentions, passes_self, rename_self};

/// What `async_trait` calls the receiver.
const MOVED_SELF: &str = "__self";
/// What we call an attempt's own clone or reborrow of the receiver.
const ATTEMPT_SELF: &str = "__backoff_self";

/// The variables that are in scope around the loop.
#[derive(Clone)]
pub(crate) struct Bindings(Vec<Binding>);

#[derive(Clone)]
struct Binding {
    ident: Ident,
    is_mut: bool,
    kind: Kind,
    cfgs: Vec<Attribute>,
    /// The lifetimes in the result that could be this binding's own.
    lends: Lifetimes,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// An argument whose changes could leak from one attempt into the next unnoticed.
    Value,
    MutReference,
    /// Bound by `ref mut`: a value of the function's own, reached through a reference.
    RefMut,
    /// `Pin<&mut T>`, which is `mut` only so that it can be reborrowed.
    PinnedReference,
    /// Declared before a returned `async` block, where it is plain that it is made once.
    Local,
}

/// The statements that hand the arguments to an attempt.
#[derive(Default)]
pub(crate) struct Handover {
    /// Before the loop.
    pub(crate) once: TokenStream,
    /// In the loop, before the attempt's closure or block.
    pub(crate) before: TokenStream,
    /// At the top of that closure or block.
    pub(crate) inside: TokenStream,
}

impl Bindings {
    pub(crate) fn of(signature: &Signature) -> Self {
        let mut bindings = Self(Vec::new());
        let self_is_borrowed =
            signature.receiver().is_some_and(|it| matches!(it.kind, ReceiverKind::Reference(..)));
        for argument in &signature.inputs {
            match argument {
                FnArg::Typed(it) if matches!(*it.pat, Pat::Ident(_)) => {
                    bindings.add(&it.pat, kind_of(&it.ty), &it.attrs);
                    if let Some(binding) = bindings.0.last_mut() {
                        // Beside `&self`, a lifetime that the result leaves out is the receiver's.
                        let named = Lifetimes::of(&it.ty).named;
                        binding.lends = Lifetimes { named, elided: !self_is_borrowed };
                    }
                }
                FnArg::Typed(it) => bindings.add(&it.pat, Kind::Value, &it.attrs),
                FnArg::Receiver(it) => bindings.0.push(Binding {
                    ident: Ident::new("self", it.self_token.span),
                    is_mut: it.mutability.is_some(),
                    kind: match &it.kind {
                        ReceiverKind::Reference(_, _, Some(_)) => Kind::MutReference,
                        ReceiverKind::Typed(_, ty) => kind_of(ty),
                        _ => Kind::Value,
                    },
                    cfgs: Vec::new(),
                    lends: Lifetimes {
                        named: !matches!(it.kind, ReceiverKind::Reference(_, None, _)),
                        elided: true,
                    },
                }),
            }
        }
        bindings
    }

    /// Records a `let` by which `async_trait` moves an argument into its future.
    pub(crate) fn add_moved_argument(&mut self, local: &Local) {
        let Pat::Ident(pat) = &local.pat else {
            // A pattern has been moved here from the signature, where a made-up name took its place.
            let from = local.init.as_ref().map(|init| &init.expr);
            self.0.retain(|made_up| !mentions(&from, &made_up.ident.to_string()));
            return self.add(&local.pat, Kind::Value, &local.attrs);
        };
        let original = if pat.ident == MOVED_SELF { "self".into() } else { pat.ident.to_string() };
        if let Some(binding) = self.0.iter_mut().find(|it| it.ident == original) {
            binding.ident = pat.ident.clone();
            binding.is_mut = pat.mutability.is_some() && binding.kind != Kind::MutReference;
        }
    }

    pub(crate) fn add_local(&mut self, local: &Local) {
        self.add(&local.pat, Kind::Local, &local.attrs);
    }

    /// The name that the options' `self` must become, if the receiver has been moved.
    pub(crate) fn renamed_self(&self) -> Option<&'static str> {
        self.0.iter().any(|it| it.ident == MOVED_SELF).then_some(MOVED_SELF)
    }

    fn add(&mut self, pattern: &Pat, kind: Kind, attributes: &[Attribute]) {
        struct Idents<'a>(Vec<&'a syn::PatIdent>);
        impl<'a> Visit<'a> for Idents<'a> {
            fn visit_pat_ident(&mut self, pat: &'a syn::PatIdent) {
                self.0.push(pat);
                visit::visit_pat_ident(self, pat);
            }
        }
        let mut idents = Idents(Vec::new());
        idents.visit_pat(pattern);
        for pat in idents.0 {
            self.0.retain(|shadowed| shadowed.ident != pat.ident);
            self.0.push(Binding {
                ident: pat.ident.clone(),
                is_mut: pat.mutability.is_some(),
                kind: if pat.by_ref.and(pat.mutability).is_some() { Kind::RefMut } else { kind },
                cfgs: attributes.iter().filter(|it| it.path().is_ident("cfg")).cloned().collect(),
                lends: Lifetimes { named: true, elided: true },
            });
        }
    }

    fn check(&self, options: &Options) -> syn::Result<()> {
        if let Some(name) = &options.attempt_as
            && self.0.iter().any(|binding| binding.is_called(name))
        {
            let message = format!(
                "`attempt_as` would hide this function's own `{name}` from its body; choose another name"
            );
            return Err(Error::new(name.span(), message));
        }
        let listed: Vec<_> = options.clone.iter().chain(&options.keep).collect();
        for (index, name) in listed.iter().enumerate() {
            let refuse = |message: String| Err(Error::new(name.span(), message));
            let Some(binding) = self.0.iter().find(|it| it.is_called(name)) else {
                let names: Vec<_> = self.0.iter().map(Binding::name).collect();
                let names: Vec<_> = names.iter().map(String::as_str).collect();
                let advice = did_you_mean(&name.to_string(), &names);
                return refuse(format!("`{name}` is not an argument of this function; {advice}"));
            };
            if listed[..index].contains(name) {
                return refuse(format!("`{name}` is listed twice; put it in `clone` or in `keep`"));
            }
            let is_reference = !matches!(binding.kind, Kind::Value | Kind::Local);
            if is_reference && index < options.clone.len() {
                return refuse(format!(
                    "`{name}` is a mutable reference, so every attempt works on the same value; \
                     remove it from `clone`, and clone what it points to in the body"
                ));
            }
        }
        let undecided = self.0.iter().find(|it| {
            it.is_mut
                && !matches!(it.kind, Kind::PinnedReference | Kind::Local)
                && !listed.iter().any(|name| it.is_called(name))
        });
        undecided.map_or(Ok(()), |binding| {
            let name = binding.name();
            let message = format!(
                "one attempt's changes to `{name}` would reach the next; add `clone({name})` to \
                 start each attempt afresh, or `keep({name})` to carry them over"
            );
            Err(Error::new(binding.ident.span(), message))
        })
    }
}

impl Binding {
    fn name(&self) -> String {
        if self.ident == MOVED_SELF { "self".into() } else { self.ident.unraw().to_string() }
    }

    fn is_called(&self, name: &Ident) -> bool {
        name.unraw() == self.name()
    }
}

/// Checks `clone` and `keep`, and renames `self` in the body if an attempt gets its own.
pub(crate) fn hand_over(body: &mut Body, options: &Options) -> syn::Result<Handover> {
    body.bindings.check(options)?;
    let mut handover = Handover::default();
    for binding in &body.bindings.0 {
        let Binding { ident, cfgs, .. } = binding;
        let is_self = ident == "self";
        // A new name shows in the messages of `assert!` and `dbg!`, so it is given only if needed.
        let keeps_its_name = is_self && !passes_self(&body.statements);
        let is_unused = !mentions(&body.statements, &ident.to_string());
        let mut own_name = || {
            if !is_self {
                return ident.clone();
            }
            body.statements = rename_self(&body.statements, ATTEMPT_SELF);
            Ident::new(ATTEMPT_SELF, ident.span())
        };

        if options.clone.iter().any(|name| binding.is_called(name)) {
            let (own, mutability) = (own_name(), binding.is_mut.then(|| quote!(mut)));
            // The body now uses a clone, so lints would call the original's `mut`, and passing it
            // by value, needless.
            if binding.is_mut {
                handover.once.extend(quote!(#(#cfgs)* let _ = &mut #ident;));
            }
            if !is_self {
                handover.once.extend(quote!(#(#cfgs)* let #ident = #ident;));
            }
            handover
                .before
                .extend(quote!(#(#cfgs)* let #own = ::core::clone::Clone::clone(&#ident);));
            handover.inside.extend(quote!(#(#cfgs)* let #mutability #own = #own;));
        } else if binding.is_mut
            && binding.kind != Kind::RefMut
            && options.keep.iter().any(|name| binding.is_called(name))
        {
            // A shared borrow held by the attempt's future would be `Send` only if the value
            // were `Sync`, which the function never asked for.
            handover.inside.extend(quote!(#(#cfgs)* let _ = &mut #ident;));
        } else if binding.kind == Kind::MutReference
            && !is_unused
            && !binding.lends.overlap(Lifetimes::of(&body.output))
        {
            // For the same reason; and a reborrow is the attempt's own to move.
            let own = if keeps_its_name { quote!(_) } else { own_name().into_token_stream() };
            handover.inside.extend(quote!(#(#cfgs)* let #own = &mut *#ident;));
        }
    }
    Ok(handover)
}

fn kind_of(ty: &Type) -> Kind {
    match ty {
        Type::Group(group) => kind_of(&group.elem),
        Type::Reference(reference) if reference.mutability.is_some() => Kind::MutReference,
        Type::Path(path) if output::last_name(ty).is_some_and(|name| name == "Pin") => {
            let pointer = path.path.segments.last().and_then(|last| match &last.arguments {
                syn::PathArguments::AngleBracketed(generics) => generics.args.first(),
                _ => None,
            });
            match pointer {
                Some(syn::GenericArgument::Type(Type::Reference(_))) => Kind::PinnedReference,
                _ => Kind::Value,
            }
        }
        _ => Kind::Value,
    }
}
