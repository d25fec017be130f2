//! A headless Chromium, and the things that a person does in one.

use std::time::{Duration, Instant};

use fantoccini::actions::{
    InputSource, KeyAction, KeyActions, MOUSE_BUTTON_LEFT, MouseActions, PointerAction,
};
use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use crate::server::Server;

#[derive(Clone)]
pub(super) struct Tab(Client);

/// Runs a case in a browser of its own, and closes that however the case ends.
pub(super) fn in_browser<F: Future<Output = ()> + 'static>(
    width: u32,
    case: impl FnOnce(Tab) -> F,
) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        // It can reach nothing but loopback.
        let offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
        let options = json!({
            "args": ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server", offline],
            "mobileEmulation": { "deviceMetrics": { "width": width, "height": 800, "mobile": false, "touch": false } },
        });
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities([("goog:chromeOptions".into(), options)].into_iter().collect());
        let client = builder.connect(&std::env::var("WEBDRIVER_URL").expect("WEBDRIVER_URL")).await.unwrap();
        let outcome = tokio::task::spawn_local(case(Tab(client.clone()))).await;
        client.close().await.unwrap();
        outcome.unwrap();
    });
}

impl Tab {
    /// Opens the address that the server printed, and then this path.
    pub(super) async fn open(&self, server: &Server, path: &str) {
        self.go_to(&format!("http://{}/?token={}", server.host, server.token)).await;
        self.go_to(&format!("http://{}{path}", server.host)).await;
    }

    pub(super) async fn go_to(&self, url: &str) {
        self.0.goto(url).await.unwrap();
    }

    /// Loads its address afresh, as someone who was sent it would.
    pub(super) async fn open_shared_link(&self) {
        let url = self.0.current_url().await.unwrap();
        self.0.goto("about:blank").await.unwrap();
        self.0.goto(url.as_str()).await.unwrap();
    }

    pub(super) async fn evaluate(&self, expression: &str) -> Value {
        self.0.execute(&format!("return {expression}"), Vec::new()).await.unwrap_or_default()
    }

    /// The text of each element that the selector finds.
    pub(super) async fn texts(&self, selector: &str) -> Vec<String> {
        let texts = format!(
            "[...document.querySelectorAll({selector:?})].map(element => element.textContent)"
        );
        serde_json::from_value(self.evaluate(&texts).await).unwrap()
    }

    /// Waits until the page has loaded, and shows this text.
    pub(super) async fn shows(&self, text: &str) {
        let began = Instant::now();
        loop {
            let shown = self
                .evaluate("document.readyState == 'complete' ? document.body.innerText : ''")
                .await;
            if shown.as_str().is_some_and(|shown| shown.contains(text)) {
                return;
            }
            assert!(began.elapsed() < Duration::from_secs(60), "no {text:?} in {shown}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Waits until this expression is true.
    pub(super) async fn until(&self, expression: &str) {
        let began = Instant::now();
        while self.evaluate(expression).await != true {
            assert!(began.elapsed() < Duration::from_secs(60), "never {expression}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Moves the mouse to the middle of an element, and presses its button.
    pub(super) async fn hold(&self, selector: &str) {
        let middle = format!(
            "(box => [box.x + box.width / 2, box.y + box.height / 2])\
             (document.querySelector({selector:?}).getBoundingClientRect())"
        );
        let [x, y]: [f64; 2] = serde_json::from_value(self.evaluate(&middle).await).unwrap();
        let mouse = MouseActions::new("mouse".into())
            .then(PointerAction::MoveTo { duration: None, x: x.round(), y: y.round() })
            .then(PointerAction::Down { button: MOUSE_BUTTON_LEFT });
        self.0.perform_actions(mouse).await.unwrap();
    }

    pub(super) async fn release(&self) {
        let up = PointerAction::Up { button: MOUSE_BUTTON_LEFT };
        self.0.perform_actions(MouseActions::new("mouse".into()).then(up)).await.unwrap();
    }

    pub(super) async fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        self.0
            .perform_actions(strokes.fold(KeyActions::new("keyboard".into()), KeyActions::then))
            .await
            .unwrap();
    }

    /// The text or the name of whatever has the focus.
    pub(super) async fn focus(&self) -> String {
        let label = self
            .evaluate("document.activeElement.name || document.activeElement.textContent")
            .await;
        label.as_str().unwrap_or_default().trim().into()
    }

    /// Presses Tab until the focus is on what starts with this label.
    pub(super) async fn tab_to(&self, label: &str) {
        for _ in 0..400 {
            self.press(&Key::Tab).await;
            if self.focus().await.starts_with(label) {
                return;
            }
        }
        panic!("Tab never reaches {label:?}");
    }

    /// Reaches a link, a button or a field by keyboard alone, types `text`, and presses Enter. Then
    /// waits for the next page to show `expected`.
    pub(super) async fn enter(&self, label: &str, text: &str, expected: &str) {
        self.tab_to(label).await;
        self.evaluate("window.isOld = true").await;
        self.press(&format!("{text}{}", char::from(Key::Enter))).await;
        for _ in 0..1200 {
            if self.evaluate("window.isOld === undefined").await == true {
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.shows(expected).await;
    }

    pub(super) async fn follow(&self, label: &str, expected: &str) {
        self.enter(label, "", expected).await;
    }
}
