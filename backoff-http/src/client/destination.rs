//! The key of a request: its host and port, or what the user's rule makes of it.

use std::fmt::Write;
use std::sync::Arc;

use backoff_core::__private::http::KeyText;
use backoff_core::AsKey;
use http::{HeaderMap, Uri};

/// Writes a request's destination into an empty key.
#[derive(Clone)]
#[allow(clippy::type_complexity)]
pub(crate) struct KeyRule(Arc<dyn Fn(&Uri, &HeaderMap, &mut KeyText) + Send + Sync>);

impl KeyRule {
    /// A limit often follows an API key, which must not reach the log as a key of ours.
    pub(crate) fn by<K: AsKey>(f: impl Fn(&Uri, &HeaderMap) -> K + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |uri, headers, key| {
            key.set(&f(uri, headers));
            if credentials(uri, headers).any(|credential| gives_away(key.as_str(), credential)) {
                key.keep_secret();
            }
        }))
    }

    #[cfg(feature = "tower")]
    pub(crate) fn fixed(name: &impl AsKey) -> Self {
        let mut fixed = KeyText::EMPTY;
        fixed.set(name);
        Self(Arc::new(move |_, _, key| *key = fixed))
    }

    pub(super) fn write(&self, uri: &Uri, headers: &HeaderMap, key: &mut KeyText) {
        (self.0)(uri, headers, key);
    }
}

/// Each word of the request that may be a secret.
fn credentials<'a>(uri: &'a Uri, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
    const SECRET_NAMES: [&str; 6] = ["auth", "key", "token", "secret", "cookie", "session"];
    let secret_headers = headers.iter().filter(|(name, value)| {
        value.is_sensitive() || SECRET_NAMES.iter().any(|part| name.as_str().contains(part))
    });
    let login = uri.authority().and_then(|authority| Some(authority.as_str().rsplit_once('@')?.0));
    let texts = secret_headers.filter_map(|(_, value)| value.to_str().ok());
    texts
        .chain(uri.query())
        .chain(login)
        .flat_map(|text| text.split([' ', ',', ';', ':', '&', '=']))
}

/// Whether the key is the credential, has its start, or is a part of it.
fn gives_away(key: &str, credential: &str) -> bool {
    /// Fewer bytes than this can match by chance.
    const TELLING: usize = 6;
    let is_in = |part: Option<&str>, whole: &str| part.is_some_and(|part| whole.contains(part));
    !credential.is_empty() && key.rsplit(' ').next() == Some(credential)
        || is_in(credential.get(..TELLING), key)
        || is_in(key.get(..TELLING), credential)
}

/// Writes `host:port`, with the host in lower case. `authority` may lack the port, and have a user.
pub(crate) fn write_host_and_port(key: &mut KeyText, authority: &str, is_https: bool) {
    let digits = authority.bytes().rev().take_while(u8::is_ascii_digit).count();
    let port = match authority[..authority.len() - digits].ends_with(':') {
        true if digits > 0 => "",
        true => &default_port(is_https)[1..],
        false => default_port(is_https),
    };
    // `@` comes just before the capitals. With no early end, the compiler tests many bytes at once.
    let is_plain =
        !authority.bytes().fold(false, |seen, byte| seen | (b'@'..=b'Z').contains(&byte));
    if !(is_plain && key.write_str(authority).and_then(|()| key.write_str(port)).is_ok()) {
        let host = authority.rsplit('@').next().unwrap_or_default().to_ascii_lowercase();
        *key = KeyText::EMPTY;
        key.set(&(host + port));
    }
}

fn default_port(is_https: bool) -> &'static str {
    if is_https { ":443" } else { ":80" }
}
