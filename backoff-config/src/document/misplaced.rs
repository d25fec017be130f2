//! Recognises valid things written in the wrong place, where the nearest key would be poor advice.

use backoff_core::__private::config::{
    Entry, Settings, Translation, Value, is_respelling, nearest, quoted, translate,
};

use super::file::{ENVIRONMENT_KEYS, File};

/// Advice for an unknown key at the top of the file, or of our table in it.
pub(super) fn at_top(file: File<'_>, entry: &Entry) -> Option<String> {
    let table = file.header(&["policies", "db"]);
    if is_setting(entry) {
        return Some(format!("a setting belongs in a policy's table, such as {table}"));
    }
    if children(entry).iter().any(|child| child.is("policies")) && !entry.is("environments") {
        let path = file.table.iter().chain([&entry.key]).map(String::as_str).collect::<Vec<_>>();
        return Some(format!(
            "if the policies are in this table, name it with `Loader::table` or `--table`: {}",
            quoted(&path.join(".")),
        ));
    }
    if entry.is("environments") || entry.is("environment") {
        return Some(format!("write {}", file.header(&["env", "production"])));
    }
    if entry.is("policy") && matches!(entry.item.value, Value::Table(_)) {
        return Some(format!("write {table}"));
    }
    let setting = || advice_for(entry, "write", &format!("in a policy's table, such as {table}"));
    let policy = || format!("for a policy write {}", file.header(&["policies", &entry.key]));
    home_of(file, entry).or_else(|| holds_settings(entry).then(policy)).or_else(setting)
}

/// The message for a setting that stands where a policy's name should.
pub(super) fn among_policies(file: File<'_>, entry: &Entry) -> Option<String> {
    let (key, table) = (quoted(&entry.key), || file.header(&["policies", "db"]));
    let could_be_policy = match &entry.item.value {
        Value::Table(_) => !(is_setting(entry) && holds_parameters(entry)),
        // A policy of one bare key, such as 'jitter', has no `=`.
        Value::Text(text) if !is_setting(entry) => text.contains('=') || is_word(text),
        Value::Text(text) => text.contains('='),
        _ => false,
    };
    if could_be_policy {
        None
    } else if is_setting(entry) {
        Some(format!("{key} is a setting; put it in a policy's table, such as {}", table()))
    } else if let Some(home) = home_of(file, entry) {
        Some(format!("{key} is not a policy; {home}"))
    } else {
        let advice =
            advice_for(entry, "write", &format!("in a policy's table, such as {}", table()))?;
        Some(format!("{key} is a setting; {advice}"))
    }
}

/// The message for a key that stands where an environment's name should.
pub(super) fn among_environments(file: File<'_>, entry: &Entry) -> Option<String> {
    let home = match &entry.item.value {
        // An environment may be called `all`, but has no settings of its own.
        Value::Table(_) if entry.is("all") && children(entry).iter().any(is_setting) => {
            home_of(file, entry)
        }
        Value::Table(_) => None,
        _ => home_of(file, entry).or_else(|| {
            advice_for(
                entry,
                "write",
                &format!("under {}", file.header(&["env", "production", "all"])),
            )
        }),
    };
    Some(format!("{} is not an environment; {}", quoted(&entry.key), home?))
}

/// Advice for an unknown key in an environment.
pub(super) fn in_environment(file: File<'_>, environment: &str, entry: &Entry) -> Option<String> {
    if entry.is("policy") || nearest(&entry.key, ENVIRONMENT_KEYS).is_some() && !entry.is("allow") {
        return None;
    }
    let all = file.header(&["env", environment, "all"]);
    if is_setting(entry) || entry.is("allow") {
        return Some(format!("to set it for every policy, put it under {all}"));
    }
    if entry.is("except") {
        return Some(format!("put it under {all}"));
    }
    if holds_settings(entry) {
        let table = file.header(&["env", environment, "policies", &entry.key]);
        return Some(format!("for a policy write {table}"));
    }
    if let Some(advice) =
        advice_for(entry, "to set it for every policy, write", &format!("under {all}"))
    {
        return Some(advice);
    }
    let dotted = format!("{environment}.{}", entry.key);
    follows_dot(file, entry).then(|| quote_it(file, &["env", &dotted]))
}

