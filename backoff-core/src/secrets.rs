//! Takes the secrets out of URLs, in any text that is logged or stored.

use std::borrow::Cow;

const AFTER_SCHEME: &str = "://";

/// The text, in which no URL has a user, a password, a query or a fragment.
///
/// A malformed URL has secrets too, and is what an error is most likely to quote. So this takes each
/// one as it is written, and no parser of URLs would do.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    if !text.contains(AFTER_SCHEME) && !text.contains(DEBUGGED_URL) {
        return text.into();
    }
    without_debugged_secrets(&without_written_secrets(text)).into()
}

fn without_written_secrets(mut rest: &str) -> String {
    let mut kept = String::with_capacity(rest.len());
    while let Some((before, after)) = rest.split_once(AFTER_SCHEME) {
        let url;
        (url, rest) = after.split_at(length_of_url(after));
        kept.extend([before, AFTER_SCHEME, host_and_path(url)]);
    }
    kept + rest
}

/// The length of the URL whose scheme ends where `text` begins.
fn length_of_url(text: &str) -> usize {
    let mut is_in_query = false;
    let end = text.char_indices().find(|&(at, letter)| {
        is_in_query |= matches!(letter, '?' | '#');
        // Another URL may follow with no space, as in a list of hosts. One in a query goes with that.
        letter.is_whitespace()
            || matches!(letter, '"' | '`')
            || !is_in_query && text[at..].starts_with(AFTER_SCHEME)
    });
    let word = end.map_or(text, |(end, _)| &text[..end]);
    // This punctuation is the sentence's, as in "for url (http://host/?key=1): refused".
    word.trim_end_matches([')', ']', '}', '>', '\'', '\\', '.', ',', ':', ';']).len()
}

/// `url` lacks its scheme.
fn host_and_path(url: &str) -> &str {
    let before_query = url.split(['?', '#']).next().unwrap_or_default();
    let authority = before_query.split('/').next().unwrap_or_default();
    // A password with a bare `/`, `?` or `#` ends the authority early, and its start looks like a port.
    let has_odd_port = !authority.starts_with('[')
        && authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    if !authority.contains('@') && !has_odd_port {
        return before_query;
    }
    match before_query.rsplit_once('@') {
        Some((_, after_login)) => after_login,
        None if url.contains('@') => "",
        None => before_query,
    }
}

/// How `Debug` begins to write a `url::Url`, which an error that has no `Display` may hold.
const DEBUGGED_URL: &str = "cannot_be_a_base: ";
const DEBUGGED_SECRETS: [&str; 4] = ["username: ", "password: ", "query: ", "fragment: "];

fn without_debugged_secrets(mut rest: &str) -> String {
    let mut kept = String::with_capacity(rest.len());
    while let Some(start) = rest.find(DEBUGGED_URL) {
        kept.push_str(&rest[..start + DEBUGGED_URL.len()]);
        rest = &rest[start + DEBUGGED_URL.len()..];
        for field in DEBUGGED_SECRETS {
            let Some((before, value)) = rest.split_once(field) else { return kept + rest };
            // A parsed URL has no space in these parts, so the value ends at one.
            let value = value.strip_prefix("Some(").map_or(value, str::trim_start);
            let end = value.find(char::is_whitespace).unwrap_or(value.len());
            kept.extend([before, field, ".."]);
            rest = &value[value[..end].trim_end_matches(',').len()..];
        }
    }
    kept + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::without_secrets;

    #[test]
    fn a_url_keeps_its_host_its_path_and_the_sentence_round_it() {
        for (text, shown) in [
            ("for url (http://a.test/v1?api_key=s&b=2): down", "for url (http://a.test/v1): down"),
            ("https://me:s@a.test:8/x#token=s", "https://a.test:8/x"),
            ("https://s@a.test", "https://a.test"),
            ("redis://:s@s/s:s@db:1/2 is down", "redis://db:1/2 is down"),
            ("postgres://me:s/s@db/shop?password=s", "postgres://db/shop"),
            ("amqp://me:s?s#s@mq/ refused", "amqp:// refused"),
            ("http://me:s@a.test/?to=a@b.test&key=s", "http://a.test/"),
            ("http://[::1]:8/a?s", "http://[::1]:8/a"),
            ("amqp://me:s@one,amqp://me:s@two.", "amqp://one,amqp://two."),
            ("http://a.test/?next=http://me:s@b.test/&key=s", "http://a.test/"),
            (r#"{"url":"http://a.test/?s","code":7}"#, r#"{"url":"http://a.test/","code":7}"#),
            (r#""\"http://a.test/?s\"""#, r#""\"http://a.test/\"""#),
            ("'http://a.test/é?s', <http://b.test?s>", "'http://a.test/é', <http://b.test>"),
        ] {
            assert_eq!(without_secrets(text), shown);
        }
    }

    #[test]
    fn text_with_no_secret_is_unchanged() {
        for text in ["why? ada@a.test", "http://a.test:8/@ada/b@c", "sqlite://jobs.db.", "://", ""]
        {
            assert_eq!(without_secrets(text), text);
        }
    }

    #[test]
    fn the_debug_form_of_a_parsed_url_loses_them_too() {
        let url = |[user, password, query, fragment]: [&str; 4]| {
            format!(
                r#"Failed(Url {{ scheme: "http", cannot_be_a_base: false, username: {user}, password: {password}, host: Some(Domain("a.test")), port: None, path: "/v1", query: {query}, fragment: {fragment} }}, 7)"#
            )
        };
        let text = url([r#""me""#, r#"Some("s")"#, r#"Some("a=s,b=s")"#, "None"]);
        assert_eq!(without_secrets(&text.repeat(2)), url([".."; 4]).repeat(2));
    }

    proptest! {
        #[test]
        fn no_punctuation_lets_a_password_or_a_query_through(
            password in "[!$-&(-.;=@Q]{0,9}Q",
            query in "[!#-_Q]{0,20}Q",
            around in "[ -P]{0,5}",
        ) {
            let text = format!("{around} http://me:{password}@a.test/b?{query} {around}");
            prop_assert!(!without_secrets(&text).contains('Q'));
        }
    }
}
