//! What a filter looks for in an error. Its text may have been copied from a list, which shows an error on one
//! line, spells control characters as `\u{1b}`, and puts `[…]` for the middle of a long one.

use super::kind;

const CUT: &str = "[…]";

/// A text that an error must contain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Excerpt {
    text: String,
    /// What is between its ellipses.
    parts: Vec<String>,
}

impl Excerpt {
    pub(crate) fn new(text: String) -> Self {
        // The spaces round an ellipsis are the list's, and may not be the error's.
        let line = plain(&text).replace(CUT, "…").replace(" …", "…").replace("… ", "…");
        let parts = line.split('…').filter(|it| !it.trim().is_empty()).map(String::from).collect();
        Self { text, parts }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.trim().is_empty()
    }

    pub(crate) fn is_in(&self, error: &str) -> bool {
        // An ellipsis alone must not take every job.
        error.contains(&self.text)
            || !self.parts.is_empty() && has_in_order(&format!(" {} ", plain(error)), &self.parts)
    }
}

/// A text whose kind an error must have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Likeness {
    Empty,
    Kind(String),
    /// The two ends of an error, as they are and with what varies set aside. An end can read otherwise
    /// without the words beside it, so either form may match.
    Ends {
        plain: [String; 2],
        general: [String; 2],
    },
}

impl Likeness {
    pub(crate) fn new(text: &str) -> Self {
        let line = plain(text);
        match line.split_once(CUT).zip(line.rsplit_once(CUT)) {
            _ if text.trim().is_empty() => Self::Empty,
            Some(((start, _), (_, end))) if !end.trim().is_empty() => {
                let ends = [start.trim(), end.trim()];
                Self::Ends { plain: ends.map(String::from), general: ends.map(kind::general) }
            }
            _ => Self::Kind(kind::of(text)),
        }
    }

    pub(crate) fn fits(&self, error: &str) -> bool {
        let has_ends = |text: &str, [start, end]: &[String; 2]| {
            let middle = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
            // The start `exit status 1` is not that of `exit status 137`.
            let splits_number = |middle: &str| {
                start.ends_with(char::is_numeric) && middle.starts_with(char::is_numeric)
                    || middle.ends_with(char::is_numeric) && end.starts_with(char::is_numeric)
            };
            middle.is_some_and(|middle| !splits_number(middle))
        };
        match self {
            Self::Empty => false,
            Self::Kind(kind) => kind::of(error) == *kind,
            Self::Ends { plain: ends, general } => {
                let error = plain(error);
                has_ends(error.trim(), ends) || has_ends(&kind::general(&error), general)
            }
        }
    }
}

/// The text with its escapes undone, and one space for each run of white space.
pub(super) fn plain(text: &str) -> String {
    let (mut line, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((character, after)) = escaped(rest).or_else(|| first(rest)) {
        match character.is_whitespace() {
            true if line.ends_with(' ') => {}
            true => line.push(' '),
            false => line.push(character),
        }
        rest = after;
    }
    line
}

fn first(text: &str) -> Option<(char, &str)> {
    let mut characters = text.chars();
    Some((characters.next()?, characters.as_str()))
}

fn escaped(text: &str) -> Option<(char, &str)> {
    let (digits, rest) = text.strip_prefix("\\u{")?.split_once('}')?;
    let character = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
    (!character.is_ascii_graphic()).then_some((character, rest))
}

fn has_in_order(text: &str, parts: &[String]) -> bool {
    parts.iter().try_fold(text, |rest, part| Some(rest.split_once(part.as_str())?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_may_be_as_a_list_shows_it() {
        let error = "exit status 1: \x1b[31mTraceback:\r\n\tcode 50 in C:\\new\n";
        for (text, is_in) in [
            ("Traceback:\r\n", true),
            ("Traceback: code 50", true),
            (r"1: \u{1b}[31mTrace", true),
            (r"exit […] 50 in C:\new ", true),
            ("exit sta…", true),
            ("code 50 … exit", false),
            ("code 5 ", false),
            ("traceback", false),
            ("…", false),
            (" […] ", false),
        ] {
            assert_eq!(Excerpt::new(text.into()).is_in(error), is_in, "{text:?}");
        }
    }

    #[test]
    fn the_ends_of_an_error_take_others_of_its_kind() {
        let like = Likeness::new("exit status 1: […] order 17 got HTTP 503");
        assert!(like.fits("exit status 1: at last\norder 9 got HTTP 503"));
        assert!(!like.fits("exit status 2: at last\norder 17 got HTTP 503"));
        assert!(!like.fits("exit status 1: at last\norder 17 got HTTP 404"));
        assert!(!Likeness::new("[…]").fits("anything"));
        assert!(!Likeness::new("exit status 1 […] refused").fits("exit status 137 was refused"));
    }
}
