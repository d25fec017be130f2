//! The neutral tree into which every syntax is turned.

/// Where something was written. Each syntax gives the numbers its own meaning.
pub type Span = std::ops::Range<usize>;

/// How deep lists and tables may nest. The vocabulary needs two levels.
pub(super) const MAX_DEPTH: usize = 16;

/// `key = value`, `key(entries)` or a bare `key`.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The key as written.
    pub key: String,
    /// Where the key was written.
    pub key_span: Span,
    /// The value; a bare key has `true`, at the key's span.
    pub item: Item,
}

/// A value, and where it was written.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Item {
    pub value: Value,
    pub span: Span,
}

/// A value in any syntax.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Value {
    Bool(bool),
    /// Every count in the vocabulary fits a `u32`, so this loses nothing.
    Number(f64),
    Text(String),
    List(Vec<Item>),
    Table(Vec<Entry>),
}

/// A mistake, and where it was made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The offending key or value.
    pub span: Span,
    /// What is wrong, and what to write instead.
    pub message: String,
}

impl Problem {
    pub(super) fn new(span: &Span, message: impl Into<String>) -> Self {
        Self { span: span.clone(), message: message.into() }
    }
}

impl Entry {
    /// Whether the key is `word`, ignoring ASCII case and reading `-` as `_`.
    pub fn is(&self, word: &str) -> bool {
        crate::name::canonical_name(&self.key) == word
    }
}
