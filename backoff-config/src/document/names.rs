//! Numbers the names of policies or environments, and suggests one for a misspelling.

use std::collections::HashMap;

use backoff_core::__private::config::{canonical_name, nearest};

/// Names in the order of their first appearance, each as it was spelt there.
#[derive(Debug, Default)]
pub(super) struct Names {
    spellings: Vec<String>,
    by_canonical: HashMap<String, usize>,
}

impl Names {
    /// The name's number, which is new if the name is.
    pub(super) fn intern(&mut self, name: &str) -> usize {
        *self.by_canonical.entry(canonical_name(name).into_owned()).or_insert_with(|| {
            self.spellings.push(name.into());
            self.spellings.len() - 1
        })
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.by_canonical.get(&*canonical_name(name)).copied()
    }

    pub(super) fn get(&self, index: usize) -> &str {
        &self.spellings[index]
    }

    pub(super) fn len(&self) -> usize {
        self.spellings.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        self.spellings.iter().map(String::as_str)
    }
}

/// Finds the nearest name until a fixed amount of work is spent. Each search reads every name, so
/// without that a file full of unknown names would take quadratic time.
pub(super) struct Suggester<'n> {
    candidates: Vec<&'n str>,
    candidate_bytes: usize,
    work_left: usize,
}

/// How an unknown name compares with the known ones.
pub(super) enum Likeness<N> {
    Near(N),
    Unlike,
    /// The work is spent.
    Unjudged,
}

impl<N> Likeness<N> {
    pub(super) fn map<M>(self, f: impl FnOnce(N) -> M) -> Likeness<M> {
        match self {
            Self::Near(name) => Likeness::Near(f(name)),
            Self::Unlike => Likeness::Unlike,
            Self::Unjudged => Likeness::Unjudged,
        }
    }
}

impl<'n> Suggester<'n> {
    /// In pairs of characters compared: a few searches of the largest file, or thousands of a usual one.
    const WORK: usize = 30_000_000;

    pub(super) fn new(candidates: impl Iterator<Item = &'n str>) -> Self {
        let candidates: Vec<_> = candidates.collect();
        let candidate_bytes = candidates.iter().map(|name| name.len()).sum();
        Self { candidates, candidate_bytes, work_left: Self::WORK }
    }

    /// For searches that decide whether a file is valid, and so are worth a second or two.
    pub(super) fn thorough(candidates: impl Iterator<Item = &'n str>) -> Self {
        Self { work_left: 20 * Self::WORK, ..Self::new(candidates) }
    }

    /// Replaces the candidates. The work that is spent stays spent.
    pub(super) fn turn_to(&mut self, candidates: impl Iterator<Item = &'n str>) {
        *self = Self { work_left: self.work_left, ..Self::new(candidates) };
    }

    /// The nearest candidate other than `except`.
    pub(super) fn nearest(&mut self, word: &str, except: &str) -> Option<&'n str> {
        self.spend_on(word)?;
        nearest(word, self.candidates.iter().copied().filter(|&name| name != except))
    }

    pub(super) fn likeness(&mut self, word: &str) -> Likeness<&'n str> {
        let Some(()) = self.spend_on(word) else { return Likeness::Unjudged };
        let near = nearest(word, self.candidates.iter().copied());
        near.filter(|near| is_slip(word, near)).map_or(Likeness::Unlike, Likeness::Near)
    }

    fn spend_on(&mut self, word: &str) -> Option<()> {
        let work = self.candidate_bytes.saturating_mul(word.len() + 1);
        self.work_left = self.work_left.checked_sub(work)?;
        Some(())
    }
}

/// A slip stops a start-up, so it takes more than a suggestion does. `payouts` and `payments_eu` are no
/// slips for `payments`, nor is `sqs` for `sms`, or `cache2` for `cache`.
fn is_slip(word: &str, known: &str) -> bool {
    let (word, known) = (canonical_name(word), canonical_name(known));
    let most_edits = match word.len().max(known.len()) {
        // In a short name, only swapped letters or a lost one are likelier to be a slip than another name.
        ..=3 if strsim::hamming(&word, &known) == Ok(1) => 0,
        ..=7 => 1,
        _ => 2,
    };
    strsim::osa_distance(&word, &known) <= most_edits
        && word.matches(char::is_numeric).eq(known.matches(char::is_numeric))
}
