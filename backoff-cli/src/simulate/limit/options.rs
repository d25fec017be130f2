//! The command line of `simulate limit`, and the kinds of server that it knows by name.

use std::time::Duration;

use backoff_core::__private::cli::{parse_duration, parse_rate};
use clap::{ValueEnum, value_parser};

use super::Limited;
use super::server::{Limits, Rate};
use crate::simulate::process::{SECOND, time};
use crate::simulate::share;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The kinds of server to try. The default is all, unless --rate, --concurrency or --flaky describes one
    #[arg(long, value_name = "KIND", value_delimiter = ',', conflicts_with_all = ["rate", "concurrency", "flaky", "retry_after"])]
    server: Vec<Kind>,
    /// The rate that the server takes, such as 50/s or 600/10s
    #[arg(long, value_name = "RATE", value_parser = rate)]
    rate: Option<Rate>,
    /// The most requests that it takes together [default: a second's]
    #[arg(long, value_name = "N", requires = "rate", value_parser = value_parser!(u32).range(1..))]
    burst: Option<u32>,
    /// It counts requests afresh in each of the rate's periods
    #[arg(long, requires = "rate", conflicts_with_all = ["burst", "then"])]
    windows: bool,
    /// What its rate becomes, half-way through the calls
    #[arg(long, value_name = "RATE", requires = "rate", value_parser = rate)]
    then: Option<Rate>,
    /// The most requests that it serves at once
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    concurrency: Option<u32>,
    /// The share of requests that it refuses at random, such as 0.05 or 5%
    #[arg(long, value_name = "SHARE", value_parser = share)]
    flaky: Option<f64>,
    /// Its refusals have a Retry-After
    #[arg(long)]
    retry_after: bool,
    /// The mean time of a request that is served, from 1ms to 1m
    #[arg(long, value_name = "DURATION", default_value = "100ms", value_parser = latency)]
    latency: Duration,
    /// How many clients there are; each starts a call as its last one ends
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u32).range(1..=100_000))]
    clients: u32,
    /// Calls arrive at random at this rate instead, however many are waiting
    #[arg(long, value_name = "RATE", conflicts_with = "clients", value_parser = rate)]
    arrivals: Option<Rate>,
    /// How many calls there are [default: 6000, or 20 s of the server's rate if that is more]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=2_000_000))]
    calls: Option<u32>,
    /// How many processes the clients are spread over, each with its own throttle [default: 1, and 10 for `shared`]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
    processes: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    /// 50 a second, 50 together, with Retry-After
    Bucket,
    /// 50 a second, 5 together
    SmallBurst,
    /// The same, with Retry-After
    SmallBurstHint,
    /// 3 a second
    Slow,
    /// 1,000 a second
    Fast,
    /// 600 in each 10 seconds, with Retry-After
    Windows,
    /// 8 at once
    AtOnce,
    /// 100 a second, and then 20
    Falling,
    /// 20 a second, and then 200
    Rising,
    /// 50 a second, from 10 processes
    Shared,
    /// 200 a second, and it refuses 5% at random
    Random,
    /// It never refuses
    Unlimited,
}

impl Options {
    pub(in crate::simulate) fn models(&self) -> Vec<Limited> {
        let own = Limits {
            rate: self.rate,
            later_rate: self.then,
            burst: self.burst,
            has_windows: self.windows,
            concurrency: self.concurrency,
            flaky: self.flaky.unwrap_or_default(),
            has_hint: self.retry_after,
        };
        if self.rate.is_some() || self.concurrency.is_some() || self.flaky.is_some() {
            return vec![self.model("custom".into(), own, 1)];
        }
        let kinds = if self.server.is_empty() { Kind::value_variants() } else { &self.server };
        let model = |&kind: &Kind| {
            let name = kind.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default();
            let limits =
                Limits { has_hint: kind.limits().has_hint || self.retry_after, ..kind.limits() };
            self.model(name, limits, if kind == Kind::Shared { 10 } else { 1 })
        };
        kinds.iter().map(model).collect()
    }

    fn model(&self, name: String, limits: Limits, processes: u32) -> Limited {
        let in_20_seconds = limits.rate.map_or(0.0, |rate| 20.0 * rate.per_second());
        Limited {
            name,
            limits,
            latency: time(self.latency),
            clients: self.clients,
            arrivals: self.arrivals,
            calls: self.calls.unwrap_or(in_20_seconds.clamp(6000.0, 2e6) as u32),
            processes: self.processes.unwrap_or(processes),
        }
    }
}

impl Kind {
    fn limits(self) -> Limits {
        let each_second = |count| Some(Rate { count, period: SECOND });
        let at = |count| Limits { rate: each_second(count), ..Limits::default() };
        match self {
            Self::Bucket => Limits { has_hint: true, ..at(50) },
            Self::SmallBurst => Limits { burst: Some(5), ..at(50) },
            Self::SmallBurstHint => Limits { burst: Some(5), has_hint: true, ..at(50) },
            Self::Slow => at(3),
            Self::Fast => at(1000),
            Self::Windows => {
                let rate = Some(Rate { count: 600, period: 10 * SECOND });
                Limits { rate, has_windows: true, has_hint: true, ..Limits::default() }
            }
            Self::AtOnce => Limits { concurrency: Some(8), ..Limits::default() },
            Self::Falling => Limits { later_rate: each_second(20), ..at(100) },
            Self::Rising => Limits { later_rate: each_second(200), ..at(20) },
            Self::Shared => at(50),
            Self::Random => Limits { flaky: 0.05, ..at(200) },
            Self::Unlimited => Limits::default(),
        }
    }
}

fn rate(text: &str) -> Result<Rate, String> {
    let (count, period) = parse_rate(text)?;
    let rate = Rate { count, period: time(period) };
    (1.0 / 3600.0..=1e6)
        .contains(&rate.per_second())
        .then_some(rate)
        .ok_or("use 1/h to 1000000/s".into())
}

fn latency(text: &str) -> Result<Duration, String> {
    let latency = parse_duration(text)?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(60);
    allowed.contains(&latency).then_some(latency).ok_or("use 1ms to 1m".into())
}
