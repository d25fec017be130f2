//! A request's body, kept as it is read so that another attempt can send it again.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};

use super::{BoxError, Resend};

type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// The body that a [`RetryLayer`](crate::RetryLayer) gives to the service inside it.
///
/// It gives the whole of the original, or an error. It never ends short.
#[derive(Default)]
#[cfg_attr(not(feature = "tower"), allow(unreachable_pub))]
pub struct RequestBody {
    /// What was read before this attempt began, and has yet to be given.
    start: Bytes,
    /// Where the rest comes from, and this attempt's number there.
    rest: Option<(Shared, u32)>,
}

/// What makes the body of each attempt.
pub(crate) enum KeptBody {
    Empty,
    /// It was all there at once, as most bodies are.
    Whole(Bytes),
    Recorded(Shared),
}

type Shared = Arc<Mutex<Recording<dyn Source>>>;

pub(crate) struct Recording<S: ?Sized> {
    /// All that the source has given, while `resend` is `Possible`.
    data: Vec<u8>,
    limit: usize,
    resend: Resend,
    /// `Some` once the source has ended, with its trailers if it had any.
    end: Option<Option<HeaderMap>>,
    /// The one attempt that may read. An earlier one would take data from it.
    reader: u32,
    /// That reader, if it is waiting for the source.
    waker: Option<Waker>,
    /// Whether that reader has asked for a frame.
    is_asked_for: bool,
    /// Whether the source was empty, and its end is held back until it is asked for.
    holds_back_end: bool,
    /// A frame that was read ahead.
    next: Option<Result<Frame<Bytes>, BoxError>>,
    source: S,
}

/// The user's body, with its types erased.
pub(crate) trait Source: Send {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Polled;
    fn is_end_stream(&self) -> bool;
    fn size_hint(&self) -> SizeHint;
}

impl<B: Body<Error: Into<BoxError>> + Send + Unpin> Source for B {
    #[inline]
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Polled {
        let to_bytes = |mut data: B::Data| data.copy_to_bytes(data.remaining());
        Body::poll_frame(Pin::new(self), cx)
            .map_ok(|frame| frame.map_data(to_bytes))
            .map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        Body::is_end_stream(self)
    }

    fn size_hint(&self) -> SizeHint {
        Body::size_hint(self)
    }
}

impl KeptBody {
    #[inline]
    pub(crate) fn new(mut source: impl Source + 'static, limit: usize) -> Self {
        if source.is_end_stream() {
            return Self::Empty;
        }
        let (mut next, mut end) = (None, None);
        if source.size_hint().exact().is_some_and(|size| size <= limit as u64) {
            match source.poll_frame(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Some(Ok(frame))) if frame.is_data() && source.is_end_stream() => {
                    return Self::Whole(frame.into_data().unwrap_or_default());
                }
                Poll::Ready(Some(frame)) => next = Some(frame),
                Poll::Ready(None) => end = Some(None),
                Poll::Pending => {}
            }
        }
        Self::Recorded(Arc::new(Mutex::new(Recording {
            next,
            end,
            ..Recording::of(source, limit)
        })))
    }

    /// An empty body that does not say so until it is asked for a frame, so that we know if it was.
    #[cfg(feature = "tower")]
    pub(crate) fn watched_empty() -> Self {
        let recording = Recording { holds_back_end: true, ..Recording::of(String::new(), 0) };
        Self::Recorded(Arc::new(Mutex::new(recording)))
    }

    /// See [`Sender::is_cleared_by_goaway`](super::Sender::is_cleared_by_goaway).
    pub(crate) fn is_cleared_by_goaway(&self) -> bool {
        match self {
            Self::Empty => false,
            Self::Whole(_) => true,
            Self::Recorded(shared) => {
                let recording = lock(shared);
                recording.is_asked_for || !recording.is_empty()
            }
        }
    }

    /// Whether the last attempt asked for none of a body that it could not have been sent without.
    #[cfg(feature = "reqwest")]
    pub(crate) fn is_untouched(&self) -> bool {
        let Self::Recorded(shared) = self else { return false };
        let recording = lock(shared);
        !recording.is_asked_for && !recording.is_empty()
    }

    #[inline]
    pub(crate) fn for_attempt(&self) -> RequestBody {
        match self {
            Self::Empty => RequestBody::default(),
            Self::Whole(data) => RequestBody { start: data.clone(), rest: None },
            Self::Recorded(shared) => {
                let mut recording = lock(shared);
                recording.is_asked_for = false;
                let rest = Some((Arc::clone(shared), recording.reader));
                RequestBody { start: Bytes::copy_from_slice(&recording.data), rest }
            }
        }
    }

    /// If `decide` says that there will be a retry, the last attempt's body can read no more. Until
    /// then it is held up, so that it cannot pass the limit in between.
    pub(crate) fn keep_if(&self, decide: impl FnOnce(Resend) -> bool) -> bool {
        let Self::Recorded(shared) = self else { return decide(Resend::Possible) };
        let mut recording = lock(shared);
        if !decide(recording.resend) {
            return false;
        }
        recording.reader += 1;
        let last_reader = recording.waker.take();
        drop(recording);
        last_reader.into_iter().for_each(Waker::wake);
        true
    }
}

