//! `backoff queue serve` in headless Chromium. Steps are taken by keyboard, unless the mouse is what is tested.

mod outage;
mod presses;
mod proxy;
mod tab;
mod trouble;

use tab::{Tab, in_browser};
use trouble::{
    a_key_says_what_holds_it_up, a_rare_error_is_counted_found_and_redriven,
    a_result_says_what_it_missed,
};

use crate::looking::with_trouble;
use crate::server::Server;
use crate::shell::Shell;

const WIDE: u32 = 1200;
const NARROW: u32 = 320;

macro_rules! on_each_store {
    ($($case:ident: $width:expr,)*) => {
        mod sqlite {
            $(#[test]
            #[ignore = "needs a browser: tests/with-servers chromium"]
            fn $case() {
                super::in_browser($width, |tab| super::$case(tab, super::Shell::new()));
            })*
        }
        mod redis {
            $(#[test]
            #[ignore = "needs a server and a browser: tests/with-servers redis chromium"]
            fn $case() {
                super::in_browser($width, |tab| super::$case(tab, super::Shell::on_redis()));
            })*
        }
        mod postgres {
            $(#[test]
            #[ignore = "needs a server and a browser: tests/with-servers postgres chromium"]
            fn $case() {
                super::in_browser($width, |tab| super::$case(tab, super::Shell::on_postgres()));
            })*
        }
    };
}

on_each_store! {
    an_operator_finds_a_job_and_mends_its_key: super::WIDE,
    pages_cover_every_job_and_each_has_a_link_to_share: super::WIDE,
    the_overview_refreshes_itself_and_keeps_the_focus: super::WIDE,
    text_stays_text_and_fits_a_narrow_screen: super::NARROW,
    a_rare_error_is_counted_found_and_redriven: super::WIDE,
    a_key_says_what_holds_it_up: super::WIDE,
    a_result_says_what_it_missed: super::WIDE,
}

async fn an_operator_finds_a_job_and_mends_its_key(tab: Tab, shell: Shell) {
    let shell = with_trouble(shell);
    let server = Server::start(&shell, &["--allow-changes"]);
    tab.open(&server, "/").await;
    tab.follow(&shell.name, "Waiting 3").await;
    tab.enter("id", " a-503 ", "exit status 1: status 503").await;
    assert_eq!(tab.texts("#payload").await, ["{\n  \"id\": \"a-503\",\n  \"to\": \"a\"\n}"]);
    tab.follow("Purge", "Purge 1 dead letter?").await;
    tab.follow("No, go back", "retries_exhausted").await;

    tab.follow("Keys", "Held up by").await;
    tab.follow("Pause…", "Pause this key?").await;
    tab.follow("Pause this key", "The key \"a\" is paused, and has 2 waiting jobs.").await;
    tab.follow("Back to the keys", "1 key paused").await;
    tab.follow("Dead", "a-410").await;
    tab.enter("error", "503", "Redrive all that match").await;
    assert_eq!(tab.texts("tbody th").await, ["a-503", "b-503"]);
    tab.follow("Redrive all", "Redrive 2 dead letters?").await;
    assert_eq!(shell.stats(), [3, 0, 3]);
    tab.tab_to("spread").await;
    tab.press(&char::from(fantoccini::key::Key::End).to_string()).await;
    tab.follow("Redrive 2", "2 dead letters redriven, spread over 6h.").await;
    tab.follow("Back to the jobs", "No dead letters match this filter.").await;

    tab.enter("id", "b-503", "in 2h 5").await;
    tab.follow("Run now", "Run 1 waiting job now?").await;
    tab.follow("Run 1", "1 waiting job made due.").await;
    tab.follow("Back to the job", "Cancel…").await;
    tab.enter("id", "a1", "The key \"a\" is paused.").await;
    tab.follow("a", "Resume this key").await;
    tab.follow("Cancel all", "Cancel 3 waiting jobs?").await;
    tab.follow("Cancel 3", "3 waiting jobs cancelled.").await;
    tab.follow("Back to the jobs", "No waiting jobs match this filter.").await;
    tab.follow("Resume this key", "Resume this key?").await;
    tab.follow("Resume this key", "is resumed").await;
    tab.follow("Back to the keys", "Held up by").await;
    tab.follow("Dead", "a-410").await;
    tab.follow("Purge all", "Purge 1 dead letter?").await;
    tab.follow("Purge 1", "1 dead letter purged.").await;

    assert_eq!(shell.ids(&[]), ["b-503", "b1"]);
    let stats = shell.run("stats", &["--json"]).json();
    assert_eq!(["due", "paused_keys"].map(|field| stats[field].as_u64()), [Some(1), Some(0)]);
}

