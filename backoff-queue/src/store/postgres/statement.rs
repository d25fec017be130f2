//! A statement with its arguments.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

pub(super) struct Statement {
    pub(super) sql: &'static str,
    pub(super) is_worth_preparing: bool,
    arguments: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
}

impl Statement {
    pub(super) fn new(sql: &'static str) -> Self {
        Self { sql, is_worth_preparing: true, arguments: Vec::new() }
    }

    /// One that a connection runs just once, or that takes no time to plan.
    pub(super) fn unprepared(sql: &'static str) -> Self {
        Self { is_worth_preparing: false, ..Self::new(sql) }
    }

    pub(super) fn with<T: Argument>(mut self, value: T) -> Self {
        self.arguments.push((Box::new(value), T::TYPES.0));
        self
    }

    /// Adds an array, with a value from each of `rows`.
    pub(super) fn column<R, T: Argument>(
        mut self,
        rows: impl IntoIterator<Item = R>,
        value: impl FnMut(R) -> T,
    ) -> Self {
        self.arguments.push((Box::new(Vec::from_iter(rows.into_iter().map(value))), T::TYPES.1));
        self
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &(dyn ToSql + Sync)> {
        self.arguments.iter().map(|(value, _)| &**value as _)
    }

    pub(super) fn types(&self) -> impl Iterator<Item = Type> {
        self.arguments.iter().map(|(_, kind)| kind.clone())
    }
}

pub(super) trait Argument: ToSql + Send + Sync + 'static {
    /// That of one, and of an array.
    const TYPES: (Type, Type);
}

impl Argument for i64 {
    const TYPES: (Type, Type) = (Type::INT8, Type::INT8_ARRAY);
}

impl Argument for f64 {
    const TYPES: (Type, Type) = (Type::FLOAT8, Type::FLOAT8_ARRAY);
}

impl Argument for String {
    const TYPES: (Type, Type) = (Type::TEXT, Type::TEXT_ARRAY);
}

impl Argument for Vec<u8> {
    const TYPES: (Type, Type) = (Type::BYTEA, Type::BYTEA_ARRAY);
}

impl Argument for Handle {
    const TYPES: (Type, Type) = (Type::TID, Type::TID_ARRAY);
}

impl<T: Argument> Argument for Option<T> {
    const TYPES: (Type, Type) = T::TYPES;
}

/// A row's `ctid`, whose six bytes say where it is until it is next written.
#[derive(Debug)]
pub(super) struct Handle(pub(super) i64);

type Garbled = Box<dyn Error + Send + Sync>;

impl ToSql for Handle {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Garbled> {
        out.extend_from_slice(&self.0.to_be_bytes()[2..]);
        Ok(IsNull::No)
    }

    accepts!(TID);
    to_sql_checked!();
}

impl FromSql<'_> for Handle {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Garbled> {
        Ok(Self(raw.iter().fold(0, |handle, &byte| handle << 8 | i64::from(byte))))
    }

    accepts!(TID);
}
