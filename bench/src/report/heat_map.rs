//! An SVG of the latency and the bandwidth between all pairs of nodes.

use std::collections::BTreeSet;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::columns::three_digits;
use super::plot::{FONT, printable};
use crate::links::{Links, Pair};

/// Beyond this many nodes, a cell stands for several and shows their worst pair.
const MOST_CELLS: usize = 96;
const MOST_CELLS_WITH_FIGURES: usize = 10;
const MOST_LABELS: usize = 24;
const LONGEST_LABEL: usize = 16;
/// In pixels.
const SIDE: i32 = 480;
const LEFT: i32 = 140;
const TOP: i32 = 34;
const BELOW: i32 = 200;
const LABEL_HEIGHT: i32 = 12;
/// The colours of pairs that are 1, 2 and 4 times worse than usual, from ColorBrewer's OrRd. The scale is fixed, so
/// that a sound fabric looks sound.
const SCALE: [[f64; 3]; 3] = [[254.0, 240.0, 217.0], [252.0, 141.0, 89.0], [179.0, 0.0, 0.0]];
const UNMEASURED: RGBColor = RGBColor(222, 226, 230);
const BLAMED: RGBColor = RGBColor(179, 0, 0);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

struct Panel<'a> {
    title: &'a str,
    /// That of the data which one end of a pair sends.
    figure: fn(&Pair, usize) -> f64,
    usual: f64,
    /// 1 if a higher figure is worse, and otherwise -1.
    sense: i32,
}

pub fn draw(links: &Links, title: &str) -> Result<String> {
    let panels = [
        Panel {
            title: "latency, µs",
            figure: |pair, _| pair.latency_us,
            usual: links.usual.latency_us,
            sense: 1,
        },
        Panel {
            title: "bandwidth from row to column, MB/s",
            figure: |pair, end| pair.mb_per_s[end],
            usual: links.usual.mb_per_s,
            sense: -1,
        },
    ];
    let mut svg = String::new();
    {
        let extent = (2 * (LEFT + SIDE + 20) as u32, (40 + TOP + SIDE + BELOW) as u32);
        let page = SVGBackend::with_string(&mut svg, extent).into_drawing_area();
        page.fill(&WHITE)?;
        let areas = page.margin(8, 0, 0, 0).titled(&printable(title), (FONT, 22))?.split_evenly((1, 2));
        let grid = Grid::of(links.hosts.len());
        for (area, panel) in areas.iter().zip(&panels) {
            area.draw_text(
                panel.title,
                &text(19, &BLACK, HPos::Center),
                (LEFT + grid.edge(grid.cells) / 2, TOP / 2),
            )?;
            draw_cells(area, links, panel, grid)?;
            draw_labels(area, links, grid)?;
            draw_key(area, panel, grid)?;
        }
        page.present()?;
    }
    Ok(svg)
}

#[derive(Clone, Copy)]
struct Grid {
    nodes_per_cell: usize,
    cells: usize,
}

impl Grid {
    fn of(nodes: usize) -> Self {
        let nodes_per_cell = nodes.div_ceil(MOST_CELLS);
        Self { nodes_per_cell, cells: nodes.div_ceil(nodes_per_cell) }
    }

    /// The pixels before a cell.
    fn edge(self, cell: usize) -> i32 {
        cell as i32 * SIDE / self.cells as i32
    }

    fn middle(self, cell: usize) -> i32 {
        self.edge(cell).midpoint(self.edge(cell + 1))
    }
}

impl Panel<'_> {
    /// How many times worse than usual.
    fn factor(&self, figure: f64) -> f64 {
        (figure / self.usual).powi(self.sense)
    }
}

fn text<'a>(size: u32, colour: &'a RGBColor, anchor: HPos) -> TextStyle<'a> {
    TextStyle::from((FONT, size)).color(colour).pos(Pos::new(anchor, VPos::Center))
}

fn colour(factor: f64) -> RGBColor {
    let place = factor.log2().clamp(0.0, 2.0);
    let low = (place as usize).min(1);
    let [red, green, blue] = [0, 1, 2].map(|channel| {
        let [from, to] = [low, low + 1].map(|stop| SCALE[stop][channel]);
        (from + (to - from) * (place - low as f64)).round() as u8
    });
    RGBColor(red, green, blue)
}

