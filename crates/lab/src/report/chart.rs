//! Draws a plot as SVG, with plotters. Every label has a row of its own, so none can collide.

use std::error::Error;
use std::ops::Range;

use minijinja::HtmlEscape;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use polars_core::prelude::Column;

use super::axis::Axis;
use super::format::Format;
use super::look::Look;
use super::tables::{number_column, text_column};
use crate::analysis::Estimate;

const FONT: (&str, u32) = ("sans-serif", 18);
const LABEL_HEIGHT: i32 = 18;
const CHARACTER_WIDTH: usize = 9;
const LONGEST_LABEL: usize = 60;

/// What an axis shows.
#[derive(Clone, Default)]
pub struct Quantity {
    /// A metric's name, or a swept key.
    pub name: String,
    pub title: String,
    /// If there are any, a value is an index into them.
    pub categories: Vec<String>,
}

#[derive(Clone)]
pub struct Point {
    pub arm: String,
    pub look: Look,
    /// Across, and then up.
    pub values: [f64; 2],
    pub intervals: [Option<[f64; 2]>; 2],
    /// Written beside it, such as a swept value.
    pub note: String,
}

/// A line through some points.
pub struct Series {
    pub label: String,
    pub points: Vec<Point>,
}

pub struct Chart {
    pub name: String,
    pub title: String,
    pub caption: &'static str,
    pub x: Quantity,
    /// Without one, each series has a row, from the top.
    pub y: Option<Quantity>,
    pub series: Vec<Series>,
    /// A dashed line.
    pub frontier: Vec<(f64, f64)>,
    /// The metric by which a point's texts are sorted, when it is clicked.
    pub sort_by: String,
}

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type PlotArea<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;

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
    fn points(&self) -> impl Iterator<Item = (&Series, &Point)> {
        self.series.iter().flat_map(|series| series.points.iter().map(move |point| (series, point)))
    }

    fn quantities(&self) -> impl Iterator<Item = (usize, &Quantity)> {
        [&self.x].into_iter().chain(&self.y).enumerate()
    }

    /// The plotted numbers.
    pub fn table(&self) -> Vec<Column> {
        let points = || self.points().map(|(_, point)| point);
        let mut columns = vec![text_column("series", self.points().map(|(series, _)| series.label.as_str()))];
        for (axis, Quantity { name, categories, .. }) in self.quantities() {
            let letter = ["x", "y"][axis];
            let header = format!("{letter}: {name}");
            columns.push(if categories.is_empty() {
                number_column(&header, points().map(|point| Some(point.values[axis])))
            } else {
                text_column(&header, points().map(|point| categories[point.values[axis] as usize].as_str()))
            });
            if points().any(|point| point.intervals[axis].is_some()) {
                for (side, suffix) in ["low", "high"].into_iter().enumerate() {
                    let ends = points().map(|point| Some(point.intervals[axis]?[side]));
                    columns.push(number_column(&format!("{letter}_{suffix}"), ends));
                }
            }
        }
        columns.push(text_column("arm", points().map(|point| point.arm.as_str())));
        columns
    }

    /// An axis, and its caption.
    fn axis(&self, index: usize, quantity: &Quantity) -> (Axis, String) {
        let title = printable(&quantity.title);
        if !quantity.categories.is_empty() {
            return (
                Axis::of_categories(quantity.categories.iter().map(|name| printable(name)).collect()),
                title,
            );
        }
        let ends: Vec<f64> =
            self.points().filter_map(|(_, point)| point.intervals[index]).flatten().collect();
        let axis = Axis::around(self.points().map(|(_, point)| point.values[index]).collect(), &ends);
        let scale = if axis.is_logarithmic() { " (logarithmic away from 0)" } else { "" };
        (axis, title + scale)
    }

    /// What shows when the pointer rests on a point.
    fn tooltip(&self, point: &Point) -> String {
        let mut lines = vec![printable(&point.arm)];
        for (axis, quantity) in self.quantities() {
            let format = Format::of(self.points().map(|(_, point)| point.values[axis]));
            let (value, ends) = format
                .estimate(Estimate { value: Some(point.values[axis]), interval: point.intervals[axis] });
            let value =
                quantity.categories.get(point.values[axis] as usize).map_or(value, |name| printable(name));
            let interval = ends.map(|[low, high]| format!(" ({low} to {high})")).unwrap_or_default();
            lines.push(format!("{}: {value}{interval}", printable(&quantity.title)));
        }
        lines.join("\n")
    }

    pub fn svg(&self) -> String {
        let mut svg = String::new();
        let markers = self.draw(&mut svg).expect("drawing to a string cannot fail");
        // plotters has no tooltips, so the markers are added afterwards.
        svg.insert_str(svg.rfind("</svg>").expect("plotters has ended it"), &markers);
        svg
    }

    /// Draws all but the markers, and returns those as SVG.
    fn draw(&self, svg: &mut String) -> Result<String, Box<dyn Error>> {
        // A character beyond ASCII may be twice as wide.
        let width =
            |series: &Series| printable(&series.label).chars().map(|c| 1 + usize::from(!c.is_ascii())).sum();
        let label_width =
            (CHARACTER_WIDTH * self.series.iter().map(width).max().unwrap_or(0usize) + 48) as u32;
        let rows = self.series.len();
        let height =
            100 + (rows as u32 * (LABEL_HEIGHT as u32 + 4)).max(if self.y.is_some() { 300 } else { 0 });
        let canvas = SVGBackend::with_string(svg, (560 + label_width, height)).into_drawing_area();
        canvas.fill(&WHITE)?;

        let mut builder = ChartBuilder::on(&canvas);
        builder.caption(printable(&self.title), (FONT.0, 22)).margin(10).x_label_area_size(48);
        let (x_axis, x_title) = self.axis(0, &self.x);
        let (y_axis, y_title) = match &self.y {
            Some(quantity) => {
                builder.y_label_area_size(76).margin_right(label_width);
                self.axis(1, quantity)
            }
            None => {
                builder.margin_left(label_width).margin_right(24);
                (Axis::linear(rows as f64 - 0.3..-0.7), String::new())
            }
        };
        let mut plot = builder.build_cartesian_2d(x_axis, y_axis)?;
        plot.configure_mesh()
            .y_labels(if self.y.is_some() { 8 } else { 0 })
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(FONT)
            .x_desc(x_title)
            .y_desc(y_title)
            .draw()?;
        plot.draw_series(DashedLineSeries::new(self.frontier.clone(), 6, 4, BLACK.mix(0.6).into()))?;

        let mut markers = self.draw_labels(&canvas, &plot)?;
        for series in &self.series {
            markers += &self.draw_series(&canvas, &mut plot, series)?;
        }
        canvas.present()?;
        Ok(markers)
    }

    /// Names each series beside the plot, with a line to its last point. Returns the markers of that key.
    fn draw_labels(&self, canvas: &Canvas, plot: &PlotArea) -> Result<String, Box<dyn Error>> {
        let (across, down) = plot.plotting_area().get_pixel_range();
        let lasts: Vec<&Point> = self.series.iter().filter_map(|series| series.points.last()).collect();
        let ends: Vec<_> = lasts.iter().map(|last| plot.backend_coord(&last.values.into())).collect();
        let heights = spread(&ends.iter().map(|end| end.1).collect::<Vec<_>>(), down);
        let mut markers = String::new();
        for (((series, last), end), height) in self.series.iter().zip(lasts).zip(ends).zip(heights) {
            let (x, side) = if self.y.is_some() {
                (across.end + 40, HPos::Left)
            } else {
                (across.start - 8, HPos::Right)
            };
            if self.y.is_some() {
                canvas.draw(&PathElement::new(
                    [end, (across.end, end.1), (x - 12, height)],
                    last.look.colour.mix(0.25),
                ))?;
                markers += &last.look.marker((x - 12, height), 0.9);
            }
            let style = TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
            canvas.draw(&Text::new(printable(&series.label), (x, height), style))?;
        }
        Ok(markers)
    }

    /// Draws its line, intervals and notes, and returns its markers as SVG.
    fn draw_series(
        &self,
        canvas: &Canvas,
        plot: &mut PlotArea,
        series: &Series,
    ) -> Result<String, Box<dyn Error>> {
        let colour = series.points[0].look.colour;
        plot.draw_series(LineSeries::new(
            series.points.iter().map(|point| point.values.into()),
            colour.stroke_width(2),
        ))?;
        let is_one_arm = series.points.iter().all(|point| point.arm == series.points[0].arm);
        let scale = if is_one_arm && series.points.len() > 1 { 0.55 } else { 1.0 };
        let mut markers = String::new();
        for point in &series.points {
            let [x, y] = point.values;
            let bars = [
                point.intervals[0].map(|ends| ends.map(|x| (x, y))),
                point.intervals[1].map(|ends| ends.map(|y| (x, y))),
            ];
            plot.draw_series(bars.into_iter().flatten().map(|bar| PathElement::new(bar, colour.mix(0.7))))?;
            let pixel = plot.backend_coord(&(x, y));
            if !point.note.is_empty() {
                canvas.draw(&Text::new(printable(&point.note), (pixel.0 + 7, pixel.1 - 16), (FONT.0, 13)))?;
            }
            let arm: String = point.arm.chars().filter(|character| !character.is_control()).collect();
            markers += &format!(
                r#"<a data-arm="{}" data-sort="{}"><title>{}</title>{}</a>"#,
                HtmlEscape(&arm),
                HtmlEscape(&printable(&self.sort_by)),
                HtmlEscape(&self.tooltip(point)),
                point.look.marker(pixel, scale),
            );
        }
        Ok(markers)
    }
}

#[test]
fn crowded_labels_keep_their_order_and_their_distance() {
    assert_eq!(spread(&[100, 0, 99, 100], 5..100), [82, 5, 64, 100]);
}
