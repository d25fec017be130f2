//! How names are compared: they ignore ASCII case, and treat `-` as `_`.

use std::borrow::Cow;

/// The form in which keys, keywords and names are compared.
pub fn canonical_name(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte == b'-' || byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().replace('-', "_").into()
    } else {
        name.into()
    }
}
