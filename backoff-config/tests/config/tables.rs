//! Policies in one table of the application's own file.

use crate::{assert_policy, loader, refusal};

const APPLICATION: &str = r#"
started = 2024-05-01T00:00:00Z
policies = "the application's own key"

[[servers]]
host = "a"

[services.retry.policies.db]
max = 5

[[servers]]
host = "b"

[services.retry.env.production]
all = { cap = "1s" }
"#;

#[test]
fn the_rest_of_the_file_is_left_alone() {
    let policies = loader(APPLICATION).table("Services.retry").environment("production").load();
    assert_policy(&policies.unwrap(), "db", "max = 5, cap = 1s");
    let inline = loader("retry = { policies = { db = 'max = 1' } }").table("retry").load();
    assert_policy(&inline.unwrap(), "db", "max = 1");
}

#[test]
fn errors_have_the_files_own_lines_and_headers() {
    let text = format!("{APPLICATION}hold = '1m'\n[other]\nbroken = ");
    let lines = refusal(&loader(&text).table("services.retry"));
    assert_eq!(
        lines[0],
        "16:1: unknown key `hold`; to set it for every policy, put it under \
         `[services.retry.env.production.all]`",
    );
    assert!(lines.len() == 2 && lines[1].starts_with("18:10: invalid TOML"), "{lines:?}");
}

#[test]
fn a_syntax_error_above_the_table_does_not_make_it_missing() {
    let lines = refusal(&loader("port 80\n[retry.policies.db]").table("retry"));
    assert!(lines.len() == 1 && lines[0].starts_with("1:6: invalid TOML"), "{lines:?}");
}

#[test]
fn a_switch_outside_the_table_is_refused() {
    let text = "[retry.policies]\n[env.production]\nswitch_to = 'incident'";
    assert_eq!(
        refusal(&loader(text).table("retry")),
        [
            "3:1: `switch_to` is outside the table of policies; put it under `[retry.env.production]`"
        ],
    );
}

#[test]
fn the_table_must_be_there() {
    for (table, message) in [
        ("services.rerty", "the file has no table `services.rerty`; did you mean `retry`?"),
        ("servers", "5:3: `servers` is not a table; write one such as `[servers.policies.db]`"),
    ] {
        assert_eq!(refusal(&loader(APPLICATION).table(table)), [message]);
    }
    assert_eq!(
        refusal(&loader("[retry]").table("retry")),
        ["the table is empty; if you mean to have no policies, write `[retry.policies]`"],
    );
}

#[test]
fn a_table_that_was_not_named_is_pointed_out() {
    assert_eq!(
        refusal(&loader("[retry.policies.db]")),
        ["1:2: unknown key `retry`; if the policies are in this table, name it with \
          `Loader::table` or `--table`: `retry`"],
    );
}
