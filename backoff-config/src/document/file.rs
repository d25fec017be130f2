//! The text that is being read, and where in it the policies are.

use backoff_core::__private::config::quoted;

/// What the table of an environment may hold.
pub(super) const ENVIRONMENT_KEYS: [&str; 4] = ["policies", "extends", "all", "switch_to"];

#[derive(Clone, Copy)]
pub(super) struct File<'t> {
    pub(super) text: &'t str,
    /// The path of the table that holds `policies` and `env`. It is empty if the whole file is ours.
    pub(super) table: &'t [String],
}

impl File<'_> {
    /// The header of one of our tables, in backticks.
    pub(super) fn header(self, path: &[&str]) -> String {
        let key = |key: &str| {
            let escaped = quoted(key);
            let escaped = &escaped[1..escaped.len() - 1];
            let bare = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
            if bare { escaped.into() } else { format!("\"{escaped}\"") }
        };
        let path = self.table.iter().map(String::as_str).chain(path.iter().copied());
        format!("`[{}]`", path.map(key).collect::<Vec<_>>().join("."))
    }
}
