//! The variables that are in scope round the loop: the arguments, and what is declared before a
//! returned `async` block.

use proc_macro2::Ident;
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Attribute, FnArg, Local, Pat, PatIdent, ReceiverKind, Signature, Stmt, Type};

use crate::cfg::Condition;
use crate::output::{self, Lifetimes};
use crate::tokens::mentions;

/// What `async_trait` calls the receiver.
const MOVED_SELF: &str = "__self";

#[derive(Clone)]
pub(crate) struct Bindings(Vec<Binding>);

#[derive(Clone)]
pub(crate) struct Binding {
    pub(crate) ident: Ident,
    pub(crate) is_mut: bool,
    pub(crate) kind: Kind,
    declared: Condition,
    /// When it is declared, and no later variable hides it.
    pub(crate) in_scope: Condition,
    /// The lifetimes in the result that could be this binding's own.
    pub(crate) lends: Lifetimes,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// An argument whose changes could leak from one attempt into the next unnoticed.
    Value,
    /// `&self`.
    SharedSelf,
    MutReference,
    /// Bound by `ref mut`: a value of the function's own, reached through a reference.
    RefMut,
    /// `Pin<&mut T>`, which is `mut` only so that it can be reborrowed.
    PinnedReference,
    /// Declared before a returned `async` block, where it is plain that it is made once.
    Local,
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
                        ReceiverKind::Reference(..) => Kind::SharedSelf,
                        ReceiverKind::Typed(_, ty) => kind_of(ty),
                        _ => Kind::Value,
                    },
                    declared: Condition::of(&it.attrs),
                    in_scope: Condition::of(&it.attrs),
                    lends: Lifetimes {
                        named: !matches!(it.kind, ReceiverKind::Reference(_, None, _)),
                        elided: true,
                    },
                }),
            }
        }
        bindings
    }

    /// Records the `let`s by which `async_trait` moves the arguments into its future.
    pub(crate) fn add_moved_arguments(&mut self, statements: &[Stmt]) {
        locals(statements).for_each(|local| self.add_moved_argument(local));
    }

    fn add_moved_argument(&mut self, local: &Local) {
        let Pat::Ident(pat) = &local.pat else {
            // A pattern has been moved here from the signature, where a made-up name took its place.
            let from = local.init.as_ref().map(|init| &init.expr);
            self.0.retain(|made_up| !mentions(&from, &made_up.ident.to_string()));
            return self.add(&local.pat, Kind::Value, &local.attrs);
        };
        let original = if pat.ident == MOVED_SELF { "self".into() } else { pat.ident.to_string() };
        // Under different conditions, two arguments can have one name.
        let declared = Condition::of(&local.attrs);
        let named = self.0.iter_mut().filter(|binding| binding.ident == original);
        if let Some(binding) = named.min_by_key(|binding| binding.declared != declared) {
            binding.ident = pat.ident.clone();
            binding.is_mut = pat.mutability.is_some() && binding.kind != Kind::MutReference;
        }
    }

    pub(crate) fn add_locals(&mut self, statements: &[Stmt]) {
        locals(statements).for_each(|local| self.add(&local.pat, Kind::Local, &local.attrs));
    }

    /// The name that the options' `self` must become, if the receiver has been moved.
    pub(crate) fn renamed_self(&self) -> Option<&'static str> {
        self.0.iter().any(|it| it.ident == MOVED_SELF).then_some(MOVED_SELF)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Binding> {
        self.0.iter()
    }

    fn add(&mut self, pattern: &Pat, kind: Kind, attributes: &[Attribute]) {
        let declared = Condition::of(attributes);
        for pat in names_in(pattern) {
            self.0.retain(|earlier| earlier.ident != pat.ident || !declared.is_always());
            for earlier in self.0.iter_mut().filter(|earlier| earlier.ident == pat.ident) {
                earlier.in_scope = earlier.in_scope.and(&declared.not());
            }
            self.0.push(Binding {
                ident: pat.ident.clone(),
                is_mut: pat.mutability.is_some(),
                kind: if pat.by_ref.and(pat.mutability).is_some() { Kind::RefMut } else { kind },
                declared: declared.clone(),
                in_scope: declared.clone(),
                lends: Lifetimes { named: true, elided: true },
            });
        }
    }
}

impl Binding {
    pub(crate) fn name(&self) -> String {
        if self.ident == MOVED_SELF { "self".into() } else { self.ident.unraw().to_string() }
    }

    pub(crate) fn is_called(&self, name: &Ident) -> bool {
        name.unraw() == self.name()
    }
}

/// The variables that a pattern binds.
pub(crate) fn names_in(pattern: &Pat) -> Vec<&PatIdent> {
    struct Names<'a>(Vec<&'a PatIdent>);
    impl<'a> Visit<'a> for Names<'a> {
        fn visit_pat_ident(&mut self, pat: &'a PatIdent) {
            self.0.push(pat);
            visit::visit_pat_ident(self, pat);
        }
    }
    let mut names = Names(Vec::new());
    names.visit_pat(pattern);
    names.0
}

fn locals(statements: &[Stmt]) -> impl Iterator<Item = &Local> {
    statements.iter().filter_map(|statement| match statement {
        Stmt::Local(local) => Some(local),
        _ => None,
    })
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
