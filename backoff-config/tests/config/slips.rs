//! A misspelt override would change nothing, so it is refused unless it is allowed.

use crate::{assert_policy, loader, refusal, registry};

const PAYMENTS: &str = "policies.payments.max = 5\n";
const ALLOW: &str = r#"`allow = ["doubtful_name"]`"#;

#[track_caller]
fn refuses_at(text: &str, positions: &[&str]) {
    let lines = refusal(&loader(text));
    let found: Vec<_> = lines.iter().map(|line| line.split(": ").next().unwrap()).collect();
    assert!(found == positions && lines.iter().all(|line| line.contains(ALLOW)), "{lines:#?}");
}

#[test]
fn a_policy_in_an_environment() {
    assert_eq!(
        refusal(&loader(&format!("{PAYMENTS}[env.production.policies.paymnets]\nmax = 0"))),
        [format!(
            "2:26: the environment `production` adds the policy `paymnets`, and changes none; did \
             you mean `payments`? If it is a new policy, write {ALLOW} in it, or in \
             `[env.production.all]`",
        )],
    );
}

#[test]
fn a_policy_that_only_a_parent_environment_has() {
    let text =
        "[env.live.policies.payments]\n[env.incident]\nextends = 'live'\npolicies.paymnets.max = 0";
    refuses_at(text, &["4:10"]);
}

#[test]
fn a_policy_is_judged_in_each_environment_that_adds_it() {
    let text = "[policies.orders]\n[env.a.policies.order]\n[env.a.policies.mail]\n\
                [env.b.policies.order]\n[env.b.policies.Orders]\n\
                [env.heir]\nextends = 'a'\npolicies.order = {}";
    refuses_at(text, &["2:17", "4:17"]);
    refuses_at(&format!("{text}\n[env.a.all]\nallow = ['doubtful_name']"), &["4:17"]);
}

#[test]
fn new_policies_with_like_names_have_ways_through() {
    let _registry = registry();
    for text in [
        "[policies.db_a]\n[env.a.policies.db_b]\nmax = 1\nallow = ['doubtful_name']",
        "[policies.db_a]\n[env.a]\nall.allow = ['doubtful_name']\npolicies.db_b.max = 1",
        "[policies.db_a]\n[env.a.policies.db_b]\nmax = 1\nextends = 'db_a'",
        "[policies.db_a]\n[env.a.policies]\ndb_b.max = 1\nheir.extends = 'db_b'",
        "[policies.db_a]\n[policies.db_b]\n[env.a.policies.db_b]\nmax = 1",
        "[env.a.policies]\ndb_a = {}\ndb_b.max = 1",
        "[env.b.policies.db_a]\n[env.a.policies.db_b]\nmax = 1",
    ] {
        let installed = loader(text).environment("a").install().unwrap();
        assert_policy(installed.policies(), "db_b", "max = 1");
        assert_eq!(installed.warnings(), [], "{text}");
    }
    refuses_at(
        "[policies.db_a]\n[policies.gentle]\n[env.a.policies.db_b]\nextends = 'gentle'",
        &["3:17"],
    );
}

#[test]
fn a_name_that_is_only_like_another_is_no_slip() {
    for (known, added) in
        [("payments", "payouts"), ("payments", "payments_eu"), ("sms", "sqs"), ("cache", "cache2")]
    {
        let text = format!("[policies.{known}]\n[env.a.policies.{added}]\nmax = 1");
        assert_policy(&loader(&text).environment("a").load().unwrap(), added, "max = 1");
    }
}

#[test]
fn no_name_passes_for_want_of_time_to_judge_it() {
    let known: String = (0..5000).map(|n| format!("policies.{n:0200} = {{}}\n")).collect();
    let added: String = (0..100).map(|n| format!("env.a.policies.added{n:04} = {{}}\n")).collect();
    let lines = refusal(&loader(&format!("{known}{added}")));
    let last = lines.last().unwrap();
    assert!(last.starts_with("5100:16: ") && last.contains("too many names to tell"), "{last}");
    assert!(loader(&format!("{known}{added}env.a.all.allow = 'doubtful_name'")).load().is_ok());
}

