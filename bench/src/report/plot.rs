//! SVG plots of time and speed-up against size.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::columns::size;
use super::merge::{Rival, Series};
use crate::results::Kind;
use crate::statistics::Interval;

pub const FONT: &str = "sans-serif";
const OURS: RGBColor = RGBColor(0, 0, 0);
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const THEIRS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

struct Line {
    name: String,
    style: ShapeStyle,
    points: Vec<Mark>,
}

/// Already scaled: sizes by log2, times by log10.
#[derive(Clone, Copy)]
struct Mark {
    x: f64,
    y: f64,
    interval: Option<Interval>,
    is_noisy: bool,
}

impl Mark {
    fn at(x: f64, y: f64) -> Self {
        Self { x, y, interval: None, is_noisy: false }
    }
}

struct Axis {
    title: &'static str,
    range: Range<f64>,
    ticks: Vec<f64>,
    label: fn(&f64) -> String,
}

/// `None` unless the series has two sizes to draw a line between.
pub fn draw(series: &Series) -> Result<Option<String>> {
    let rows = || series.rows.iter().filter(|row| row.bytes > 0);
    if rows().count() < 2 {
        return Ok(None);
    }
    let ours = rows().map(|row| Mark::at((row.bytes as f64).log2(), row.median_us.log10())).collect();
    let mut times = mpi_lines(series, |x, mpi| Mark::at(x, mpi.median_us.log10()));
    times.insert(0, Line { name: "fabcoll".into(), style: OURS.stroke_width(3), points: ours });
    let speedups = mpi_lines(series, |x, Rival { speedup, .. }| Mark {
        x,
        y: speedup.value,
        interval: speedup.interval,
        is_noisy: speedup.is_noisy,
    });
    let sizes = size_axis(&times[0].points);

    let mut svg = String::new();
    {
        let panels = if speedups.is_empty() { 1 } else { 2 };
        let page = SVGBackend::with_string(&mut svg, (520 * panels, 400)).into_drawing_area();
        page.fill(&WHITE)?;
        let title = format!("{}: {}", series.collective, series.setting.title());
        let areas = page
            .margin(8, 0, 0, 0)
            .titled(&printable(&title), (FONT, 22))?
            .split_evenly((1, panels as usize));
        panel(&areas[0], &sizes, &time_axis(&times), &times, true)?;
        if let Some(area) = areas.get(1) {
            let parity = vec![Mark::at(sizes.range.start, 1.0), Mark::at(sizes.range.end, 1.0)];
            let mut lines = speedups;
            lines.insert(0, Line { name: String::new(), style: OURS.stroke_width(1), points: parity });
            panel(area, &sizes, &speedup_axis(&lines), &lines, false)?;
        }
        page.present()?;
    }
    Ok(Some(svg))
}

fn mpi_lines(series: &Series, mark: fn(f64, &Rival) -> Mark) -> Vec<Line> {
    let mut by_name: BTreeMap<&str, Vec<Mark>> = BTreeMap::new();
    for row in series.rows.iter().filter(|row| row.bytes > 0) {
        for mpi in row.rivals(Kind::Mpi) {
            by_name.entry(&mpi.name).or_default().push(mark((row.bytes as f64).log2(), mpi));
        }
    }
    let styles = THEIRS.iter().cycle().map(|colour| colour.stroke_width(2));
    by_name
        .into_iter()
        .zip(styles)
        .map(|((name, points), style)| Line { name: printable(name), style, points })
        .collect()
}

/// XML has no way to write control characters.
pub fn printable(text: &str) -> String {
    text.replace(
        |character: char| character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}'),
        " ",
    )
}

fn extent(lines: &[Line]) -> (f64, f64) {
    let values = lines.iter().flat_map(|line| &line.points).map(|mark| mark.y);
    (values.clone().fold(f64::INFINITY, f64::min), values.fold(f64::NEG_INFINITY, f64::max))
}

