//! JSON lists of any length.

use serde::Serialize;

use crate::exit::Outcome;
use crate::output;

/// Prints a JSON list a part at a time, with an item on each line.
#[derive(Default)]
pub(crate) struct List {
    has_begun: bool,
}

impl List {
    pub(crate) fn add(&mut self, items: impl IntoIterator<Item: Serialize>) -> Outcome {
        let mut text = String::new();
        for item in items {
            text += if std::mem::replace(&mut self.has_begun, true) { ",\n" } else { "[\n" };
            text += &output::json(&item)?;
        }
        output::print_exactly(&text)
    }

    pub(crate) fn end(self) -> Outcome {
        output::print_exactly(if self.has_begun { "\n]\n" } else { "[]\n" })
    }

    pub(crate) fn print(items: impl IntoIterator<Item: Serialize>) -> Outcome {
        let mut list = Self::default();
        list.add(items)?;
        list.end()
    }
}
