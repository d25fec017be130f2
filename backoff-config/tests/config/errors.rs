//! The exact text of every error about a file's contents.

use backoff_config::{Error, Loader, Watcher};

use crate::{loader, refusal};

const GROWS: &str = "with unlimited retries this wait grows for ever; add a cap such as \
                     `cap = \"30s\"`, a `deadline`, or `cap = false` if you mean it";

#[track_caller]
fn refuses(text: &str, expected: &[&str]) {
    assert_eq!(refusal(&loader(text)), expected);
}

#[test]
fn every_problem_is_reported_in_order_of_position() {
    let text = r#"[env.unchosen.policies.db]
linaer = { base = "1s" }
[policies.db]
max = 1
cap = "50"
attempts = 2
extend = "db"
fixed = { dealy = "1s" }
"#;
    refuses(
        text,
        &[
            "2:1: unknown key `linaer`; did you mean `linear`?",
            r#"5:7: `cap` is "50", which has no unit; write "50ms" or "50s""#,
            "6:1: `max` and `attempts` are one setting (`max = 5` is `attempts = 6`); keep one",
            "7:1: unknown key `extend`; did you mean `extends`?",
            "8:11: unknown `fixed` parameter `dealy`; did you mean `delay`?",
        ],
    );
}

#[test]
fn a_bad_rate_is_reported_on_its_own_line_with_what_to_write() {
    refuses(
        "[policies.a.throttle]\nconcurrency = 2\nrate = 50\n[policies.b]\nthrottle.rate = '0/s'\n",
        &[
            r#"3:8: `rate` is 50, which has no time; write "50/s" or "50/m""#,
            r#"5:17: `rate` is "0/s", which allows nothing; write at least 1, as in "1/h""#,
        ],
    );
}

#[test]
fn a_syntax_error_hides_only_its_own_line() {
    refuses(
        "[policies.db]\ncap = 5x\njiter = true\nmax = 1\nmax = 2\n[policies.b\n",
        &[
            "2:7: invalid TOML at `5x`: string values must be quoted, expected literal string",
            "3:1: unknown key `jiter`; did you mean `jitter`?",
            "5:1: invalid TOML at `max`: duplicate key",
            "6:12: invalid TOML: unclosed table, expected `]`",
        ],
    );
}

#[test]
fn a_header_without_its_bracket_is_one_mistake() {
    let lines = refusal(&loader("[policies.db]\nmax = 1\npolicies.api]\nmax = 2"));
    assert!(lines.len() == 1 && lines[0].starts_with("3:"), "{lines:?}");
}

#[test]
fn an_empty_file_is_refused() {
    for text in ["", "\u{feff}", " \r\n", "# [policies.db]\n"] {
        refuses(text, &["the file is empty; if you mean to have no policies, write `[policies]`"]);
    }
}

#[test]
fn unknown_keys_outside_policies() {
    refuses(
        "max = 1\n[polices.db]\n[db]\nmax = 1\n[other]\n[env.a]\nextend = 'b'\nnote = 1",
        &[
            "1:1: unknown key `max`; a setting belongs in a policy's table, such as `[policies.db]`",
            "2:2: unknown key `polices`; did you mean `policies`?",
            "3:2: unknown key `db`; for a policy write `[policies.db]`",
            "5:2: unknown key `other`; expected `policies` or `env`",
            "7:1: unknown key `extend`; did you mean `extends`?",
            "8:1: unknown key `note`; expected `policies`, `extends`, `all` or `switch_to`",
        ],
    );
}

#[test]
fn policies_in_the_singular() {
    refuses("[policy.api]\nmax = 1", &["1:2: unknown key `policy`; write `[policies.db]`"]);
}

#[test]
fn settings_one_level_too_high() {
    refuses(
        "[policies]\ncap = '1s'\nlinear = { base = '1s' }\n[env.a]\nhold = '1m'\n[env.a.db]\nmax = 1",
        &[
            "2:1: `cap` is a setting; put it in a policy's table, such as `[policies.db]`",
            "3:1: `linear` is a setting; put it in a policy's table, such as `[policies.db]`",
            "5:1: unknown key `hold`; to set it for every policy, put it under `[env.a.all]`",
            "6:8: unknown key `db`; for a policy write `[env.a.policies.db]`",
        ],
    );
}