#[test]
fn an_environment_may_add_thousands_of_policies_to_a_few() {
    let added: String = (0..10_000).map(|n| format!("merchant-{n}.max = 1\n")).collect();
    let text = format!("{PAYMENTS}[env.a.policies]\n{added}");
    assert_eq!(loader(&text).environment("a").load().unwrap().len(), 10_001);
}

#[test]
fn a_name_in_except() {
    let _registry = registry();
    let text =
        |allow| format!("{PAYMENTS}[env.a.all]\nmax = 0\nexcept = ['paymnets']\nallow = [{allow}]");
    for allow in ["", "'unknown_except'"] {
        assert_eq!(
            refusal(&loader(&text(allow))),
            [format!(
                "4:11: `except` has `paymnets`, but the file has no such policy; did you mean \
                 `payments`? If a program uses that name, write {ALLOW} beside `except`",
            )],
        );
    }
    let installed = loader(&text("'doubtful_name'")).environment("a").install().unwrap();
    assert_policy(installed.policies(), "payments", "max = 0");
    assert_eq!(installed.warnings(), []);
}

#[test]
fn the_name_in_a_variable() {
    let _registry = registry();
    let with = |value| loader(PAYMENTS).variables([("BACKOFF_POLICY_PAYMNETS", value)]);
    assert_eq!(
        refusal(&with("max = 0")),
        [format!(
            "BACKOFF_POLICY_PAYMNETS: this defines the policy `paymnets`, and changes none; did \
             you mean `BACKOFF_POLICY_PAYMENTS`? If it is a new policy, add {ALLOW} to the value",
        )],
    );
    for value in [r#"max = 0, allow = ["doubtful_name"]"#, "allow = doubtful_name, max = 0"] {
        let installed = with(value).install().unwrap();
        assert_policy(installed.policies(), "paymnets", "max = 0");
        assert_policy(installed.policies(), "payments", "max = 5");
        assert_eq!(installed.warnings(), []);
    }
    assert!(with("max = 0, allow = [no_jitter]").load().is_err());
}

#[test]
fn the_prefix_of_a_variable() {
    for name in ["BACKOFF_POLICIES_PAYMENTS", "BACKOFF_POLCY_PAYMENTS", "BACKOF_POLICY_PAYMENTS"] {
        assert_eq!(
            refusal(&loader(PAYMENTS).variables([(name, "max = 0")])),
            [format!("{name}: this sets no policy; did you mean `BACKOFF_POLICY_PAYMENTS`?")],
        );
    }
    let others =
        ["BACKOFF_POLICIES_FILE", "BACKOFF_POLICY", "BACKOFF_LOG_PAYMENTS", "APP_POLICY_PAYMENTS"];
    let policies = loader(PAYMENTS).variables(others.map(|name| (name, "x"))).load().unwrap();
    assert_eq!(policies.len(), 1);
    assert_policy(&policies, "payments", "max = 5");
}

#[test]
fn the_name_of_an_environment() {
    let text = "[env.production]\n[env.incident]\n[env.prodcution]\nswitch_to = 'incident'\n";
    assert_eq!(
        refusal(&loader(text)),
        [format!(
            "3:6: the environments `prodcution` and `production` are one letter apart, and what is \
             written under one does not reach the other; if you mean both, write {ALLOW} in \
             `[env.prodcution.all]`",
        )],
    );
    assert!(loader(&format!("{text}all.allow = ['doubtful_name']")).load().is_ok());
    refuses_at("[env.incidnet.all]\n[env.incident]\n[env.a]\nswitch_to = 'incident'", &["1:6"]);
    refuses_at("[env.prod-eu]\n[env.prd-eu]", &["2:6"]);
}

#[test]
fn families_of_environments_are_no_slips() {
    let names = "test test1 test2 prod-a prod-b prod-eu prod-us prod-east prod-west qa qb production \
                 preproduction staging testing eu-west-1 eu-west-2";
    let text: String = names.split(' ').map(|name| format!("[env.{name}]\n")).collect();
    assert!(loader(&(text + "[env.tests]\nextends = 'test'")).load().is_ok());
}
