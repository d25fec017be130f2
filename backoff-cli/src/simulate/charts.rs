//! The simulator's two charts.

use std::path::Path;

use plotters::prelude::*;

use super::outage::{self, Outage, WINDOW};
use super::process::{SECOND, Time};
use super::{Row, contention, milliseconds};
use crate::exit::Outcome;
use crate::output::chart::{self, FIRST, GRID, INK, WIDTH, font};

/// For each policy, a bar of its calls beside a bar of its time.
pub(super) fn contention(
    path: &Path,
    clients: u32,
    rows: &[Row<'_, contention::Results>],
) -> Outcome {
    const ROW: i32 = 54;
    const COLUMN: i32 = WIDTH as i32 / 2;
    const LONGEST_BAR: f64 = 250.0;
    let most = |of: fn(&contention::Results) -> f64| {
        rows.iter().map(|it| of(&it.results)).fold(0.0, f64::max)
    };
    let (most_calls, longest) = (most(|it| it.calls), most(|it| it.time_ms));

    let title = format!("{clients} clients contend for one row (shorter bars are better)");
    chart::save(path, &title, (36 + ROW * rows.len() as i32) as u32, |area| {
        area.draw_text("Writes sent", &font(17).color(&FIRST), (16, 4))?;
        area.draw_text(
            "Time until the last client finishes",
            &font(17).color(&chart::SECOND),
            (16 + COLUMN, 4),
        )?;
        for (top, Row { policy, results: it }) in (36..).step_by(ROW as usize).zip(rows) {
            area.draw_text(&chart::text(policy, 130), &font(15), (16, top))?;
            let gave_up = if it.gave_up > 0.0 {
                format!(", and {:.1} clients gave up", it.gave_up)
            } else {
                String::new()
            };
            for (left, share, colour, label) in [
                (16, it.calls / most_calls, FIRST, format!("{:.0}{gave_up}", it.calls)),
                (16 + COLUMN, it.time_ms / longest, chart::SECOND, milliseconds(it.time_ms)),
            ] {
                let right = left + (share * LONGEST_BAR).ceil() as i32;
                area.draw(&Rectangle::new([(left, top + 18), (right, top + 36)], colour.filled()))?;
                area.draw_text(&label, &font(15), (right + 6, top + 22))?;
            }
        }
        Ok(())
    })
}

/// For each policy, a panel of load over time. All have one scale.
pub(super) fn outage(path: &Path, model: &Outage, rows: &[Row<'_, outage::Results>]) -> Outcome {
    const KEY: u32 = 28;
    const PANEL: u32 = 190;
    let seconds = |time: Time| time as f64 / SECOND as f64;
    let (end, down) = (seconds(model.end()), model.down());
    let top = 1.08
        * rows
            .iter()
            .flat_map(|row| &row.results.load)
            .fold(model.capacity, |top, &it| top.max(it));

    let title = "Requests sent, as a multiple of the steady load";
    chart::save(path, title, KEY + PANEL * rows.len() as u32, |area| {
        let (shade, (key, area)) = (INK.mix(0.12).filled(), area.split_vertically(KEY));
        for (left, half_height, style, label) in [
            (16, 1, FIRST.filled(), "load"),
            (100, 1, chart::SECOND.filled(), "the server's capacity"),
            (280, 7, shade, "the server is down"),
        ] {
            key.draw(&Rectangle::new(
                [(left, 7 - half_height), (left + 24, 7 + half_height)],
                style,
            ))?;
            key.draw_text(label, &font(15), (left + 30, 2))?;
        }
        for (panel, Row { policy, results }) in area.split_evenly((rows.len(), 1)).iter().zip(rows)
        {
            let succeeded = format!("{:.1}% succeed", 100.0 * results.success_rate);
            panel.draw_text(
                &format!("{succeeded}: {}", chart::text(policy, 115)),
                &font(15),
                (16, 4),
            )?;
            let mut plot = ChartBuilder::on(panel)
                .margin_top(24)
                .margin_right(24)
                .x_label_area_size(34)
                .y_label_area_size(56)
                .build_cartesian_2d(0.0..end, 0.0..top)?;
            let outage = [(seconds(down.start), 0.0), (seconds(down.end), top)];
            plot.configure_mesh()
                .max_light_lines(0)
                .bold_line_style(GRID)
                .axis_style(INK)
                .label_style(font(14))
                .x_label_formatter(&|time| format!("{time} s"))
                .y_labels(5)
                .y_label_formatter(&|load| format!("{load}×"))
                .draw()?;
            plot.draw_series([Rectangle::new(outage, shade)])?;
            plot.draw_series(LineSeries::new(
                [(0.0, model.capacity), (end, model.capacity)],
                chart::SECOND,
            ))?;
            let load =
                (0..).zip(&results.load).map(|(window, &load)| (seconds(window * WINDOW), load));
            plot.draw_series(LineSeries::new(load, FIRST.stroke_width(2)))?;
        }
        Ok(())
    })
}
