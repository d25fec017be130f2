//! Does what `docs/walk-through.md` tells its reader to. Its test runs among those of `manual-program`.

use std::fs;

use crate::pages;
use crate::reader::{Reader, prints};

const PAGE: &str = "docs/walk-through.md";

/// A reader who has typed so many of the page's blocks into `backoff.toml`, and the next block.
fn having_typed(count: usize) -> (Reader, String) {
    let (reader, page) = (Reader::new(), pages::read(PAGE));
    let mut blocks = pages::blocks(&page).filter(|(language, _)| *language == "toml").skip(1);
    blocks.by_ref().take(count).for_each(|(_, text)| reader.add_to_policies(text));
    (reader, blocks.next().unwrap().1.into())
}

#[tokio::test]
async fn retries_save_some_orders_and_lose_others() {
    let reader = Reader::new();
    let service = &mut reader.start(&format!("{PAGE}#1"), &[]);
    for text in ["retrying", "giving up", "is lost"] {
        prints(service, text).await;
    }
    fs::create_dir(reader.path("archive")).unwrap();
    prints(service, "is archived").await;
}

#[tokio::test]
async fn the_named_policy_follows_its_file() {
    let (reader, _) = having_typed(1);
    let service = &mut reader.start(&format!("{PAGE}#2"), &[]);
    prints(service, "policies installed").await;
    reader.add_to_policies("jiter = true\n");
    prints(service, "policies refused").await;
}

#[tokio::test]
async fn no_order_is_lost_in_the_incident() {
    let (reader, switch) = having_typed(3);
    fs::create_dir(reader.path("archive")).unwrap();
    let service = &mut reader.start(&format!("{PAGE}#3"), &[("BACKOFF_ENV", "production")]);
    prints(service, "order 1 is archived").await;

    reader.rename("archive", "away");
    prints(service, "breaker opened").await;
    reader.add_to_policies(&switch);
    prints(service, "switched_from").await;

    reader.rename("away", "archive");
    prints(service, "breaker closed").await;
    for order in 1..=20 {
        prints(service, &format!("order {order} is archived")).await;
    }
    let output = service.output();
    assert!(!output.contains("is lost") && !output.contains("uses the policy"), "{output}");
}
