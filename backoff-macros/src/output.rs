//! Works out the type that one attempt returns.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Error, GenericArgument, ReturnType, Signature, Type, parse_quote_spanned};

/// The declared return type.
pub(crate) fn declared(signature: &Signature) -> syn::Result<Type> {
    match &signature.output {
        ReturnType::Type(_, ty) => Ok((**ty).clone()),
        ReturnType::Default => Err(not_a_result(signature.ident.span())),
    }
}

/// What awaiting a value of type `future` gives.
pub(crate) fn awaited(future: &Type) -> Type {
    written_output(future).cloned().unwrap_or_else(
        || parse_quote_spanned!(future.span()=> <#future as ::core::future::Future>::Output),
    )
}

/// Whether a type is plainly a future, and not a `Result` that holds one.
pub(crate) fn is_future(ty: &Type) -> bool {
    match ty {
        Type::Group(group) => is_future(&group.elem),
        Type::ImplTrait(_) => written_output(ty).is_some(),
        _ => last_name(ty).is_some_and(|name| {
            name.ends_with("BoxFuture") || name == "Pin" && written_output(ty).is_some()
        }),
    }
}

/// Refuses the types that are certainly no `Result`. An alias is left to a trait bound.
pub(crate) fn check(ty: &Type) -> syn::Result<()> {
    let refused = match ty {
        Type::Group(group) => return check(&group.elem),
        Type::Path(_) => last_name(ty).is_some_and(|name| name == "Option" || name == "bool"),
        Type::Macro(_) | Type::Paren(_) => false,
        _ => true,
    };
    if refused { Err(not_a_result(ty.span())) } else { Ok(()) }
}

/// The type with `_` for each `impl Trait`, which cannot be written inside a body.
pub(crate) fn inferable(ty: &Type) -> Type {
    struct Erase;
    impl VisitMut for Erase {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match ty {
                Type::ImplTrait(_) => *ty = parse_quote_spanned!(ty.span()=> _),
                _ => visit_mut::visit_type_mut(self, ty),
            }
        }
    }
    let mut ty = ty.clone();
    Erase.visit_type_mut(&mut ty);
    ty
}

/// The kinds of lifetime, other than `'static`, that a type visibly has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lifetimes {
    pub(crate) named: bool,
    pub(crate) elided: bool,
}

impl Lifetimes {
    pub(crate) fn of(ty: &Type) -> Self {
        let mut found = Self::default();
        found.visit_type(ty);
        found
    }

    /// Any two named lifetimes count as one, because a bound may tie them together.
    pub(crate) fn overlap(self, other: Self) -> bool {
        self.named && other.named || self.elided && other.elided
    }
}

impl Visit<'_> for Lifetimes {
    fn visit_lifetime(&mut self, lifetime: &syn::Lifetime) {
        self.elided |= lifetime.ident == "_";
        self.named |= lifetime.ident != "_" && lifetime.ident != "static";
    }

    fn visit_type_reference(&mut self, reference: &syn::TypeReference) {
        self.elided |= reference.lifetime.is_none();
        visit::visit_type_reference(self, reference);
    }
}

pub(crate) fn last_name(ty: &Type) -> Option<String> {
    let Type::Path(path) = ty else { return None };
    Some(path.path.segments.last()?.ident.to_string())
}

/// The `T` of `impl Future<Output = T>`, or of a pinned box of `dyn Future<Output = T>`.
fn written_output(ty: &Type) -> Option<&Type> {
    struct Find<'a>(Option<&'a Type>);
    impl<'a> Visit<'a> for Find<'a> {
        fn visit_path_segment(&mut self, segment: &'a syn::PathSegment) {
            let syn::PathArguments::AngleBracketed(generics) = &segment.arguments else { return };
            let name = segment.ident.to_string();
            for argument in &generics.args {
                match argument {
                    GenericArgument::AssocType(it) if it.ident == "Output" => {
                        self.0.get_or_insert(&it.ty);
                    }
                    // Any other type may be an alias that wraps its parameter in a `Result`.
                    GenericArgument::Type(ty) if name == "Pin" || name == "Box" => {
                        self.visit_type(ty);
                    }
                    _ => {}
                }
            }
        }
    }
    let mut find = Find(None);
    find.visit_type(ty);
    find.0
}

fn not_a_result(span: Span) -> Error {
    let message = "`#[retry]` needs a function that returns `Result`; to retry on a value, \
        wrap it in `Ok` and write `until = |value| …`";
    Error::new(span, message)
}
