//! Several workers' evidence, on its way into one stored state.

use std::future::ready;
use std::time::Duration;

use backoff_core::__private::consumers::{BreakerChange, Evidence, Handler, Release};
use backoff_core::Policy;
use backoff_core::machine::State;

use crate::store::Conflict;
use crate::worker::ledger::destinations::Destinations;

const NOW: Duration = Duration::from_secs(1);

async fn evidence_of(id: u32, outcome: Result<(), &'static str>, after: u32) -> Evidence {
    let policy: Policy = format!(r#"breaker(after = {after}), deadline = "1h""#).parse().unwrap();
    let handler = Handler::new(policy, move |()| ready(outcome));
    let (release, id) = (Release::default(), id.to_string());
    handler.attempt_released(release, &id, (), State::new(), || NOW).await.evidence.unwrap()
}

async fn failure_of(id: u32) -> Evidence {
    evidence_of(id, Err("down"), 20).await
}

#[tokio::test]
async fn evidence_that_is_applied_twice_does_not_join_the_failures_round_a_success() {
    let mut breakers = Destinations::default();
    for (id, outcome) in (0..).zip([Err("down"), Err("down"), Ok(()), Err("down")]) {
        breakers.witness("".into(), evidence_of(id, outcome, 3).await, NOW);
    }
    let stored = breakers.send(NOW).remove(0).state;
    breakers.unanswered();
    breakers.send(NOW);
    breakers.answered(vec![Conflict { index: 0, state: stored.into_bytes() }]);
    let write = breakers.send(NOW).remove(0);
    assert_eq!(
        (write.allowance.probing, breakers.answered(Vec::new())),
        (None, vec![]),
        "{}",
        write.state
    );
}

/// Each worker has five of the twenty failures that it takes. Turns and answers are lost at random.
#[tokio::test]
async fn no_order_of_turns_and_losses_drops_evidence_or_reports_an_opening_twice() {
    for seed in 0..200 {
        let (mut random, mut stored) = (fastrand::Rng::with_seed(seed), Vec::new());
        let (mut workers, mut reports, mut lost_answers) = (<[Destinations; 4]>::default(), 0, 0);
        for turn in 0..1000 {
            let worker = &mut workers[if turn < 20 { turn % 4 } else { random.usize(..4) }];
            let writes = worker.send(NOW);
            if turn < 20 {
                worker.witness("".into(), failure_of(turn as u32).await, NOW);
            }
            let Some(write) = writes.first() else { continue };
            let (arrives, is_answered) = (random.u8(..4) > 0, random.u8(..4) > 0);
            let conflict =
                (write.expected != stored).then(|| Conflict { index: 0, state: stored.clone() });
            if arrives && conflict.is_none() {
                assert_eq!(write.allowance.probing.is_some(), write.state.starts_with("open"));
                lost_answers += usize::from(!is_answered && write.allowance.probing.is_some());
                stored = write.state.clone().into_bytes();
            }
            if arrives && is_answered {
                for (_, change) in worker.answered(conflict.into_iter().collect()) {
                    assert_eq!(change.breaker, Some(BreakerChange::Opened { failures: 20 }));
                    reports += 1;
                }
            } else {
                worker.unanswered();
            }
        }
        assert!(!workers.iter().any(Destinations::has_unsent), "seed {seed}");
        assert!(stored.starts_with(b"open;1000"), "seed {seed}");
        assert!(reports == 1 || reports == 0 && lost_answers > 0, "seed {seed}: {reports}");
    }
}

#[tokio::test]
async fn a_turn_carries_at_most_a_batch_of_keys_and_the_next_the_rest() {
    let (mut breakers, evidence) = (Destinations::default(), failure_of(0).await);
    (0..1500).for_each(|key| breakers.witness(key.to_string().into(), evidence, NOW));
    for expected in [1000, 500, 0] {
        assert_eq!(breakers.send(NOW).len(), expected);
        assert_eq!(breakers.answered(Vec::new()), []);
    }
}
