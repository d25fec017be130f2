//! Threads and tasks of several executors, on the real clock, in one line.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use backoff_core::{Backoff, retry};

use crate::server::{Fault, Reply, Server};
use crate::{ms, policy, secs};

/// An executor with no timer.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    for _ in 0..1000 {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        thread::park_timeout(secs(30));
    }
    panic!("the call does not end")
}

#[test]
fn threads_and_tasks_of_any_executor_share_one_line() {
    let policy = policy(
        r#"fixed(delay = "1ms"), max = 999, breaker(after = 1, probe = "20ms", wait = "1m")"#,
    );
    let (server, runtime) = (Server::default(), tokio::runtime::Runtime::new().unwrap());
    let blocking = || retry(&policy, || server.reply()).on_open(Fault::from).run();
    let attempt = || std::future::ready(server.reply());
    let asynchronous = || backoff_core::retry_async(&policy, attempt).on_open(Fault::from).run();
    let own_loop = || {
        let mut backoff = Backoff::new(&policy);
        backoff.ready_blocking().map_err(|_| Fault::Refused)?;
        while server.reply().is_err() {
            backoff.wait_blocking().map_err(|_| Fault::Refused)?;
        }
        backoff.succeeded();
        Ok(())
    };
    let ways: [&(dyn Fn() -> Reply + Sync); 4] =
        [&blocking, &|| block_on(asynchronous()), &|| runtime.block_on(asynchronous()), &own_loop];

    let _ = retry(&policy, || Reply::Err(Fault::Down)).when(|_| false).down_when(|_| true).run();
    thread::scope(|scope| {
        let began = std::time::Instant::now();
        let calls: Vec<_> = ways.iter().cycle().take(16).map(|way| scope.spawn(way)).collect();
        thread::sleep(ms(300));
        let (probes, most) = (server.requests().len(), began.elapsed().as_millis() / 10 + 1);
        server.come_back();
        assert!(probes as u128 <= most, "{probes} requests, where {most} probes could have gone");
        calls.into_iter().for_each(|call| assert_eq!(call.join().unwrap(), Ok(())));
    });
}
