//! The pages of the manual, and their blocks of code.

use std::fs;
use std::path::{Path, PathBuf};

pub(crate) fn root() -> PathBuf {
    Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("..")
}

/// The path of each page, from the root.
pub(crate) fn all() -> Vec<String> {
    let names = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let docs = names.map(|name| format!("docs/{}", name.display()));
    let others = ["README.md", "CHANGELOG.md", "ARCHITECTURE.md"].map(String::from);
    docs.filter(|path| path.ends_with(".md")).chain(others).collect()
}

/// A page, or the documentation in a Rust file with its hidden lines shown.
pub(crate) fn read(path: &str) -> String {
    let text = fs::read_to_string(root().join(path)).unwrap().replace("\r\n", "\n");
    if path.ends_with(".md") {
        return text;
    }
    let docs =
        text.lines().filter_map(|line| line.strip_prefix("//!").or(line.strip_prefix("///")));
    docs.map(|line| format!("{}\n", line.trim_start().trim_start_matches("# "))).collect()
}

/// The language and the code of each block.
pub(crate) fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}
