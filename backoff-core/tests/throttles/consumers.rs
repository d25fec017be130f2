//! The throttle that a broker's consumer keeps in memory.

use std::sync::Arc;
use std::time::Duration;

use backoff_core::__private::consumers::{Handled, Handler, Position};
use backoff_core::PolicyOrName;
use backoff_core::machine::State;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::server::{Fault, Server};
use crate::swaps::{held_up, install, take_turn};
use crate::{ms, policy, secs};

type Consumer = Arc<(Handler<(), String>, Semaphore)>;

fn consumer(policy: impl PolicyOrName, server: &Server, concurrency: usize) -> Consumer {
    let server = server.clone();
    let mut handler = Handler::new(policy, move |()| {
        let server = server.clone();
        async move { server.request().await.map_err(|fault: Fault| format!("{fault:?}")) }
    });
    handler.concurrency = concurrency;
    Arc::new((handler, Semaphore::new(concurrency)))
}

/// Whether the message was handled in the end.
async fn deliver(consumer: Consumer, id: u32) -> bool {
    let ((handler, slots), mut state) = (&*consumer, State::new());
    loop {
        let (permit, slot) = handler.permit_with(state.attempt() > 1, || slots.acquire()).await;
        let outcome = handler.attempt((permit, Position::Free), &id, (), state, || Duration::ZERO);
        let handled = outcome.await.handled;
        drop(slot);
        let Handled::Retry { wait, state: next } = handled else {
            return matches!(handled, Handled::Done);
        };
        state = next;
        sleep(wait).await;
    }
}

fn deliver_all(consumer: &Consumer, count: u32) -> JoinSet<bool> {
    (0..count).map(|id| deliver(Arc::clone(consumer), id)).collect()
}

#[tokio::test(start_paused = true)]
async fn it_learns_a_rate_and_is_listed_in_stats() {
    let (_turn, server) = (take_turn().await, Server::new().with(|state| state.rate = 50.0));
    install("consumer", r#"fixed(delay = "500ms"), max = 4, throttle"#);
    let messages = deliver_all(&consumer("consumer", &server, 16), 3000);
    sleep(secs(30)).await;
    let rates: Vec<_> = held_up("consumer").iter().filter_map(|held| held.rate()).collect();
    assert!(matches!(rates[..], [45.0..60.0]), "{rates:?}");
    assert!(messages.join_all().await.into_iter().all(|is_done| is_done));
    let times = server.times();
    assert!(times.len() <= 3300 && times[times.len() - 1] <= 66_000, "{}", times.len());
}

#[tokio::test(start_paused = true)]
async fn messages_that_wait_for_a_handler_do_not_begin_together() {
    let server = Server::new().with(|state| state.latency = secs(2));
    let consumer = consumer(policy(r#"throttle(rate = "4/s")"#), &server, 4);
    assert!(deliver_all(&consumer, 100).join_all().await.into_iter().all(|is_done| is_done));
    let times = server.times();
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 250), "{times:?}");
}

#[tokio::test(start_paused = true)]
async fn a_look_at_the_line_takes_no_turn() {
    let (consumer, began) = (
        consumer(policy(r#"throttle(rate = "1/m")"#), &Server::new(), 4),
        tokio::time::Instant::now(),
    );
    let handler = &consumer.0;
    assert!(handler.permit_now().is_some() && handler.permit_now().is_none());
    assert!(handler.probe_or_free_turn(false).await.is_none());
    assert!(
        (secs(60)..=secs(60) + ms(1)).contains(&began.elapsed()) && handler.permit_now().is_some()
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_that_has_had_its_turn_and_waits_for_a_handler_keeps_to_a_pause() {
    let (began, times) = (tokio::time::Instant::now(), Arc::new(std::sync::Mutex::new(Vec::new())));
    let noted = Arc::clone(&times);
    let mut handler = Handler::new(policy("max = 0, throttle"), move |()| {
        noted.lock().unwrap().push(began.elapsed().as_secs());
        async {
            sleep(ms(100)).await;
            Err(String::new())
        }
    });
    handler.retry_after.push(Box::new(|_| Some(secs(30))));
    handler.concurrency = 4;
    deliver_all(&Arc::new((handler, Semaphore::new(4))), 8).join_all().await;
    assert_eq!(times.lock().unwrap()[..5], [0, 0, 0, 0, 30]);
}
