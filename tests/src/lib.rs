//! What tests of real servers and processes share. It also runs the code in the README and manual.

#[cfg(test)]
mod consumers;
mod logs;
mod policies;
mod port;
mod postgres;
mod process;
mod proxy;
mod redis_server;
#[cfg(test)]
mod surface;
mod wait;

pub use logs::logs;
pub use policies::install;
pub use port::free_port;
pub use postgres::{Database, PostgresServer, psql};
pub use process::Process;
pub use proxy::{Loss, Proxy};
pub use redis_server::RedisServer;
pub use wait::{PATIENCE, eventually, in_time};

/// The blocks that are marked `no_run` are run by `manual/programs.rs`.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal,)*) => {$(
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )*};
    }

    pages! {
        readme: "README.md",
        attribute: "docs/attribute.md",
        breaker: "docs/breaker.md",
        closures: "docs/closures.md",
        events: "docs/events.md",
        http: "docs/http.md",
        policies: "docs/policies.md",
        recipes: "docs/recipes.md",
        testing: "docs/testing.md",
        throttle: "docs/throttle.md",
    }
}
