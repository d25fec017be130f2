//! `backoff simulate`: many clients in virtual time, each driving core's own state machine.

mod charts;
mod clients;
mod contention;
mod limit;
mod model;
mod outage;
mod process;

use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use serde::Serialize;

use self::model::{Model, Row};
use crate::exit::{Outcome, Stop};
use crate::output::{self, progress, table};
use crate::policy::Source;

/// The most requests that one policy may be expected to make in all its trials: about a minute's work.
const MAX_REQUESTS: f64 = 300e6;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Clients start together, and each needs one successful write to a versioned row
    Contention {
        #[command(flatten)]
        common: Common,
        /// How many clients contend
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=10_000))]
        clients: u32,
        /// How many runs to average
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
        trials: u32,
    },
    /// Steady traffic to a server of limited capacity, which goes down for a while
    Outage {
        #[command(flatten)]
        common: Common,
        /// How many clients there are; each starts a call every second
        #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=200_000))]
        clients: u32,
        /// How many runs to average
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
        trials: u32,
        /// How long the server is down, from 0s to 10m
        #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = downtime)]
        downtime: Duration,
        /// What the server can serve, as a multiple of the steady load, from 1 to 100
        #[arg(long, value_name = "FACTOR", default_value_t = 1.5, value_parser = capacity)]
        capacity: f64,
        /// How many processes the clients are spread over, each with its own budget, breaker and throttle
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=200_000))]
        processes: u32,
        /// The share of requests that fail while the server is up, such as 0.2 or 20%
        #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
        flaky: f64,
    },
    /// Clients of a server that says "slow down"
    Limit {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        options: limit::Options,
        /// How many runs to average
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
        trials: u32,
    },
}

#[derive(clap::Args)]
pub(crate) struct Common {
    /// Up to 20 policies to compare: each in the text form or, with --config, a name
    #[arg(value_name = "POLICY", required = true)]
    policies: Vec<String>,
    #[command(flatten)]
    source: Source,
    /// The same seed gives the same results
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Draw a chart into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

pub(crate) fn run(command: Command) -> Outcome {
    match command {
        Command::Contention { common, clients, trials } => {
            let rows = common.simulate(&contention::Contention { clients }, trials)?;
            if let Some(path) = &common.svg {
                charts::contention(path, clients, &rows)?;
            }
            common.print(
                &rows,
                ["Calls", "Time", "Gave up", "Policy"],
                |Row { policy, results: it }| {
                    let time = milliseconds(it.time_ms);
                    [
                        format!("{:.1}", it.calls),
                        time,
                        format!("{:.1}", it.gave_up),
                        policy.to_string(),
                    ]
                },
            )
        }
        Command::Outage { common, clients, trials, downtime, capacity, processes, flaky } => {
            let model = outage::Outage { clients, processes, downtime, capacity, flaky };
            let rows = common.simulate(&model, trials)?;
            if let Some(path) = &common.svg {
                charts::outage(path, &model, &rows)?;
            }
            let heading = [
                "Succeeded",
                "Gave up",
                "Pending",
                "Amplification",
                "Peak load",
                "Recovery",
                "Longest call",
                "Policy",
            ];
            common.print(&rows, heading, |Row { policy, results: it }| {
                [
                    format!("{:.1}%", 100.0 * it.success_rate),
                    format!("{:.1}%", 100.0 * it.gave_up_rate),
                    format!("{:.1}%", 100.0 * it.pending_rate),
                    format!("{:.2}x", it.amplification),
                    format!("{:.1}x", it.peak_load),
                    it.recovery_ms.map_or("never".into(), milliseconds),
                    milliseconds(it.longest_call_ms),
                    policy.to_string(),
                ]
            })
        }
        Command::Limit { common, options, trials } => {
            let mut rows = Vec::new();
            for model in options.models() {
                rows.extend(common.simulate(&model, trials)?);
            }
            if let Some(path) = &common.svg {
                charts::limit(path, &rows)?;
            }
            let heading =
                ["Server", "Succeeded", "Amplification", "Time", "Against the least", "Policy"];
            common.print(&rows, heading, |Row { policy, results: it }| {
                [
                    it.server.clone(),
                    format!("{:.1}%", 100.0 * it.success_rate),
                    format!("{:.2}x", it.amplification),
                    milliseconds(it.time_ms),
                    format!("{:.2}x", it.time_ms / it.least_ms),
                    policy.to_string(),
                ]
            })
        }
    }
}

impl Common {
    /// Checks every policy before running any.
    fn simulate<M: Model>(&self, model: &M, trials: u32) -> Outcome<Vec<Row<'_, M::Results>>> {
        if self.policies.len() > 20 {
            return Err(Stop::Usage(format!(
                "{} policies were given; the limit is 20",
                self.policies.len()
            )));
        }
        self.source.spare(self.svg.as_deref())?;
        let mut policies = Vec::new();
        for argument in &self.policies {
            let policy = self.source.resolve(argument)?;
            let requests = model.requests(&policy).map_err(Stop::Usage)? * f64::from(trials);
            if requests > MAX_REQUESTS {
                return Err(Stop::Usage(format!(
                    "`{}` could make {:.0} million requests, and the limit is {:.0} million; use \
                     fewer clients or trials",
                    table::clip(argument, 80),
                    (requests / 1e6).ceil(),
                    MAX_REQUESTS / 1e6,
                )));
            }
            policies.push((argument, policy));
        }

        let (bar, mut done) = (progress::bar("Simulating", Some(100)), 0.0);
        let percent_per_trial = 100.0 / f64::from(trials) / policies.len() as f64;
        let rows = policies.into_iter().map(|(argument, policy)| {
            let results = model.run(&policy, trials, self.seed, |share| {
                done += share * percent_per_trial;
                bar.set_position(done as u64);
            });
            Row { policy: argument, results }
        });
        Ok(rows.collect())
    }

    fn print<'a, R: Serialize, const N: usize>(
        &self,
        rows: &[Row<'a, R>],
        heading: [&str; N],
        cells: impl Fn(&Row<'a, R>) -> [String; N],
    ) -> Outcome {
        match self.json {
            true => output::print_json(&rows),
            false => {
                output::print(&table::columns(heading, &rows.iter().map(cells).collect::<Vec<_>>()))
            }
        }
    }
}

fn milliseconds(milliseconds: f64) -> String {
    match milliseconds < 1000.0 {
        true => format!("{milliseconds:.0} ms"),
        false => format!("{:.2} s", milliseconds / 1000.0),
    }
}

fn downtime(text: &str) -> Result<Duration, String> {
    let downtime = backoff_core::__private::cli::parse_duration(text)?;
    let allowed = Duration::ZERO..=Duration::from_secs(600);
    allowed.contains(&downtime).then_some(downtime).ok_or("use 0s to 10m".into())
}

fn share(text: &str) -> Result<f64, String> {
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.trim_end().parse().map(|percent: f64| percent / 100.0),
        None => text.parse(),
    };
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("use 0 to 1, or a percentage such as 20%".into())
}

fn capacity(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|it| (1.0..=100.0).contains(it))
        .ok_or("use a number from 1 to 100".into())
}
