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
mod proposals;
mod searches;
mod token;
mod trend;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use backoff_queue::Store;
use guard::Guard;
use monitor::Monitor;
use proposals::Proposals;
use searches::Searches;
use token::Token;
use tokio::net::TcpListener;

use crate::exit::{Outcome, Stop};
use crate::output::{self, escape, secrets};
use crate::signals::{Signal, Signals};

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
    /// For pages. A change has `patient_store`, which waits out a failover and keeps no page waiting.
    store: Store,
    patient_store: Store,
    allows_changes: bool,
    guard: Guard,
    monitor: Monitor,
    proposals: Proposals,
    searches: Searches,
}

type Shared = axum::extract::State<Arc<Site>>;

impl Serve {
    pub(super) async fn run(&self) -> Outcome {
        let guard = Guard::new(self.listen.ip(), &self.allow_host, Token::new(self.listen.ip())?);
        let open = || super::place::existing_store(&self.url, Duration::ZERO);
        let (store, patient_store) = (open().await?.patience(PAGE_PATIENCE), open().await?);
        let site = Arc::new(Site {
            label: escape::line(&secrets::mask(&self.url)),
            monitor: Monitor::new(store.clone()),
            store,
            patient_store,
            allows_changes: self.allow_changes,
            guard,
            proposals: Proposals::default(),
            searches: Searches::default(),
        });

        let mut signals = Signals::catch_unless_ignored(&[
            Signal::INTERRUPT,
            Signal::TERMINATE,
            Signal::HANG_UP,
        ])?;
        let failure = |error| Stop::Failure(format!("cannot listen on {}: {error}", self.listen));
        let listener = TcpListener::bind(self.listen).await.map_err(failure)?;
        let address = listener.local_addr().map_err(failure)?;
        let mode = if self.allow_changes { "changes are allowed" } else { "read-only" };
        let url = format!("http://{address}/{}", site.guard.token.query());
        match output::print(&format!("serving {} at {url} ({mode})\n", site.label)) {
            Ok(()) | Err(Stop::ClosedPipe) => {}
            Err(stop) => return Err(stop),
        }

        tokio::select! {
            served = axum::serve(listener, router(site.clone())).into_future() => served.map_err(failure)?,
            () = site.monitor.watch() => {}
            _ = signals.next() => {}
        }
        site.proposals.stop_all("the server was stopped").await;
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
        .route("/errors", get(pages::errors))
        .route("/pulse", get(pages::pulse))
        .route("/propose", post(changes::propose))
        .route("/change", get(pages::change))
        .route("/confirm", post(changes::confirm))
        .route("/decline", post(changes::decline))
        .route("/stop", post(changes::stop))
        .route("/sign-in", post(token::sign_in))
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
