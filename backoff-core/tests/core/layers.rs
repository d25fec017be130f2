//! Imports run one way: each module uses only those that `lib.rs` declares before it.

use std::fs;
use std::path::{Path, PathBuf};

/// A policy carries the guards that its clones share.
const EXCEPTION: (&str, &str) = ("policy", "guards");

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// The first word of each path that starts at the crate's root, outside comments and unit tests.
fn imports(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
    let code =
        lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" ");
    let code = code.replace("$crate::", "").replace("crate::first_try", "");
    let is_break = |character: char| !character.is_alphanumeric() && character != '_';
    let first_word = |path: &str| path.trim_start().split(is_break).next().unwrap().to_owned();
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.map(first_word).filter(|word| !word.is_empty()).collect()
}

#[test]
fn each_module_imports_only_from_those_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared = root.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';'));
    let modules: Vec<_> = declared.take_while(|module| *module != "__private").collect();
    assert!(modules.contains(&"call"), "{modules:?}");

    let mut upward = Vec::new();
    for (index, module) in modules.iter().enumerate() {
        for file in files(&source.join(module)) {
            let is_allowed = |import: &str| {
                modules[..=index].contains(&import) || (*module, import) == EXCEPTION
            };
            let refused = imports(&file).into_iter().filter(|import| !is_allowed(import));
            upward.extend(refused.map(|import| format!("{} uses {import}", file.display())));
        }
    }
    assert_eq!(upward, [""; 0]);
}
