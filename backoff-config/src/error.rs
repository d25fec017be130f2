//! Why policies were refused.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// Past this, a list is no longer read, and it would flood a log.
const MAX_PRINTED: usize = 100;

/// Everything that is wrong with a file, its variables, or the choice of environment.
///
/// Its text has a line for each of the first 100 problems. `Debug` gives the same lines, so that
/// `main` can return it.
///
/// ```
/// let text = "[policies.db]\nmax = -1\njiter = true";
/// let error = backoff_config::Loader::from_text(text).load().unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     "<text>:2:7: `max` is -1; write a whole number from 0 to 4294967295, or \"unlimited\"\n\
///      <text>:3:1: unknown key `jiter`; did you mean `jitter`?",
/// );
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    problems: Vec<Problem>,
}

impl Error {
    /// Every problem: those in the file in order of position, and then the rest. There is at least one.
    pub fn problems(&self) -> impl ExactSizeIterator<Item = &Problem> {
        self.problems.iter()
    }

    pub(crate) fn new(problems: Vec<Problem>) -> Self {
        Self { problems }
    }

    pub(crate) fn unplaced(subject: &Arc<str>, message: impl Into<String>) -> Self {
        Self::new(vec![Problem::unplaced(subject, message)])
    }

    pub(crate) fn followed_by(mut self, other: Self) -> Self {
        self.problems.extend(other.problems);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.problems.iter().take(MAX_PRINTED).enumerate() {
            write!(f, "{}{problem}", if index == 0 { "" } else { "\n" })?;
        }
        match self.problems.len().saturating_sub(MAX_PRINTED) {
            0 => Ok(()),
            more => write!(f, "\nand {more} more"),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// One mistake. Its text is `file:line:column: message`.
///
/// Some have no position: a missing file, say, or a bad variable, whose text starts with its name.
///
/// ```
/// let text = "[policies.db]\njiter = true";
/// let error = backoff_config::Loader::from_text(text).load().unwrap_err();
/// let problem = error.problems().next().unwrap();
///
/// assert_eq!(problem.message(), "unknown key `jiter`; did you mean `jitter`?");
/// assert_eq!((problem.line(), problem.column()), (Some(2), Some(1)));
/// assert_eq!(&text[problem.span().unwrap()], "jiter");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The file or the variable.
    subject: Arc<str>,
    position: Option<Position>,
    message: String,
}

impl Problem {
    /// What is wrong, and what to write instead.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line in the file, from 1.
    pub fn line(&self) -> Option<usize> {
        self.position.as_ref().map(|position| position.line)
    }

    /// The column in that line, from 1. It counts characters, and not a byte order mark.
    pub fn column(&self) -> Option<usize> {
        self.position.as_ref().map(|position| position.column)
    }

    /// The bytes of the file that hold the offending key or value.
    pub fn span(&self) -> Option<Range<usize>> {
        self.position.as_ref().map(|position| position.span.clone())
    }

    pub(crate) fn placed(subject: &Arc<str>, position: Position, message: String) -> Self {
        Self { subject: Arc::clone(subject), position: Some(position), message }
    }

    pub(crate) fn unplaced(subject: &Arc<str>, message: impl Into<String>) -> Self {
        Self { subject: Arc::clone(subject), position: None, message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, position, message } = self;
        match position {
            Some(Position { line, column, .. }) => {
                write!(f, "{subject}:{line}:{column}: {message}")
            }
            None => write!(f, "{subject}: {message}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) line: usize,
    pub(crate) column: usize,
    span: Range<usize>,
}

/// Turns spans into positions in one pass over the text, however many share a line.
pub(crate) struct Cursor<'t> {
    rest: std::iter::Peekable<std::str::CharIndices<'t>>,
    line: usize,
    column: usize,
}

impl<'t> Cursor<'t> {
    pub(crate) fn new(text: &'t str) -> Self {
        let mut rest = text.char_indices().peekable();
        rest.next_if(|&(_, c)| c == '\u{feff}');
        Self { rest, line: 1, column: 1 }
    }

    /// Spans must come in the order of their starts.
    pub(crate) fn advance_to(&mut self, span: Range<usize>) -> Position {
        while let Some((_, c)) = self.rest.next_if(|&(at, _)| at < span.start) {
            match c {
                '\n' => (self.line, self.column) = (self.line + 1, 1),
                '\r' => {}
                _ => self.column += 1,
            }
        }
        Position { line: self.line, column: self.column, span }
    }
}

/// A path or a variable's name, kept to one line. Backslashes stay, for the sake of Windows.
pub(crate) fn subject(name: &str) -> Arc<str> {
    let escape = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    name.chars().map(escape).collect::<String>().into()
}
