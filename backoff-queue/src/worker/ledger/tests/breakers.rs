//! Several workers' evidence, on its way into one stored state.

use std::future::ready;
use std::time::Duration;

use backoff_core::__private::consumers::{Admitted, BreakerChange, Evidence, Handler};
use backoff_core::Policy;
use backoff_core::machine::State;

use crate::store::Conflict;
use crate::worker::ledger::breakers::Breakers;

const NOW: Duration = Duration::from_secs(1);

async fn failure_of(id: u32) -> Evidence {
    let policy: Policy = r#"breaker(after = 20), deadline = "1h""#.parse().unwrap();
    let handler = Handler::new(policy, |()| ready(Err("down")));
    let (admitted, id) = (Admitted::default(), id.to_string());
    handler.attempt_as(admitted, &id, (), State::new(), || NOW).await.evidence.unwrap()
}

/// Each worker has five of the twenty failures that it takes. Turns and answers are lost at random.
#[tokio::test]
async fn no_order_of_turns_and_losses_drops_evidence_or_reports_an_opening_twice() {
    for seed in 0..200 {
        let (mut random, mut stored) = (fastrand::Rng::with_seed(seed), Vec::new());
        let (mut workers, mut reports, mut lost_answers) = ([0, 1, 2, 3].map(Breakers::new), 0, 0);
        for turn in 0..1000 {
            let worker = &mut workers[if turn < 20 { turn % 4 } else { random.usize(..4) }];
            let writes = worker.send(NOW);
            if turn < 20 {
                worker.witness(None, failure_of(turn as u32).await);
            }
            let Some(write) = writes.first() else { continue };
            let (arrives, is_answered) = (random.u8(..4) > 0, random.u8(..4) > 0);
            let conflict =
                (write.expected != stored).then(|| Conflict { index: 0, state: stored.clone() });
            if arrives && conflict.is_none() {
                assert_eq!(write.probing.is_some(), write.state.starts_with("open"));
                lost_answers += usize::from(!is_answered && write.probing.is_some());
                stored = write.state.clone().into_bytes();
            }
            if arrives && is_answered {
                for (_, change) in worker.answered(conflict.into_iter().collect()) {
                    assert_eq!(change, BreakerChange::Opened { failures: 20 });
                    reports += 1;
                }
            } else {
                worker.unanswered();
            }
        }
        assert!(!workers.iter().any(Breakers::has_unsent), "seed {seed}");
        assert_eq!(stored, b"open;1000", "seed {seed}");
        assert!(reports == 1 || reports == 0 && lost_answers > 0, "seed {seed}: {reports}");
    }
}

#[tokio::test]
async fn a_turn_carries_at_most_a_batch_of_keys_and_the_next_the_rest() {
    let (mut breakers, evidence) = (Breakers::new(0), failure_of(0).await);
    (0..1500).for_each(|key| breakers.witness(Some(key.to_string().into()), evidence));
    for expected in [1000, 500, 0] {
        assert_eq!(breakers.send(NOW).len(), expected);
        assert_eq!(breakers.answered(Vec::new()), []);
    }
}
