//! Warns of a SQLite that can corrupt a queue. The application may link one older than ours.

use std::sync::Once;

use backoff_core::__private::consumers::warn;

pub(super) fn warn_if_unsafe() {
    static CHECKED: Once = Once::new();
    CHECKED.call_once(|| {
        if has_wal_reset_bug(rusqlite::version_number()) {
            warn(&format_args!(
                "this program links SQLite {}, which can corrupt a database that several \
                 connections write to (https://sqlite.org/wal.html#walresetbug); upgrade rusqlite \
                 to one with SQLite 3.51.3 or later",
                rusqlite::version(),
            ));
        }
    });
}

/// 3.51.3 mended it, and two older series were given the same change.
fn has_wal_reset_bug(version: i32) -> bool {
    !matches!(version, 3_044_006..3_045_000 | 3_050_007..3_051_000 | 3_051_003..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_versions_without_the_fix_are_warned_of() {
        for version in [3_044_005, 3_045_000, 3_046_000, 3_050_006, 3_051_000, 3_051_002] {
            assert!(has_wal_reset_bug(version), "{version}");
        }
        for version in [3_044_006, 3_050_007, 3_051_003, 3_053_000, rusqlite::version_number()] {
            assert!(!has_wal_reset_bug(version), "{version}");
        }
    }
}
