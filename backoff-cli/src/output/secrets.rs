//! Keeps the password of a URL out of messages, wherever among the arguments the URL was put.

use std::sync::LazyLock;

/// An argument without whatever could be credentials. A mistyped URL has a password too, so this
/// parses nothing, and would rather hide too much.
pub(crate) fn mask(argument: &str) -> String {
    let option = argument.find("password=").map(|at| at + "password=".len());
    let login_end = argument.rfind('@');
    let login = login_end.and_then(|end| argument[..end].find(':')).map(|colon| {
        colon + if argument[colon..].starts_with("://") { "://".len() } else { ":".len() }
    });
    let Some(start) = login.into_iter().chain(option).min() else { return argument.into() };
    let end = login_end.filter(|_| option.is_none()).unwrap_or(argument.len());
    format!("{}***{}", &argument[..start], &argument[end..])
}

/// A message in which each of this process's arguments is masked.
pub(crate) fn hide(message: &str) -> String {
    static MASKS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
        let mask = |argument: std::ffi::OsString| {
            let argument = argument.to_string_lossy();
            // From the scheme's end, so that the value of `--flag=URL` is found too.
            let url = &argument[argument.find("://")?..];
            Some((url.to_owned(), mask(url))).filter(|(url, masked)| url != masked)
        };
        std::env::args_os().filter_map(mask).collect()
    });
    MASKS.iter().fold(message.into(), |message, (url, masked)| message.replace(url, masked))
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn credentials_are_masked_however_they_are_written() {
        for (argument, masked) in [
            ("redis://user:p@ss/w:rd@host:1/2", "redis://***@host:1/2"),
            ("redis://secret@host", "redis://***@host"),
            ("redis:/:secret@host", "redis:***@host"),
            ("--url=redis://:secret@host", "--url=redis://***@host"),
            ("redis://host/m?sentinel_password=a", "redis://host/m?sentinel_password=***"),
            ("redis://:a@host/m?sentinel_password=b@c", "redis://***"),
            ("redis://:password=a@host", "redis://***"),
            ("redis://host:1", "redis://host:1"),
            ("ada@example.org", "ada@example.org"),
        ] {
            assert_eq!(mask(argument), masked);
        }
    }
}
