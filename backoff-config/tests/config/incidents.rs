//! `switch_to`, `except` and `allow`. Following a switch through a real file is in `watching`.

use backoff_core::{installed, retry};

use crate::{assert_policy, loader, refusal, registry};

const FILE: &str = "
policies.db.max = 5
policies.row.max = 9
policies.heir.extends = 'row'
env.production.policies.db.max = 7
env.incident = { extends = 'production', all = { hold = '1m', except = ['ROW'] } }
";

fn warnings(text: &str) -> Vec<String> {
    let _registry = registry();
    loader(text).install().unwrap().warnings().iter().map(ToString::to_string).collect()
}

#[test]
fn a_switch_gives_the_other_environment_whole() {
    let text = format!("{FILE}env.production.switch_to = 'Incident'");
    let policies = loader(&text).environment("production").load().unwrap();
    assert_policy(&policies, "db", "max = 7, hold = 1m");
    assert_policy(&loader(&text).load().unwrap(), "db", "max = 5");

    let text = format!("{FILE}env.production.switch_to = 'plain'\nenv.plain = {{}}");
    assert_policy(&loader(&text).environment("production").load().unwrap(), "db", "max = 5");
}

#[test]
fn a_switch_is_not_inherited_and_does_not_chain() {
    let text = "env.a = { switch_to = 'b', all.max = 1 }\nenv.b = { switch_to = 'c', all.max = 2 }\n\
                env.c = { switch_to = 'a', all = { max = 3, allow = 'chained_switch' } }\n\
                env.heir.extends = 'a'\npolicies.db = {}";
    for (environment, max) in [("a", 2), ("b", 3), ("c", 1), ("heir", 1)] {
        let policies = loader(text).environment(environment).load().unwrap();
        assert_eq!(policies.get("db").unwrap().max(), Some(max), "{environment}");
    }
    assert_eq!(
        warnings(text),
        [
            "processes in `a` follow `b`, and not its own `switch_to` `c`, since switches do not chain",
            "processes in `b` follow `c`, and not its own `switch_to` `a`, since switches do not chain",
        ],
    );
}

#[test]
fn a_switch_must_name_another_environment() {
    let text = "env.a.switch_to = 'incidnet'\nenv.b.switch_to = 'B'\nenv.incident.switch_to = true\nenv.c.switch_to = false";
    assert_eq!(
        refusal(&loader(text)),
        [
            "1:19: there is no environment `incidnet` to switch to; did you mean `incident`?",
            "2:19: the environment `b` switches to itself; name another",
            "3:26: `switch_to` is a boolean; write the name of one environment, in quotes",
            "4:19: `switch_to` names no environment; to end the switch, remove the line",
        ],
    );
}

#[test]
fn except_leaves_out_the_policies_that_it_names_and_not_their_heirs() {
    let policies = loader(FILE).environment("incident").load().unwrap();
    assert_policy(&policies, "row", "max = 9");
    assert_policy(&policies, "heir", "max = 9, hold = 1m");
}

#[test]
fn except_is_inherited_and_replaced_like_any_key_of_all() {
    let text = format!(
        "{FILE}env.worse = {{ extends = 'incident', all.hold = '5m' }}\n\
         env.other = {{ extends = 'incident', all = 'except = [db]' }}",
    );
    let holds = |environment| {
        let policies = loader(&text).environment(environment).load().unwrap();
        ["db", "row"].map(|name| policies.get(name).unwrap().hold().map(|hold| hold.as_secs()))
    };
    assert_eq!([holds("worse"), holds("other")], [[Some(300), None], [None, Some(60)]]);
}

#[test]
fn except_may_not_take_away_an_inherited_limit_unasked() {
    let text = |all: &str, table: &str| {
        format!(
            "policies.row.max = 9\nenv.production.all = {{ max = 1, deadline = '5s' }}\n\
             [env.incident]\nextends = 'production'\nall = {{ hold = '1m', except = ['row']{all} }}\n\
             policies.row = {{ {table} }}",
        )
    };
    let refused = |lost| {
        format!(
            "5:32: `except` also takes from `row` the {lost} that it gets from the `all` of \
             `production`; write what it should have under `[env.incident.policies.row]`, or \
             `allow = [\"looser_all\"]` beside `except`",
        )
    };
    assert_eq!(refusal(&loader(&text("", ""))), [refused("`max` and `deadline`")]);
    assert_eq!(refusal(&loader(&text("", "max = 2"))), [refused("`deadline`")]);

    for (text, expected) in [
        (text("", "max = 2, deadline = '5s'"), "max = 2, deadline = 5s"),
        (text(", allow = ['looser_all']", ""), "max = 9"),
        (text("", "allow = ['looser_all']"), "max = 9"),
        (text("", "").replace("max = 1,", "max = 1, except = ['ROW'],"), "max = 9"),
        (
            text("", "").replace("max = 9", "max = 1\npolicies.row.deadline = '5s'"),
            "max = 1, deadline = 5s",
        ),
    ] {
        assert_policy(&loader(&text).environment("incident").load().unwrap(), "row", expected);
    }
}

