//! What tests of real servers and processes share. It also runs the code in the README and manual.

#[cfg(test)]
mod consumers;
mod logs;
mod policies;
mod port;
mod process;
mod proxy;
mod redis_server;
#[cfg(test)]
mod surface;
mod wait;

pub use logs::logs;
pub use policies::install;
pub use port::free_port;
pub use process::Process;
pub use proxy::{Loss, Proxy};
pub use redis_server::RedisServer;
pub use wait::{PATIENCE, eventually, in_time};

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
        configuration: "docs/configuration.md",
        dead_letters: "docs/dead-letters.md",
        http: "docs/http.md",
        kafka: "docs/kafka.md",
        messages: "docs/messages.md",
        policies: "docs/policies.md",
        production: "docs/production.md",
        queue: "docs/queue.md",
        queue_keys: "docs/queue-keys.md",
        rabbitmq: "docs/rabbitmq.md",
        recipes: "docs/recipes.md",
    }
}
