//! The manual's TOML does what the manual says. The `tests` crate compiles its Rust.

use backoff_config::Loader;

const MANUAL: &str = include_str!("../../docs/configuration.md");

fn loader(text: &str) -> Loader {
    Loader::from_text(text).variables([("", ""); 0])
}

fn block(language: &str, index: usize) -> String {
    let blocks = MANUAL.split("```").filter_map(|block| block.strip_prefix(language));
    blocks.map(|block| block.trim().replace("\r\n", "\n")).nth(index).unwrap()
}

#[test]
fn the_example_file() {
    let policies = loader(&block("toml", 0)).environment("incident").load().unwrap();
    let expected = "exponential(base = 100ms), max = 2, cap = 5s, jitter, hold = 1m";
    assert_eq!(policies.get("reports"), Some(&expected.parse().unwrap()));
}

#[test]
fn the_example_error() {
    let error = loader(&block("toml", 1)).load().unwrap_err();
    assert_eq!(error.to_string().replace("<text>", "backoff.toml"), block("text", 0));
}
