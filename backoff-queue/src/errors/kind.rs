//! The kind of an error: its text, less what differs from one job to the next.
//!
//! The kind of a kind is itself, so that a filter can take either an error or its kind.

use super::pattern::plain;

/// Stands for whatever varies. There is one mark for all, since an id may look like a number by chance.
const ANY: char = '*';
/// How many characters of an error are stored.
const STORED: usize = 1000;
/// A longer kind is cut to its ends.
const LONGEST: usize = 500;
const SHORT_END: usize = 150;
const LONG_END: usize = 300;

/// A number after one of these says what went wrong.
const CODE_LABELS: &str =
    "code errno errorcode exit exitcode exited http rc signal sqlstate status statuscode";
/// So does one after these, if it could be an HTTP status.
const STATUS_LABELS: &str = "answered error got received replied responded response returned with";
const DAYS_AND_MONTHS: &str =
    "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";

/// One pass may leave work for the next, as when a cut parts a code from its label.
const MOST_PASSES: usize = 10;

pub(super) fn of(error: &str) -> String {
    let mut kind = pass(error);
    for _ in 1..MOST_PASSES {
        match pass(&kind) {
            next if next == kind => break,
            next => kind = next,
        }
    }
    kind
}

fn pass(error: &str) -> String {
    let last_stored = error.char_indices().nth(STORED - 1);
    let line = plain(last_stored.map_or(error, |(at, it)| &error[..at + it.len_utf8()]));
    // Where an error was cut depends on the lengths of its ids, so the text beside that place is no guide.
    if let Some((start, end)) = line.split_once(": …") {
        format!("{}: ... {}", first(&general(start), SHORT_END), last(&general(end), LONG_END))
    } else {
        match general(&line) {
            whole if last_stored.is_some() => format!("{} ...", first(&whole, LONG_END)),
            whole if whole.is_empty() => "(no text)".into(),
            whole if whole.chars().count() <= LONGEST => whole,
            whole => format!("{} ... {}", first(&whole, SHORT_END), last(&whole, LONG_END)),
        }
    }
}

/// A [`plain`] text, with a mark for each thing that varies.
pub(super) fn general(line: &str) -> String {
    let line = without_controls(line);
    let (mut kind, mut rest, mut label) = (String::with_capacity(line.len()), &*line, Label::None);
    while let Some(start) = rest.find(|it: char| it.is_ascii_alphanumeric() || it == ANY) {
        let (gap, text) = rest.split_at(start);
        kind.push_str(gap);
        let address = address_length(text);
        let length = address.unwrap_or_else(|| span(text, |it| it.is_ascii_alphanumeric()).max(1));
        let (word, after) = text.split_at(length);
        let is_code = address.is_none() && label.names_code(gap, word, after);
        if !is_code && (address.is_some() || varies(&kind, word, after)) {
            // A time, an address or a list of ids is one thing, however many parts it has.
            let before = kind.trim_end_matches([' ', ',', '-', '_', '.', ':', '/', '+']);
            match before.ends_with(ANY) {
                true => kind.truncate(before.len()),
                false => kind.push(ANY),
            }
            // The version in `HTTP/1.1 503` comes between a label and its code.
            label = if kind.ends_with("HTTP/*") { Label::Status } else { Label::None };
        } else {
            kind.push_str(word);
            label = if is_code { Label::Status } else { label.after(word) };
        }
        rest = after;
    }
    kind + rest
}

/// What the last word says of a number that follows it.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    None,
    Status,
    /// The word `error`, which names a code in `os error 111` and none in `error: 3 rows`.
    Error,
    Code,
}

impl Label {
    fn after(self, word: &str) -> Self {
        let is_in = |words: &str| words.split(' ').any(|it| it.eq_ignore_ascii_case(word));
        match self {
            Self::Code if word == "with" => self,
            _ if is_in("error") => Self::Error,
            _ if is_in(CODE_LABELS) => Self::Code,
            _ if is_in(STATUS_LABELS) => Self::Status,
            _ => Self::None,
        }
    }

