//! A claim goes in *rounds*. Each visits the keys whose turns have come, takes an equal share from each,
//! and sends them to the back.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::admit::{Admission, Hold, Leave};
use super::{
    Counted, Edit, Engine, JobRow, KeyRow, Keys, PROBE_CHOICE, PROBE_REACH, Pause, Slice, Stage,
    Tables, texts,
};
use crate::limits::{BATCH, CLAIM_BYTES};
use crate::store::{Claimed, Micros, Quota, SLACK, Standing, Turn, Worked, ahead, duration};

/// A claim in progress.
struct Claim<'t> {
    turn: &'t Turn,
    pause: Pause,
    /// What is left of the turn's quota, and of [`CLAIM_BYTES`].
    quota: Quota,
    bytes: usize,
    /// The suspects that it has looked past, at the front of each key's line.
    passed: BTreeMap<Arc<str>, usize>,
    looked_past: usize,
    is_at_isolated: bool,
    worked: Worked,
}

/// One key, in one round.
struct Visit {
    row: KeyRow,
    running: u32,
    leave: Leave,
    /// Its due jobs that are on offer, and when the one after them is due.
    offered: Vec<JobRow>,
    next_due: Option<Micros>,
    /// The indexes of those that are taken.
    taken: Vec<usize>,
}

