//! Words the parser's errors.

use backoff_core::__private::config::{Span, quoted};
use toml_parser::{Expected, ParseError};

pub(super) fn span(error: &ParseError) -> Option<Span> {
    error.unexpected().map(|span| span.start()..span.end())
}

pub(super) fn message(text: &str, error: &ParseError) -> String {
    // The file is past our own limit, but it is valid.
    if error.description().starts_with(super::nodes::TOO_DEEP) {
        return error.description().into();
    }
    // Text pasted from a web page has these, and they look like any other space.
    let first = span(error).and_then(|span| text.get(span.start..)?.chars().next());
    if let Some(space) = first.filter(|c| c.is_whitespace() && !c.is_ascii()) {
        return format!("invalid TOML: this space is U+{:04X}; write a plain one", space as u32);
    }
    let expected = match error.expected() {
        None | Some([]) => String::new(),
        Some(list) => {
            format!(", expected {}", list.iter().map(word).collect::<Vec<_>>().join(", "))
        }
    };
    let description = error.description();
    match span(error).and_then(|span| text.get(span)).unwrap_or_default().trim() {
        "" => format!("invalid TOML: {description}{expected}"),
        "(" => "invalid TOML at `(`: in a table, write `name(a = b)` as `name = { a = b }`".into(),
        found => format!("invalid TOML at {}: {description}{expected}", quoted(found)),
    }
}

fn word(expected: &Expected) -> String {
    match *expected {
        Expected::Literal("\n") => "newline".into(),
        Expected::Literal(literal) => format!("`{literal}`"),
        Expected::Description(description) => description.into(),
        _ => "something else".into(),
    }
}
