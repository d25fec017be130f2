//! A turn as `lua/work.lua` takes it, and its reply.

use redis::ScriptInvocation;

use super::reading::{split_header, texts};
use crate::limits::CLAIM_BYTES;
use crate::store::{
    Action, BreakerWrite, Claimed, Conflict, PROBE_CHOICE, PROBE_REACH, Quota, Settlement,
    Standing, Turn, Worked, from_millis, millis_ahead, pass_over,
};

/// Adds the arguments from the token on. Returns about how many bytes they take.
pub(super) fn encode(turn: &Turn, script: &mut ScriptInvocation<'_>) -> usize {
    let Quota { jobs, suspects, idle } = turn.quota;
    script.arg(turn.token).arg(millis_ahead(turn.span)).arg(turn.needs_format_2);
    script.arg((jobs, suspects, idle, turn.per_key, CLAIM_BYTES, turn.counts_losses));
    script
        .arg(&Standing::LOSSES)
        .arg((PROBE_CHOICE, PROBE_REACH))
        .arg(turn.first_round())
        .arg(cfg!(feature = "metrics"))
        .arg(turn.breakers.len());
    for BreakerWrite { key, expected, state, probing } in &turn.breakers {
        script.arg(key.as_deref().unwrap_or("")).arg(expected).arg(state);
        match probing {
            Some(probing) => {
                script.arg((millis_ahead(probing.gap), millis_ahead(probing.patience)))
            }
            None => script.arg(("", "")),
        };
    }
    let alike =
        |a: &Settlement, b: &Settlement| a.lease.token == b.lease.token && a.action == b.action;
    for run in turn.settlements.chunk_by(alike) {
        script.arg(run[0].lease.token);
        match &run[0].action {
            Action::Done => script.arg(("d", "")),
            Action::Keep { attempts, keep } => {
                script.arg((format!("k{} {attempts}", millis_ahead(*keep)), ""))
            }
            Action::HandBack => script.arg(("h", "")),
            Action::Retry { wait, state, failure } => {
                script.arg((format!("r{} {state}", millis_ahead(*wait)), failure))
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
    settlements.chain(turn.breakers.iter().map(BreakerWrite::bytes)).sum()
}

/// What only some of a list have, by index.
type Sparse<T> = Vec<(usize, T)>;

/// In the order in which `decode` names them.
type Reply = (
    i64,
    Option<i64>,
    bool,
    bool,
    Vec<usize>,
    Sparse<Vec<u8>>,
    Sparse<u32>,
    Sparse<Vec<u8>>,
    u64,
    Vec<i64>,
    Vec<u8>,
);

pub(super) fn decode(reply: Reply) -> Option<Worked> {
    let (
        now,
        next,
        blocked,
        is_format_1,
        stale,
        conflicts,
        lost,
        probes,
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
            key: key.filter(|key| !key.is_empty()).map(|key| String::from_utf8_lossy(key).into()),
            payload: split_header(payload.unwrap_or_default()).1.to_vec(),
            state: state.map(<[u8]>::to_vec),
            standing: Standing::Trusted,
            probes: None,
        })
    };
    let mut claimed: Vec<_> = ids.into_iter().flatten().enumerate().map(claim).collect();
    for (index, losses) in lost {
        claimed[index].iter_mut().for_each(|job| job.standing = Standing::after(losses));
    }
    for (index, state) in probes {
        claimed[index].iter_mut().for_each(|job| job.probes = Some(state.clone()));
    }
    Some(Worked {
        stale,
        conflicts: conflicts.into_iter().map(|(index, state)| Conflict { index, state }).collect(),
        claimed: claimed.into_iter().flatten().collect(),
        lost_leases,
        lateness: lateness.into_iter().map(from_millis).collect(),
        blocked,
        now: from_millis(now),
        next_in: next.map(|next| from_millis(next.saturating_sub(now))),
        is_format_1,
    })
}