fn draw_cells(area: &Area, links: &Links, panel: &Panel, grid: Grid) -> Result<()> {
    let mut worst: Vec<Option<f64>> = vec![None; grid.cells * grid.cells];
    for (pair, end) in links.pairs.iter().flat_map(|pair| [(pair, 0), (pair, 1)]) {
        let [row, column] = [end, 1 - end].map(|end| pair.nodes[end] / grid.nodes_per_cell);
        let (cell, figure) = (&mut worst[row * grid.cells + column], (panel.figure)(pair, end));
        if cell.is_none_or(|other| panel.factor(figure) > panel.factor(other)) {
            *cell = Some(figure);
        }
    }
    area.draw(&Rectangle::new([(LEFT, TOP), (LEFT + SIDE, TOP + SIDE)], UNMEASURED.filled()))?;
    for (index, figure) in worst.into_iter().enumerate() {
        let (Some(figure), row, column) = (figure, index / grid.cells, index % grid.cells) else { continue };
        let corners = [0, 1].map(|step| (LEFT + grid.edge(column + step), TOP + grid.edge(row + step)));
        area.draw(&Rectangle::new(corners, colour(panel.factor(figure)).filled()))?;
        if grid.cells <= MOST_CELLS_WITH_FIGURES {
            let ink = if panel.factor(figure) > 2.8 { &WHITE } else { &BLACK };
            let middle = (LEFT + grid.middle(column), TOP + grid.middle(row));
            area.draw_text(&three_digits(figure), &text(16, ink, HPos::Center), middle)?;
        }
    }
    Ok(())
}

/// Slow hosts come first, and others are named at intervals where there is room.
fn draw_labels(area: &Area, links: &Links, grid: Grid) -> Result<()> {
    let slow = links.slow.iter().filter(|slow| slow.nodes.len() == 1).map(|slow| (slow.nodes[0], &BLAMED));
    let stride = grid.cells.div_ceil(MOST_LABELS) * grid.nodes_per_cell;
    let mut taken = BTreeSet::new();
    for (node, ink) in slow.chain((0..links.hosts.len()).step_by(stride).map(|node| (node, &BLACK))) {
        let middle = grid.middle(node / grid.nodes_per_cell);
        if taken.range(middle - LABEL_HEIGHT..middle + LABEL_HEIGHT).next().is_none() {
            taken.insert(middle);
            let label = label(&links.hosts[node]);
            area.draw_text(&label, &text(15, ink, HPos::Right), (LEFT - 6, TOP + middle))?;
            let upright = text(15, ink, HPos::Right).transform(FontTransform::Rotate270);
            area.draw_text(&label, &upright, (LEFT + middle, TOP + SIDE + 6))?;
        }
    }
    Ok(())
}

/// A long name loses its domain and then its beginning, since hosts differ at the end.
fn label(host: &str) -> String {
    let is_long = |name: &str| name.chars().count() > LONGEST_LABEL;
    let name = if is_long(host) { host.split('.').next().unwrap_or(host) } else { host };
    let surplus = (name.chars().count() + 1).saturating_sub(LONGEST_LABEL);
    printable(&if is_long(name) {
        format!("…{}", String::from_iter(name.chars().skip(surplus)))
    } else {
        name.into()
    })
}

fn draw_key(area: &Area, panel: &Panel, grid: Grid) -> Result<()> {
    const STEPS: i32 = 48;
    let top = TOP + SIDE + BELOW - 72;
    for step in 0..STEPS {
        let corners = [(LEFT + step * SIDE / STEPS, top), (LEFT + (step + 1) * SIDE / STEPS, top + 12)];
        area.draw(&Rectangle::new(
            corners,
            colour((2.0 * f64::from(step) / f64::from(STEPS - 1)).exp2()).filled(),
        ))?;
    }
    let ticks = [(HPos::Left, " (usual)"), (HPos::Center, ""), (HPos::Right, " or worse")];
    for (stop, (anchor, remark)) in (0..).zip(ticks) {
        let figure = three_digits(panel.usual * 2_f64.powi(stop * panel.sense));
        area.draw_text(&(figure + remark), &text(15, &BLACK, anchor), (LEFT + stop * SIDE / 2, top + 24))?;
    }
    let note = match grid.nodes_per_cell {
        1 => "Grey is not measured.".into(),
        nodes => format!("Grey is not measured. A cell is the worst pair of {nodes} by {nodes} hosts."),
    };
    Ok(area.draw_text(&note, &text(15, &BLACK, HPos::Left), (LEFT, top + 46))?)
}
