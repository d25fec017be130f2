//! The headers in which a copy of a message carries its retry state, and whatever of the original
//! the broker would otherwise act on or overwrite. Released versions must read them for ever.

use std::collections::BTreeMap;
use std::time::Duration;

use backoff_core::__private::consumers::{GiveUp, StateError, warn};
use backoff_core::machine::State;
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use uuid::Uuid;

use crate::tier::Stay;
use crate::{Error, ErrorKind};

const STATE: &str = "backoff-state";
const ID: &str = "backoff-id";
const ORIGINAL: &str = "backoff-original";
const WAIT_LEFT: &str = "backoff-wait-left";
const SUSPECT: &str = "backoff-suspect";
const UNTRIED: &str = "backoff-untried";

pub(crate) const QUEUE: &str = "backoff-queue";
pub(crate) const REASON: &str = "backoff-reason";
pub(crate) const ATTEMPTS: &str = "backoff-attempts";
pub(crate) const ERROR: &str = "backoff-error";

/// The broker would send a copy to the queues that these name as well.
const ROUTES: [&str; 2] = ["CC", "BCC"];
const COUNTS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];
const PERSISTENT: u8 = 2;

type Headers = BTreeMap<ShortString, AMQPValue>;

/// A message as its producer sent it.
#[derive(Debug, PartialEq)]
pub(crate) struct Original {
    pub(crate) id: String,
    pub(crate) exchange: ShortString,
    pub(crate) routing_key: ShortString,
    pub(crate) properties: BasicProperties,
    pub(crate) payload: Vec<u8>,
    pub(crate) restored: bool,
    /// The producer's user, whether or not `properties` vouch for it.
    pub(crate) claimed_user_id: Option<ShortString>,
}

/// A delivery, with our headers taken off.
#[derive(Debug)]
pub(crate) struct Opened {
    pub(crate) original: Original,
    pub(crate) state: State,
    /// The rest of a wait that was too long for one stay.
    pub(crate) wait_left: Option<Duration>,
}

/// What a copy that has had no attempt this time round says of itself.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mark {
    /// It is to run alone.
    Suspect,
    /// No handler has seen it yet, so it makes a good probe.
    Untried,
}

/// Fails only on a newer format. Garbage in a header counts as no header.
pub(crate) fn open(delivery: Delivery) -> Result<Opened, Error> {
    let read = |value| State::from_stored(bytes(value).ok_or(StateError::Malformed)?);
    let state = header(&delivery.properties, STATE).map(read);
    let wait_left = header(&delivery.properties, WAIT_LEFT).and_then(short);
    let original = original(delivery);

    let id = &original.id;
    let state = match state {
        None => None,
        Some(Ok(state)) => Some(state),
        Some(Err(newer @ StateError::Newer(_))) => {
            let failure = format!("the message {id:?} was left in its queue: {newer}");
            return Err(Error::new(ErrorKind::NewerFormat, failure));
        }
        Some(Err(malformed)) => {
            warn(&format_args!("the message {id:?} starts afresh: {malformed}"));
            None
        }
    };
    let wait_left = state.and(wait_left).and_then(|ms| ms.as_str().parse().ok());
    let wait_left = wait_left.map(Duration::from_millis);
    Ok(Opened { original, state: state.unwrap_or_default(), wait_left })
}

/// The message that a delivery is, or is a copy of. A `Voucher` must have checked the delivery.
pub(crate) fn original(delivery: Delivery) -> Original {
    let Delivery { exchange, routing_key, properties, data: payload, .. } = delivery;
    let id = id(&properties).unwrap_or_else(|| Uuid::new_v4().to_string());
    let claimed_user_id = properties.user_id().clone().or_else(|| claimed_user_id(&properties));
    let mut original = Original {
        id,
        exchange,
        routing_key,
        properties,
        payload,
        restored: false,
        claimed_user_id,
    };
    if is_copy(&original.properties) {
        restore(&mut original);
    }
    original
}

/// Takes the epitaph off a letter that has been moved back to `queue`. A consumer of the dead-letter queue sees it, and keeps it.
pub(crate) fn as_delivered_to(queue: &ShortString, delivery: Delivery) -> Delivery {
    match header(&delivery.properties, QUEUE).and_then(bytes) == Some(queue.as_str().as_bytes()) {
        true => without_epitaph(delivery),
        false => delivery,
    }
}

/// Without the headers that say where a letter died, and why.
pub(crate) fn without_epitaph(mut letter: Delivery) -> Delivery {
    if let Some(headers) = letter.properties.headers() {
        let mut headers = headers.inner().clone();
        headers.retain(|name, _| !matches!(name.as_str(), QUEUE | REASON | ATTEMPTS | ERROR));
        letter.properties = letter.properties.with_headers(headers.into());
    }
    letter
}

