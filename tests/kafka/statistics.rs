//! What a consumer has fetched, from the statistics that rdkafka logs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use backoff_tests::eventually;

use crate::site::Site;

/// One report of a site's consumer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fetched {
    pub(crate) records: u64,
    /// Of those that no handler has been given.
    pub(crate) bytes_held: u64,
    pub(crate) rebalances: u64,
}

static REPORTS: Mutex<BTreeMap<String, Vec<Fetched>>> = Mutex::new(BTreeMap::new());

pub(crate) fn listen() {
    let _ = log::set_logger(&Listener);
    log::set_max_level(log::LevelFilter::Info);
}

impl Site {
    pub(crate) fn keep_statistics(&mut self) {
        self.config.set("statistics.interval.ms", "150");
    }

    /// A report that was made after this call began.
    pub(crate) async fn fetched(&self) -> Fetched {
        let reports = || REPORTS.lock().unwrap().get(&self.name).cloned().unwrap_or_default();
        let wanted = reports().len() + 2;
        eventually("statistics", async || reports().len() >= wanted).await;
        *reports().last().unwrap()
    }

    /// Waits until records that were prefetched behind a held one have been let go.
    pub(crate) async fn pauses(&self) {
        eventually("a pause", async || {
            matches!(self.fetched().await, Fetched { records: 1.., bytes_held: 0, .. })
        })
        .await;
    }
}

struct Listener;

impl log::Log for Listener {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let text = record.args().to_string();
        if !text.contains(r#"client_type: "consumer""#) {
            return;
        }
        let values = |key| text.split(key).skip(1).filter_map(|it| it.split([',', '"']).next());
        let numbers = |key| values(key).map(|it| it.parse::<u64>().unwrap());
        let report = Fetched {
            records: numbers(" rxmsgs: ").next().unwrap(),
            bytes_held: numbers(" fetchq_size: ").sum(),
            rebalances: numbers(" rebalance_cnt: ").sum(),
        };
        let client = values(" client_id: \"").next().unwrap();
        REPORTS.lock().unwrap().entry(client.into()).or_default().push(report);
    }

    fn flush(&self) {}
}
