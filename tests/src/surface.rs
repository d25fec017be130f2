//! Promises of the public API that the compiler can check. Most of this is compiled and never run.

use std::cell::Cell;
use std::fmt::Display;
use std::future::{pending, ready};
use std::rc::Rc;
use std::time::Duration;

use backoff_kafka::Record;
use backoff_kafka::rdkafka::{ClientConfig, Timestamp, message::OwnedMessage};
use backoff_queue::{DeadLetter, Job, NewJob, Queue, Store};
use backoff_rabbitmq::Message;
use backoff_rabbitmq::lapin::{BasicProperties, message::Delivery};

#[test]
fn errors_cross_threads() {
    fn check<E: std::error::Error + Send + Sync + 'static>() {}
    check::<backoff_core::PolicyError>();
    check::<backoff_core::InstallError>();
    check::<backoff_core::TimedOut>();
    check::<backoff_core::HandlerError<String>>();
    check::<backoff_config::Error>();
    check::<backoff_queue::Error>();
    check::<backoff_kafka::Error>();
    check::<backoff_rabbitmq::Error>();
}

#[test]
fn handles_and_messages_cross_threads() {
    fn check<T: Send + Sync + 'static>() {}
    check::<(backoff_core::Policy, backoff_core::Policies, backoff_core::testing::Scope)>();
    check::<(backoff_core::Backoff, backoff_core::Caller)>();
    check::<(backoff_config::Loader, backoff_config::Watcher, backoff_config::Installed)>();
    check::<(Queue<Rc<str>>, Store, DeadLetter, backoff_rabbitmq::Broker)>();
    check::<(backoff_queue::Jobs, backoff_queue::JobRecord, backoff_queue::KeyStats)>();
    check::<(Job<String>, Record, Message, backoff_kafka::QueuedRecord)>();
    check::<(backoff_kafka::DeadLetters, backoff_kafka::DeadLetter, backoff_kafka::Listing)>();
    check::<(backoff_rabbitmq::DeadLetters, backoff_rabbitmq::DeadLetter)>();
    check::<backoff_rabbitmq::Listing>();
    check::<(backoff_http::RetryMiddleware, backoff_http::RetryLayer, backoff_http::CallerLayer)>();
}

#[test]
fn calls_can_be_spawned_though_values_and_errors_are_not_sync() {
    let _ = |name: String| {
        tokio::spawn(async move {
            let attempt = || async { name.parse().map(Cell::<u8>::new).map_err(|_| Cell::new(0)) };
            let call =
                || backoff_core::retry_async(name.as_str(), attempt).when(|error| error.get() > 0);
            call().await?;
            call().until(|value| value.get() > 0).cancel(tokio::signal::ctrl_c).await?;
            call().cancel(pending::<()>()).fallback(|error| ready(Err(error))).await?;
            let with_fallback = call().fallback_with(|error, _| ready(Err(error)));
            backoff_core::Caller::new().run_async(with_fallback).await?;
            backoff_core::Backoff::new(&name)
                .error(Rc::new(1))
                .next_wait()
                .map_err(|_| Cell::new(1))?;
            backoff_core::Backoff::new(&name).wait().await.map_err(|_| Cell::new(1))
        })
    };
}

#[test]
fn consumers_can_be_spawned_though_errors_and_payloads_are_not_sync() {
    fn spawn<E: Display + Send + 'static>(queue: &Queue<Cell<u8>>) {
        let done = || ready(Ok::<(), E>(()));
        tokio::spawn(queue.worker("a", move |_| done()).run(pending::<()>()));
        let kafka = backoff_kafka::Consumer::new(ClientConfig::new(), ["a"], "a", move |_| done());
        tokio::spawn(kafka.run(tokio::signal::ctrl_c()));
        let rabbitmq = backoff_rabbitmq::Consumer::new("", "a", "a", move |_| done());
        tokio::spawn(rabbitmq.run(tokio::signal::ctrl_c()));
    }
    let _ = spawn::<String>;
}

#[test]
fn listings_and_redrives_can_be_spawned() {
    let _ = |dead: backoff_kafka::DeadLetters| {
        tokio::spawn(async move {
            dead.list().await?.next().await?;
            dead.dry_run().await.and(dead.redrive().await)
        })
    };
    let _ = |dead: backoff_rabbitmq::DeadLetters| {
        tokio::spawn(async move {
            dead.list().await?.next().await?;
            dead.dry_run().await.and(dead.redrive().await)
        })
    };
}

/// rustc can fail to prove a future `Send` if it holds a closure over references.
#[test]
fn calls_to_a_queue_can_be_spawned_though_iterators_borrow() {
    let _ = |texts: Vec<String>| {
        tokio::spawn(async move {
            let queue: Queue<String> = Queue::open(&texts[0], &texts[1]).await?;
            queue.push(&texts[0]).await?;
            queue.push_job(NewJob::new(&texts[0])).await?;
            queue.push_many(texts.iter().map(|text| NewJob::new(text).id(text))).await?;
            let page = queue.dead_letters(None, 1).await?;
            queue.dead_letter(&texts[0]).await?;
            queue.cancel(page.iter().map(DeadLetter::id)).await?;
            queue.redrive(page.iter().filter(|it| it.attempts() > 1).map(|it| it.id())).await?;
            queue.purge(page.iter().filter_map(|it| it.id().strip_prefix('a'))).await?;
            queue.redrive_oldest(queue.stats().await?.dead()).await?;
            queue.purge_oldest(queue.redrive_all().await? + queue.purge_all().await?).await?;
            queue.close().await;
            let store = Store::open_within(&texts[0], Duration::MAX).await?;
            store.queue::<Rc<str>>(&texts[1]).await?.close().await;
            store.close().await;
            Ok::<(), backoff_queue::Error>(())
        })
    };
}

#[test]
fn a_handlers_argument_can_be_made_with_no_store_or_broker() {
    let job = Job::for_test("a", "body", 2);
    assert_eq!((job.id(), *job.payload(), job.attempt()), ("a", "body", 2));

    let (body, time) = (b"body".as_slice(), Timestamp::NotAvailable);
    let message = OwnedMessage::new(Some(body.into()), None, "a".into(), time, 0, 7, None);
    let record = Record::for_test(message, 2);
    assert_eq!((record.id(), record.payload(), record.attempt()), ("a/0/7", Some(body), 2));

    let mut delivery = Delivery::mock(1, "shop".into(), "key".into(), false, body.into());
    delivery.properties = BasicProperties::default().with_message_id("a".into());
    let message = Message::for_test(delivery, 2);
    assert_eq!((message.id(), message.payload(), message.attempt()), ("a", body, 2));
    assert_eq!((message.exchange(), message.routing_key()), ("shop", "key"));
}

#[test]
fn a_call_is_as_unwind_safe_as_its_body_and_its_sleep() {
    #[backoff_macros::retry(policy = "surface", max = 1, sleep = |_| ready(()))]
    async fn call() -> Result<(), ()> {
        Ok(())
    }
    fn check(_: impl std::panic::UnwindSafe + std::panic::RefUnwindSafe) {}
    check(call());
}
