//! Compiles and runs the code in the README and the manual.

#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal,)*) => {$(
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )*};
    }

    pages! {
        readme: "README.md",
        attribute: "docs/attribute.md",
        configuration: "docs/configuration.md",
        policies: "docs/policies.md",
        production: "docs/production.md",
    }
}
