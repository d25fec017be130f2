//! `rabbitmq-client URL QUEUE`: a consumer in a process of its own, for tests to kill, and to read
//! the logs of. Its handler always fails. If it stops, it prints why and all that was logged.

use std::future::{pending, ready};

use backoff_rabbitmq::{Consumer, Policy};
use backoff_tests::logs;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let [_, url, queue] = &std::env::args().collect::<Vec<_>>()[..] else { panic!("bad usage") };
    logs();
    let policy: Policy = r#"fixed(delay = "100ms"), max = 1"#.parse().unwrap();
    let consumer = Consumer::new(url, queue, policy, |_| ready(Err("as told")));
    println!("{consumer:?}");
    let error = consumer.run(pending::<()>()).await.unwrap_err();
    println!("{}\n{error}\n{error:?}", logs());
}