    fn names_code(self, gap: &str, word: &str, after: &str) -> bool {
        if word.len() > 5 || !word.starts_with(|it: char| it.is_ascii_digit()) {
            return false;
        }
        let goes_on = matches!(after.as_bytes(), [b'.' | b':' | b'-' | b'/', b'0'..=b'9', ..]);
        let is_status = matches!(word.as_bytes(), [b'4' | b'5', b'0'..=b'9', b'0'..=b'9']);
        let has_reason = matches!(after.as_bytes(), [b' ', b'A'..=b'Z', b'a'..=b'z', ..]);
        let is_beside = gap.len() <= 4 && gap.chars().all(|it| " :=([\"'_-".contains(it));
        let is_labelled = match self {
            Self::None => false,
            Self::Status => is_status,
            Self::Error => is_status || gap == " ",
            Self::Code => true,
        };
        // `42P01` is a code, and `30s` is none.
        !goes_on
            && word.ends_with(|it: char| it.is_ascii_digit())
            && (is_beside && is_labelled
                || is_status && has_reason && !starts_with_date(&after[1..]))
    }
}

/// Whether a word is a number, an id or a part of a date.
fn varies(before: &str, word: &str, after: &str) -> bool {
    let is_part_of_id = || ["*-", "*:", "*::"].iter().any(|end| before.ends_with(end));
    let is_hex = word.bytes().all(|it| it.is_ascii_hexdigit());
    let is_in_date = || {
        let next = after.trim_start_matches([' ', ',', '-', '/']);
        starts_with_date(word)
            && (next.starts_with(|it: char| it.is_ascii_digit() || it == ANY)
                || starts_with_date(next))
    };
    word.contains(|it: char| it.is_ascii_digit() || it == ANY)
        || is_hex && (word.len() >= 8 || word.len().is_multiple_of(2) && is_part_of_id())
        || is_jumble(word)
        || is_in_date()
}

fn starts_with_date(text: &str) -> bool {
    let word = &text[..span(text, |it| it.is_ascii_alphanumeric())];
    word.len() == 3 && DAYS_AND_MONTHS.split(' ').any(|name| name == word)
}

/// Whether a word is random letters of both cases. A name such as `HTTPSConnectionPool` has longer runs of small ones.
fn is_jumble(word: &str) -> bool {
    let runs = word.split(|it: char| it.is_ascii_uppercase()).map(str::len);
    word.len() >= 12 && matches!(runs.max(), Some(1..=3))
}

/// The length of the URL or e-mail address with which `text` starts.
fn address_length(text: &str) -> Option<usize> {
    let is_in_name = |it: u8| it.is_ascii_alphanumeric() || b"._+-*".contains(&it);
    let (name, rest) = text.split_at(span(text, is_in_name));
    let length = if rest.starts_with("://") {
        span(rest, |it| !b" \"'`<>(),".contains(&it))
    } else {
        let domain = rest.strip_prefix('@')?;
        let domain = domain[..span(domain, is_in_name)].trim_end_matches('.');
        domain.contains('.').then_some(1 + domain.len())?
    };
    Some(text[..name.len() + length].trim_end_matches(['.', ':', ';']).len())
}

/// The text without colours or other controls, which a kind could not carry through a form or a shell.
fn without_controls(line: &str) -> String {
    let mut pieces = line.split("\x1b[");
    let mut text = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let command = &piece[span(piece, |it| it.is_ascii_digit() || it == b';')..];
        text += command.strip_prefix(|it: char| it.is_ascii_alphabetic()).unwrap_or(command);
    }
    let words = text.split(|it: char| it == ' ' || it.is_control()).filter(|it| !it.is_empty());
    // An ellipsis in a filter marks a cut.
    Vec::from_iter(words).join(" ").replace('…', "...")
}

/// How many bytes at the start of `text` pass a test.
fn span(text: &str, test: impl Fn(u8) -> bool) -> usize {
    text.bytes().take_while(|&byte| test(byte)).count()
}