async fn pages_cover_every_job_and_each_has_a_link_to_share(tab: Tab, shell: Shell) {
    shell.push_keyed("a", 0..110, &[]);
    shell.push_keyed("b", 110..120, &[]);
    let server = Server::start(&shell, &[]);
    tab.open(&server, &format!("/jobs?queue={}", shell.name)).await;
    tab.shows("1–50 of 120").await;
    tab.enter("key", "a", "1–50 of 110").await;
    let first = tab.texts("tbody th").await;
    tab.follow("Next page", "51–100 of 110").await;
    tab.open_shared_link().await;
    let second = tab.texts("tbody th").await;
    tab.follow("Next page", "101–110 of 110").await;
    let all = [first, second.clone(), tab.texts("tbody th").await].concat();
    assert_eq!(all, shell.ids(&["--key", "a"]));
    assert_eq!(tab.texts("a[rel=next]").await, [""; 0]);
    tab.follow("Previous page", "51–100 of 110").await;
    assert_eq!(tab.texts("tbody th").await, second);
    tab.follow("Done", "kept only by a worker with --keep-done").await;
    tab.enter("id", "120", "No job has the id 120.").await;
}

async fn the_overview_refreshes_itself_and_keeps_the_focus(tab: Tab, shell: Shell) {
    shell.push_keyed("later", 1000..6000, &["--delay", "1h"]);
    shell.push_keyed("a", 0..10, &[]);
    let server = Server::start(&shell, &[]);
    tab.open(&server, "/").await;
    tab.tab_to(&shell.name).await;
    let row = "document.activeElement.closest('tr')";
    let says = async |text| tab.until(&format!("{row}.innerText.includes('{text}')")).await;
    says("steady").await;
    // The server must have seen the ten, to see a change.
    tab.until(&format!("{row}.querySelector('.due path').getAttribute('d').includes('L')")).await;
    shell.push_keyed("a", 10..40, &[]);
    says("+30 in").await;
    says("getting worse").await;
    assert_eq!(tab.focus().await, shell.name);
    let drawn = format!("{row}.querySelector('.due path').getBBox().height");
    assert!(tab.evaluate(&drawn).await.as_f64().unwrap() > 30.0);
    assert_eq!(tab.evaluate(&format!("{row}.querySelectorAll('.alarm').length")).await, 0);
    let _worker = trouble::worker(&shell, "max = 0", "false");
    says("dying").await;
    let foreign = "performance.getEntriesByType('resource').filter(entry => !entry.name.startsWith(origin)).length";
    assert_eq!(tab.evaluate(foreign).await, 0);
    drop(server);
    tab.shows("The server does not answer").await;
}

async fn text_stays_text_and_fits_a_narrow_screen(tab: Tab, shell: Shell) {
    let markup =
        format!(r#"</pre>"'><img src=x onerror="document.title=1">&amp;#?/../{}"#, "w".repeat(150));
    let (id, key) = (format!("i{markup}"), format!("k{markup}\n\u{202e}"));
    shell.push_keyed(&key, [&id], &[]);
    shell.drain("max = 0", "echo \"$BACKOFF_JOB_ID\" >&2; false");
    let server = Server::start(&shell, &["--allow-changes"]);
    let is_sound = async || {
        let overflow =
            "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(
            (tab.evaluate(overflow).await, tab.evaluate("innerWidth").await),
            (0.into(), NARROW.into())
        );
        assert_eq!(tab.texts("img").await, [""; 0]);
        assert!(!tab.texts("body").await[0].contains('\u{202e}'));
    };
    tab.open(&server, "/").await;
    is_sound().await;
    for (label, expected) in [
        (&*shell.name, "No waiting jobs."),
        ("Errors", "1 dead"),
        ("1 dead", "Only errors like"),
        ("Any kind", &id),
        ("i</pre>", &format!("exit status 1: {id}")),
        ("k</pre>", "Redrive all that match"),
        ("Pause this key", &format!(r"k{markup}\n\u{{202e}}")),
        ("Pause this key", "is paused"),
        ("Back to the keys", "Resume…"),
    ] {
        tab.follow(label, expected).await;
        is_sound().await;
    }
    assert_eq!(shell.run("keys", &["--json"]).json()[0]["key"], key);

    shell.push_keyed("a", 0..2, &["--delay", "1h"]);
    let run_now = server.propose(&format!("queue={}&action=run-now", shell.name), "Make them due");
    tab.open(&server, &run_now).await;
    is_sound().await;
    tab.open(&Server::start(&shell, &[]), "/").await;
    tab.shows("To make changes, start it with --allow-changes.").await;
    is_sound().await;
}
