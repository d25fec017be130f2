use super::*;

const THREE: &str = r#"breaker(after = 3, probe = "2s")"#;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn rules(text: &str) -> Rules {
    Rules::of(&text.parse().unwrap())
}

fn evidence(sign: Sign, began: u64, text: &str) -> Evidence {
    Evidence { began: secs(began), rules: rules(text), sign: Some(sign), load: Load::default() }
}

fn down(id: u32) -> Sign {
    Sign::Down(Failed { id, ..Failed::default() })
}

impl Destination {
    fn see(&mut self, sign: Sign, began: u64, now: u64) -> Witnessed {
        self.witness(&evidence(sign, began, THREE), secs(now))
    }

    /// Fails these calls at `now`, and gives what the last changed.
    fn fail(&mut self, ids: impl IntoIterator<Item = u32>, now: u64) -> Option<BreakerChange> {
        ids.into_iter().fold(None, |_, id| self.see(down(id), now, now).changes.breaker)
    }
}

fn opened_at(now: u64) -> Destination {
    let mut destination = Destination::default();
    assert_eq!(destination.fail(0..3, now), Some(BreakerChange::Opened { failures: 3 }));
    destination
}

#[test]
fn only_an_unbroken_run_of_different_calls_opens_it() {
    let mut destination = Destination::default();
    destination.fail([0], 1);
    destination.see(Sign::Up, 1, 1);
    assert!(destination.has_nothing_to_remember(secs(1)));
    assert_eq!(destination.fail([1, 2, 1, 2, 1], 1), None);
    assert_eq!(destination.fail([0], 1), Some(BreakerChange::Opened { failures: 3 }));
}

#[test]
fn a_last_attempt_opens_it_if_its_call_has_seen_no_success_and_another_has_failed() {
    for (before, opens) in [(&[0, 0][..], false), (&[1, 0], false), (&[1, 0, 0], true)] {
        let mut destination = Destination::default();
        destination.fail(before.iter().copied(), 1);
        let last = Sign::Down(Failed { last_of: Some(3), ..Failed::default() });
        assert_eq!((destination.see(last, 1, 1).is_spared, destination.is_open()), (opens, opens));
    }
}

#[test]
fn a_steady_share_of_failures_needs_a_run_that_chance_does_not_explain() {
    let mut destination = Destination::default();
    for _ in 0..200 {
        assert_eq!(destination.fail(0..2, 1), None);
        destination.see(Sign::Up, 1, 1);
    }
    assert_eq!((0..99).position(|id| destination.fail([id], 1).is_some()), Some(39));
}

#[test]
fn attempts_from_before_a_change_neither_close_it_nor_open_it_again() {
    let mut destination = opened_at(10);
    assert_eq!(destination.see(Sign::Up, 9, 11).changes.breaker, None);
    let closed = destination.see(Sign::Up, 11, 500).changes.breaker;
    assert_eq!(closed, Some(BreakerChange::Closed { open_for: secs(490) }));
    assert!((0..99).all(|id| destination.see(down(id), 499, 501).changes.breaker.is_none()));
}

#[test]
fn under_a_policy_with_no_breaker_even_a_failure_closes_it() {
    let Witnessed { changes, is_spared } =
        opened_at(10).witness(&evidence(down(9), 11, ""), secs(11));
    assert_eq!(
        (changes.breaker, is_spared),
        (Some(BreakerChange::Closed { open_for: secs(1) }), false)
    );
}

#[test]
fn a_probe_that_blocks_others_is_spared_for_longer_the_more_calls_have_failed() {
    let mut destination = opened_at(0);
    let mut is_spared = |id, blocks_others, now| {
        let probe = Failed { id, is_probe: true, blocks_others, last_of: None };
        destination.see(Sign::Down(probe), now, now).is_spared
    };
    assert!(is_spared(0, true, 240) && !is_spared(0, true, 241) && is_spared(0, false, 241));
    assert!(is_spared(3, true, 960) && !is_spared(3, true, 961));
}

#[test]
fn probes_begin_quickly_and_then_only_the_slowed_ones_pass_probe() {
    let (destination, ms) = (opened_at(0), Duration::from_millis);
    for (open_for, usual, slowed) in [
        (0, 125, 125),
        (500, 500, 500),
        (20_000, 2000, 2000),
        (100_000, 2000, 10_000),
        (9_000_000, 2000, 60_000),
    ] {
        let allowance = destination.allowance(rules(THREE), ms(open_for), ms(open_for));
        let Probing { spacing, slowed_spacing, lease, .. } = allowance.probing.unwrap();
        assert!((ms(usual) / 2..=ms(usual) * 3 / 2).contains(&spacing));
        assert!((ms(slowed) / 2..=ms(slowed) * 3 / 2).contains(&slowed_spacing));
        assert_eq!(lease, ms(slowed.max(2000)) * 10);
    }
    assert_eq!(Destination::default().allowance(rules(THREE), secs(0), secs(0)).probing, None);
}

#[test]
fn an_after_past_a_thousand_counts_as_a_thousand() {
    let mut destination = Destination::default();
    let opens = |&id: &u32| {
        let evidence = evidence(down(id), 0, "breaker(after = 5000)");
        destination.witness(&evidence, secs(0)).changes.breaker.is_some()
    };
    assert_eq!((1..5000).find(opens), Some(1000));
}

#[test]
fn each_shape_has_one_text_and_damage_reads_as_closed() {
    let released = ["", "open;10000", "closed;7", "closed;0;1f;ffffffff"];
    for text in released.into_iter().chain(["closed;0;1f;run=4", "open;9;run=20;usual=1.250"]) {
        assert_eq!(Destination::from_stored(text.as_bytes()).to_stored(), text);
    }
    assert_eq!(opened_at(10).to_stored(), "open;10000;run=3");
    for text in [&b"open"[..], b"open;-1", b"ajar;1", b"closed;1;x", b"closed;1;usual=NaN", b"\xff"]
    {
        assert_eq!(Destination::from_stored(text).to_stored(), "");
    }
}
