//! One policy's report, for a terminal.

use backoff_core::__private::cli::format_rate;
use backoff_core::{Breaker, Policy, Throttle};

use super::Report;
use crate::outlook::{AtBreaker, Outlook, Wait};
use crate::output::time::Time;
use crate::output::{count, table};

const BAR: u128 = 40;
const MAX_ROWS: usize = 30;

pub(super) fn of(report: &Report) -> String {
    let mut head = Vec::new();
    head.extend(report.name.clone().map(|name| ("Name", name)));
    head.extend(report.environment.clone().map(|name| ("Environment", name)));
    head.extend(report.switched_to.clone().map(|name| ("Switched to", name)));
    head.extend(report.revision.clone().map(|revision| ("Revision", revision)));
    head.push(("Policy", report.policy.to_string()));
    let settings = report.settings.iter().map(|it| [table::clip(&it.text, 70), it.origin()]);
    let settings = table::columns(["Setting", "Set by"], &settings.collect::<Vec<_>>());

    let parts = [table::record(&head), settings, waits(report), table::record(&summary(report))];
    parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")
}

/// How many retries there are.
pub(super) fn retries(outlook: &Outlook) -> String {
    match (outlook.retries_min, outlook.retries_max) {
        (None, _) if outlook.total_max.is_some() => "until the deadline".into(),
        (None, _) => "unlimited".into(),
        (Some(min), None) => format!("{min} or more"),
        (Some(min), Some(max)) if min == max => min.to_string(),
        (Some(min), Some(max)) => format!("{min} to {max}"),
    }
}

/// The worst case, and what it counts.
pub(super) fn worst_case(outlook: &Outlook) -> String {
    match (outlook.total_max, outlook.elapsed_max) {
        (None, _) => "unbounded, with no limit on retries and no deadline".into(),
        (Some(total), None) => format!("{total} of waiting, not counting the time in attempts"),
        (Some(total), Some(elapsed)) => {
            format!("{total} of waiting; {elapsed} with the attempts' timeouts")
        }
    }
}

fn at_breaker(breaker: Breaker, AtBreaker { wait_max, total_max }: AtBreaker) -> String {
    let then = match (wait_max, total_max) {
        (Some(Time(0)), _) if breaker.wait().is_none() => "other calls go all the same".into(),
        (Some(Time(0)), _) => "other calls fail fast".into(),
        (Some(wait), Some(total)) => {
            format!("a call waits up to {wait} in line, so the worst case is {total} of waiting")
        }
        (Some(wait), None) => format!("a call waits up to {wait} in line"),
        (None, _) => "a call waits in line for as long as it takes".into(),
    };
    let (after, probe) =
        (count(breaker.after().into(), "failed call"), Time::from(breaker.probe()));
    format!(
        "opens after {after} in a row, and probes about every {probe}\nwhile it is open, {then}"
    )
}

fn at_throttle(policy: &Policy, throttle: Throttle) -> String {
    let together =
        (throttle.burst() > 1).then(|| format!(" in bursts of up to {}", throttle.burst()));
    let written = [
        throttle.rate().map(|rate| format_rate(rate) + &together.unwrap_or_default()),
        throttle.concurrency().map(|most| format!("{most} at once")),
    ];
    let limit = match written.into_iter().flatten().collect::<Vec<_>>().join(", and ") {
        none if none.is_empty() => "no limit until the destination says".into(),
        written => format!("at most {written}; less if the destination says"),
    };
    let wait = policy
        .deadline()
        .map_or("for as long as it takes, beside the worst case above".into(), |deadline| {
            format!("until its deadline of {}", Time::from(deadline))
        });
    format!("{limit} \"slow down\"\na call waits for its turn {wait}")
}

fn waits(report: &Report) -> String {
    // A short list is clearest in full. In a long one, equal waits share a row.
    let merge = report.waits.len() > 10;
    let runs: Vec<_> = report.waits.chunk_by(|a, b| merge && a == b).take(MAX_ROWS).collect();
    let Some(longest) = runs.iter().map(|run| run[0].max).max() else { return String::new() };

    let mut shown = 0;
    let row = |run: &&[Wait]| {
        let (first, wait) = (shown + 1, run[0]);
        shown += run.len();
        let number = if first == shown { first.to_string() } else { format!("{first}-{shown}") };
        [number, wait.min.to_string(), wait.max.to_string(), bar(wait, longest)]
    };
    let rows: Vec<_> = runs.iter().map(row).collect();
    let rest = match report.outlook.retries_max.map(|most| most.saturating_sub(shown as u64)) {
        Some(0) => String::new(),
        Some(more) => format!("… and up to {more} more\n"),
        None if report.outlook.total_max.is_some() => "… and so on, until the deadline\n".into(),
        None => "… and so on, without end\n".into(),
    };
    table::columns(["Retry", "Shortest", "Longest", ""], &rows) + &rest
}

/// Solid as far as the shortest wait, and shaded from there to the longest.
fn bar(wait: Wait, longest: Time) -> String {
    let cells = |time: Time| (time.0 * BAR).div_ceil(longest.0.max(1)) as usize;
    "█".repeat(cells(wait.min)) + &"░".repeat(cells(wait.max).saturating_sub(cells(wait.min)))
}

fn summary(report: &Report) -> Vec<(&'static str, String)> {
    let Report { policy, outlook, .. } = report;
    let cut_short = policy.deadline().is_some()
        && outlook.retries_min.is_some_and(|min| policy.max().is_none_or(|max| min < max.into()));
    let why = match () {
        () if policy.hold().is_some() && policy.max().is_some() => {
            ": on hold, a call returns its first error"
        }
        () if cut_short => " before the deadline; fewer if attempts are slow",
        () => "",
    };
    let mut lines = vec![("Retries", retries(outlook) + why), ("Worst case", worst_case(outlook))];
    if let Some(Wait { min, max }) = report.hold {
        let wait = if min == max { min.to_string() } else { format!("{min} to {max}") };
        let text = format!(
            "a message waits {wait} each time, and spends no attempt\n\
             one that has come to a longer wait of the policy's own keeps that",
        );
        lines.push(("On hold", text));
    }
    if let Some(time) = policy.reset_after().map(Time::from) {
        lines.push(("Reset", format!("an attempt that fails after {time} starts all this afresh")));
    }
    if policy.budget().is_some() {
        lines.push((
            "Budget",
            "when it is empty, a call stops sooner and a message waits longer".into(),
        ));
    }
    if let Some((breaker, at)) = policy.breaker().zip(report.breaker) {
        lines.push(("Breaker", at_breaker(breaker, at)));
    }
    lines.extend(policy.throttle().map(|throttle| ("Throttle", at_throttle(policy, throttle))));
    if !policy.inner_retries() {
        lines.push(("Inner calls", "make one attempt each while this call is on a retry".into()));
    }
    lines.extend(report.rule_of_thumb.as_ref().map(|rule| ("Rule of thumb", rule.text())));
    lines
}
