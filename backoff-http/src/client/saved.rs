//! A copy of a request's URI and headers, for a retry that will seldom come.
//!
//! Cloning them allocates three times, and once more for each value that was made at run time. This
//! allocates once, and leaves the cost of building them again to the retry.

use http::{HeaderMap, HeaderName, HeaderValue, Uri};

/// No URI, name or value can hold either. The one that ends a value says whether it is sensitive.
const END: u8 = b'\n';
const END_OF_SENSITIVE: u8 = b'\0';
const USUAL_BYTES: usize = 512;

/// The three parts of the URI, and then each name and each value. Each has an end after it.
pub(crate) struct Saved(Vec<u8>);

impl Saved {
    /// reqwest has a URL of its own, and so gives none.
    #[inline]
    pub(crate) fn new(uri: Option<&Uri>, headers: &HeaderMap) -> Self {
        if uri.is_none() && headers.is_empty() {
            return Self(Vec::new());
        }
        let mut saved = Vec::with_capacity(USUAL_BYTES);
        let mut add = |part: &[u8], end| {
            saved.extend_from_slice(part);
            saved.push(end);
        };
        let parts = uri.map_or([None; 3], |uri| {
            let authority = uri.authority().map(|authority| authority.as_str());
            [uri.scheme_str(), authority, uri.path_and_query().map(|path| path.as_str())]
        });
        for part in parts {
            add(part.unwrap_or_default().as_bytes(), END);
        }
        for (name, value) in headers {
            add(name.as_str().as_bytes(), END);
            add(value.as_bytes(), if value.is_sensitive() { END_OF_SENSITIVE } else { END });
        }
        Self(saved)
    }

    #[cfg(feature = "tower")]
    pub(crate) fn uri(&self) -> Option<Uri> {
        let mut parts = self.parts().map(|(_, part)| Some(part).filter(|part| !part.is_empty()));
        let mut uri = http::uri::Parts::default();
        uri.scheme = parts.next()?.map(TryInto::try_into).transpose().ok()?;
        uri.authority = parts.next()?.map(TryInto::try_into).transpose().ok()?;
        uri.path_and_query = parts.next()?.map(TryInto::try_into).transpose().ok()?;
        Uri::from_parts(uri).ok()
    }

    /// `None` if a value was made without its checks, and is not valid.
    pub(crate) fn headers(&self) -> Option<HeaderMap> {
        let (mut parts, mut headers) = (self.parts().skip(3), HeaderMap::new());
        while let Some((_, name)) = parts.next() {
            let name = HeaderName::from_bytes(name).or_else(|_| HeaderName::from_lowercase(name));
            let (&end, value) = parts.next()?;
            let mut value = HeaderValue::from_bytes(value).ok()?;
            value.set_sensitive(end == END_OF_SENSITIVE);
            headers.try_append(name.ok()?, value).ok()?;
        }
        Some(headers)
    }

    /// The end of each part, and its text.
    fn parts(&self) -> impl Iterator<Item = (&u8, &[u8])> {
        let parts = self.0.split_inclusive(|&byte| byte == END || byte == END_OF_SENSITIVE);
        parts.filter_map(<[u8]>::split_last)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_form_of_uri_is_restored() {
        for text in [
            "/",
            "*",
            "/a%20b?c={d}|é",
            "host.test:443",
            "http://host.test",
            "http://host.test?query",
            "HTTPS://me:secret@[::1]:8/path?#fragment",
            "unix+http://socket/",
        ] {
            let uri: Uri = text.parse().unwrap();
            let restored = Saved::new(Some(&uri), &HeaderMap::new()).uri().expect(text);
            assert_eq!((restored.to_string(), restored), (uri.to_string(), uri));
        }
    }

    proptest! {
        #[test]
        fn headers_are_restored_in_their_order(
            written in prop::collection::vec(("accept|[a-c]|[a-z!#*.|~-]{1,90}", "[ -~\t\u{e9}]{0,300}", any::<bool>()), 0..20),
        ) {
            let mut headers = HeaderMap::new();
            for (name, value, is_sensitive) in written {
                let mut value = HeaderValue::from_bytes(value.as_bytes()).unwrap();
                value.set_sensitive(is_sensitive);
                headers.append(HeaderName::try_from(name).unwrap(), value);
            }
            let in_order = |headers: &HeaderMap| -> Vec<_> {
                headers.iter().map(|(name, value)| (name.clone(), value.clone(), value.is_sensitive())).collect()
            };
            prop_assert_eq!(in_order(&Saved::new(None, &headers).headers().unwrap()), in_order(&headers));
        }
    }
}
