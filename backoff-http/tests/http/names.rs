//! Clients under a policy's name. Only the one test here installs, and each install has every name.

use backoff_core::testing::Scope;
use backoff_core::{InstallError, Policies, Warning};
use backoff_http::{TimedOut, UnknownPolicy, UsePolicy};
use http::Request;

use crate::clients::{Client, STACKS, is};
use crate::server::{Act, Server};
use crate::{QUICK, policy};

fn install(name: &str, text: &str) -> Result<Vec<Warning>, InstallError> {
    let patient = policy(r#"fixed(delay = "1ms"), max = 4"#);
    Policies::from_iter([(name, policy(text)), ("patient", patient)]).install()
}

#[tokio::test]
async fn a_name_follows_swaps_and_cannot_be_swapped_away_or_mistyped() {
    let clients = STACKS.map(|stack| Client::new(stack, "swapped"));
    install("swapped", QUICK).unwrap();
    let refusal = install("swaped", QUICK).expect_err("a client holds it before its first request");
    assert!(refusal.to_string().ends_with("no longer defined; did you mean `swaped`?"));

    for (stack, client) in STACKS.into_iter().zip(clients) {
        let count = async |head: http::request::Builder| {
            let server = Server::of_statuses(&[503]);
            client.send(head.uri(server.url()), "").await.unwrap();
            server.count()
        };
        install("swapped", QUICK).unwrap();
        assert_eq!(count(Request::builder()).await, 3);
        install("swapped", "max = 0").unwrap();
        assert_eq!(count(Request::builder()).await, 1);
        assert_eq!(count(Request::builder().extension(UsePolicy::new("patient"))).await, 5);
        assert_eq!(count(Request::builder().extension(UsePolicy::new(policy(QUICK)))).await, 3);
        let scope = Scope::new().policy("swapped", policy(r#"fixed(delay = "1h"), max = 1"#));
        assert_eq!(scope.run_async(count(Request::builder())).await, 2);

        install("swapped", r#"max = 0, timeout = "50ms""#).unwrap();
        assert!(is::<TimedOut>(&client.get(&Server::new([Act::Hang])).await));

        let server = Server::of_statuses(&[200]);
        let marked = Request::get(server.url()).extension(UsePolicy::new("pateint"));
        for reply in
            [Client::new(stack, "pateint").get(&server).await, client.send(marked, "").await]
        {
            assert!(is::<UnknownPolicy>(&reply) && server.count() == 0);
            let text = "no policy named `pateint` is installed; did you mean `patient`?";
            assert_eq!(reply.unwrap_err().to_string(), text);
        }
    }
    assert_eq!(backoff_core::stats().get("patient").unwrap().retries(), 4 * 4);
    assert!(Policies::from_iter([("swapped", policy(QUICK))]).install().is_err());
}

#[tokio::test]
async fn a_name_in_a_test_scope_need_not_be_installed() {
    for stack in STACKS {
        let (client, server) = (Client::new(stack, "scoped"), Server::of_statuses(&[200]));
        let scope = Scope::new().policy("scoped", policy(QUICK));
        assert!(scope.run_async(client.get(&server)).await.is_ok());
    }
}
