//! The secret that opens the page, and the ways in which a request can show it.
//!
//! A browser shows it once, in the printed URL or in a form, and from then on in a cookie. So the
//! address of a view holds no secret.

use askama::Template;
use axum::Form;
use axum::http::uri::PathAndQuery;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, Cookie, HeaderMapExt, Host};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::Shared;
use super::page::render;
use crate::exit::{Outcome, Stop};

const VARIABLE: &str = "BACKOFF_SERVE_TOKEN";
const SHORTEST: usize = 16;

pub(super) struct Token {
    secret: String,
    /// Whether the server made it, for want of one from the operator.
    pub(super) is_made_here: bool,
}

impl Token {
    pub(super) fn new(address: std::net::IpAddr) -> Outcome<Self> {
        let rule = format!(
            "{SHORTEST} or more ASCII characters with no spaces, such as `openssl rand -hex 16` prints"
        );
        let is_sound =
            |text: &str| text.len() >= SHORTEST && text.bytes().all(|byte| byte.is_ascii_graphic());
        match std::env::var_os(VARIABLE).map(|text| text.to_string_lossy().trim().to_owned()) {
            Some(secret) if is_sound(&secret) => Ok(Self { secret, is_made_here: false }),
            Some(_) => Err(Stop::Usage(format!("the token in {VARIABLE} must be {rule}"))),
            None if address.to_canonical().is_loopback() => {
                Ok(Self { secret: Uuid::new_v4().simple().to_string(), is_made_here: true })
            }
            None => Err(Stop::Usage(format!(
                "{address} is not loopback, so the page needs a token; set {VARIABLE} to {rule}"
            ))),
        }
    }

    /// The query of the URL to print. The operator's own token is kept out of logs.
    pub(super) fn query(&self) -> String {
        if self.is_made_here { format!("?token={}", self.secret) } else { String::new() }
    }

    /// Whether it is in a cookie, or is the password or the bearer token.
    pub(super) fn is_in(&self, headers: &HeaderMap) -> bool {
        let (password, bearer) = (headers.typed_get(), headers.typed_get());
        let ours = self.cookie(headers);
        let (name, value) = ours.split_once('=').unwrap_or_default();
        password.is_some_and(|it: Authorization<Basic>| same(it.password(), &self.secret))
            || bearer.is_some_and(|it: Authorization<Bearer>| same(it.token(), &self.secret))
            || headers.typed_get::<Cookie>().is_some_and(|cookies| {
                cookies.iter().any(|(known, given)| known == name && same(given, value))
            })
    }

    /// The answer to an address with a token in it, which leads to the same view without.
    pub(super) fn take_from(&self, uri: &Uri, headers: &HeaderMap) -> Option<Response> {
        let (given, view) = split(uri.path(), uri.query());
        Some(match given? {
            _ if self.is_in(headers) => Redirect::to(&view).into_response(),
            given => self.sign_in(&given, view, headers),
        })
    }

    /// The answer to a request that lacks it.
    pub(super) fn ask(&self, view: &Uri, headers: &HeaderMap) -> Response {
        let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        if accepted.is_some_and(|types| types.contains("text/html")) {
            return self.form(split(view.path(), view.query()).1, false);
        }
        let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="backoff""#)];
        let message = "Give the token as a bearer token, or as the password of any user name.\n";
        (StatusCode::UNAUTHORIZED, challenge, message).into_response()
    }

    fn sign_in(&self, given: &str, view: String, headers: &HeaderMap) -> Response {
        // The whole of the printed URL may have been pasted.
        let pasted = given.trim().rsplit("?token=").next().unwrap_or_default();
        if !same(given.trim(), &self.secret) && !same(pasted, &self.secret) {
            return self.form(view, true);
        }
        let is_encrypted = headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        // With no `Path` it is for this folder, wherever a proxy has put that. `Strict` would keep it
        // from a link that is followed from a chat.
        let secure = if is_encrypted { "; Secure" } else { "" };
        let cookie = format!("{}; HttpOnly; SameSite=Lax{secure}", self.cookie(headers));
        ([(header::SET_COOKIE, cookie)], Redirect::to(&view)).into_response()
    }

    fn form(&self, view: String, was_wrong: bool) -> Response {
        let page = SignInPage { view, was_wrong, is_made_here: self.is_made_here };
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], render(&page))
            .into_response()
    }

    /// `NAME=VALUE`. A host's ports share their cookies, so the name has the port.
    fn cookie(&self, headers: &HeaderMap) -> String {
        let port = headers.typed_get::<Host>().and_then(|host| host.port()).unwrap_or_default();
        serde_urlencoded::to_string([(format!("backoff-token-{port}"), &self.secret)])
            .unwrap_or_default()
    }
}

fn same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

/// The token in an address, and the rest as a relative URL, which cannot lead to another site.
fn split(path: &str, query: Option<&str>) -> (Option<String>, String) {
    let mut fields: Vec<(String, String)> =
        serde_urlencoded::from_str(query.unwrap_or_default()).unwrap_or_default();
    let token = fields.extract_if(.., |(name, _)| name == "token").last().map(|(_, value)| value);
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
    let query = serde_urlencoded::to_string(fields).unwrap_or_default();
    (token, format!("./{name}{}{query}", if query.is_empty() { "" } else { "?" }))
}

/// It has no frame, which would show the store's URL.
#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    view: String,
    was_wrong: bool,
    is_made_here: bool,
}

#[derive(serde::Deserialize)]
pub(super) struct SignIn {
    token: String,
    view: String,
}

pub(super) async fn sign_in(
    site: Shared,
    headers: HeaderMap,
    Form(form): Form<SignIn>,
) -> Response {
    let view = form.view.trim_start_matches('.').parse();
    let view = view.unwrap_or(PathAndQuery::from_static("/"));
    site.guard.token.sign_in(&form.token, split(view.path(), view.query()).1, &headers)
}