pub(crate) fn id(properties: &BasicProperties) -> Option<String> {
    (properties.message_id().as_ref().filter(|id| !id.is_empty()).cloned())
        .or_else(|| header(properties, ID).and_then(short).filter(|id| !id.is_empty()))
        .map(String::from)
}

fn is_copy(properties: &BasicProperties) -> bool {
    [STATE, ID, ORIGINAL, WAIT_LEFT].into_iter().any(|name| header(properties, name).is_some())
}

/// Whether it says that it was first sent by another, however garbled the rest is.
pub(crate) fn has_original(properties: &BasicProperties) -> bool {
    header(properties, ORIGINAL).is_some()
}

pub(crate) fn claimed_user_id(properties: &BasicProperties) -> Option<ShortString> {
    short(header(properties, ORIGINAL)?.as_field_table()?.inner().get("user-id")?)
}

pub(crate) fn with_user_id(from: &BasicProperties, user: Option<ShortString>) -> BasicProperties {
    let to = user.into_iter().fold(untouched(from), BasicProperties::with_user_id);
    let to = from.expiration().iter().cloned().fold(to, BasicProperties::with_expiration);
    let to = from.delivery_mode().iter().copied().fold(to, BasicProperties::with_delivery_mode);
    from.headers().iter().cloned().fold(to, BasicProperties::with_headers)
}

pub(crate) fn is_untried(properties: &BasicProperties) -> bool {
    !is_copy(properties) || header(properties, UNTRIED).and_then(bytes) == Some(b"true")
}

pub(crate) fn is_suspect(properties: &BasicProperties) -> bool {
    header(properties, SUSPECT).and_then(bytes) == Some(b"true")
}

/// How often a quorum queue has delivered the message before.
pub(crate) fn deliveries(properties: &BasicProperties) -> i64 {
    let count = |name| header(properties, name).and_then(AMQPValue::as_long_long_int);
    COUNTS.into_iter().filter_map(count).max().unwrap_or(0)
}

/// The same message, with no means to acknowledge it.
pub(crate) fn duplicate(delivery: &Delivery) -> Delivery {
    let Delivery { exchange, routing_key, properties, data, .. } = delivery;
    let mut twin = Delivery::mock(0, exchange.clone(), routing_key.clone(), false, data.clone());
    twin.properties = properties.clone();
    twin
}

/// The properties of a copy that is to wait.
pub(crate) fn for_retry(
    original: &Original,
    state: State,
    stay: Stay,
    mark: Option<Mark>,
) -> BasicProperties {
    let left = (stay.left_ms > 0).then(|| (WAIT_LEFT, stay.left_ms.to_string()));
    let mark = mark.map(|mark| match mark {
        Mark::Suspect => (SUSPECT, true.to_string()),
        Mark::Untried => (UNTRIED, true.to_string()),
    });
    seal(original, state, left.into_iter().chain(mark))
        .with_expiration(stay.expiration_ms.to_string().into())
}

/// The properties of a dead letter. Its state is new, so that it starts afresh if it is moved back.
pub(crate) fn for_dead_letter<E>(
    original: &Original,
    queue: &str,
    why: &GiveUp<E>,
) -> BasicProperties {
    let epitaph = [
        (QUEUE, queue.to_owned()),
        (REASON, why.reason.as_str().to_owned()),
        (ATTEMPTS, why.attempts.to_string()),
        (ERROR, why.text.clone()),
    ];
    seal(original, State::new(), epitaph)
}

/// The properties of a letter that goes back. One that the broker dead-lettered starts afresh too.
pub(crate) fn for_redrive(letter: &Delivery) -> Result<BasicProperties, Error> {
    Ok(seal(&open(without_epitaph(duplicate(letter)))?.original, State::new(), []))
}

/// The properties of a copy that takes a letter's place. It keeps every header but the broker's counts.
pub(crate) fn for_renewal(letter: &Delivery) -> BasicProperties {
    let sealed = seal(&original(duplicate(letter)), State::new(), []);
    let mut headers = sealed.headers().clone().unwrap_or_default();
    for (name, value) in letter.properties.headers().iter().flatten() {
        if !COUNTS.contains(&name.as_str()) && !ROUTES.contains(&name.as_str()) {
            headers.insert(name.clone(), value.clone());
        }
    }
    sealed.with_headers(headers)
}

/// The same, for a copy that is to go round through a delay queue.
pub(crate) fn for_renewal_by_delay(delivery: &Delivery) -> BasicProperties {
    let renewed = for_renewal(delivery);
    let mut headers = renewed.headers().as_ref().map(|it| it.inner().clone()).unwrap_or_default();
    headers.remove("x-death");
    renewed.with_headers(headers.into())
}

