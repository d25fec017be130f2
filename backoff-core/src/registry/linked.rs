//! The list of `#[retry(policy = "…")]` call sites, gathered by the linker.
//!
//! It is empty on targets that the linker trick does not support, wasm among them. So it only says
//! which names are in use and warms caches, and retrying never depends on it.

#[cfg(any(
    target_os = "linux",
    target_os = "macos",
    target_os = "windows",
    target_os = "freebsd"
))]
pub use imp::SITES;
pub(crate) use imp::all;

/// The name that each site uses, as it is written there.
pub fn names_in_use() -> impl Iterator<Item = &'static str> {
    all().iter().filter_map(|site| site.attribute.name)
}

/// Those of the sites that have an inline default.
pub fn names_with_defaults() -> impl Iterator<Item = &'static str> {
    all().iter().filter_map(|site| site.attribute.settings.and(site.attribute.name))
}

#[cfg(any(target_os = "linux", target_os = "macos", target_os = "windows", target_os = "freebsd"))]
mod imp {
    use crate::registry::Site;

    /// Every site that names a policy.
    #[linkme::distributed_slice]
    pub static BACKOFF_0_4_SITES: [&'static Site];
    // Section names are global to a binary, which may hold two versions of this crate.
    pub use BACKOFF_0_4_SITES as SITES;

    pub(crate) fn all() -> &'static [&'static Site] {
        &SITES
    }

    #[doc(hidden)]
    #[macro_export]
    macro_rules! __register_site {
        ($site:ident) => {
            #[$crate::__private::expansion::linkme::distributed_slice(
                $crate::__private::expansion::SITES
            )]
            #[linkme(crate = $crate::__private::expansion::linkme)]
            static __BACKOFF_REGISTERED: &$crate::__private::expansion::Site = &$site;
        };
    }
}

#[cfg(not(any(
    target_os = "linux",
    target_os = "macos",
    target_os = "windows",
    target_os = "freebsd"
)))]
mod imp {
    pub(crate) fn all() -> &'static [&'static crate::registry::Site] {
        &[]
    }

    #[doc(hidden)]
    #[macro_export]
    macro_rules! __register_site {
        ($site:ident) => {};
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_release_that_cargo_can_link_beside_another_has_its_own_section() {
        let (major, minor) = (env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"));
        assert!(include_str!("linked.rs").contains(&format!("BACKOFF_{major}_{minor}_SITES:")));
    }
}