/// At most `length` characters from the start, in whole words if there are any.
fn first(text: &str, length: usize) -> &str {
    let Some((end, _)) = text.char_indices().nth(length) else { return text };
    text[..end].rsplit_once(' ').filter(|it| it.0.len() > end / 2).map_or(&text[..end], |it| it.0)
}

/// The same from the end.
fn last(text: &str, length: usize) -> &str {
    let Some((start @ 1.., _)) = text.char_indices().nth_back(length - 1) else { return text };
    let end = &text[start..];
    end.split_once(' ').filter(|it| it.1.len() > end.len() / 2).map_or(end, |it| it.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_is_set_aside() {
        for (error, kind) in [
            ("order 17 of cus_Nf8a2 not found", "order * of cus_* not found"),
            ("no charge ch_NfQxYzAbCdEf", "no charge ch_*"),
            ("request 550e8400-e29b-face-a716-446655440000 failed", "request * failed"),
            ("commit deadbeef at 0x7ffe", "commit * at *"),
            ("dial tcp 10.0.0.7:443: i/o timeout after 1.5s", "dial tcp *: i/o timeout after *"),
            ("dial [2001:db8::beef]:443", "dial [*]:*"),
            ("2027-01-02T06:24:16.123+01:00 too late", "* too late"),
            ("expired on Sat, 02 Jan 2027 06:24:16 GMT", "expired on * GMT"),
            ("url (https://acme.example/a?b): refused", "url (*): refused"),
            ("POST https://acme.example/hook: refused", "POST *: refused"),
            ("no mailbox <ann.lee+x@acme.example>.", "no mailbox <*>."),
            ("rows 1, 2, 3 are locked", "rows * are locked"),
            ("error: 17 rows of order 404", "error: * rows of order *"),
            ("error 2027-01-02 status 30s", "error * status *"),
            ("\x1b[1;31merror\x1b[0m:\r\n\tno\0 7\n", "error: no *"),
            ("注文17が見つかりません", "注文*が見つかりません"),
            ("HTTP/1.1 503 for 7", "HTTP/* 503 for *"),
            (" \n", "(no text)"),
        ] {
            assert_eq!((&*of(error), &*of(kind)), (kind, kind));
        }
    }

    #[test]
    fn what_tells_one_fault_from_another_stays() {
        for error in [
            "HTTP 503",
            "exit status 137",
            "exit status 1: 404",
            "exited with 2",
            "signal: 9 (SIGKILL)",
            "Connection refused (os error 111)",
            "curl: The requested URL returned error: 429",
            "upstream answered 502",
            "503 Service Unavailable",
            r#"{"status_code": 410, "code":-32601}"#,
            "SQLSTATE 42P01",
            "KeyError: 'name' in HTTPSConnectionPool",
            "May not be added",
        ] {
            assert_eq!(of(error), error);
        }
    }

    #[test]
    fn where_a_long_error_was_cut_does_not_change_its_kind() {
        let trace =
            |id: u64| format!("order {id} {} order {id}: refused", "in some frame, ".repeat(80));
        let end_only = |id| format!("exit status 1: …{}", &trace(id)[trace(id).len() - 900..]);
        assert_eq!(of(&end_only(7)), of(&end_only(7_000_000)));
        assert!(of(&end_only(7)).ends_with("frame, order *: refused"));
        assert_eq!(of(&trace(7)[..STORED]), of(&trace(7_000_000)));
    }

    #[test]
    fn the_kind_of_a_kind_is_itself() {
        let words = "status|error|HTTP|/|with|503|7|1.1|face|ab|Not|Jan|May|*|-|:|.|,|@|://|a.b|…|: …|[…]|\
            \x1b[|\x1b|m|\\u{|1b}|}| | | | |\n|é|(|_|NfQxYzAbCdEf";
        let (words, mut random) = (Vec::from_iter(words.split('|')), fastrand::Rng::with_seed(1));
        for round in 0..20_000 {
            let length = random.usize(..if round % 100 == 0 { 500 } else { 12 });
            let error = String::from_iter((0..length).map(|_| words[random.usize(..words.len())]));
            let kind = of(&error);
            assert_eq!(of(&kind), kind, "{error:?}");
        }
    }
}