/// A stream can go on for long after its response has begun, when nothing more need be kept.
impl Drop for KeptBody {
    #[inline]
    fn drop(&mut self) {
        if let Self::Recorded(shared) = self {
            lock(shared).forget(Resend::BodyNotKept);
        }
    }
}

fn lock(shared: &Shared) -> MutexGuard<'_, Recording<dyn Source>> {
    shared.lock().unwrap_or_else(|poisoned: PoisonError<_>| {
        let mut recording: MutexGuard<'_, Recording<dyn Source>> = poisoned.into_inner();
        recording.forget(Resend::BodyFailed);
        recording
    })
}

impl<S> Recording<S> {
    fn of(source: S, limit: usize) -> Self {
        Self {
            data: Vec::new(),
            limit,
            resend: Resend::Possible,
            end: None,
            reader: 0,
            waker: None,
            is_asked_for: false,
            holds_back_end: false,
            next: None,
            source,
        }
    }
}

impl Recording<dyn Source> {
    fn read(&mut self, cx: &mut Context<'_>) -> Polled {
        if let Some(trailers) = &self.end {
            return Poll::Ready(trailers.clone().map(|trailers| Ok(Frame::trailers(trailers))));
        }
        let next = match self.next.take() {
            Some(next) => Some(next),
            None => {
                let Poll::Ready(next) = self.source.poll_frame(cx) else {
                    self.waker = Some(cx.waker().clone());
                    return Poll::Pending;
                };
                next
            }
        };
        match &next {
            Some(Ok(frame)) => match frame.data_ref() {
                Some(data) => self.keep(data),
                None => self.end = Some(frame.trailers_ref().cloned()),
            },
            Some(Err(_)) => self.forget(Resend::BodyFailed),
            None => self.end = Some(None),
        }
        Poll::Ready(next)
    }

    fn keep(&mut self, data: &[u8]) {
        if self.resend != Resend::Possible {
            return;
        }
        let to_come = usize::try_from(self.source.size_hint().lower()).unwrap_or(usize::MAX);
        let kept = self.data.len() + data.len();
        if kept.saturating_add(to_come) > self.limit {
            return self.forget(Resend::BodyNotKept);
        }
        if kept > self.data.capacity() {
            // As a `Vec` grows by itself, but not past the limit.
            self.data.reserve_exact(
                kept.max(self.data.capacity() * 2).min(self.limit) - self.data.len(),
            );
        }
        self.data.extend_from_slice(data);
    }

    fn forget(&mut self, why: Resend) {
        self.data = Vec::new();
        if self.resend != Resend::BodyFailed {
            self.resend = why;
        }
    }

    fn is_spent(&self) -> bool {
        match &self.end {
            _ if self.holds_back_end && !self.is_asked_for => false,
            Some(trailers) => trailers.is_none(),
            None => self.next.is_none() && self.source.is_end_stream(),
        }
    }

    /// Whether the whole body is known to be empty. hyper may send such a request without asking for it.
    fn is_empty(&self) -> bool {
        self.data.is_empty() && (self.is_spent() || self.size_left().exact() == Some(0))
    }

    fn size_left(&self) -> SizeHint {
        let ahead = self.next.as_ref().and_then(|next| next.as_ref().ok()?.data_ref());
        match self.end {
            // With an exact size, HTTP/1.1 would send no chunks, and so no trailers.
            Some(Some(_)) => SizeHint::new(),
            Some(None) => SizeHint::with_exact(0),
            None => plus(self.source.size_hint(), ahead.map_or(0, Bytes::len)),
        }
    }

    fn is_open_to(&self, reader: u32) -> bool {
        self.reader == reader && self.resend != Resend::BodyFailed
    }
}

fn plus(hint: SizeHint, more: usize) -> SizeHint {
    let mut sum = SizeHint::new();
    sum.set_lower(hint.lower().saturating_add(more as u64));
    hint.upper().into_iter().for_each(|upper| sum.set_upper(upper.saturating_add(more as u64)));
    sum
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        if let Some((shared, reader)) = &self.rest {
            let mut recording = lock(shared);
            recording.is_asked_for |= recording.reader == *reader;
        }
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        let Some((shared, reader)) = &self.rest else { return Poll::Ready(None) };
        let mut recording = lock(shared);
        if !recording.is_open_to(*reader) {
            return Poll::Ready(Some(Err("this attempt's body has been given up".into())));
        }
        let next = ready!(recording.read(cx));
        let has_ended = recording.end.is_some();
        drop(recording);
        if has_ended {
            self.rest = None;
        }
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty()
            && self.rest.as_ref().is_none_or(|(shared, reader)| {
                let recording = lock(shared);
                recording.is_open_to(*reader) && recording.is_spent()
            })
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(SizeHint::with_exact(0), |(shared, reader)| {
            let recording = lock(shared);
            if recording.is_open_to(*reader) { recording.size_left() } else { SizeHint::new() }
        });
        plus(rest, self.start.len())
    }
}

impl fmt::Debug for RequestBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}
