//! Progress bars. They are drawn on standard error, and only if that is a terminal.

use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A bar toward `total`, or a counter if that is unknown. Dropping it clears it.
pub(crate) fn bar(doing: &'static str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {bar:30} {human_pos}/{human_len} {eta}"),
        None => (ProgressBar::no_length(), "{msg} {human_pos}"),
    };
    let style = ProgressStyle::with_template(template);
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    BARS.add(bar).with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear)
}

/// Takes the bars off the screen while `print` runs.
pub(super) fn aside<R>(print: impl FnOnce() -> R) -> R {
    BARS.suspend(print)
}