#[test]
fn a_dotted_name_needs_quotes() {
    let quote = "if the dot is part of the name, quote the name";
    refuses(
        "[policies.my.db]\nmax = 1\n[env.a.policies.x.y.z.linear]\nbase = '1s'\n[env.eu.west]\n\
         [policies.db.linaer]\nbase = '1s'",
        &[
            &format!(r#"1:14: unknown key `db`; {quote}: `[policies."my.db"]`"#),
            &format!(r#"3:19: unknown key `y`; {quote}: `[env.a.policies."x.y.z"]`"#),
            &format!(r#"5:9: unknown key `west`; {quote}: `[env."eu.west"]`"#),
            "6:14: unknown key `linaer`; did you mean `linear`?",
        ],
    );
}

#[test]
fn values_of_the_wrong_sort() {
    refuses(
        "policies = 1\n[env]\na = 'x'\nb.all = true\nb.extends = ['a']\nb.policies.db = 5\n\
         b.policies.c = { extends = 1, cap = 00:00:30 }",
        &[
            "1:12: `policies` is a number; write a table such as `[policies.db]`",
            "3:5: `a` is a string; write a table such as `[env.production]`",
            "4:9: `all` is a boolean; write a table such as `{ max = 5 }`",
            "5:13: `extends` is a list; write the name of one environment, in quotes",
            "6:17: `db` is a number; write a table such as `{ max = 5 }`",
            "7:28: `extends` is a number; write the name of one policy, in quotes",
            r#"7:37: `cap` is "00:00:30"; write a duration such as "50ms", "1.5s" or "1m 30s""#,
        ],
    );
}

#[test]
fn names_that_collide_or_are_blank() {
    let since = "since names ignore case and treat `-` as `_`; keep one";
    refuses(
        "[policies.a_b]\n[policies.A-B]\n[policies.'']\n[env.x]\nall = {}\nALL = {}\n[env.X]\n[env.'']",
        &[
            &format!("2:11: the policy `A-B` has the same name as `a_b`, {since}"),
            "3:11: a policy needs a name",
            "6:1: `all` is written twice; keep one",
            &format!("7:6: the environment `X` has the same name as `x`, {since}"),
            "8:6: an environment needs a name",
        ],
    );
}

#[test]
fn slips_that_would_otherwise_change_nothing() {
    refuses(
        "[policies]\nmail = ''\n'db ' = {}\n[env.a.policies.all]\nhold = '1m'\n[env.b.policy.db]\n[env.' c']",
        &[
            "2:8: `mail` is empty; write its settings, or `{}` for none",
            "3:1: `db ` starts or ends with a space; write `db`",
            "4:17: there is no policy `all`; to change every policy, write `[env.a.all]`",
            "6:8: unknown key `policy`; expected `policies`, `extends`, `all` or `switch_to`",
            "7:6: ` c` starts or ends with a space; write `c`",
        ],
    );
    assert!(loader("[policies.all]\n[env.a.policies.all]").load().is_ok());
}

#[test]
fn pasted_text_that_is_not_toml() {
    refuses(
        "[policies.db]\nlinear(base = '1s')\nmax\u{a0}= 1\ncap =\u{a0}'1s'\n\u{3000}jitter = true",
        &[
            "2:7: invalid TOML at `(`: in a table, write `name(a = b)` as `name = { a = b }`",
            "3:4: invalid TOML: this space is U+00A0; write a plain one",
            "4:6: invalid TOML: this space is U+00A0; write a plain one",
            "5:1: invalid TOML: this space is U+3000; write a plain one",
        ],
    );
}

#[test]
fn unknown_parents() {
    refuses(
        "policies.base = {}\npolicies.bse1.extends = 'bse'\npolicies.b.extends = 'late'\n\
         env.prod.policies.late = {}\nenv.x.extends = 'prd'\nenv.x.policies.mail.extends = 'late'\n\
         env.y.policies.sync.extends = 'late'\nenv.z.extends = 'nowhere'",
        &[
            "2:25: there is no policy `bse` to extend; did you mean `base`?",
            "3:22: there is no policy `late` to extend outside environments; define it under `[policies]`",
            "5:17: there is no environment `prd` to extend; did you mean `prod`?",
            "7:31: there is no policy `late` to extend in the environment `y`; define it under `[policies]`",
            "8:17: there is no environment `nowhere` to extend",
        ],
    );
}

#[test]
fn each_cycle_is_named_once() {
    refuses(
        "policies.me.extends = 'me'\npolicies.a.extends = 'b'\npolicies.b = {}\n\
         env.x.policies.b.extends = 'a'\nenv.y.extends = 'x'\nenv.p.extends = 'q'\nenv.q.extends = 'p'",
        &[
            "1:23: the policy `me` extends itself: `me` -> `me`; remove one `extends`",
            "4:28: the policy `b` extends itself in the environment `x`: `b` -> `a` -> `b`; remove one `extends`",
            "7:17: the environment `q` extends itself: `q` -> `p` -> `q`; remove one `extends`",
        ],
    );
}

#[test]
fn endless_growth_is_reported_once_at_the_max_that_wins() {
    let text = "policies.a = 'linear(base = 1s), max = unlimited'\npolicies.heir.extends = 'a'\n\
                policies.b.linear.base = '1s'\nenv.x.all.max = 'unlimited'\nenv.x.policies.a.cap = '1s'\n\
                env.y.extends = 'x'";
    refuses(
        text,
        &[
            &format!("1:34: the policy `a`: {GROWS}"),
            &format!("4:11: the policy `b` in the environment `x`: {GROWS}"),
        ],
    );
}

#[test]
fn a_misspelt_cap_is_one_mistake() {
    refuses(
        "policies.a.cpa = '1s'\npolicies.b = 'extends = a, linear(base = 1s), max = unlimited'",
        &["1:12: unknown key `cpa`; did you mean `cap`?"],
    );
}

#[test]
fn the_text_form_is_located_inside_its_string_unless_that_has_escapes() {
    refuses(
        "[policies]\na = 'max = 1, jiter'\nb = '''\nmax 1'''\nc = \"cap = \\\"1s\\\", jiter\"",
        &[
            "2:15: unknown key `jiter`; did you mean `jitter`?",
            "4:5: expected `,`, found `1`",
            "5:5: unknown key `jiter`; did you mean `jitter`?",
        ],
    );
}

#[test]
fn users_text_is_escaped() {
    refuses(
        r#"policies.a.extends = "\u001b[2J\nb""#,
        &[r"1:22: there is no policy `\u{1b}[2J\nb` to extend"],
    );
    let error = Loader::new("no\nsuch.toml").load().unwrap_err().to_string();
    assert!(error.starts_with(r"no\nsuch.toml: cannot read the file: "), "{error}");
}

#[test]
fn an_error_can_be_returned_from_main_or_sent_between_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Error, Loader, Watcher)>();

    let error: Box<dyn std::error::Error> = loader("a = 1\nb = 2").load().unwrap_err().into();
    assert_eq!(format!("{error:?}"), error.to_string());
}
