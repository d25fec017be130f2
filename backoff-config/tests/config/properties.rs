//! Whatever the input, the loader gives policies or a well-formed error.

use backoff_config::__private::document;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::loader;

const TOKENS: &[&str] = &[
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "=",
    ",",
    ".",
    "\n",
    "\r\n",
    "\r",
    " ",
    "#",
    "\"",
    "'",
    "'''",
    "\"\"\"",
    "\\",
    "\u{feff}",
    "\0",
    "é",
    "policies",
    "env",
    "all",
    "extends",
    "a",
    "max",
    "linear",
    "base",
    "1",
    "0x",
    "1s",
    "nan",
    "true",
    "1979-05-27",
    "[policies.a]\n",
    "policies.a = '",
];
const OWNERS: &[&str] = &[
    "policies.a",
    "policies.b",
    "policies.c",
    "env.x.policies.a",
    "env.x.policies.b",
    "env.y.policies.c",
    "env.y.policies.d",
    "env.x.all",
    "env.y.all",
];
const SETTINGS: &[&str] = &[
    "extends = 'a'",
    "extends = 'b'",
    "extends = 'd'",
    "max = 'unlimited'",
    "max = 1",
    "cap = '1s'",
    "linear.base = '1s'",
    "fixed.delay = '1s'",
    "deadline = false",
    "jitter = true",
];

fn soup() -> impl Strategy<Value = String> {
    prop::collection::vec(select(TOKENS), 0..30).prop_map(|tokens| tokens.concat())
}

/// Valid TOML in our vocabulary, which reaches the checks across layers.
fn layers() -> impl Strategy<Value = String> {
    let line = (select(OWNERS), select(SETTINGS)).prop_map(|(owner, it)| format!("{owner}.{it}\n"));
    let lines = prop::collection::btree_set(line, 0..8);
    lines.prop_map(|lines| String::from_iter(lines) + "env.y.extends = 'x'\nenv.x.policies.e = {}")
}

fn check(text: &str, variable: &str) {
    let loader = loader(text).variables([("BACKOFF_POLICY_A", variable)]);
    match document(&loader) {
        Ok(document) => {
            let outside = loader.load().unwrap();
            for environment in document.environments() {
                let inside = loader.clone().environment(environment).load().unwrap();
                assert!(outside.iter().all(|(name, _)| inside.get(name).is_some()));
                assert_eq!(document.explain(Some(environment)).unwrap().len(), inside.len());
            }
        }
        Err(error) => {
            assert_eq!(error.to_string().lines().count(), error.problems().len());
            assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n'));
            assert!(error.problems().filter_map(|it| it.line().zip(it.column())).is_sorted());
            assert!(
                error.problems().filter_map(|it| it.span()).all(|span| text.get(span).is_some())
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        // `PROPTEST_CASES` overrides this, for a longer search.
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text(text in any::<String>(), variable in any::<String>()) {
        check(&text, &variable);
    }

    #[test]
    fn any_run_of_tokens(text in soup(), variable in soup()) {
        check(&text, &variable);
    }

    #[test]
    fn any_layers(text in layers(), variable in select(&["", "max = unlimited", "cap = 1s"][..])) {
        check(&text, variable);
    }

    #[test]
    fn any_damage_to_layers(mut text in layers(), at: prop::sample::Index, token in select(TOKENS)) {
        text.insert_str(at.index(text.len()), token);
        check(&text, "");
    }
}
