//! Which layer wins.

use backoff_config::__private::{LayerKind, document};

use crate::{assert_policy, loader};

/// Each layer writes one key fewer than the one below it, so each is left winning exactly one.
const LADDER: &str = r#"
[policies.parent]
max = 1
cap = "1s"
deadline = "1s"
timeout = "1s"
reset_after = "1s"
max_retry_after = "1s"
hold = "1s"

[policies.child]
extends = "parent"
cap = "2s"
deadline = "2s"
timeout = "2s"
reset_after = "2s"
max_retry_after = "2s"
hold = "2s"

[env.production]
policies.child = 'deadline = 3s, timeout = 3s, reset_after = 3s, max_retry_after = 3s, hold = 3s'
all = { max_retry_after = "6s", hold = "6s" }

[env.incident]
extends = "production"
policies.child = 'timeout = 4s, reset_after = 4s, max_retry_after = 4s, hold = 4s'
all = { hold = "7s" }
"#;
const RUNG: (&str, &str) =
    ("BACKOFF_POLICY_CHILD", "reset_after = 5s, max_retry_after = 5s, hold = 5s");

#[test]
fn each_layer_wins_over_those_before_it() {
    let policies = loader(LADDER).variables([RUNG]).environment("incident").load().unwrap();
    let expected = "max = 1, cap = 2s, deadline = 3s, timeout = 4s, reset_after = 5s, \
                    max_retry_after = 6s, hold = 7s";
    assert_policy(&policies, "child", expected);
}

#[test]
fn each_setting_knows_its_layer() {
    let document = document(&loader(LADDER).variables([RUNG])).unwrap();
    assert!(document.environments().eq(["production", "incident"]));

    let child = document.explain(Some("incident")).unwrap().remove(1);
    let origins =
        child.origins.iter().map(|it| (&*it.text, it.layer.clone(), it.inherited_from.as_deref()));
    assert_eq!(
        origins.collect::<Vec<_>>(),
        [
            ("max = 1", LayerKind::Table, Some("parent")),
            (r#"cap = "2s""#, LayerKind::Table, None),
            (r#"deadline = "3s""#, LayerKind::Environment("production".into()), None),
            (r#"timeout = "4s""#, LayerKind::Environment("incident".into()), None),
            (r#"reset_after = "5s""#, LayerKind::Variable(RUNG.0.into()), None),
            (r#"max_retry_after = "6s""#, LayerKind::All("production".into()), None),
            (r#"hold = "7s""#, LayerKind::All("incident".into()), None),
        ],
    );
    assert_eq!(&LADDER[child.origins[2].span.clone()], "deadline");
    assert_eq!(document.line_and_column(&child.origins[1].span), (13, 1));
}

#[test]
fn a_child_inherits_its_parents_environment_but_not_its_variable() {
    let text = r#"
        policies.child = { extends = "parent", jitter = false }
        policies.parent = { max = 1, cap = "1s" }
        env.production.policies.parent = { max = 2, jitter = "full" }
    "#;
    let loader = loader(text).variables([("BACKOFF_POLICY_PARENT", "cap = 9s")]);
    let policies = loader.environment("production").load().unwrap();
    assert_policy(&policies, "parent", "max = 2, cap = 9s, jitter = full");
    assert_policy(&policies, "child", "max = 2, cap = 1s, jitter = false");
}

#[test]
fn an_environment_can_change_a_parent_and_add_a_policy() {
    let text = r#"
        [policies]
        slow = "max = 1, hold = 1s"
        fast = "max = 2"
        db = "extends = slow"
        [env.test.policies]
        db.extends = "extra"
        extra = { extends = "fast", cap = "1s" }
    "#;
    let plain = loader(text).load().unwrap();
    assert_policy(&plain, "db", "max = 1, hold = 1s");
    assert_eq!(plain.get("extra"), None);
    assert_policy(&loader(text).environment("test").load().unwrap(), "db", "max = 2, cap = 1s");
}

#[test]
fn a_strategy_a_jitter_and_a_budget_are_replaced_whole() {
    let text = r#"
        policies.db = 'linear(base = 1s, step = 5s), jitter(add = 1s), budget(burst = 7)'
        env.a.policies.db = 'linear(base = 2s), jitter(spread = 10%), budget(ratio = 5%)'
    "#;
    let policies = loader(text).environment("a").load().unwrap();
    assert_policy(&policies, "db", "linear(base = 2s), jitter(spread = 10%), budget(ratio = 5%)");
}

#[test]
fn keys_conflict_only_within_a_layer_and_false_switches_off() {
    let text = r#"
        policies.db = 'fixed(delay = 1s), jitter, max = 9, deadline = 1m'
        env.a.policies.db = 'decorrelated(base = 1s), attempts = 2, deadline = false'
    "#;
    let policies = loader(text).environment("a").load().unwrap();
    assert_policy(&policies, "db", "decorrelated(base = 1s), max = 1");
}

#[test]
fn defaults_apply_after_layering() {
    let text = "policies.db.max = 1\nenv.a.policies.db.fixed.delay = '1m'";
    let policies = loader(text).environment("a").load().unwrap();
    assert_policy(&policies, "db", "fixed(delay = 1m), max = 1, cap = false, jitter = false");
}

#[test]
fn a_file_may_say_that_it_has_no_policies() {
    assert!(loader("[policies]").load().unwrap().is_empty());
}
