//! Takes the secrets out of URLs, in any text that is logged or stored.

use std::borrow::Cow;

const AFTER_SCHEME: &str = "://";
/// Some writers of JSON escape every slash.
const ESCAPED: &str = r":\/\/";

/// The text, in which no URL has a user, a password, a query or a fragment.
///
/// A malformed URL has secrets too, and is what an error is most likely to quote. So this takes each
/// one as it is written, and no parser of URLs would do.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    if ![AFTER_SCHEME, ESCAPED, DEBUGGED_URL].iter().any(|sign| text.contains(sign)) {
        return text.into();
    }
    without_debugged_secrets(&without_written_secrets(&text.replace(ESCAPED, AFTER_SCHEME))).into()
}

fn without_written_secrets(mut rest: &str) -> String {
    let mut kept = String::with_capacity(rest.len());
    while let Some((before, after)) = rest.split_once(AFTER_SCHEME) {
        let sentence = before.trim_end_matches(|c: char| c.is_alphanumeric() || "+-.".contains(c));
        let quote = sentence.chars().next_back().filter(|last| matches!(last, '"' | '`'));
        let url;
        (url, rest) = after.split_at(length_of_url(after, quote));
        let is_web = before.ends_with("http") || before.ends_with("https");
        kept.extend([before, AFTER_SCHEME, host_and_path(url, is_web)]);
    }
    kept + rest
}

/// The length of the URL whose scheme ends where `text` begins. `quote` has opened it.
fn length_of_url(text: &str, quote: Option<char>) -> usize {
    let mut is_in_query = false;
    let is_end = |letter: char| letter.is_whitespace() || Some(letter) == quote;
    let end = text.char_indices().find(|&(at, letter)| {
        is_in_query |= matches!(letter, '?' | '#');
        // Another URL may follow with no space, as in a list of hosts. One in a query goes with that.
        is_end(letter) || !is_in_query && text[at..].starts_with(AFTER_SCHEME)
    });
    let (word, after) = text.split_at(end.map_or(text.len(), |(end, _)| end));

    // A query or a password may have a bare space or quote, and then more of it follows on the line.
    let line =
        after.split(AFTER_SCHEME).next().unwrap_or_default().lines().next().unwrap_or_default();
    let more = match is_in_query {
        true => line.rfind('=').and_then(|value| line[..value].contains('&').then_some(value)),
        false => line.find('@').filter(|_| has_odd_port(word) && !word.contains('@')),
    };
    let more = more.map_or(0, |from| from + line[from..].find(is_end).unwrap_or(line.len() - from));
    // This punctuation is the sentence's, as in "for url (http://host/?key=1): refused".
    let url = &text[..word.len() + more];
    url.trim_end_matches([')', ']', '}', '>', '\'', '"', '`', '\\', '.', ',', ':', ';']).len()
}

/// A password with a bare `/`, `?` or `#` ends the authority early, and its start looks like a port.
fn has_odd_port(url: &str) -> bool {
    let authority = url.split(['/', '\\', '?', '#']).next().unwrap_or_default();
    !authority.starts_with('[')
        && authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err())
}

/// `url` lacks its scheme. A page's path may have an `@`, but in a server's address that ends a login.
fn host_and_path(url: &str, is_web: bool) -> &str {
    let (before_query, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let authority = before_query.split('/').next().unwrap_or_default();
    if is_web && !authority.contains('@') && !has_odd_port(url) {
        return before_query;
    }
    match before_query.rsplit_once('@') {
        Some((_, after_login)) if after_login.contains('/') || !query.contains('@') => after_login,
        None if !query.contains('@') => before_query,
        _ => "",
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
            ("http://a.test/?q=`a`%20b&key=s is down", "http://a.test/ is down"),
            ("`http://a.test/?q=a b c&key=s` is down", "`http://a.test/` is down"),
            (r#""http://a.test/?f={"a":1}&key=s": 7"#, r#""http://a.test/": 7"#),
            ("postgres://app:1234/s@db/shop", "postgres://db/shop"),
            (r#"postgres://app:s "s@db/shop is down"#, "postgres://db/shop is down"),
            ("amqp://app:s@s#s@mq/", "amqp://"),
            (r"https:\/\/a.test\/?key=s", r"https://a.test\/"),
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
