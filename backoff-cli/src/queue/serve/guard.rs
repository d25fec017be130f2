//! Who may see the page, and who may change anything through it.
//!
//! Any site that the operator visits can make their browser send requests here. One that points its own
//! name at this address could read the answers too, so `Host` must be a name that we know. One that
//! submits a form cannot hide its `Origin`, so a POST must have ours.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMapExt, Host, Origin};
use subtle::ConstantTimeEq;

use super::Shared;
use crate::exit::{Outcome, Stop};

const TOKEN_VARIABLE: &str = "BACKOFF_SERVE_TOKEN";
const SHORTEST_TOKEN: usize = 16;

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
    token: Option<String>,
}

/// Why a request gets no page.
enum Refusal {
    Host,
    Origin,
    Token,
    ReadOnly,
}

impl Guard {
    pub(super) fn new(address: IpAddr, hosts: &[String]) -> Outcome<Self> {
        let is_on_loopback = is_loopback(address);
        let token =
            std::env::var_os(TOKEN_VARIABLE).map(|token| token.to_string_lossy().trim().to_owned());
        let rule = format!(
            "{SHORTEST_TOKEN} or more ASCII characters with no spaces, such as `openssl rand -hex 16` prints"
        );
        let is_sound = |token: &str| {
            token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic())
        };
        match &token {
            None if !is_on_loopback => Err(Stop::Usage(format!(
                "{address} is not loopback, so the page needs a token; set {TOKEN_VARIABLE} to {rule}"
            ))),
            Some(token) if !is_sound(token) => {
                Err(Stop::Usage(format!("the token in {TOKEN_VARIABLE} must be {rule}")))
            }
            _ => Ok(Self { is_on_loopback, hosts: hosts.into(), token }),
        }
    }

    fn admit(
        &self,
        method: &Method,
        headers: &HeaderMap,
        allows_changes: bool,
    ) -> Result<(), Refusal> {
        let host = headers
            .typed_get::<Host>()
            .filter(|host| self.knows(host.hostname()))
            .ok_or(Refusal::Host)?;
        let only_reads = [Method::GET, Method::HEAD].contains(method);
        let is_ours = |origin: Origin| {
            origin.hostname().eq_ignore_ascii_case(host.hostname()) && origin.port() == host.port()
        };
        if (!only_reads || headers.contains_key(header::ORIGIN))
            && !headers.typed_get().is_some_and(is_ours)
        {
            return Err(Refusal::Origin);
        }
        if let Some(token) = &self.token {
            let password = headers.typed_get::<Authorization<Basic>>();
            let bearer = headers.typed_get::<Authorization<Bearer>>();
            let given = password
                .as_ref()
                .map(Authorization::password)
                .or(bearer.as_ref().map(Authorization::token));
            if !given.is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into()) {
                return Err(Refusal::Token);
            }
        }
        if only_reads || allows_changes { Ok(()) } else { Err(Refusal::ReadOnly) }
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
    let mut response =
        match site.guard.admit(request.method(), request.headers(), site.allows_changes) {
            Ok(()) => next.run(request).await,
            Err(refusal) => refusal.into_response(),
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
            Self::Token => {
                let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="backoff""#)];
                let message =
                    "Give the token as the password, with any user name, or as a bearer token.\n";
                return (StatusCode::UNAUTHORIZED, challenge, message).into_response();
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
            token: None,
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
