//! Chooses a store by its URL. No message repeats the URL, which may hold a password.

use super::Backend;
use crate::Error;

#[derive(Clone, Debug)]
pub(crate) enum Address {
    #[cfg(feature = "postgres")]
    Postgres(std::sync::Arc<super::postgres::Servers>, IfMissing),
    #[cfg(feature = "sqlite")]
    Sqlite(super::sqlite::File, IfMissing),
    #[cfg(feature = "redis")]
    Redis(std::sync::Arc<super::redis::Servers>),
}

/// What a connection does about a SQLite file, or a schema in PostgreSQL, that is not there.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(dead_code))]
pub(crate) enum IfMissing {
    Create,
    Leave,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let (base, topology) = scheme.split_once('+').unwrap_or((&scheme, ""));
        match (base, topology) {
            #[cfg(feature = "sqlite")]
            ("sqlite", "") => {
                super::sqlite::File::parse(rest).map(|file| Self::Sqlite(file, IfMissing::Create))
            }
            #[cfg(not(feature = "sqlite"))]
            ("sqlite", "") => {
                Err(Error::invalid("this URL needs backoff-queue's `sqlite` feature"))
            }
            #[cfg(feature = "redis")]
            ("redis" | "rediss", "" | "cluster" | "sentinel") => {
                let servers = super::redis::Servers::parse(base, topology, rest)?;
                Ok(Self::Redis(servers.into()))
            }
            #[cfg(not(feature = "redis"))]
            ("redis" | "rediss", _) => {
                Err(Error::invalid("this URL needs backoff-queue's `redis` feature"))
            }
            #[cfg(feature = "postgres")]
            ("postgres" | "postgresql", "") => {
                let servers =
                    super::postgres::Servers::parse(rest, |name| std::env::var(name).ok())?;
                Ok(Self::Postgres(servers.into(), IfMissing::Create))
            }
            #[cfg(not(feature = "postgres"))]
            ("postgres" | "postgresql", "") => {
                Err(Error::invalid("this URL needs backoff-queue's `postgres` feature"))
            }
            _ => Err(Error::invalid(
                "the URL must start with `sqlite://`, `postgres://`, `redis://`, `redis+cluster://` or \
                 `redis+sentinel://`, with `rediss` for TLS",
            )),
        }
    }

    #[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(unused_variables))]
    pub(crate) fn if_missing(self, if_missing: IfMissing) -> Self {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(servers, _) => Self::Postgres(servers, if_missing),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(file, _) => Self::Sqlite(file, if_missing),
            #[cfg(feature = "redis")]
            Self::Redis(_) => self,
        }
    }

    #[cfg(feature = "redis")]
    pub(crate) fn parse_redis(url: &str) -> Result<std::sync::Arc<super::redis::Servers>, Error> {
        match url
            .trim()
            .to_ascii_lowercase()
            .starts_with("redis")
            .then(|| Self::parse(url))
            .transpose()?
        {
            Some(Self::Redis(servers)) => Ok(servers),
            _ => Err(Error::invalid("it must be that of a Redis, such as `redis://HOST`")),
        }
    }

    /// A connection of its own, which is made at its first call and again after a failure.
    pub(crate) fn backend(&self) -> Box<dyn Backend> {
        match *self {
            #[cfg(feature = "postgres")]
            Self::Postgres(ref servers, if_missing) => {
                Box::new(super::postgres::Postgres::new(servers, if_missing))
            }
            #[cfg(feature = "sqlite")]
            Self::Sqlite(ref file, if_missing) => {
                Box::new(super::sqlite::Sqlite::new(file, if_missing))
            }
            #[cfg(feature = "redis")]
            Self::Redis(ref servers) => Box::new(super::redis::Redis::new(servers)),
        }
    }
}
