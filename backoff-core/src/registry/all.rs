//! An environment's `all`, for the names that are not installed. The others have it already.

use std::collections::HashSet;

use crate::name::canonical_name;
use crate::settings::Settings;

#[derive(Clone, Debug)]
pub(super) struct All {
    pub(super) settings: Settings,
    /// The names that it leaves out, in their canonical form.
    except: HashSet<String>,
}

impl All {
    /// `None` if it would change nothing.
    pub(super) fn new<'n>(
        settings: Settings,
        except: impl Iterator<Item = &'n str>,
    ) -> Option<Self> {
        let except = except.map(|name| canonical_name(name).into_owned()).collect();
        (settings != Settings::default()).then_some(Self { settings, except })
    }

    /// What it lays over the default of this name.
    pub(super) fn over(&self, name: &str) -> Option<&Settings> {
        (!self.except.contains(&*canonical_name(name))).then_some(&self.settings)
    }
}
