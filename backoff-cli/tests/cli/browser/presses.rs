//! Presses of the mouse that come at a bad moment.

use super::{NARROW, in_browser};
use crate::serve_changes::lock;
use crate::server::Server;
use crate::shell::Shell;

#[test]
#[ignore = "needs a browser: tests/with-servers chromium"]
fn a_double_tap_confirms_nothing_and_no_refresh_swallows_a_stop() {
    in_browser(NARROW, async |tab| {
        let shell = Shell::new();
        shell.push_keyed("a", 0..2500, &[]);
        let server = Server::start(&shell, &["--allow-changes"]);
        let cancel = server.propose("queue=mail&action=cancel", "Cancel all 2,500 waiting jobs?");
        tab.open(&server, &cancel).await;

        // The button appears again, and time stands still half a second later.
        let appear = "(old => (old.replaceWith(old.cloneNode(true)), document.getAnimations()\
            .map(it => (it.pause(), it.currentTime = 500))))(document.querySelector('.yes'))";
        assert_eq!(tab.evaluate(appear).await, serde_json::json!([500]));
        tab.hold(".yes").await;
        tab.release().await;
        server.get(&cancel).is(200, "Cancel all 2,500 waiting jobs?");

        tab.evaluate("document.getAnimations().forEach(it => it.finish())").await;
        let locked = lock(&shell);
        tab.hold(".yes").await;
        tab.release().await;
        tab.shows("0 of 2,500 so far.").await;

        tab.hold("form button").await;
        // The next answer will be news.
        tab.evaluate("(servedHtml = '', performance.clearResourceTimings())").await;
        tab.until("performance.getEntriesByType('resource').length >= 2").await;
        tab.release().await;
        tab.until("servedHtml !== ''").await;
        drop(locked);
        tab.shows("It was stopped.").await;
        assert_eq!(tab.texts("h1").await, ["Not finished"]);
        assert!(shell.stats()[0] >= 1500);
    });
}
