//! Gathers the parser's events into tables, by TOML's rules on what may be defined or extended.
//!
//! The `toml` crate does this too, but takes a kilobyte for each table, and a valid file within our
//! limit of size can have a million. A node here takes a few dozen bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::iter::successors;
use std::ops::Range;

use toml_parser::decoder::Encoding;
use toml_parser::parser::EventReceiver;
use toml_parser::{ErrorSink, ParseError, Raw, Span};

use crate::limits::{MAX_NESTING, MAX_NODES};

/// A node's place in the list. The limit on size keeps this, and offsets in the text, within 32 bits.
pub(super) type Id = u32;
pub(super) const ROOT: Id = 0;
/// How the error for passing the limit of nesting starts.
pub(super) const TOO_DEEP: &str = "nested more than";

/// A key and its value, or an item of a list. Its text stays in the file.
pub(super) struct Node {
    pub(super) shape: Shape,
    pub(super) key: Piece,
    pub(super) value: Piece,
    depth: u8,
    last_child: Option<Id>,
    previous_sibling: Option<Id>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Scalar,
    List,
    /// Made by `[[headers]]`.
    ListOfTables,
    InlineTable,
    /// A table with a header of its own.
    Declared,
    /// The `a` of `[a.b]`, which may still get a header of its own.
    Implied,
    /// The `a` of `a.b = 1`.
    Dotted,
}

/// A part of the file, and how it is quoted.
#[derive(Clone, Copy, Default)]
pub(super) struct Piece {
    start: u32,
    end: u32,
    encoding: Option<Encoding>,
}

pub(super) struct Nodes(Vec<Node>);

pub(super) struct Builder<'t> {
    text: &'t str,
    nodes: Nodes,
    by_key: BTreeMap<(Id, Cow<'t, str>), Id>,
    /// The table of the latest header.
    section: Id,
    /// The inline tables and lists that have not been closed, the innermost last.
    open: Vec<Id>,
    /// The header that is being read: the shape that it declares, and its first bracket.
    header: Option<(Shape, Span)>,
    /// The table that the dots of the current key have led to, if it has had any.
    within: Option<Id>,
    /// The latest part of that key.
    key: Option<(Piece, Cow<'t, str>)>,
    /// Where the limit on nodes was passed.
    overflow: Option<Piece>,
}

impl Piece {
    fn new(span: Span, encoding: Option<Encoding>) -> Self {
        Self { start: span.start() as u32, end: span.end() as u32, encoding }
    }

    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub(super) fn raw(self, text: &str) -> Raw<'_> {
        Raw::new_unchecked(text.get(self.range()).unwrap_or_default(), self.encoding, self.span())
    }

    fn span(self) -> Span {
        Span::new_unchecked(self.start as usize, self.end as usize)
    }
}

impl Nodes {
    pub(super) fn get(&self, id: Id) -> &Node {
        &self.0[id as usize]
    }

    /// In the order of the file.
    pub(super) fn children(&self, parent: Id) -> Vec<Id> {
        let last = self.get(parent).last_child;
        let mut children: Vec<_> = successors(last, |&id| self.get(id).previous_sibling).collect();
        children.sort_by_key(|&id| self.get(id).value.start);
        children
    }

    fn get_mut(&mut self, id: Id) -> &mut Node {
        &mut self.0[id as usize]
    }
}

