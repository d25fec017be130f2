//! A turn as `lua/turn.lua` takes it, and its reply.

use std::sync::Arc;

use redis::ScriptInvocation;

use super::reading::{split_header, texts};
use crate::limits::CLAIM_BYTES;
use crate::store::{
    Action, Allowance, Claimed, Conflict, DestinationWrite, Micros, Quota, SLACK, Settlement,
    Standing, Turn, Worked, Written, ahead, duration, pass_over,
};

/// Adds the arguments from the fourth on. Returns about how many bytes they take.
pub(super) fn encode(turn: &Turn, script: &mut ScriptInvocation<'_>) -> usize {
    let (Quota { jobs, suspects, idle }, Written { spacing, burst, at_once }) =
        (turn.quota, turn.throttle);
    script.arg((turn.answered, turn.token, ahead(turn.span)));
    script.arg((jobs, suspects, idle, CLAIM_BYTES)).arg(&Standing::LOSSES);
    script.arg((turn.first_round(), cfg!(any(feature = "metrics", test))));
    script.arg((turn.per_key, spacing, burst, at_once));
    script.arg((turn.counts_losses, turn.passes_dead_letters, turn.destinations.len()));
    for DestinationWrite { key, expected, state, allowance } in &turn.destinations {
        let Allowance { not_before, spacing, at_once, probing } = *allowance;
        script.arg(&**key).arg(expected).arg(state);
        let [gap, slowed_gap, patience] =
            probing.map_or([None; 3], |it| [it.gap, it.slowed_gap, it.patience].map(Some));
        let [not_before, spacing] =
            [not_before, spacing].map(|time| Some(time).filter(|&time| time > 0));
        for number in [not_before, spacing, at_once.map(i64::from), gap, slowed_gap, patience] {
            match number {
                Some(number) => script.arg(number),
                None => script.arg(""),
            };
        }
    }
    let alike =
        |a: &Settlement, b: &Settlement| a.lease.token == b.lease.token && a.action == b.action;
    for run in turn.settlements.chunk_by(alike) {
        script.arg(run[0].lease.token);
        match &run[0].action {
            Action::Done => script.arg(("d", "")),
            Action::Keep { attempts, keep } => {
                script.arg((format!("k{} {attempts}", ahead(*keep)), ""))
            }
            Action::HandBack => script.arg(("h", "")),
            Action::Retry { wait, state, failure } => {
                script.arg((format!("r{} {state}", ahead(*wait)), failure))
            }
            Action::Bury { attempts, reason, error, failure } => {
                script.arg((format!("b{attempts} {reason} {error}"), failure))
            }
        };
        script.arg(run.len());
        for settlement in run {
            script.arg(&*settlement.lease.id);
        }
    }
    let settlements = turn.settlements.iter().map(Settlement::bytes);
    settlements.chain(turn.destinations.iter().map(DestinationWrite::bytes)).sum()
}

/// What only some of a list have, by index.
type Sparse<T> = Vec<(usize, T)>;

/// Of some jobs in a row whose key has a memory: the index of the first, how many there are, the key's state, whether
/// they are a probe, the crowd of the first or else 0, and for how long they have been paused.
type Note = (usize, usize, Vec<u8>, bool, u32, Micros);

/// In the order in which `decode` names them.
type Reply = (
    Micros,
    Option<Micros>,
    bool,
    Micros,
    Vec<usize>,
    Sparse<Vec<u8>>,
    Sparse<u32>,
    Vec<Note>,
    u64,
    Vec<Micros>,
    Vec<u8>,
);

pub(super) fn decode(reply: Reply) -> Option<Worked> {
    let (
        now,
        next,
        blocked,
        paused_for,
        stale,
        conflicts,
        lost,
        notes,
        lost_leases,
        lateness,
        jobs,
    ) = reply;
    let jobs = &mut &jobs[..];
    let (ids, payloads, states, keys) = (texts(jobs)?, texts(jobs)?, texts(jobs)?, texts(jobs)?);
    let claim = |(index, id): (usize, &[u8])| {
        let [payload, state, key] = [&payloads, &states, &keys].map(|list| *list.get(index)?);
        Some(Claimed {
            id: str::from_utf8(id).map_err(|_| pass_over(id)).ok()?.into(),
            key: key
                .filter(|key| !key.is_empty())
                .map(|key| String::from_utf8_lossy(key).into())
                .unwrap_or_default(),
            payload: split_header(payload.unwrap_or_default()).1.to_vec(),
            state: state.map(<[u8]>::to_vec),
            standing: Standing::Trusted,
            destination: None,
            is_probe: false,
            crowd: None,
            paused_for: duration(paused_for),
        })
    };
    let mut claimed: Vec<_> = ids.into_iter().flatten().enumerate().map(claim).collect();
    for (index, losses) in lost {
        claimed.get_mut(index)?.iter_mut().for_each(|job| job.standing = Standing::after(losses));
    }
    for (first, count, state, is_probe, crowd, paused_for) in notes {
        let destination = (!state.is_empty()).then(|| Arc::from(state));
        for (job, own_crowd) in
            claimed.get_mut(first..first + count)?.iter_mut().flatten().zip(crowd..)
        {
            (job.destination, job.is_probe) = (destination.clone(), is_probe);
            (job.crowd, job.paused_for) = ((crowd > 0).then_some(own_crowd), duration(paused_for));
        }
    }
    Some(Worked {
        stale,
        conflicts: conflicts.into_iter().map(|(index, state)| Conflict { index, state }).collect(),
        claimed: claimed.into_iter().flatten().collect(),
        lost_leases,
        lateness: lateness.into_iter().map(duration).collect(),
        blocked,
        now: duration(now),
        next_in: next.map(|next| duration(next.saturating_sub(now + SLACK))),
        was_stalled: false,
    })
}
