//! Reads off the body of a response that is to be retried. HTTP/1 closes a connection whose
//! response is dropped unread, and a new one for each attempt is more work for a server in trouble.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use backoff_core::__private::http::sleep;
use backoff_core::Caller;
use http::Version;

use super::body::Source;

/// Past either of these, a new connection is cheaper.
const MOST_BYTES: u64 = 64 << 10;
const MOST_TIME: Duration = Duration::from_millis(100);

pub(super) async fn read_off(version: Version, mut body: Box<dyn Source>) {
    if version > Version::HTTP_11 || body.is_end_stream() || body.size_hint().lower() > MOST_BYTES {
        return;
    }
    // The next attempt needs most of what a `Caller` has left.
    let time = Caller::current().time_left().map_or(MOST_TIME, |left| MOST_TIME.min(left / 10));
    let (mut alarm, mut bytes) = (pin!(sleep(time)), 0);
    poll_fn(|cx| {
        while alarm.as_mut().poll(cx).is_pending() && bytes <= MOST_BYTES {
            match std::task::ready!(body.poll_frame(cx)) {
                Some(Ok(frame)) => {
                    bytes += frame.data_ref().map_or(0, |data| data.len()).max(1) as u64
                }
                Some(Err(_)) | None => break,
            }
        }
        Poll::Ready(())
    })
    .await;
}
