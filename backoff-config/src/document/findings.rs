//! Gathers problems from every stage, and puts them in order.

use std::sync::Arc;

use backoff_core::__private::config::{Problem as Mistake, Span};

use super::file::File;
use crate::error::{Cursor, Error, Problem};
use crate::limits::MAX_PROBLEMS;

pub(super) struct Findings<'t> {
    pub(super) source: &'t Arc<str>,
    pub(super) file: File<'t>,
    syntax: Vec<Mistake>,
    /// Mistakes of meaning, with spans in the file.
    mistakes: Vec<Mistake>,
    unplaced: Vec<Problem>,
    has_bad_syntax: bool,
}

impl<'t> Findings<'t> {
    pub(super) fn new(source: &'t Arc<str>, file: File<'t>) -> Self {
        let (syntax, mistakes, unplaced) = Default::default();
        Self { source, file, syntax, mistakes, unplaced, has_bad_syntax: false }
    }

    pub(super) fn add(&mut self, span: &Span, message: impl Into<String>) {
        if !self.is_full() {
            self.mistakes.push(Mistake { span: span.clone(), message: message.into() });
        }
    }

    pub(super) fn add_unplaced(&mut self, message: String) {
        self.unplaced.push(Problem::unplaced(self.source, message));
    }

    pub(super) fn add_syntax(&mut self, span: Option<Span>, message: String) {
        self.has_bad_syntax = true;
        match span {
            _ if self.is_full() => {}
            Some(span) => self.syntax.push(Mistake { span, message }),
            None => self.add_unplaced(message),
        }
    }

    pub(super) fn add_for_variable(&mut self, variable: &Arc<str>, message: impl Into<String>) {
        self.unplaced.push(Problem::unplaced(variable, message));
    }

    /// An error of this problem alone, for a limit past which nothing more is read.
    pub(super) fn refuse(&self, span: &Span, message: String) -> Error {
        let position = Cursor::new(self.file.text).advance_to(span.clone());
        Error::new(vec![Problem::placed(self.source, position, message)])
    }

    /// Whether whole tables may have been lost, so that references between them cannot be judged.
    pub(super) fn has_bad_syntax(&self) -> bool {
        self.has_bad_syntax
    }

    pub(super) fn count(&self) -> usize {
        self.syntax.len() + self.mistakes.len() + self.unplaced.len()
    }

    /// Whether so much is wrong that no more is kept, and there is no point in looking further.
    pub(super) fn is_full(&self) -> bool {
        self.count() >= MAX_PROBLEMS
    }

    pub(super) fn finish(mut self) -> Result<(), Error> {
        if self.count() == 0 {
            return Ok(());
        }
        if self.is_full() {
            self.add_unplaced(format!("reading stopped at the limit of {MAX_PROBLEMS} problems"));
        }
        // After its first syntax error, the rest of a line is the parser's guess.
        let (syntax, mistakes) =
            (std::mem::take(&mut self.syntax), std::mem::take(&mut self.mistakes));
        let mut problems = self.place(syntax);
        problems.dedup_by_key(|problem| problem.line());
        let mut mistakes = self.place(mistakes);
        mistakes.retain(|it| problems.binary_search_by_key(&it.line(), Problem::line).is_err());

        problems.append(&mut mistakes);
        problems.sort_by_key(Problem::line);
        problems.append(&mut self.unplaced);
        problems.dedup();
        Err(Error::new(problems))
    }

    fn place(&self, mut mistakes: Vec<Mistake>) -> Vec<Problem> {
        mistakes.sort_by_key(|mistake| mistake.span.start);
        let mut cursor = Cursor::new(self.file.text);
        let place = |Mistake { span, message }| {
            Problem::placed(self.source, cursor.advance_to(span), message)
        };
        mistakes.into_iter().map(place).collect()
    }
}