/// The copy still has its producer's `user_id`, which the broker refuses until a `Voucher` has signed it.
fn seal(
    original: &Original,
    state: State,
    more: impl IntoIterator<Item = (&'static str, String)>,
) -> BasicProperties {
    let Original { id, exchange, routing_key, properties, claimed_user_id, .. } = original;
    let (mut headers, mut kept) = (producers_headers(properties), Headers::new());
    kept.extend(ROUTES.into_iter().filter_map(|name| headers.remove_entry(name)));
    for (name, value) in [
        ("exchange", Some(exchange)),
        ("routing-key", Some(routing_key)),
        ("expiration", properties.expiration().as_ref()),
        ("user-id", claimed_user_id.as_ref()),
    ] {
        kept.extend(value.map(|value| (name.into(), text(value.as_str()))));
    }
    let mode = properties.delivery_mode().map(|mode| text(&mode.to_string()));
    kept.extend(mode.map(|mode| ("delivery-mode".into(), mode)));

    headers.insert(ORIGINAL.into(), AMQPValue::FieldTable(kept.into()));
    let ours = [(STATE, state.to_stored()), (ID, id.clone())].into_iter().chain(more);
    headers.extend(ours.map(|(name, value)| (name.into(), text(&value))));
    let copy = properties
        .user_id()
        .iter()
        .cloned()
        .fold(untouched(properties), BasicProperties::with_user_id);
    copy.with_delivery_mode(PERSISTENT).with_headers(headers.into())
}

fn restore(original: &mut Original) {
    let copy = &original.properties;
    let mut headers = producers_headers(copy);
    let kept = header(copy, ORIGINAL).and_then(AMQPValue::as_field_table);
    let mut properties = untouched(copy);
    let (expiration, mode) = match kept.map(FieldTable::inner) {
        None => (copy.expiration().clone(), *copy.delivery_mode()),
        Some(kept) => {
            let field = |name: &str| kept.get(name).and_then(short);
            if let (Some(exchange), Some(routing_key)) = (field("exchange"), field("routing-key")) {
                (original.exchange, original.routing_key) = (exchange, routing_key);
            }
            for name in ROUTES {
                headers.extend(kept.get(name).map(|routes| (name.into(), routes.clone())));
            }
            original.restored = true;
            let mode = field("delivery-mode").and_then(|mode| mode.as_str().parse().ok());
            (field("expiration"), mode)
        }
    };
    properties = expiration.into_iter().fold(properties, BasicProperties::with_expiration);
    properties = copy.user_id().iter().cloned().fold(properties, BasicProperties::with_user_id);
    properties = mode.into_iter().fold(properties, BasicProperties::with_delivery_mode);
    original.properties =
        if headers.is_empty() { properties } else { properties.with_headers(headers.into()) };
}

/// The headers that are neither the envelope's nor the broker's. If `x-death` were to name the
/// source queue, the broker would take the retry's return for a cycle, and not deliver it.
fn producers_headers(properties: &BasicProperties) -> Headers {
    let is_added = |name: &str| {
        matches!(name, STATE | ID | ORIGINAL | WAIT_LEFT | SUSPECT | UNTRIED | "x-death")
            || COUNTS.contains(&name)
            || name.starts_with("x-first-death-")
            || name.starts_with("x-last-death-")
    };
    let all = properties.headers().iter().flatten();
    all.filter(|(name, _)| !is_added(name.as_str())).map(|(k, v)| (k.clone(), v.clone())).collect()
}

/// The properties that a copy shares with its original. lapin has no way to unset the others.
fn untouched(from: &BasicProperties) -> BasicProperties {
    let mut to = BasicProperties::default();
    macro_rules! copy {
        ($($get:ident $set:ident,)*) => {$(
            to = from.$get().iter().cloned().fold(to, BasicProperties::$set);
        )*};
    }
    copy! {
        content_type with_content_type,
        content_encoding with_content_encoding,
        priority with_priority,
        correlation_id with_correlation_id,
        reply_to with_reply_to,
        message_id with_message_id,
        timestamp with_timestamp,
        kind with_type,
        app_id with_app_id,
        cluster_id with_cluster_id,
    }
    to
}

pub(crate) fn header<'a>(properties: &'a BasicProperties, name: &str) -> Option<&'a AMQPValue> {
    properties.headers().as_ref()?.inner().get(name)
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub(crate) fn bytes(value: &AMQPValue) -> Option<&[u8]> {
    match value {
        AMQPValue::LongString(text) => Some(text.as_bytes()),
        AMQPValue::ByteArray(bytes) => Some(bytes.as_slice()),
        _ => None,
    }
}

pub(crate) fn short(value: &AMQPValue) -> Option<ShortString> {
    ShortString::try_new(str::from_utf8(bytes(value)?).ok()?).ok()
}
