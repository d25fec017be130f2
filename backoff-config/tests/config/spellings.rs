//! Files as people and their editors write them.

use backoff_config::Loader;

use crate::{NO_VARIABLES, assert_policy, loader, refusal};

const CLEAN: &str = r#"[policies.orders_db]
linear = { base = "50ms", step = "1500ms" }
reset_after = "90s"
jitter = "full"
[env.eu_west.policies.orders_db]
max = 1000
"#;

#[test]
fn other_spellings_read_as_the_clean_file_does() {
    let spellings = [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.to_uppercase(),
        CLEAN.replace('_', "-"),
        CLEAN.replacen("orders_db", "Orders-DB", 1),
        CLEAN.replace("50ms", "50 ms").replace("1500ms", "1.5s").replace("90s", "1m 30s"),
        CLEAN.replace("1000", "1_000"),
        CLEAN.replace("1000", "0x3e8"),
        CLEAN.replace("1000", "+1e3"),
        CLEAN.replace("1000", "'1000'"),
    ];
    for text in spellings {
        let policies = loader(&text).environment("EU-west").load().unwrap();
        let expected =
            "linear(base = 50ms, step = 1500ms), reset_after = 90s, jitter = full, max = 1000";
        assert_policy(&policies, "orders_db", expected);
    }
}

#[test]
fn sections_that_differ_in_case_are_one_section() {
    assert_eq!(loader("[Policies.a]\n[policies.b]").load().unwrap().len(), 2);
}

#[test]
fn a_policy_may_be_named_like_a_setting() {
    let policies =
        loader("[policies]\nschedule = 'max = 1'\n[policies.budget]\nmax = 2").load().unwrap();
    assert_policy(&policies, "schedule", "max = 1");
    assert_policy(&policies, "budget", "max = 2");
}

#[test]
fn columns_count_characters_whatever_the_line_ends() {
    let text = "policies.'é🙂'.jiter = 1\npolicies.'é🙂'.mx = 1\n";
    for text in [text.into(), format!("\u{feff}{text}"), text.replace('\n', "\r\n")] {
        let error = loader(&text).load().unwrap_err();
        let found = error.problems().map(|it| (it.line(), it.column(), &text[it.span().unwrap()]));
        assert_eq!(
            found.collect::<Vec<_>>(),
            [(Some(1), Some(15), "jiter"), (Some(2), Some(15), "mx")]
        );
    }
}

#[test]
fn another_encoding_is_refused_by_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"[policies.db]\n# caf\xe9\n").unwrap();
    assert_eq!(
        refusal(&Loader::new(file.path()).variables(NO_VARIABLES)),
        [format!(
            "{}:2:6: the byte 0xE9 is not UTF-8; save the file as UTF-8",
            file.path().display()
        )],
    );
}