fn size_axis(points: &[Mark]) -> Axis {
    let (first, last) = (points[0].x.floor(), points[points.len() - 1].x.ceil());
    let measured = Vec::from_iter(points.iter().map(|mark| mark.x));
    let stride = ((last - first) / 6.0).ceil().max(1.0);
    let is_legible = measured.windows(2).all(|pair| pair[1] - pair[0] > (last - first) / 8.0);
    let ticks = if is_legible { measured } else { multiples(first, last, stride) };
    let margin = (last - first).max(1.0) / 30.0;
    Axis {
        title: "size",
        range: first - margin..last + margin,
        ticks,
        label: |x| size(x.exp2().round() as usize),
    }
}

fn time_axis(lines: &[Line]) -> Axis {
    let (least, most) = extent(lines);
    let (low, high) = (least.floor(), most.floor() + 1.0);
    let label = |exponent: &f64| {
        let (shift, unit) = [(6.0, "s"), (3.0, "ms"), (0.0, "µs")]
            .into_iter()
            .find(|(shift, _)| exponent >= shift)
            .unwrap_or((-3.0, "ns"));
        format!("{} {unit}", 10f64.powi((exponent - shift) as i32))
    };
    Axis { title: "median time (lower is better)", range: low..high, ticks: multiples(low, high, 1.0), label }
}

fn speedup_axis(lines: &[Line]) -> Axis {
    let most = extent(lines).1 * 1.05;
    let stride = (most / 8.0).log2().ceil().exp2();
    let high = (most / stride).ceil() * stride;
    let ticks = multiples(0.0, high, stride);
    let has_noise = lines.iter().flat_map(|line| &line.points).any(|mark| mark.is_noisy);
    let title =
        if has_noise { "fabcoll's speed-up (hollow: noisy)" } else { "fabcoll's speed-up over each MPI" };
    Axis { title, range: 0.0..high, ticks, label: |y| format!("{y}x") }
}

fn multiples(first: f64, last: f64, stride: f64) -> Vec<f64> {
    (0..).map(|step| first + f64::from(step) * stride).take_while(|&tick| tick <= last).collect()
}

impl Ranged for &Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(value, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for &Axis {
    fn format_ext(&self, value: &f64) -> String {
        (self.label)(value)
    }
}

fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    x: &Axis,
    y: &Axis,
    lines: &[Line],
    legend: bool,
) -> Result<()> {
    let mut chart = ChartBuilder::on(area)
        .margin(14)
        .margin_right(24)
        .x_label_area_size(42)
        .y_label_area_size(70)
        .build_cartesian_2d(x, y)?;
    chart
        .configure_mesh()
        .bold_line_style(BLACK.mix(0.12))
        .label_style((FONT, 15))
        .x_desc(x.title)
        .y_desc(y.title)
        .draw()?;
    for line in lines {
        let style = line.style;
        let radius = if line.name.is_empty() { 0 } else { 3 };
        chart
            .draw_series(
                LineSeries::new(line.points.iter().map(|mark| (mark.x, mark.y)), style.filled())
                    .point_size(radius),
            )?
            .label(&line.name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        for mark in &line.points {
            let whisker =
                mark.interval.map(|Interval(low, high)| [low, high.min(y.range.end)].map(|y| (mark.x, y)));
            chart.draw_series(whisker.map(|ends| PathElement::new(ends, style.stroke_width(1))))?;
            let hollow = [WHITE.filled(), style].map(|style| Circle::new((mark.x, mark.y), 4, style));
            chart.draw_series(hollow.into_iter().filter(|_| mark.is_noisy))?;
        }
    }
    if legend {
        let mut labels = chart.configure_series_labels();
        labels
            .position(SeriesLabelPosition::UpperLeft)
            .label_font((FONT, 15))
            .background_style(WHITE.mix(0.85));
        labels.draw()?;
    }
    Ok(())
}
