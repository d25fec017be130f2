//! Each limit, from both sides, and paths that are not files.

use std::path::Path;

use backoff_config::Loader;

use crate::{assert_policy, loader, refusal};

const MEBIBYTE: usize = 1 << 20;

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

#[track_caller]
fn refuses_path(path: &Path, message: &str) {
    assert_eq!(refusal(&Loader::new(path)), [format!("{}: {message}", path.display())]);
}

#[test]
fn size() {
    let too_large = "the file is larger than the limit of 8 MiB";
    let mut text = String::from("[policies.db]\n#");
    text += &"-".repeat(8 * MEBIBYTE - text.len());
    assert_eq!(loader(&text).load().unwrap().len(), 1);
    assert_eq!(refusal(&loader(&(text + "-"))), [too_large]);

    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(8 * MEBIBYTE as u64 + 1).unwrap();
    refuses_path(file.path(), too_large);
}

#[test]
fn policies() {
    let text = format!("[policies]\n{}", lines(100_000, |n| format!("p{n}={{}}")));
    assert_eq!(loader(&text).load().unwrap().len(), 100_000);
    assert_eq!(
        refusal(&loader(&(text + "[env.a.policies.last]"))),
        ["100002:17: there are more policies than the limit of 100000"],
    );
}

#[test]
fn environments() {
    let text = |count| lines(count, |n| format!("[env.e{n}]"));
    assert!(loader(&text(100)).environment("e99").load().is_ok());
    assert_eq!(
        refusal(&loader(&text(101))),
        ["101:6: there are more environments than the limit of 100"]
    );
}

#[test]
fn length_of_a_name() {
    let text = |bytes| format!("[env.{}]\ndb.max = 1", "e".repeat(bytes));
    assert!(refusal(&loader(&text(256)))[0].starts_with("2:1: unknown key `db`"));
    assert_eq!(
        refusal(&loader(&text(257))),
        ["1:6: this name is longer than the limit of 256 bytes"]
    );
}

#[test]
fn depth_of_extends() {
    let chain = |table, links| lines(links, |n| format!("{table}.n{}.extends = 'n{n}'", n + 1));
    let policies = |links| loader(&format!("policies.n0.max = 7\n{}", chain("policies", links)));
    assert_policy(&policies(32).load().unwrap(), "n32", "max = 7");
    assert_eq!(
        refusal(&policies(5000)),
        ["34:24: the policy `n33` has a chain of `extends` longer than the limit of 32"],
    );

    let environments =
        |links| loader(&format!("env.n0.policies.db.max = 7\n{}", chain("env", links)));
    assert_policy(&environments(32).environment("n32").load().unwrap(), "db", "max = 7");
    assert_eq!(
        refusal(&environments(33)),
        ["34:19: the environment `n33` has a chain of `extends` longer than the limit of 32"],
    );
}

#[test]
fn a_long_cycle_is_cut_short() {
    let text = lines(5000, |n| format!("policies.p{n}.extends = 'p{}'", (n + 1) % 5000));
    let lines = refusal(&loader(&text));
    let end = "`p8` -> 4990 more -> `p4999`; remove one `extends`";
    assert!(lines.len() == 1 && lines[0].ends_with(end), "{lines:?}");
}

#[test]
fn nesting() {
    let lists = format!("policies.db.max = {}{}", "[".repeat(10_000), "]".repeat(10_000));
    assert_eq!(refusal(&loader(&lists)), ["1:33: nested more than 16 deep"]);
    assert_eq!(refusal(&loader(&"a.".repeat(10_000))), ["1:33: nested more than 16 deep"]);
}

#[test]
fn dotted_keys_in_nested_tables_do_not_overflow_the_stack() {
    for dots in [15, 78] {
        let deep = format!("{{{}a=", "a.".repeat(dots)).repeat(79) + "1" + &"}".repeat(79);
        // As a duplicate, the second value is dropped inside the parser.
        let lines = refusal(&loader(&format!("x={deep}\nx={deep}")));
        assert!(lines[0].ends_with("nested more than 16 deep"), "{lines:?}");
    }
}

#[test]
fn many_problems_are_all_kept_and_a_hundred_are_printed() {
    let text = lines(10_000, |n| format!("policies.p{n}.extends = 'q{n}'"));
    let error = loader(&text).load().unwrap_err();
    assert_eq!(error.problems().len(), 10_000);
    assert_eq!(error.problems().last().unwrap().line(), Some(10_000));
    assert_eq!(error.to_string().lines().skip(100).collect::<Vec<_>>(), ["and 9900 more"]);
}

#[test]
fn reading_stops_at_a_hundred_thousand_problems() {
    for line in ["a\n", "policies.p.max = 1\n"] {
        let error = loader(&line.repeat(150_000)).load().unwrap_err();
        assert_eq!(error.problems().len(), 100_001);
        let last = error.problems().last().unwrap().message();
        assert_eq!(last, "reading stopped at the limit of 100000 problems");
    }
}

#[test]
fn keys_and_list_items() {
    let text = |items| format!("retry.policies = {{}}\nours = [{}]", "1,".repeat(items));
    assert!(loader(&text(2_000_000 - 3)).table("retry").load().is_ok());
    assert_eq!(
        refusal(&loader(&text(2_000_000 - 2)).table("retry")),
        ["2:4000003: there are more keys and list items than the limit of 2000000"],
    );

    let text = |names| format!("policies.db.allow = [{}]", "'low_cap',".repeat(names));
    assert!(loader(&text(9999)).load().is_ok());
    assert_eq!(
        refusal(&loader(&text(10_000))),
        ["1:10: `db` has more keys and list items than the limit of 10000"],
    );
    assert_eq!(
        refusal(&loader(&format!("policies.db = '{}'", "base,".repeat(10_001)))),
        ["1:15: `db` has more keys and list items than the limit of 10000"],
    );
}

#[test]
fn a_directory_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    refuses_path(folder.path(), "this is a directory; give the path of a TOML file");
}

#[test]
#[cfg(unix)]
fn a_pipe_with_no_writer_is_refused_without_waiting() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    refuses_path(&pipe, "this is a pipe, socket or device; give the path of a TOML file");
}
