//! Requests count under the attribute's metrics, and no host or path makes a series.

use std::sync::Mutex;

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use crate::clients::{Client, STACKS};
use crate::policy;
use crate::server::Server;

/// The series of each value that was recorded.
#[derive(Default)]
struct Touched(Mutex<Vec<String>>);

impl Touched {
    fn note(&self, key: &Key) {
        let labels: Vec<_> = key.labels().map(|label| label.value()).collect();
        self.0.lock().unwrap().push(format!("{} {}", key.name(), labels.join(" ")));
    }
}

impl Recorder for Touched {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        self.note(key);
        Counter::noop()
    }
    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        self.note(key);
        Gauge::noop()
    }
    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        self.note(key);
        Histogram::noop()
    }
}

#[tokio::test]
async fn a_retry_and_a_give_up_are_counted_and_a_success_is_not() {
    for stack in STACKS {
        let touched = Touched::default();
        let _guard = metrics::set_default_local_recorder(&touched);
        let client = Client::new(stack, policy(r#"fixed(delay = "1ms"), max = 1"#));
        assert_eq!(client.get(&Server::of_statuses(&[200])).await.unwrap().status(), 200);
        assert_eq!(client.get(&Server::of_statuses(&[503])).await.unwrap().status(), 503);

        let series = touched.0.lock().unwrap().join("\n").replace("Middleware", "Layer");
        assert_eq!(
            series,
            "backoff_retries_total backoff_http::RetryLayer (inline)\n\
             backoff_wait_seconds backoff_http::RetryLayer (inline)\n\
             backoff_give_ups_total backoff_http::RetryLayer (inline) retries_exhausted"
        );
    }
}
