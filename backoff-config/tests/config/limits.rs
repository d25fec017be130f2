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
    let too_large = "the file is larger than the limit of 3 MiB";
    let mut text = String::from("[policies.db]\n#");
    text += &"-".repeat(3 * MEBIBYTE - text.len());
    assert_eq!(loader(&text).load().unwrap().len(), 1);
    assert_eq!(refusal(&loader(&(text + "-"))), [too_large]);

    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(3 * MEBIBYTE as u64 + 1).unwrap();
    refuses_path(file.path(), too_large);
}

#[test]
fn a_real_file_of_ten_thousand_policies_loads() {
    let name = |n| format!("merchant-{n:05}-webhook-delivery");
    let policy = |n| {
        format!(
            "# Agreed with the merchant.\n[policies.{}]\n\
             exponential = {{ base = \"250ms\", factor = 1.5 }}\nmax = {}\ncap = \"30s\"\n\
             jitter = true\ntimeout = \"10s\"\nbudget = {{ ratio = \"20%\", burst = 50 }}\n",
            name(n),
            n % 10,
        )
    };
    let mut text = lines(10_000, policy);
    for environment in ["development", "staging", "production"] {
        text += &lines(2500, |n| {
            format!("[env.{environment}.policies.{}]\nmax = 20\ncap = \"5m\"\n", name(4 * n))
        });
    }
    text += "[env.incident]\nextends = \"production\"\nall = { hold = \"1m\" }\n";

    let policies = loader(&text).environment("incident").load().unwrap();
    let shared = "exponential(base = 250ms, factor = 1.5), jitter, timeout = 10s, \
                  budget(ratio = 20%, burst = 50), hold = 1m";
    assert_eq!(policies.len(), 10_000);
    assert_policy(&policies, &name(9996), &format!("{shared}, max = 20, cap = 5m"));
    assert_policy(&policies, &name(9999), &format!("{shared}, max = 9, cap = 30s"));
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
    let lists = |depth| format!("policies.db.max = {}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(refusal(&loader(&lists(14)))[0].starts_with("1:19: `max` is a list"));
    for depth in [15, 10_000] {
        assert_eq!(refusal(&loader(&lists(depth))), ["1:33: nested more than 16 deep"]);
    }
    assert_eq!(
        refusal(&loader(&("a.".repeat(10_000) + "a = 1"))),
        ["1:163: tables and lists are nested too deep"],
    );
}

#[test]
fn dotted_keys_in_nested_tables_do_not_overflow_the_stack() {
    let deep = |dots, tables| {
        format!("{{{}a=", "a.".repeat(dots)).repeat(tables) + "1" + &"}".repeat(tables)
    };
    for deep in [deep(1, 49), deep(15, 79), deep(78, 79)] {
        // As a duplicate, the second value is dropped inside the parser.
        let lines = refusal(&loader(&format!("x={deep}\nx={deep}")));
        assert!(lines[0].ends_with("nested more than 16 deep"), "{lines:?}");
        assert!(loader(&format!("retry.policies = {{}}\nx={deep}")).table("retry").load().is_ok());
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
    let unknown_keys = lines(150_000, |n| format!("k{n}=1"));
    for text in ["#\0\n".repeat(150_000), "a=1\n".repeat(120_000), unknown_keys] {
        let error = loader(&text).load().unwrap_err();
        assert_eq!(error.problems().len(), 100_001);
        let last = error.problems().last().unwrap().message();
        assert_eq!(last, "reading stopped at the limit of 100000 problems");
    }
}

#[test]
fn a_large_file_is_refused_at_its_first_syntax_error() {
    let mut text = String::from("[policies.db]\ncap = 5x\nhold = 6x\n#");
    text += &"-".repeat(MEBIBYTE / 2 - text.len());
    let both = refusal(&loader(&text));
    assert!(both.len() == 2 && both[0].starts_with("2:7: invalid TOML at `5x`"), "{both:?}");
    assert_eq!(refusal(&loader(&(text + "-"))), both[..1]);
}

#[test]
fn characters_that_can_open_a_table() {
    let text = |lists| format!("retry.policies = {{}}\nours = [{}]", "[],".repeat(lists));
    assert!(loader(&text(150_000 - 3)).table("retry").load().is_ok());
    assert_eq!(
        refusal(&loader(&text(150_000 - 2)).table("retry")),
        ["2:450000: there are more of `.`, `[` and `{` than the limit of 150000"],
    );
}

#[test]
fn keys_and_list_items_in_a_policy() {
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
