//! `BACKOFF_ENV` and `BACKOFF_POLICY_<NAME>`.

use crate::{assert_policy, loader, refusal, registry};

const TEXT: &str =
    "policies.'shop.orders-db'.max = 1\nenv.production.all.cap = '2s'\nenv.test = {}";
const NAME: &str = "shop.orders-db";
const VARIABLE: &str = "BACKOFF_POLICY_SHOP_ORDERS_DB";

#[test]
fn backoff_env_is_only_the_default() {
    let loader = loader(TEXT).variables([("BACKOFF_ENV", "Production")]);
    assert_policy(&loader.load().unwrap(), NAME, "max = 1, cap = 2s");
    assert_policy(&loader.clone().environment("test").load().unwrap(), NAME, "max = 1");
    assert_policy(&loader.no_environment().load().unwrap(), NAME, "max = 1");
}

#[test]
fn an_empty_variable_is_unset() {
    let variables = [("BACKOFF_ENV", ""), (VARIABLE, " "), ("BACKOFF_POLICY_NEW", ""), ("é", "x")];
    let policies = loader(TEXT).variables(variables).load().unwrap();
    assert_eq!(policies.len(), 1);
    assert_policy(&policies, NAME, "max = 1");
}

#[test]
fn an_underscore_stands_for_any_punctuation_in_any_case() {
    for variable in [VARIABLE, "backoff_policy_shop.orders-db"] {
        let policies = loader(TEXT).variables([(variable, "cap = 3s")]).load().unwrap();
        assert_policy(&policies, NAME, "max = 1, cap = 3s");
    }
}

#[test]
fn a_variable_that_matches_nothing_defines_a_policy_and_warns() {
    let _registry = registry();
    let variables = [("BACKOFF_POLICY_MAIL", "max = 8")];
    let installed = loader(TEXT).variables(variables).environment("production").install().unwrap();
    assert_policy(installed.policies(), "mail", "max = 8, cap = 2s");
    assert_eq!(
        installed.warnings().iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["BACKOFF_POLICY_MAIL defines the policy `mail`, which neither the file nor any \
             `#[retry]` names",],
    );
}

#[test]
fn bad_variables_are_reported_after_the_file() {
    let variables = [
        ("BACKOFF_POLICY_A_B", "max = 1"),
        ("BACKOFF_POLICY_", "max = 1"),
        ("BACKOFF_POLICY_C", "jiter, cap = 5"),
        ("BACKOFF_POLICY_c", "max = 1"),
        ("BACKOFF_POLICY_D", "max 1"),
    ];
    assert_eq!(
        refusal(&loader("policies = { 'a.b' = {}, a_b = {} }\nx = 1").variables(variables)),
        [
            "2:1: unknown key `x`; expected `policies` or `env`",
            "BACKOFF_POLICY_: there is no policy's name in this; write one, as in BACKOFF_POLICY_DB",
            "BACKOFF_POLICY_A_B: this matches both `a.b` and `a_b`; rename one",
            "BACKOFF_POLICY_C: column 1: unknown key `jiter`; did you mean `jitter`?",
            r#"BACKOFF_POLICY_C: column 14: `cap` is 5, which has no unit; write "5ms" or "5s""#,
            "BACKOFF_POLICY_D: column 5: expected `,`, found `1`",
            "BACKOFF_POLICY_c: `BACKOFF_POLICY_C` sets the same policy; keep one",
        ],
    );
}

#[test]
fn a_variable_is_checked_against_every_environment() {
    let text = "policies.db.fixed.delay = '1s'\nenv.other.policies.db.linear.base = '1s'";
    let lines = refusal(&loader(text).variables([("BACKOFF_POLICY_DB", "max = unlimited")]));
    let expected = "BACKOFF_POLICY_DB: the policy `db` in the environment `other`: with unlimited";
    assert!(lines.len() == 1 && lines[0].starts_with(expected), "{lines:?}");
}

#[test]
fn an_undeclared_environment_says_who_chose_it() {
    assert_eq!(
        refusal(&loader(TEXT).variables([("BACKOFF_ENV", "prod")])),
        [
            "the environment `prod`, chosen by BACKOFF_ENV, is not declared; expected `production` or `test`"
        ],
    );
    assert_eq!(
        refusal(&loader(TEXT).environment("tset")),
        ["the environment `tset` is not declared; did you mean `test`?"],
    );
}

#[test]
#[cfg(unix)]
fn only_our_own_variables_need_be_unicode() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let bytes = OsStr::from_bytes(b"max = \xff");
    assert_eq!(
        refusal(&loader(TEXT).variables([("OTHER", bytes), (VARIABLE, bytes)])),
        [format!("{VARIABLE}: the value is not valid Unicode")],
    );
}
