//! Each host and port has its own throttle. A test scope records the waits that it would make.

use backoff_core::testing::Scope;
use backoff_http::BreakerOpen;

use crate::clients::{Client, STACKS, client, is, told};
use crate::policy;
use crate::server::{Act, Server};

const BARE: &str = "max = 0, throttle";

/// The whole seconds that two more requests wait, after one that gets this answer.
async fn waits_after(client: &Client, act: Act) -> Vec<u64> {
    let (server, other) = (Server::new([act, Act::Status(200)]), Server::of_statuses(&[200]));
    let scope = Scope::new();
    for server in [&server, &other, &server, &server] {
        scope.run_async(client.post(server)).await.unwrap();
    }
    scope.waits().iter().map(|wait| wait.as_secs_f64().round() as u64).collect()
}

fn header(status: u16, name: &'static str, value: &str) -> Act {
    Act::Header(status, name, value.into())
}

#[tokio::test]
async fn a_busy_answers_hint_or_a_spent_limit_stops_every_request_to_its_host() {
    let hinted = [429, 503, 529, 403].map(|status| header(status, "retry-after", "60"));
    let spent = [200, 404].map(|status| header(status, "ratelimit", r#""minute";r=0;t=60"#));
    for act in hinted.into_iter().chain(spent) {
        for stack in STACKS {
            let waits = waits_after(&Client::new(stack, policy(BARE)), act.clone()).await;
            assert!(matches!(waits[..], [55..=60] | [55..=60, 0]), "{stack:?} {act:?}: {waits:?}");
        }
    }
}

#[tokio::test]
async fn other_answers_slow_nothing_and_nor_does_any_with_no_throttle() {
    let calm = [
        header(502, "retry-after", "60"),
        header(200, "ratelimit", r#""minute";r=1;t=60"#),
        header(200, "x-ratelimit-remaining", "0"),
        Act::Status(403),
    ];
    let cases = calm.map(|act| (BARE, act)).into_iter();
    for (text, act) in cases.chain([("max = 0, breaker", header(429, "retry-after", "60"))]) {
        for stack in STACKS {
            let waits = waits_after(&Client::new(stack, policy(text)), act.clone()).await;
            assert!(waits.is_empty(), "{stack:?} {act:?}: {waits:?}");
        }
    }
}

#[tokio::test]
async fn busy_when_can_be_replaced() {
    for stack in STACKS {
        let client =
            client!(stack, policy(BARE), busy_when(|it| it.status().is_some_and(|it| it == 420)));
        assert_eq!(waits_after(&client, header(429, "retry-after", "60")).await.len(), 0);
        assert!(waits_after(&client, header(420, "retry-after", "60")).await[0] >= 55);
    }
}

#[tokio::test]
async fn a_request_that_runs_out_of_time_in_line_is_refused_and_never_sent() {
    for stack in STACKS {
        let client = Client::new(stack, policy(r#"throttle(rate = "1/h"), deadline = "20ms""#));
        let server = Server::of_statuses(&[200]);
        assert_eq!(told(client.post(&server).await).await, "200 reply 1");
        let refused = client.post(&server).await;
        assert!(is::<BreakerOpen>(&refused) && server.count() == 1, "{stack:?}");
    }
}
