//! Draws a plot as SVG, with plotters. Every label has a row of its own, so none can collide.

use std::ops::Range;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use polars::prelude::Column;

use super::tables::{number_column, text_column};
use crate::analysis::Estimate;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, less the yellow that fades on white.
const PALETTE: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const FONT: (&str, u32) = ("sans-serif", 16);
const LABEL_HEIGHT: i32 = 18;
const CHARACTER_WIDTH: usize = 8;
const LONGEST_LABEL: usize = 60;

#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    intervals: [Option<[f64; 2]>; 2],
}

impl Point {
    pub fn new(x: Estimate, y: Estimate) -> Option<Self> {
        let [x_value, y_value] = [x, y].map(|estimate| estimate.value.filter(|value| value.is_finite()));
        Some(Self { x: x_value?, y: y_value?, intervals: [x.interval, y.interval] })
    }
}

pub struct Series {
    pub label: String,
    /// `None` is the human's black.
    pub colour: Option<usize>,
    pub points: Vec<Point>,
}

pub enum Style {
    /// A row for each series, from the top.
    Rows,
    Points {
        frontier: Vec<(f64, f64)>,
    },
    /// If there are `categories`, x is an index into them.
    Lines {
        categories: Vec<String>,
    },
}

pub struct Chart {
    /// Safe in a file's name.
    pub name: String,
    pub title: String,
    axes: [String; 2],
    style: Style,
    pub series: Vec<Series>,
}

/// XML cannot hold control characters, and a plot has no room for a very long name.
fn printable(label: &str) -> String {
    let shown = label
        .chars()
        .take(LONGEST_LABEL)
        .map(|character| if character.is_control() { ' ' } else { character });
    shown.chain(label.chars().nth(LONGEST_LABEL).map(|_| '…')).collect()
}

/// Moves heights apart, as little as it can and in their order, until labels at them fit within `room`.
fn spread(wanted: &[i32], room: Range<i32>) -> Vec<i32> {
    let mut order: Vec<usize> = (0..wanted.len()).collect();
    order.sort_by_key(|&index| wanted[index]);
    let mut heights = wanted.to_vec();
    let mut edge = room.start;
    for &index in &order {
        heights[index] = heights[index].max(edge);
        edge = heights[index] + LABEL_HEIGHT;
    }
    edge = room.end;
    for &index in order.iter().rev() {
        heights[index] = heights[index].min(edge);
        edge = heights[index] - LABEL_HEIGHT;
    }
    heights
}

impl Chart {
    pub fn new(name: &str, title: &str, axes: [&str; 2], style: Style, mut series: Vec<Series>) -> Self {
        series.retain(|series| !series.points.is_empty());
        let name = name.chars().map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' }).collect();
        Self { name, title: title.to_owned(), axes: axes.map(str::to_owned), style, series }
    }

    fn points(&self) -> impl Iterator<Item = (&Series, &Point)> {
        self.series.iter().flat_map(|series| series.points.iter().map(move |point| (series, point)))
    }

    fn categories(&self) -> &[String] {
        if let Style::Lines { categories } = &self.style { categories } else { &[] }
    }

