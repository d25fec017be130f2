//! A retried body shows in coverage reports.

use std::fs;
use std::path::Path;
use std::process::Command;

const BODIES: &str = include_str!("bodies.rs");

/// The MIR of `bodies.rs`, built for coverage as a crate of its own.
fn instrumented_mir() -> String {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let project = Path::new(env!("CARGO_TARGET_TMPDIR")).join("coverage");
    let (core, macros) = (workspace.join("backoff-core"), workspace.join("backoff-macros"));
    let manifest = format!(
        r#"
        [workspace]
        [package]
        name = "bodies"
        edition = "2024"
        [lib]
        path = "bodies.rs"
        [dependencies]
        backoff-core = {{ path = {core:?}, default-features = false, features = ["std"] }}
        backoff-macros = {{ path = {macros:?} }}
        "#
    );
    fs::create_dir_all(&project).unwrap();
    fs::write(project.join("Cargo.toml"), manifest).unwrap();
    fs::write(project.join("bodies.rs"), BODIES).unwrap();
    fs::copy(workspace.join("Cargo.lock"), project.join("Cargo.lock")).unwrap();

    let built = Command::new(env!("CARGO"))
        .args(["rustc", "--offline", "--target-dir=target", "--"])
        .args(["-Cinstrument-coverage", "--emit=mir=bodies.mir"])
        .current_dir(&project)
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    fs::read_to_string(project.join("bodies.mir")).unwrap()
}

#[test]
#[ignore = "builds a crate, and reads rustc's MIR, whose form differs between toolchains"]
fn every_branch_of_a_retried_body_has_a_region() {
    let mir = instrumented_mir();
    let regions: Vec<_> = mir.lines().filter(|line| line.contains("coverage Code")).collect();
    let has_region =
        |number| regions.iter().any(|region| region.contains(&format!("bodies.rs:{number}:")));

    let counted = (1..).zip(BODIES.lines()).filter(|(_, line)| line.ends_with("// counted"));
    let missing: Vec<_> = counted.filter(|&(number, _)| !has_region(number)).collect();
    assert_eq!(missing, [], "{regions:#?}");
}
