//! What a handler is given is what was pushed.

use std::collections::BTreeMap;
use std::future::{pending, ready};

use backoff_queue::{ErrorKind, Job, MAX_PAYLOAD_DEPTH, Queue, Reason};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::harness::*;
use crate::site::Site;

async fn round_trip<T>(site: &Site, payload: &T) -> T
where
    T: Serialize + DeserializeOwned + Clone + Send + 'static,
{
    let (queue, got) = (Queue::open(&site.url, &site.name).await.unwrap(), Notes::new());
    queue.push(payload).await.unwrap();
    let note = got.writer();
    let handler = move |job: Job<T>| {
        note(job.into_payload());
        ready(Outcome::Ok(()))
    };
    queue.worker(retries(0), handler).until_empty().run(pending::<()>()).await.unwrap();
    got.all().pop().expect("the job did not run")
}

pub(crate) async fn a_payload_that_does_not_decode_waits_for_a_worker_that_can(site: &Site) {
    let (new, old) = (site.open().await, Queue::<u8>::open(&site.url, &site.name).await.unwrap());
    let old_worker = |policy| {
        // `when` is about the handler's errors, and the handler does not run.
        old.worker(policy, |_| ready(Outcome::Ok(()))).when(|_| false)
    };
    let retried = Notes::new();
    let note = retried.writer();
    push(&new, ["read in time"]).await;
    let patient = old_worker(policy(r#"fixed(delay = "20ms"), max = 1000"#));
    let patient = patient.on_retry(move |error, _| note(error.to_string()));
    patient.run(retried.reach(2)).await.unwrap();
    assert!(retried.all()[0].starts_with("the payload cannot be decoded"));
    assert_eq!(finish(&new).await, [attempt("read in time", retried.all().len() as u32 + 1)]);

    push(&new, ["never read"]).await;
    old_worker(retries(2)).until_empty().run(pending::<()>()).await.unwrap();
    let (reason, attempts, error) = fate(&new, "never read").await;
    assert_eq!((reason, attempts), (Reason::RetriesExhausted, 3));
    assert!(error.contains("expected u8"), "{error}");
}

pub(crate) async fn a_payload_is_refused_if_it_is_nested_more_deeply_than_a_worker_reads(
    site: &Site,
) {
    let nested = |depth| {
        (0..depth).fold(json!("[{\"["), |inner, n| {
            if n % 2 == 0 { json!([inner]) } else { json!({ "a": inner }) }
        })
    };
    assert_eq!(round_trip(site, &nested(MAX_PAYLOAD_DEPTH)).await, nested(MAX_PAYLOAD_DEPTH));

    let queue = Queue::open(&site.url, &site.name).await.unwrap();
    let error = queue.push(&nested(MAX_PAYLOAD_DEPTH + 1)).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidInput && error.to_string().contains("nested"),
        "{error}"
    );
    assert_eq!(counts(&queue).await, (0, 0, 0));
}

pub(crate) async fn a_handler_gets_the_very_floats_that_were_pushed(site: &Site) {
    // Multiples of an odd number spread over every sign and exponent.
    let patterns = (0..10_000u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15));

    let edges = [0.9146155235219107, -0.0, f64::MAX, f64::MIN_POSITIVE, 5e-324];
    let sevenths = (1..1000).map(|n| f64::from(n) / 7.0);
    let doubles = patterns.clone().map(f64::from_bits).chain(edges).chain(sevenths);
    let doubles: Vec<_> = doubles.filter(|float| float.is_finite()).collect();
    for (got, pushed) in round_trip(site, &doubles).await.iter().zip(&doubles) {
        assert_eq!(got.to_bits(), pushed.to_bits(), "{pushed:e}");
    }

    let singles = patterns.map(|bits| f32::from_bits((bits >> 32) as u32)).chain([7.038531e-26]);
    let singles: Vec<_> = singles.filter(|float| float.is_finite()).collect();
    for (got, pushed) in round_trip(site, &singles).await.iter().zip(&singles) {
        assert_eq!(got.to_bits(), pushed.to_bits(), "{pushed:e}");
    }
    assert_eq!(round_trip(site, &(i128::MIN, u128::MAX)).await, (i128::MIN, u128::MAX));
}

pub(crate) async fn a_float_that_json_cannot_hold_is_refused_wherever_it_is(site: &Site) {
    #[derive(Serialize, Debug)]
    struct Wrapped(f64);
    #[derive(Serialize, Debug)]
    struct Pair(u8, f64);
    #[derive(Serialize, Debug)]
    struct Named {
        float: f64,
    }
    #[derive(Serialize, Debug)]
    enum Shape {
        Single(f32),
        Optional(Option<f64>),
        List(Vec<f64>),
        Tuple((u8, f64)),
        Map(BTreeMap<u8, f64>),
        Wrapped(Wrapped),
        Pair(Pair),
        Named(Named),
        TupleVariant(u8, f64),
        StructVariant { float: f64 },
    }
    let shapes = |float: f64| {
        [
            Shape::Single(float as f32),
            Shape::Optional(Some(float)),
            Shape::List(vec![0.0, float]),
            Shape::Tuple((0, float)),
            Shape::Map([(0, float)].into()),
            Shape::Wrapped(Wrapped(float)),
            Shape::Pair(Pair(0, float)),
            Shape::Named(Named { float }),
            Shape::TupleVariant(0, float),
            Shape::StructVariant { float },
        ]
    };

    let queue = Queue::open(&site.url, &site.name).await.unwrap();
    for float in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for shape in shapes(float) {
            let error = queue.push(&shape).await.expect_err(&format!("{shape:?}"));
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains(&float.to_string()), "{error}");
        }
    }
    for shape in shapes(0.5) {
        queue.push(&shape).await.unwrap();
    }
    assert_eq!(counts(&queue).await, (10, 0, 0));
}