impl<'t> Builder<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        let mut builder = Self {
            text,
            nodes: Nodes(Vec::new()),
            by_key: BTreeMap::new(),
            section: ROOT,
            open: Vec::new(),
            header: None,
            within: None,
            key: None,
            overflow: None,
        };
        builder.detached(Shape::Declared, Piece::default());
        builder
    }

    /// The nodes, or else where there came to be too many.
    pub(super) fn finish(self) -> Result<Nodes, Piece> {
        self.overflow.map_or(Ok(self.nodes), Err)
    }

    /// A node in no table. It takes what is written under a mistake, so that reading can go on.
    fn detached(&mut self, shape: Shape, value: Piece) -> Id {
        if self.nodes.0.len() > MAX_NODES {
            self.overflow.get_or_insert(value);
            return ROOT;
        }
        let key = Piece::default();
        let node = Node { shape, key, value, depth: 0, last_child: None, previous_sibling: None };
        self.nodes.0.push(node);
        self.nodes.0.len() as Id - 1
    }

    fn add(&mut self, parent: Id, shape: Shape, value: Piece, errors: &mut dyn ErrorSink) -> Id {
        let (id, depth) = (self.detached(shape, value), self.nodes.get(parent).depth + 1);
        if usize::from(depth) > MAX_NESTING {
            report(format!("{TOO_DEEP} {MAX_NESTING} deep"), value, errors);
        } else if id != ROOT {
            let previous = self.nodes.get_mut(parent).last_child.replace(id);
            let node = self.nodes.get_mut(id);
            (node.depth, node.previous_sibling) = (depth, previous);
        }
        id
    }

    /// The table that the current key starts from, or has reached.
    fn table(&self) -> Id {
        let start = if self.header.is_some() { Some(&ROOT) } else { self.open.last() };
        self.within.unwrap_or(*start.unwrap_or(&self.section))
    }

    /// Uses up the latest part of the key. If it names nothing yet, it becomes a node of this shape.
    /// If it does, `reuse` gives the node to go on with, or `None` if TOML forbids that.
    fn define(
        &mut self,
        shape: Shape,
        value: Option<Piece>,
        errors: &mut dyn ErrorSink,
        reuse: impl FnOnce(Id, &mut Node, Piece) -> Option<Id>,
    ) -> Id {
        let table = self.table();
        self.within = None;
        let Some((key, name)) = self.key.take().filter(|_| self.overflow.is_none()) else {
            return self.detached(shape, value.unwrap_or_default());
        };
        let (value, name) = (value.unwrap_or(key), (table, name));
        let Some(&existing) = self.by_key.get(&name) else {
            let id = self.add(table, shape, value, errors);
            self.nodes.get_mut(id).key = key;
            self.by_key.insert(name, id);
            return id;
        };
        reuse(existing, self.nodes.get_mut(existing), key).unwrap_or_else(|| {
            report("duplicate key".into(), key, errors);
            self.detached(shape, value)
        })
    }

    fn value(&mut self, shape: Shape, value: Piece, errors: &mut dyn ErrorSink) -> Id {
        match self.open.last().filter(|&&id| self.nodes.get(id).shape == Shape::List) {
            Some(&list) => self.add(list, shape, value, errors),
            None => self.define(shape, Some(value), errors, |_, _, _| None),
        }
    }

    /// Says whether the parser may go inside, which it does by recursion.
    fn open(&mut self, shape: Shape, bracket: Span, errors: &mut dyn ErrorSink) -> bool {
        let piece = Piece::new(bracket, None);
        let id = self.value(shape, piece, errors);
        self.open.push(id);
        let is_too_deep = self.open.len() > MAX_NESTING;
        if is_too_deep {
            report(format!("{TOO_DEEP} {MAX_NESTING} deep"), piece, errors);
        }
        !is_too_deep
    }

    fn close(&mut self, bracket: Span) {
        self.forget_key();
        if let Some(id) = self.open.pop() {
            self.nodes.get_mut(id).value.end = bracket.end() as u32;
        }
    }

    fn close_header(&mut self, end: Span, errors: &mut dyn ErrorSink) {
        let Some((shape, start)) = self.header else { return };
        let header = Piece::new(start.append(end), None);
        let id = self.define(shape, Some(header), errors, |id, node, key| {
            if (node.shape, shape) == (Shape::Implied, Shape::Declared) {
                (node.shape, node.key, node.value) = (shape, key, header);
                return Some(id);
            }
            (node.shape == Shape::ListOfTables && shape == Shape::ListOfTables).then_some(id)
        });
        self.header = None;
        self.section = match shape {
            Shape::ListOfTables => self.add(id, Shape::Declared, header, errors),
            _ => id,
        };
    }

    /// A key that has had no value is a mistake, which the parser has reported.
    fn forget_key(&mut self) {
        (self.key, self.within) = (None, None);
    }
}

impl EventReceiver for Builder<'_> {
    fn std_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.header = Some((Shape::Declared, span));
    }

    fn std_table_close(&mut self, span: Span, errors: &mut dyn ErrorSink) {
        self.close_header(span, errors);
    }

    fn array_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.header = Some((Shape::ListOfTables, span));
    }

    fn array_table_close(&mut self, span: Span, errors: &mut dyn ErrorSink) {
        self.close_header(span, errors);
    }

    fn inline_table_open(&mut self, span: Span, errors: &mut dyn ErrorSink) -> bool {
        self.open(Shape::InlineTable, span, errors)
    }

    fn inline_table_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.close(span);
    }

    fn array_open(&mut self, span: Span, errors: &mut dyn ErrorSink) -> bool {
        self.open(Shape::List, span, errors)
    }

    fn array_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.close(span);
    }

    fn simple_key(&mut self, span: Span, encoding: Option<Encoding>, errors: &mut dyn ErrorSink) {
        let (key, mut name) = (Piece::new(span, encoding), Cow::Borrowed(""));
        key.raw(self.text).decode_key(&mut name, errors);
        self.key = Some((key, name));
    }

    fn key_sep(&mut self, _: Span, errors: &mut dyn ErrorSink) {
        let shape = if self.header.is_some() { Shape::Implied } else { Shape::Dotted };
        let table = self.define(shape, None, errors, |id, node, _| match (node.shape, shape) {
            (Shape::ListOfTables, Shape::Implied) => node.last_child,
            (Shape::Declared | Shape::Implied | Shape::Dotted, Shape::Implied) => Some(id),
            (Shape::Implied | Shape::Dotted, _) => {
                node.shape = Shape::Dotted;
                Some(id)
            }
            _ => None,
        });
        self.within = Some(table);
    }

    fn scalar(&mut self, span: Span, encoding: Option<Encoding>, errors: &mut dyn ErrorSink) {
        let scalar = Piece::new(span, encoding);
        let _ = scalar.raw(self.text).decode_scalar(&mut (), errors);
        self.value(Shape::Scalar, scalar, errors);
    }

    fn value_sep(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.forget_key();
    }

    fn error(&mut self, span: Span, _: &mut dyn ErrorSink) {
        // After a header that lacks its `[`, the keys belong to no table that we know.
        if self.open.is_empty() && self.text.get(span.start()..span.end()) == Some("]") {
            self.section = self.detached(Shape::Declared, Piece::new(span, None));
        }
    }

    fn newline(&mut self, span: Span, errors: &mut dyn ErrorSink) {
        if self.open.is_empty() {
            self.close_header(span.before(), errors);
            self.forget_key();
        }
    }
}

fn report(message: String, at: Piece, errors: &mut dyn ErrorSink) {
    errors.report_error(ParseError::new(message).with_unexpected(at.span()));
}