    pub fn caption(&self) -> &'static str {
        match self.style {
            Style::Points { .. } => {
                "Loops are very likely, so compare the judge's scores at equal repetition. No arm beats those on the dashed line on both counts."
            }
            _ => "",
        }
    }

    /// The plotted numbers.
    pub fn table(&self) -> Vec<Column> {
        let mut columns = vec![text_column("series", self.points().map(|(series, _)| series.label.as_str()))];
        for (axis, name) in
            ["x", "y"].into_iter().enumerate().take(if matches!(self.style, Style::Rows) { 1 } else { 2 })
        {
            let header = format!("{name}: {}", self.axes[axis]);
            columns.push(match self.categories() {
                names if axis == 0 && !names.is_empty() => {
                    text_column(&header, self.points().map(|(_, point)| names[point.x as usize].as_str()))
                }
                _ => number_column(&header, self.points().map(|(_, point)| Some([point.x, point.y][axis]))),
            });
            for (side, suffix) in ["low", "high"]
                .into_iter()
                .enumerate()
                .filter(|_| self.points().any(|(_, point)| point.intervals[axis].is_some()))
            {
                columns.push(number_column(
                    &format!("{name}_{suffix}"),
                    self.points().map(|(_, point)| Some(point.intervals[axis]?[side])),
                ));
            }
        }
        columns
    }

    fn range(&self, axis: usize) -> Range<f64> {
        let values = self.points().flat_map(|(_, point)| {
            point.intervals[axis].into_iter().flatten().chain([[point.x, point.y][axis]])
        });
        let (low, high) = values
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)));
        match (&self.style, axis) {
            (Style::Rows, 1) => high + 0.7..low - 0.7,
            (_, 0) if !self.categories().is_empty() => low - 0.4..high + 0.4,
            _ if high - low < 1e-9 * high.abs().max(1.0) => low - 0.5..high + 0.5,
            _ => low - 0.04 * (high - low)..high + 0.04 * (high - low),
        }
    }

    pub fn svg(&self) -> String {
        let mut svg = String::new();
        self.draw(&mut svg).expect("drawing to a string cannot fail");
        svg
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn std::error::Error>> {
        let is_rows = matches!(self.style, Style::Rows);
        let labels: Vec<String> = self.series.iter().map(|series| printable(&series.label)).collect();
        let widest = labels
            .iter()
            .map(|label| label.chars().map(|c| 1 + usize::from(!c.is_ascii())).sum())
            .max()
            .unwrap_or(0usize);
        let label_width = (CHARACTER_WIDTH * widest + 40) as u32;
        let height =
            100 + (labels.len() as u32 * (LABEL_HEIGHT as u32 + 4)).max(if is_rows { 0 } else { 300 });
        let root = SVGBackend::with_string(svg, (620 + label_width, height)).into_drawing_area();
        root.fill(&WHITE)?;

        let mut builder = ChartBuilder::on(&root);
        builder.caption(printable(&self.title), (FONT.0, 20)).margin(10).x_label_area_size(48);
        if is_rows {
            builder.margin_left(label_width).margin_right(24);
        } else {
            builder.y_label_area_size(68).margin_right(label_width);
        }
        let mut chart = builder.build_cartesian_2d(self.range(0), self.range(1))?;
        let tick = |value: &f64| format!("{}", (value * 1e6).round() / 1e6 + 0.0);
        let x_tick = |x: &f64| match self.categories() {
            [] => tick(x),
            names => names
                .get(x.round() as usize)
                .filter(|_| (x - x.round()).abs() < 1e-6)
                .map_or(String::new(), |name| printable(name)),
        };
        let mut mesh = chart.configure_mesh();
        mesh.x_labels(8.max(self.categories().len() + 1))
            .y_labels(if is_rows { 0 } else { 8 })
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08));
        mesh.label_style(FONT)
            .x_label_formatter(&x_tick)
            .y_label_formatter(&tick)
            .x_desc(printable(&self.axes[0]))
            .y_desc(printable(&self.axes[1]))
            .draw()?;

        if let Style::Points { frontier } = &self.style {
            chart.draw_series(DashedLineSeries::new(frontier.clone(), 6, 4, BLACK.mix(0.6).into()))?;
        }
        let (across, down) = chart.plotting_area().get_pixel_range();
        let ends: Vec<_> = self
            .series
            .iter()
            .filter_map(|series| series.points.last())
            .map(|end| chart.backend_coord(&(end.x, end.y)))
            .collect();
        let heights = spread(&ends.iter().map(|end| end.1).collect::<Vec<_>>(), down);
        for (((series, label), end), height) in self.series.iter().zip(labels).zip(ends).zip(heights) {
            let colour = series.colour.map_or(BLACK, |index| PALETTE[index % PALETTE.len()]);
            let (x, side) =
                if is_rows { (across.start - 8, HPos::Right) } else { (across.end + 32, HPos::Left) };
            if !is_rows {
                root.draw(&PathElement::new([end, (across.end, end.1), (x - 8, height)], colour.mix(0.3)))?;
                root.draw(&Circle::new((x - 8, height), 3, colour.filled()))?;
            }
            root.draw(&Text::new(
                label,
                (x, height),
                TextStyle::from(FONT).pos(Pos::new(side, VPos::Center)),
            ))?;

            chart.draw_series(LineSeries::new(
                series.points.iter().map(|point| (point.x, point.y)),
                colour.stroke_width(2),
            ))?;
            for &Point { x, y, intervals } in &series.points {
                let bars = [
                    intervals[0].map(|ends| ends.map(|x| (x, y))),
                    intervals[1].map(|ends| ends.map(|y| (x, y))),
                ];
                chart.draw_series(
                    bars.into_iter()
                        .flatten()
                        .map(|bar| PathElement::new(bar, colour.mix(0.7).stroke_width(2))),
                )?;
                match series.colour {
                    None if series.points.len() == 1 => {
                        chart.draw_series([TriangleMarker::new((x, y), 8, colour.filled())])?
                    }
                    _ => chart.draw_series([Circle::new(
                        (x, y),
                        if series.points.len() > 8 { 2 } else { 4 },
                        colour.filled(),
                    )])?,
                };
            }
        }
        Ok(root.present()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crowded_labels_keep_their_order_and_their_distance() {
        assert_eq!(spread(&[100, 0, 99, 100], 5..100), [82, 5, 64, 100]);
    }
}
