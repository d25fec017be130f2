//! Twenty contenders take turns at a lock in Redis.
//!
//! `tests/with-servers redis -- cargo run --example redis_lock`

use std::sync::Arc;

use anyhow::ensure;
use backoff_config::Loader;
use backoff_examples::{POLICY_FILE, Resource, address, environment};
use backoff_macros::retry;
use redis::aio::MultiplexedConnection;
use redis::{Client, Script};
use tokio::task::JoinSet;

const CONTENDERS: u32 = 20;
const KEY: &str = "demo:lock";

/// The lock expires, in case its holder dies. So work under it must take far less than 30 s.
#[retry(policy = "lock")]
async fn acquire(redis: &mut MultiplexedConnection, token: &str) -> anyhow::Result<()> {
    let mut set = redis::cmd("SET");
    set.arg(&[KEY, token, "NX", "GET", "PX", "30000"]);
    let holder: Option<String> = set.query_async(redis).await?;
    // If we hold it already, an earlier attempt took it and only the reply was lost.
    ensure!(holder.is_none_or(|holder| holder == token), "the lock is taken");
    Ok(())
}

async fn contend(client: Client, resource: Arc<Resource>) -> anyhow::Result<()> {
    let mut redis = client.get_multiplexed_async_connection().await?;
    let token = uuid::Uuid::new_v4().to_string();
    acquire(&mut redis, &token).await?;
    resource.use_alone().await?;
    Ok(Script::new(include_str!("redis_lock.lua"))
        .key(KEY)
        .arg(token)
        .invoke_async(&mut redis)
        .await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    Loader::new(POLICY_FILE).environment(environment()).install()?;
    let (client, resource) = (Client::open(address("REDIS_URL")?)?, Arc::new(Resource::default()));

    let contenders: JoinSet<_> =
        (0..CONTENDERS).map(|_| contend(client.clone(), resource.clone())).collect();
    contenders.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;

    ensure!(resource.uses() == CONTENDERS, "only {} contenders had a turn", resource.uses());
    println!("{CONTENDERS} contenders held the lock, one at a time");
    Ok(())
}
