//! Decides how each attempt gets at the function's arguments.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use crate::bindings::{Binding, Bindings, Kind};
use crate::body::Body;
use crate::options::Options;
use crate::output::Lifetimes;
use crate::receiver;
use crate::tokens::mentions;

/// What the original `self` is called while a clone is in its place.
pub(crate) const ORIGINAL_SELF: &str = "__backoff_original";

/// The statements that hand the arguments to an attempt.
#[derive(Default)]
pub(crate) struct Handover {
    /// Before the loop.
    pub(crate) once: TokenStream,
    /// In the loop, puts a clone in the place of `self`.
    pub(crate) swap: TokenStream,
    /// In the loop, before the attempt's closure or block.
    pub(crate) before: TokenStream,
    /// At the top of that closure or block.
    pub(crate) inside: TokenStream,
    /// Once the attempt is over, puts the original `self` back.
    pub(crate) swap_back: TokenStream,
    /// Whether the result may borrow from a `&mut` argument.
    pub(crate) may_lend: bool,
}

/// Whether each attempt gets a clone of `self`, which is put in the place of the original.
pub(crate) fn swaps_self(bindings: &Bindings, options: &Options) -> bool {
    bindings.iter().any(|binding| {
        binding.ident == "self" && binding.kind == Kind::Value && is_in(&options.clone, binding)
    })
}

/// It may change the body's statements, where those could move a `&mut self`.
pub(crate) fn hand_over(body: &mut Body<'_>, options: &Options) -> Handover {
    let mut handover = Handover::default();
    for binding in body.bindings.iter() {
        let Binding { ident, in_scope, .. } = binding;
        // A shared borrow that an attempt's future holds would be `Send` only if the value were `Sync`,
        // which the function never asked for. So an attempt borrows exclusively where it can.
        let exclusively = quote!(#in_scope let _ = &mut #ident;);
        if is_in(&options.clone, binding) {
            match (ident == "self", binding.kind) {
                (true, Kind::SharedSelf) => {}
                (true, _) => {
                    handover.swap_self(binding);
                    handover.inside.extend(exclusively);
                }
                (false, _) => handover.clone_afresh(binding),
            }
        } else if binding.is_mut && binding.kind != Kind::RefMut && is_in(&options.keep, binding) {
            handover.inside.extend(exclusively);
        } else if binding.kind == Kind::MutReference
            && mentions(&body.statements, &ident.to_string())
        {
            if binding.lends.overlap(Lifetimes::of(&body.output)) {
                handover.may_lend = true;
            } else if ident == "self" {
                handover.inside.extend(quote!(#in_scope let _ = &mut *#ident;));
                body.statements = receiver::reborrow(&body.statements, ident);
            } else {
                // A reborrow is the attempt's own to move.
                handover.rebind(binding, None, quote!(&mut *#ident));
            }
        }
    }
    handover
}

impl Handover {
    fn clone_afresh(&mut self, binding: &Binding) {
        let Binding { ident, in_scope, is_mut, .. } = binding;
        // The body now uses a clone, so lints would call the original's `mut`, and passing it by
        // value, needless.
        if *is_mut {
            self.once.extend(quote!(#in_scope let _ = &mut #ident;));
        }
        self.once.extend(quote!(#in_scope let #ident = #ident;));
        self.before.extend(quote!(#in_scope let #ident = ::core::clone::Clone::clone(&#ident);));
        self.rebind(binding, is_mut.then(|| quote!(mut)), quote!(#ident));
    }

    /// `let` cannot bind `self` again, but it can be assigned to.
    fn swap_self(&mut self, binding: &Binding) {
        let Binding { ident, in_scope, .. } = binding;
        let original = Ident::new(ORIGINAL_SELF, ident.span());
        self.swap.extend(hygienic! {
            #in_scope let mut #original = {
                let __clone = ::core::clone::Clone::clone(&#ident);
                ::core::mem::replace(&mut #ident, __clone)
            };
        });
        // `sleep` may change the original. If it does not, this keeps the `mut` from being needless.
        self.swap.extend(quote!(#in_scope let _ = &mut #original;));
        self.swap_back.extend(hygienic!(#in_scope { #ident = #original; }));
    }

    fn rebind(&mut self, binding: &Binding, mutability: Option<TokenStream>, value: TokenStream) {
        let Binding { ident, in_scope, .. } = binding;
        self.inside.extend(quote!(#in_scope let #mutability #ident = #value;));
        // `cfg` may have removed every use, and an `allow` on the argument does not reach here.
        self.inside.extend(quote!(#in_scope let _ = &#mutability #ident;));
    }
}

fn is_in(list: &[Ident], binding: &Binding) -> bool {
    list.iter().any(|name| binding.is_called(name))
}
