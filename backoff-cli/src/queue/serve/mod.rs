//! `backoff queue serve`. Every request passes the `guard`. The `pages` only read, and `changes` has
//! all that writes. Their HTML is in the crate's `templates` folder, where every value is escaped.

mod changes;
mod chart;
mod guard;
mod links;
mod monitor;
mod page;
mod pages;
mod prometheus;
mod proposal;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use backoff_queue::Store;
use changes::Proposals;
use guard::Guard;
use monitor::Monitor;
use tokio::net::TcpListener;

use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, escape, secrets};
use crate::signals::Signals;

/// How long a page waits for a store that is down, before it says so.
const PAGE_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// sqlite://PATH, postgres://HOST/DATABASE, redis://HOST, redis+cluster://… or redis+sentinel://…; rediss for TLS
    url: String,
    /// HOST:PORT to listen on; with port 0 the system chooses one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8642", value_parser = resolve)]
    listen: SocketAddr,
    /// Let the page run, redrive, cancel, purge, pause and resume jobs
    #[arg(long)]
    allow_changes: bool,
    /// A name by which the page is reached, other than localhost or an IP address; may be repeated
    #[arg(long, value_name = "NAME", value_parser = guard::parse_host)]
    allow_host: Vec<String>,
}

/// What all requests share.
struct Site {
    /// The store's URL, with no password.
    label: String,
    /// For pages. A change has `patient_store`, which waits out a failover.
    store: Store,
    patient_store: Store,
    allows_changes: bool,
    guard: Guard,
    monitor: Monitor,
    proposals: Proposals,
}

type Shared = axum::extract::State<Arc<Site>>;

impl Serve {
    pub(super) async fn run(&self) -> Outcome {
        let guard = Guard::new(self.listen.ip(), &self.allow_host)?;
        let patient_store = super::existing_store(&self.url, Duration::ZERO).await?;
        let store = patient_store.clone().patience(PAGE_PATIENCE);
        let site = Arc::new(Site {
            label: escape::line(&secrets::mask(&self.url)),
            monitor: Monitor::new(store.clone()),
            store,
            patient_store,
            allows_changes: self.allow_changes,
            guard,
            proposals: Proposals::default(),
        });

        let mut signals = Signals::catch()?;
        let failure = |error| Stop::Failure(format!("cannot listen on {}: {error}", self.listen));
        let listener = TcpListener::bind(self.listen).await.map_err(failure)?;
        let address = listener.local_addr().map_err(failure)?;
        let mode = if self.allow_changes { "changes are allowed" } else { "read-only" };
        match output::print(&format!("serving {} at http://{address}/ ({mode})\n", site.label)) {
            Ok(()) | Err(Stop::ClosedPipe) => {}
            Err(stop) => return Err(stop),
        }

        tokio::select! {
            served = axum::serve(listener, router(site.clone())).into_future() => served.map_err(failure)?,
            () = site.monitor.watch() => {}
            _ = signals.next() => {}
        }
        if site.proposals.is_any_applying() {
            output::tell(Level::Warning, "a change was cut short; make it again to do the rest");
        }
        Ok(())
    }
}

fn router(site: Arc<Site>) -> Router {
    let asset = |kind: &'static str, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(pages::overview))
        .route("/jobs", get(pages::jobs))
        .route("/job", get(pages::job))
        .route("/keys", get(pages::keys))
        .route("/changes", post(changes::propose))
        .route("/changes/{id}", get(changes::show))
        .route("/changes/{id}/confirm", post(changes::confirm))
        .route("/changes/{id}/stop", post(changes::stop))
        .route("/metrics", get(prometheus::metrics))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/live.js", asset("text/javascript; charset=utf-8", include_str!("live.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .fallback(page::not_found)
        .layer(axum::middleware::from_fn_with_state(site.clone(), guard::check))
        .with_state(site)
}

fn resolve(address: &str) -> io::Result<SocketAddr> {
    let advised =
        |error| io::Error::other(format!("{error}; write HOST:PORT, such as 127.0.0.1:8642"));
    address
        .to_socket_addrs()
        .map_err(advised)?
        .next()
        .ok_or_else(|| io::Error::other("it has no address"))
}
