//! Shows a finding on its line of the file, as a compiler would.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use backoff_core::__private::cli::Span;

use crate::output::{self, escape};

/// The most characters that are shown before a span, in it, and after it.
const CONTEXT: usize = 100;

pub(super) struct File<'a> {
    name: String,
    text: &'a str,
    /// Where each line starts. The first starts after any byte order mark.
    lines: Vec<usize>,
}

impl<'a> File<'a> {
    pub(super) fn new(name: &str, text: &'a str) -> Self {
        let first = text.len() - text.strip_prefix('\u{feff}').unwrap_or(text).len();
        let lines = [first].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1));
        Self { name: escape::line(name), text, lines: lines.collect() }
    }

    /// Prints `title` over the first line of `span`, and `notes` under it.
    pub(super) fn show(&self, level: Level<'_>, title: &str, span: &Span, notes: &[(Level, &str)]) {
        let index = self.lines.partition_point(|&start| start <= span.start).saturating_sub(1);
        let start = self.lines[index];
        let end = self.lines.get(index + 1).map_or(self.text.len(), |next| next - 1);
        let line = self.text[start..end].strip_suffix('\r').unwrap_or(&self.text[start..end]);
        let within = |at: usize| {
            let at = at.saturating_sub(start).min(line.len());
            (at..line.len()).find(|&at| line.is_char_boundary(at)).unwrap_or(line.len())
        };
        let (before, rest) = line.split_at(within(span.start));
        let (marked, after) = rest.split_at(within(span.end).saturating_sub(before.len()));
        let column = before.chars().count() + 1;

        // Only this much goes to the renderer, or a file on one line would take quadratic time.
        let [before, marked, after] = [tail(before), head(marked), head(after)]
            .map(|part| part.split('\t').map(escape::line).collect::<Vec<_>>().join("\t"));
        let mark = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
        // The renderer counts columns in what it is given, so once that differs it has to be told.
        let origin = (before.chars().count() + 1 != column)
            .then(|| Origin::path(&self.name).line(index + 1).char_column(column));
        let source = Snippet::source(before + &marked + &after)
            .path(origin.is_none().then_some(self.name.as_str()))
            .line_start(index + 1);
        let group = Group::with_title(level.primary_title(escape::line(title)))
            .elements(origin)
            .element(source.annotation(mark))
            .elements(notes.iter().map(|(level, note)| level.clone().message(*note)));
        output::tell_styled(&(Renderer::styled().render(&[group]) + "\n\n"));
    }
}

fn head(text: &str) -> String {
    text.char_indices().nth(CONTEXT).map_or(text.into(), |(at, _)| format!("{}…", &text[..at]))
}

fn tail(text: &str) -> String {
    text.char_indices().nth_back(CONTEXT).map_or(text.into(), |(at, _)| format!("…{}", &text[at..]))
}