#[test]
fn except_covers_a_name_that_runs_on_its_default() {
    let _registry = registry();
    let text = "env.a.all = { fixed.delay = '0s', max = 0, except = ['Not-Installed'] }";
    loader(text).environment("a").install().unwrap();
    let calls = |name| {
        let mut calls = 0;
        let failing = || {
            calls += 1;
            Err::<(), _>("down")
        };
        let _ = retry(name, failing).sleep(|_| ()).run();
        calls
    };
    assert_eq!((installed("not_installed"), calls("not_installed"), calls("other")), (None, 4, 1));
}

#[test]
fn an_except_unlike_any_policy_is_a_warning() {
    let text = |more| format!("policies.row = {{}}\nenv.a.all = {{ except = ['inline']{more} }}");
    assert_eq!(warnings(&text("")), ["`except` has `inline`, but the file has no such policy"]);
    assert_eq!(warnings(&text(", allow = ['unknown_except']")), [""; 0]);
}

#[test]
fn allow_changes_no_policy_and_may_name_a_later_releases_warning() {
    let text = "policies.db = { max = 1, allow = ['no_jitter', 'not_yet_invented'] }";
    assert_policy(&loader(text).load().unwrap(), "db", "max = 1");
    assert_eq!(warnings(text), [""; 0]);
    assert_eq!(
        refusal(&loader("policies.db.allow = true\nenv.a.all.except = ['db', 1]")),
        [
            r#"1:21: `allow` is a boolean; write names in quotes, as in ["no_jitter"]"#,
            r#"2:27: `except` has a number; write names in quotes, as in ["db"]"#,
        ],
    );
}

#[test]
fn each_key_at_the_wrong_level_is_told_where_it_goes() {
    let environment = "it belongs in an environment, such as `[env.production]`";
    let all = "it belongs in an environment's `all`, such as `[env.incident.all]`";
    let table = "a policy's table, such as `[policies.db]`";
    for (text, message) in [
        ("switch_to = 'a'", format!("unknown key `switch_to`; {environment}")),
        ("policies.db.switch_to = 'a'", format!("unknown key `switch_to`; {environment}")),
        ("env.a.all.switch_to = 'a'", format!("unknown key `switch_to`; {environment}")),
        ("env.switch_to = 'a'", format!("`switch_to` is not an environment; {environment}")),
        ("policies.switch_to = 'a'", format!("`switch_to` is not a policy; {environment}")),
        ("policies.db.except = ['a']", format!("unknown key `except`; {all}")),
        ("env.a.except = ['a']", "unknown key `except`; put it under `[env.a.all]`".into()),
        ("allow = ['a']", format!("unknown key `allow`; it belongs in {table}")),
        ("env.a.all.extends = 'a'", format!("unknown key `extends`; it belongs in {table}")),
        ("policies.db.switchTo = 'a'", format!("unknown key `switchTo`; {environment}")),
        ("retryOn = '5xx'", "unknown key `retryOn`; say this in the code, with `when`".into()),
        ("env.max = 3", "`max` is not an environment; write `max` under `[env.production.all]`".into()),
        (
            "[env.all]\nhold = '1m'",
            "`all` is not an environment; it belongs in an environment, such as `[env.incident.all]`".into(),
        ),
        (
            "policies.db.linear = { base = '1s', allow = [] }",
            "unknown `linear` parameter `allow`; write `allow` beside `linear`, not inside it".into(),
        ),
        ("maxRetries = 3", format!("unknown key `maxRetries`; write `max` in {table}")),
        ("policies.maxDelay = '3s'", format!("`maxDelay` is a setting; write `cap` in {table}")),
        (
            "env.a.allow = ['a']",
            "unknown key `allow`; to set it for every policy, put it under `[env.a.all]`".into(),
        ),
        (
            "env.a.multiplier = 2",
            "unknown key `multiplier`; to set it for every policy, write \
             `exponential = { factor = … }` under `[env.a.all]`"
                .into(),
        ),
        (
            "[all]\nhold = '1m'",
            "unknown key `all`; it belongs in an environment, such as `[env.incident.all]`".into(),
        ),
    ] {
        let error = loader(text).load().unwrap_err();
        assert_eq!(
            error.problems().map(|problem| problem.message()).collect::<Vec<_>>(),
            [message]
        );
    }
}
