//! Who may see the page, and who may change anything through it.
//!
//! Any site that the operator visits can make their browser send requests here. One that points its own
//! name at this address could read the answers too, so `Host` must be a name that we know. One that
//! submits a form cannot hide where it is from, so a POST must be from our own page. Other users of the
//! machine, or of the network, are kept out by the `token`.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use headers::{HeaderMapExt, Host, Origin};

use super::Shared;
use super::token::Token;

/// These hold nothing of the store's, and the form that asks for the token needs them.
const PUBLIC: [&str; 3] = ["/sign-in", "/style.css", "/icon.svg"];

/// On every answer. Should some text ever escape its escaping, it could still run no script.
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, a browser would send `Origin: null` with our own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) struct Guard {
    is_on_loopback: bool,
    hosts: Vec<String>,
    pub(super) token: Token,
}

/// Why a request gets no page.
enum Refusal {
    Host,
    Origin,
    ReadOnly,
}

impl Guard {
    pub(super) fn new(address: IpAddr, hosts: &[String], token: Token) -> Self {
        Self { is_on_loopback: is_loopback(address), hosts: hosts.into(), token }
    }

    /// The answer to a request that is to go no further.
    fn intercept(&self, request: &Request, allows_changes: bool) -> Option<Response> {
        let (uri, headers) = (request.uri(), request.headers());
        let only_reads = [Method::GET, Method::HEAD].contains(request.method());
        let Some(host) = headers.typed_get::<Host>().filter(|host| self.knows(host.hostname()))
        else {
            return Some(Refusal::Host.into_response());
        };
        if (!only_reads || headers.contains_key(header::ORIGIN)) && !is_from(&host, headers) {
            return Some(Refusal::Origin.into_response());
        }
        // Prometheus cannot know a token that changes at each start, and the metrics hold only counts.
        if PUBLIC.contains(&uri.path()) || (uri.path() == "/metrics" && self.token.is_made_here) {
            return None;
        }
        if only_reads && let Some(answer) = self.token.take_from(uri, headers) {
            return Some(answer);
        }
        if !self.token.is_in(headers) {
            let overview = Uri::from_static("/");
            return Some(self.token.ask(if only_reads { uri } else { &overview }, headers));
        }
        (!only_reads && !allows_changes).then(|| Refusal::ReadOnly.into_response())
    }

    /// The port is not checked, since a tunnel or a container changes it.
    fn knows(&self, host: &str) -> bool {
        let address = host.trim_matches(['[', ']']).parse();
        address.is_ok_and(|address| is_loopback(address) || !self.is_on_loopback)
            || self
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|known| known.eq_ignore_ascii_case(host))
    }
}

/// Whether one of our own pages sent the request. A browser says so itself over TLS and on loopback,
/// which holds even where a proxy has rewritten `Host`.
fn is_from(host: &Host, headers: &HeaderMap) -> bool {
    let is_ours = |origin: Origin| {
        origin.hostname().eq_ignore_ascii_case(host.hostname()) && origin.port() == host.port()
    };
    match headers.get("sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => headers.typed_get().is_some_and(is_ours),
    }
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// The value of `--allow-host`, with no port.
pub(super) fn parse_host(text: &str) -> Result<String, &'static str> {
    let authority =
        text.parse::<Authority>().map_err(|_| "write only the name, such as queues.example.com")?;
    Ok(authority.host().into())
}

pub(super) async fn check(site: Shared, request: Request, next: Next) -> Response {
    let mut response = match site.guard.intercept(&request, site.allows_changes) {
        None => next.run(request).await,
        Some(answer) => answer,
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// In plain text, since a page would show the store's URL.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let message = match self {
            Self::Host => {
                "This server does not answer to that name. If it is yours, start it with `--allow-host NAME`.\n"
            }
            Self::Origin => {
                "This request did not come from this server's own page. A proxy must pass `Host` on unchanged.\n"
            }
            Self::ReadOnly => {
                "This page is read-only. To make changes, start it with `--allow-changes`.\n"
            }
        };
        (StatusCode::FORBIDDEN, message).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tests of the binary listen on loopback alone, and so cannot show this.
    #[test]
    fn off_loopback_any_address_is_known_but_no_name_that_was_not_given() {
        let guard = |is_on_loopback| Guard {
            is_on_loopback,
            hosts: vec!["ops.example".into()],
            token: Token::new([127, 0, 0, 1].into()).unwrap(),
        };
        let hosts = [
            "192.0.2.7",
            "[2001:db8::1]",
            "[::1]",
            "OPS.example",
            "other.example",
            "192.0.2.7.example",
        ];
        assert_eq!(
            hosts.map(|host| guard(false).knows(host)),
            [true, true, true, true, false, false]
        );
        assert_eq!(
            hosts.map(|host| guard(true).knows(host)),
            [false, false, true, true, false, false]
        );
    }
}
