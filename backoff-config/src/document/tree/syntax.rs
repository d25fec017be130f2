//! Runs the `toml` crate's parser within our limits, and words its errors.

use std::{panic, thread};

use backoff_core::__private::config::quoted;
use toml::de::{DeTable, Error as SyntaxError};

use crate::Error;
use crate::document::findings::Findings;
use crate::limits::{MAX_BYTES_TO_RECOVER, MAX_OPENERS};

/// The parser allows 80 inline tables within each other, each behind a key of 80 parts, and drops
/// those 6,400 levels by recursion. In a debug build that overflows the stack of an ordinary thread.
const STACK_BYTES: usize = 32 << 20;
/// A text with no more openers than this is too shallow to trouble any stack.
const FEW_OPENERS: usize = 200;

/// Hands `read` as much of the file as can be made out. Fails only past a limit.
pub(super) fn with_root<T: Send>(
    findings: &mut Findings<'_>,
    read: impl FnOnce(&DeTable<'_>, &mut Findings<'_>) -> T + Send,
) -> Result<T, Error> {
    let (source, text) = (findings.source, findings.file.text);
    let openers = || text.match_indices(['.', '[', '{']).map(|(at, _)| at);
    if let Some(at) = openers().nth(MAX_OPENERS) {
        let message =
            format!("there are more of `.`, `[` and `{{` than the limit of {MAX_OPENERS}");
        return Err(findings.refuse(&(at..at + 1), message));
    }
    let parse_and_read = || read(&parse(findings), findings);
    if openers().nth(FEW_OPENERS).is_none() || cfg!(target_family = "wasm") {
        return Ok(parse_and_read());
    }
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(STACK_BYTES);
        let parser = parser.spawn_scoped(scope, parse_and_read).map_err(|error| {
            Error::unplaced(source, format!("cannot start a thread to parse the file: {error}"))
        })?;
        Ok(parser.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}

fn parse<'t>(findings: &mut Findings<'t>) -> DeTable<'t> {
    let text = findings.file.text;
    let (root, errors) = if text.len() <= MAX_BYTES_TO_RECOVER {
        let (root, errors) = DeTable::parse_recoverable(text);
        (root.into_inner(), errors)
    } else {
        match DeTable::parse(text) {
            Ok(root) => (root.into_inner(), Vec::new()),
            Err(first) => (DeTable::new(), vec![first]),
        }
    };
    for error in errors {
        if findings.is_full() {
            break;
        }
        // A key of too many parts is reported twice, the second time with no position.
        if error.span().is_some() || !findings.has_bad_syntax() {
            findings.add_syntax(error.span(), message(text, &error));
        }
    }
    root
}

fn message(text: &str, error: &SyntaxError) -> String {
    let description = error.message().trim_end_matches(", expected nothing");
    // The file is past the parser's own limit, but it may be valid.
    if description.contains("recursion") {
        return "tables and lists are nested too deep".into();
    }
    // Text pasted from a web page has these, and they look like any other space.
    let first = error.span().and_then(|span| text.get(span.start..)?.chars().next());
    if let Some(space) = first.filter(|c| c.is_whitespace() && !c.is_ascii()) {
        return format!("invalid TOML: this space is U+{:04X}; write a plain one", space as u32);
    }
    match error.span().and_then(|span| text.get(span)).unwrap_or_default().trim() {
        "" => format!("invalid TOML: {description}"),
        "(" => "invalid TOML at `(`: in a table, write `name(a = b)` as `name = { a = b }`".into(),
        found => format!("invalid TOML at {}: {description}", quoted(found)),
    }
}
