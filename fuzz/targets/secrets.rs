//! `without_secrets`, through which an error passes before it is logged or stored.
//!
//! An input is a text. The bytes after a `0xff` choose URLs that RFC 3986 allows, and each takes the
//! place of a `$` in that text. Only their secrets hold the letter [`MARK`].

#![no_main]

use backoff_core::__private::cli::without_secrets;
use backoff_fuzz::{MARK, marked, split};
use libfuzzer_sys::arbitrary::{Result, Unstructured};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, choices) = split(input);
    let text = String::from_utf8_lossy(text).replace(MARK, "q");
    check_text(&text);
    check_urls(&text, &mut Unstructured::new(choices)).unwrap();
});

fn check_text(text: &str) {
    let shown = without_secrets(text);
    assert!(shown.len() <= 2 * text.len(), "{shown:?}");
    if !text.contains(':') {
        assert_eq!(shown, text);
    }
}

fn check_urls(text: &str, choices: &mut Unstructured<'_>) -> Result<()> {
    let mut pieces = text.split('$');
    let mut error = String::from(pieces.next().unwrap_or_default());
    for piece in pieces.take(4) {
        let url = Url::choose(choices)?;
        let alone = without_secrets(&url.whole);
        assert!(url.kept.is_none_or(|kept| alone == kept), "{} became {alone}", url.whole);
        let is_in_json = choices.ratio(1, 8)?;
        error += &if is_in_json { url.whole.replace('/', r"\/") } else { url.whole };
        error += piece;
    }
    let shown = without_secrets(&error);
    assert!(!shown.contains(MARK), "{error:?} became {shown:?}");
    Ok(())
}

const SCHEMES: [&str; 7] =
    ["http", "https", "HTTP", "postgres", "amqps", "redis+sentinel", "jdbc:postgresql"];
const HOSTS: [&str; 6] = ["a.test", "db:5432", "10.0.0.7:80", "[::1]", "[::1]:8", "db:"];
const IN_LOGIN: [&str; 19] = [
    "a", "7", "-", ".", "_", "~", "%40", "!", "$", "&", "'", "(", ")", "*", "+", ",", ";", "=", ":",
];
const IN_PATH: [&str; 4] = ["/", "@", "://", "http"];
const IN_QUERY: [&str; 1] = ["?"];

struct Url {
    whole: String,
    /// What must be left of it, unless an `@` or a `://` gives it a second reading.
    kept: Option<String>,
}

impl Url {
    fn choose(choices: &mut Unstructured<'_>) -> Result<Self> {
        let (scheme, host) = (choices.choose(&SCHEMES)?, choices.choose(&HOSTS)?);
        let in_path = [&IN_LOGIN[..], &IN_PATH].concat();
        let in_query = [&in_path[..], &IN_QUERY].concat();
        let mut part = |before: &str, pieces: &[&str], after: &str| -> Result<String> {
            let is_present = choices.arbitrary()?;
            let text = format!("{before}{}{after}", marked(choices, pieces)?);
            Ok(if is_present { text } else { String::new() })
        };
        let login = part("", &IN_LOGIN, "@")?;
        let path = part("/", &in_path, "z")?.replace(MARK, "p");
        let end = part("?", &in_query, "z")? + &part("#", &in_query, "z")?;

        let is_plain = [&path, &end].iter().all(|it| !it.contains('@') && !it.contains("://"));
        let kept = (is_plain && !host.ends_with(':')).then(|| format!("{scheme}://{host}{path}"));
        Ok(Self { whole: format!("{scheme}://{login}{host}{path}{end}"), kept })
    }
}