/// Advice for a key of a policy that belongs elsewhere, or is really the rest of the policy's name,
/// as in `[policies.my.db]`.
///
/// `section` is the path of the table that holds the policy.
pub(super) fn in_policy(
    file: File<'_>,
    section: &[&str],
    policy: &str,
    entry: &Entry,
) -> Option<String> {
    // `[policies.db.linaer]` has the same shape, but holds parameters.
    let continues_name = |entry: &&Entry| {
        follows_dot(file, entry) && translate(&entry.key).is_none() && !holds_parameters(entry)
    };
    let parts = std::iter::successors(Some(entry).filter(continues_name), |entry| {
        children(entry).first().filter(continues_name)
    });
    let rest: Vec<_> = parts.map(|entry| entry.key.as_str()).collect();
    home_of(file, entry).or_else(|| {
        let name = format!("{policy}.{}", rest.join("."));
        (!rest.is_empty()).then(|| quote_it(file, &[section, &[&name]].concat()))
    })
}

/// Where a key of the file's own goes. `extends` and `allow` reach here only from outside a policy.
pub(super) fn home_of(file: File<'_>, entry: &Entry) -> Option<String> {
    const HOMES: [(&[&str], &str, &[&str]); 5] = [
        (&["switch_to"], "an environment", &["env", "production"]),
        (&["all"], "an environment", &["env", "incident", "all"]),
        (&["except"], "an environment's `all`", &["env", "incident", "all"]),
        (&["extends", "allow"], "a policy's table", &["policies", "db"]),
        (&["env", "policies"], "a header of this form", &["env", "production", "policies", "db"]),
    ];
    let is_listed = |keys: &[&str]| keys.iter().any(|key| is_respelling(&entry.key, key));
    let (_, home, path) = HOMES.into_iter().find(|(keys, ..)| is_listed(keys))?;
    Some(format!("it belongs in {home}, such as {}", file.header(path)))
}

fn quote_it(file: File<'_>, path: &[&str]) -> String {
    format!("if the dot is part of the name, quote the name: {}", file.header(path))
}

/// Whether this is a table whose key comes after a dot.
fn follows_dot(file: File<'_>, entry: &Entry) -> bool {
    let before = file.text.get(..entry.key_span.start).unwrap_or_default();
    matches!(entry.item.value, Value::Table(_))
        && before.trim_end_matches([' ', '\t']).ends_with('.')
}

fn is_setting(entry: &Entry) -> bool {
    Settings::words().any(|(word, _)| entry.is(word))
}

/// Whether a text starts with one of core's keys.
fn is_word(text: &str) -> bool {
    Entry::parse_text(text).is_ok_and(|entries| entries.first().is_none_or(is_setting))
}

/// Advice for a key that core can translate. Its own setting goes between `before` and `after`.
fn advice_for(entry: &Entry, before: &str, after: &str) -> Option<String> {
    Some(match translate(&entry.key)? {
        Translation::Setting(ours) => format!("{before} {ours} {after}"),
        Translation::Advice(advice) => advice,
    })
}

fn holds_settings(entry: &Entry) -> bool {
    let is_known = |child: &Entry| translate(&child.key).is_some();
    // A policy has few keys, and anything else may have a million.
    children(entry).iter().take(20).any(is_known)
}

fn holds_parameters(entry: &Entry) -> bool {
    let is_parameter = |child: &Entry| {
        !matches!(child.item.value, Value::Table(_))
            && Settings::words().flat_map(|(_, parameters)| parameters).any(|word| child.is(word))
    };
    children(entry).iter().any(is_parameter)
}

fn children(entry: &Entry) -> &[Entry] {
    match &entry.item.value {
        Value::Table(children) => children,
        _ => &[],
    }
}
