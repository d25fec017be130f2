//! What every SVG chart shares: its file, its colours and its text.

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::table;
use crate::exit::{Outcome, Stop};

pub(crate) type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(crate) type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

pub(crate) const WIDTH: u32 = 900;
pub(crate) const INK: RGBColor = RGBColor(0x24, 0x29, 0x2f);
pub(crate) const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xeb);
/// Blue and orange, which stay apart for colour-blind readers.
pub(crate) const FIRST: RGBColor = RGBColor(0x00, 0x72, 0xb2);
pub(crate) const SECOND: RGBColor = RGBColor(0xd5, 0x5e, 0x00);

/// Writes what `draw` draws under a title, in an area that is `height` high.
pub(crate) fn save(
    path: &Path,
    title: &str,
    height: u32,
    draw: impl FnOnce(&Area<'_>) -> Drawn,
) -> Outcome {
    const TITLE_HEIGHT: u32 = 48;
    let mut svg = String::new();
    let drawn = {
        let page =
            SVGBackend::with_string(&mut svg, (WIDTH, TITLE_HEIGHT + height)).into_drawing_area();
        let (head, body) = page.split_vertically(TITLE_HEIGHT);
        page.fill(&WHITE)
            .and_then(|()| head.draw_text(&text(title, 90), &font(22), (16, 16)))
            .and_then(|()| draw(&body))
            .and_then(|()| page.present())
    };
    drawn.map_err(|error| Stop::Failure(format!("cannot draw the chart: {error}")))?;
    std::fs::write(path, svg)
        .map_err(|error| Stop::Failure(format!("cannot write {}: {error}", path.display())))
}

pub(crate) fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

/// Text from outside, cut to `width` characters. Plotters escapes markup, but not what XML forbids.
pub(crate) fn text(text: &str, width: usize) -> String {
    table::clip(text, width).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
