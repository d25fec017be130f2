//! Recognises valid things written in the wrong place, where the nearest key would be poor advice.

use backoff_core::__private::config::{Entry, Settings, Value, nearest, quoted};

/// Advice for an unknown key at the top of the file.
pub(super) fn at_top(entry: &Entry) -> Option<String> {
    if is_setting(entry) {
        return Some("a setting belongs in a policy's table, such as `[policies.db]`".into());
    }
    holds_settings(entry)
        .then(|| format!("for a policy write {}", header(&["policies", &entry.key])))
}

/// The message for a setting that stands where a policy's name should.
pub(super) fn among_policies(entry: &Entry) -> Option<String> {
    let could_be_policy = match &entry.item.value {
        Value::Table(_) => !holds_parameters(entry),
        Value::Text(text) => text.contains('='),
        _ => false,
    };
    (is_setting(entry) && !could_be_policy).then(|| {
        let key = quoted(&entry.key);
        format!("{key} is a setting; put it in a policy's table, such as `[policies.db]`")
    })
}

/// Advice for an unknown key in an environment.
pub(super) fn in_environment(text: &str, environment: &str, entry: &Entry) -> Option<String> {
    if entry.is("policy") || nearest(&entry.key, ["policies", "extends", "all"]).is_some() {
        return None;
    }
    if is_setting(entry) {
        let all = header(&["env", environment, "all"]);
        return Some(format!("to set it for every policy, put it under {all}"));
    }
    if holds_settings(entry) {
        let table = header(&["env", environment, "policies", &entry.key]);
        return Some(format!("for a policy write {table}"));
    }
    follows_dot(text, entry).then(|| quote_it(&["env", &format!("{environment}.{}", entry.key)]))
}

/// Advice for a key of a policy that is really the rest of its name, as in `[policies.my.db]`.
///
/// `section` is the path of the table that holds the policy.
pub(super) fn in_policy(
    text: &str,
    section: &[&str],
    policy: &str,
    entry: &Entry,
) -> Option<String> {
    // `[policies.db.linaer]` has the same shape, but holds parameters.
    let continues_name =
        |entry: &&Entry| follows_dot(text, entry) && !is_setting(entry) && !holds_parameters(entry);
    let parts = std::iter::successors(Some(entry).filter(continues_name), |entry| {
        children(entry).first().filter(continues_name)
    });
    let rest: Vec<_> = parts.map(|entry| entry.key.as_str()).collect();
    (!rest.is_empty())
        .then(|| quote_it(&[section, &[&format!("{policy}.{}", rest.join("."))]].concat()))
}

fn quote_it(path: &[&str]) -> String {
    format!("if the dot is part of the name, quote the name: {}", header(path))
}

/// A table's header, in backticks.
pub(super) fn header(path: &[&str]) -> String {
    let key = |key: &&str| {
        let escaped = quoted(key);
        let escaped = &escaped[1..escaped.len() - 1];
        let bare = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        if bare { escaped.into() } else { format!("\"{escaped}\"") }
    };
    format!("`[{}]`", path.iter().map(key).collect::<Vec<_>>().join("."))
}

/// Whether this is a table whose key comes after a dot.
fn follows_dot(text: &str, entry: &Entry) -> bool {
    let before = text.get(..entry.key_span.start).unwrap_or_default();
    matches!(entry.item.value, Value::Table(_))
        && before.trim_end_matches([' ', '\t']).ends_with('.')
}

fn is_setting(entry: &Entry) -> bool {
    Settings::words().any(|(word, _)| entry.is(word))
}

fn holds_settings(entry: &Entry) -> bool {
    children(entry).iter().any(is_setting)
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
