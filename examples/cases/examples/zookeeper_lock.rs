//! Twenty contenders take turns at a lock in ZooKeeper.
//!
//! `tests/with-servers zookeeper -- cargo run --example zookeeper_lock`

use std::sync::Arc;

use anyhow::ensure;
use backoff_config::Loader;
use backoff_examples::{POLICY_FILE, Resource, address, environment};
use backoff_macros::retry;
use tokio::task::JoinSet;
use zookeeper_client::{Acls, Client, CreateMode, Error};

const CONTENDERS: u32 = 20;
const PATH: &str = "/demo-lock";

/// The lock is an ephemeral node, which goes when its holder's session does. Only a lock that is
/// taken is retried: after a lost connection, the node that is in the way may be our own.
#[retry(policy = "lock", when = |error| *error == Error::NodeExists)]
async fn acquire(zookeeper: &Client) -> Result<(), Error> {
    zookeeper.create(PATH, &[], &CreateMode::Ephemeral.with_acls(Acls::anyone_all())).await?;
    Ok(())
}

async fn contend(servers: String, resource: Arc<Resource>) -> anyhow::Result<()> {
    let zookeeper = Client::connect(&servers).await?;
    acquire(&zookeeper).await?;
    resource.use_alone().await?;
    Ok(zookeeper.delete(PATH, None).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    Loader::new(POLICY_FILE).environment(environment()).install()?;
    let (servers, resource) = (address("ZOOKEEPER_SERVERS")?, Arc::new(Resource::default()));

    let contenders: JoinSet<_> =
        (0..CONTENDERS).map(|_| contend(servers.clone(), resource.clone())).collect();
    contenders.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;

    ensure!(resource.uses() == CONTENDERS, "only {} contenders had a turn", resource.uses());
    println!("{CONTENDERS} contenders held the lock, one at a time");
    Ok(())
}
