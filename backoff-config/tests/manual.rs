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
fn the_example_file_with_its_incident_switch() {
    let text = format!("{}\n{}", block("toml", 0), block("toml", 1));
    let policies = loader(&text).environment("production").load().unwrap();
    for (name, own) in [("db", "max = 5, hold = 1m"), ("reports", "max = 2")] {
        let expected = format!("exponential(base = 100ms), cap = 5s, jitter, {own}");
        assert_eq!(policies.get(name), Some(&expected.parse().unwrap()));
    }
}

#[test]
fn the_example_error() {
    let error = loader(&block("toml", 2)).load().unwrap_err();
    assert_eq!(error.to_string().replace("<text>", "backoff.toml"), block("text", 0));
}
