//! Holds `docs/choosing-a-policy.md` and its charts to what the simulator really prints and draws.

use std::fs;
use std::path::Path;
use std::process::Command;

#[test]
fn the_manual_shows_the_simulators_own_output() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let read = |path: &Path| fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let scratch = tempfile::tempdir().unwrap();
    fs::create_dir(scratch.path().join("charts")).unwrap();
    fs::copy(docs.join("charts/policies.toml"), scratch.path().join("charts/policies.toml"))
        .unwrap();

    let page = read(&docs.join("choosing-a-policy.md"));
    let blocks: Vec<_> = page.split("```console\n$ backoff ").skip(1).collect();
    assert_eq!(blocks.len(), 7);
    for block in blocks {
        let (command, shown) = block.split_once("```").unwrap().0.split_once('\n').unwrap();
        let mut backoff = Command::new(env!("CARGO_BIN_EXE_backoff"));
        backoff
            .args(command.split(' '))
            .current_dir(&scratch)
            .env_remove("BACKOFF_ENV")
            .env("NO_COLOR", "1");
        assert_eq!(
            String::from_utf8(backoff.output().unwrap().stdout).unwrap(),
            shown,
            "{command}"
        );
        if let Some((_, chart)) = command.split_once("--svg ") {
            assert!(
                read(&scratch.path().join(chart)) == read(&docs.join(chart)),
                "{chart} is stale"
            );
        }
    }
}