impl<T: Tables> Engine<'_, T> {
    /// Returns the part of the turn's answer that is about the claim.
    pub(super) fn claim(&mut self, turn: &Turn, pause: Pause) -> Result<Worked, T::Error> {
        self.recall_keys(turn)?;
        let mut claim = Claim {
            turn,
            pause,
            quota: turn.quota,
            bytes: CLAIM_BYTES,
            passed: BTreeMap::new(),
            looked_past: 0,
            is_at_isolated: false,
            worked: Worked::default(),
        };
        let (mut most_keys, mut in_vain, mut set_aside) = (turn.first_round(), 0, Vec::new());
        let (mut back, which) = (self.now, Keys::TurnBy(self.horizon()));
        while claim.quota.jobs > 0 && claim.looked_past <= BATCH && in_vain < BATCH {
            let mut rows = self.read()?.find_keys(which, most_keys.max(2))?;
            if rows.is_empty() {
                break;
            }
            back = (back + 1).min(self.now + SLACK);
            // A key that is alone keeps its turn, so a queue with one key has no row that each claim writes.
            let back = (rows.len() > 1).then_some(back);
            rows.truncate(most_keys);
            let mut visits = self.visit(rows, &claim)?;
            visits.iter_mut().for_each(|visit| claim.choose(visit));
            in_vain += visits.len().saturating_sub(self.lease(&mut visits, &mut claim)?);
            for visit in visits {
                set_aside.extend(self.reschedule(visit, back, &claim));
            }
            most_keys = claim.quota.jobs;
        }
        self.edit_keys(&Vec::from_iter(&set_aside), |_, row| row.offer(back))?;
        let blocked = claim.is_at_isolated || claim.looked_past > 0 && claim.quota.jobs > 0;
        Ok(Worked { blocked, ..claim.worked })
    }

    /// Gives turns to the keys that were put off under tighter limits than this worker's.
    fn recall_keys(&mut self, turn: &Turn) -> Result<(), T::Error> {
        let now = self.now;
        for row in self.read()?.find_keys(Keys::FilledBelow(turn.limit_of_keys()), BATCH)? {
            self.edit_key(row, |row| {
                row.filled = None;
                row.offer(now);
            });
        }
        for row in self.read()?.find_keys(Keys::SpacedAbove(turn.throttle.spacing), BATCH)? {
            self.edit_key(row, |row| {
                row.spaced_by = None;
                row.offer(now);
            });
        }
        Ok(())
    }

    fn admission<'r>(&self, row: &'r KeyRow, turn: &'r Turn) -> Admission<'r> {
        Admission { turn, key: &row.key, memory: &row.memory, now: self.horizon() }
    }

    /// Finds what each key offers.
    fn visit(&mut self, rows: Vec<KeyRow>, claim: &Claim<'_>) -> Result<Vec<Visit>, T::Error> {
        let (turn, share, horizon) =
            (claim.turn, (claim.quota.jobs / rows.len()).max(1), self.horizon());
        let limited = rows.iter().filter(|row| self.admission(row, turn).counts_running());
        let limited = texts(limited.map(|row| &row.key));
        let mut counts = self.tables.count(&limited, Counted::Running)?.into_iter();
        let probes = texts(rows.iter().filter_map(|row| row.memory.probe.as_ref()));
        let mut probes = self.tables.jobs(&probes)?.into_iter();

        let visit = |row: KeyRow| {
            let admission = self.admission(&row, turn);
            let running = admission.counts_running().then(|| counts.next()).flatten().unwrap_or(0);
            let probe_until = match row.memory.probe.as_ref().and_then(|_| probes.next()?) {
                Some(JobRow { stage: Stage::Running { until }, .. }) => Some(until),
                _ => None,
            };
            let leave = admission.leave(running, probe_until, share);
            Visit { row, running, leave, offered: Vec::new(), next_due: None, taken: Vec::new() }
        };
        let mut visits = Vec::from_iter(rows.into_iter().map(visit));

        // A slice has one job more than is wanted. It doubles while suspects are in the way.
        let wanted = |visit: &Visit| match (visit.leave, claim.passed(&visit.row.key)) {
            (Leave::Take(jobs), passed) => Some((passed, jobs + passed)),
            (Leave::Probe { .. }, 0) => Some((0, 1)),
            _ => None,
        };
        let slices = visits.iter().filter_map(|visit| {
            wanted(visit).map(|(skip, count)| Slice::Oldest {
                key: &visit.row.key,
                skip,
                count: count + 1,
            })
        });
        let mut lines = self.tables.lines(&Vec::from_iter(slices))?.into_iter();
        for visit in &mut visits {
            let Some((_, count)) = wanted(visit) else { continue };
            let mut line = lines.next().unwrap_or_default();
            let due = line
                .iter()
                .take(count)
                .take_while(|job| job.due_in_line() <= Some(horizon))
                .count();
            visit.next_due = line.get(due).and_then(JobRow::due_in_line);
            line.truncate(due);
            visit.offered = line;
            if let Leave::Probe { if_tried } = visit.leave
                && let Some(oldest) = visit.offered.pop()
            {
                match self.untried_job(&visit.row.key)? {
                    None if if_tried > horizon && oldest.has_failed => {
                        visit.next_due = Some(if_tried)
                    }
                    untried => {
                        (visit.offered, visit.next_due) = (vec![untried.unwrap_or(oldest)], Some(0))
                    }
                }
            }
        }
        Ok(visits)
    }

    /// A job to probe with, by the rule at [`PROBE_CHOICE`].
    fn untried_job(&mut self, key: &str) -> Result<Option<JobRow>, T::Error> {
        let (by, millis) = (self.horizon(), self.now / 1000);
        let due = self.tables.count(&[key], Counted::Due { by, most: PROBE_REACH })?;
        let skip = (millis / 2 % i64::from(due[0].clamp(1, PROBE_REACH))) as usize;
        let mut slices = [
            Slice::Newest { key, by, count: PROBE_CHOICE },
            Slice::Oldest { key, skip, count: PROBE_CHOICE },
        ];
        slices.rotate_left(millis as usize % 2);
        let mut jobs = self.tables.lines(&slices)?.into_iter().flatten();
        Ok(jobs.find(|job| !job.has_failed && job.due_in_line() <= Some(by)))
    }

    /// Leases the chosen jobs, as far as their payloads fit, and counts them.
    fn lease(&mut self, visits: &mut [Visit], claim: &mut Claim<'_>) -> Result<usize, T::Error> {
        let chosen =
            visits.iter().flat_map(|visit| visit.taken.iter().map(|&at| &visit.offered[at]));
        let contents = self.tables.contents(&Vec::from_iter(chosen), claim.bytes)?;
        let (count, mut contents) = (contents.len(), contents.into_iter());
        let (now, until) = (self.now, self.now + ahead(claim.turn.span));
        for Visit { row: KeyRow { key, memory, .. }, running, leave, offered, taken, .. } in visits
        {
            taken.truncate(contents.len());
            let destination = (!memory.state.is_empty()).then(|| Arc::from(&*memory.state));
            let paused_for = duration(now - memory.pause.stopped(claim.pause.stopped(now)));
            let is_probe = matches!(leave, Leave::Probe { .. });
            let is_paced = memory.allowance.spacing > 0 && !is_probe;
            for ((&at, contents), crowd) in taken.iter().zip(contents.by_ref()).zip(*running + 1..)
            {
                let job = &offered[at];
                let due = job.due_in_line().unwrap_or(now);
                claim.bytes = claim.bytes.saturating_sub(contents.payload.len());
                claim.worked.lateness.push(duration(now.saturating_sub(due)));
                // A job with no id cannot be settled. Its lease keeps it out of the way of the others.
                claim.worked.claimed.extend((!job.id.is_empty()).then(|| Claimed {
                    id: job.id.clone(),
                    key: key.clone(),
                    payload: contents.payload,
                    state: contents.state,
                    standing: Standing::after(job.losses),
                    destination: destination.clone(),
                    is_probe,
                    crowd: is_paced.then_some(crowd),
                    paused_for,
                }));
                let (stage, token) = (Stage::Running { until }, Some(claim.turn.token));
                self.put(JobRow { stage, token, ..job.clone() }, Edit::Claim { due });
            }
        }
        if claim.bytes == 0 {
            claim.quota.jobs = 0;
        }
        Ok(count)
    }

    /// Gives a key its next turn, which is `back` if it has more due jobs. Returns the key if it has only
    /// suspects left, and so has no turn until the claim is over.
    fn reschedule(
        &mut self,
        visit: Visit,
        back: Option<Micros>,
        claim: &Claim<'_>,
    ) -> Option<Arc<str>> {
        let Visit { row, leave, offered, next_due, taken, .. } = visit;
        let (now, passed) = (self.now, claim.passed(&row.key));
        let next_due = if offered.len() > taken.len() { Some(0) } else { next_due };
        let is_due = next_due.is_some_and(|due| due <= self.horizon());
        let pace =
            self.admission(&row, claim.turn).pace_after(taken.len()).filter(|_| !taken.is_empty());
        let set_aside =
            (passed > 0 && !is_due && matches!(leave, Leave::Take(_) | Leave::Probe { .. }))
                .then(|| row.key.clone());
        self.edit_key(row, |row| {
            match leave {
                Leave::Paused => row.turn_at = None,
                Leave::Held(Hold { until, filled, spaced_by }) => {
                    (row.turn_at, row.filled) = (until, filled.or(row.filled));
                    row.spaced_by = spaced_by.or(row.spaced_by);
                }
                _ if set_aside.is_some() => row.turn_at = None,
                _ if !is_due => row.turn_at = next_due,
                // One that the round did not reach keeps its place.
                _ if taken.is_empty() && passed == 0 => {}
                _ => row.turn_at = back.or(row.turn_at),
            }
            if let (Leave::Probe { .. }, [at]) = (leave, &taken[..]) {
                (row.memory.probed_at, row.memory.probe) = (now, Some(offered[*at].id.clone()));
            }
            if let Some((pace, paid_at)) = pace {
                row.memory.pace = Some(pace);
                row.remember_until(paid_at);
            }
        });
        set_aside
    }
}

impl Claim<'_> {
    fn passed(&self, key: &str) -> usize {
        self.passed.get(key).copied().unwrap_or(0)
    }

    /// Picks from what a key offers, and uses up the quota.
    fn choose(&mut self, Visit { row, leave, offered, taken, .. }: &mut Visit) {
        let (quota, wanted) =
            (&mut self.quota, if let Leave::Take(jobs) = *leave { jobs } else { 1 });
        for (at, job) in offered.iter().enumerate() {
            match Standing::after(job.losses) {
                _ if quota.jobs == 0 || taken.len() == wanted => return,
                Standing::Suspect if quota.suspects == 0 => {
                    *self.passed.entry(row.key.clone()).or_default() += 1;
                    self.looked_past += 1;
                    continue;
                }
                Standing::Isolated if !quota.idle => {
                    (self.is_at_isolated, quota.jobs) = (true, 0);
                    return;
                }
                Standing::Suspect => quota.suspects -= 1,
                Standing::Isolated => quota.jobs = 1,
                Standing::Trusted | Standing::Condemned => {}
            }
            (quota.jobs, quota.idle) = (quota.jobs - 1, false);
            taken.push(at);
        }
    }
}
