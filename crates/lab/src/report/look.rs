//! The colour and the marker that an arm has in every plot and table.

use indexmap::IndexSet;
use plotters::style::RGBColor;

use crate::analysis::{Column, Panel};

/// Okabe and Ito's colours, which colour-blind readers can tell apart, less the yellow that fades on white.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
/// SVG paths around the origin. With seven, a colour and a shape meet again only after 42 arms.
const SHAPES: [&str; 7] = [
    "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
    "M-4.5-4.5h9v9h-9z",
    "M0-6L6 5H-6z",
    "M0-6.5L6 0L0 6.5L-6 0z",
    "M0 6L6-5H-6z",
    "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
    "M6 0L-5 6V-6z",
];
const STAR: &str = "M0-8L2-2.6L7.6-2.5L3.2 1L4.7 6.5L0 3.3L-4.7 6.5L-3.2 1L-7.6-2.5L-2-2.6z";

#[derive(Clone, Copy)]
pub struct Look {
    pub colour: RGBColor,
    shape: &'static str,
}

impl Look {
    /// The arms of a sweep share a colour. Choosing another baseline changes no look.
    pub fn of(panel: &Panel, column: &Column) -> Self {
        let is_human = column.place == panel.arms.len();
        if is_human {
            return Self { colour: RGBColor(0, 0, 0), shape: STAR };
        }
        let mut as_written: Vec<&Column> = panel.arms.iter().collect();
        as_written.sort_by_key(|arm| arm.place);
        let families: IndexSet<&String> = as_written.iter().map(|arm| &arm.facts.family).collect();
        let family = families.get_index_of(&column.facts.family).expect("it is one of the arms");
        let earlier_in_family =
            as_written[..column.place].iter().filter(|arm| arm.facts.family == column.facts.family);
        Self {
            colour: COLOURS[family % COLOURS.len()],
            shape: SHAPES[(family + earlier_in_family.count()) % SHAPES.len()],
        }
    }

    /// The marker as an SVG element, centred on a pixel.
    pub fn marker(self, (x, y): (i32, i32), scale: f32) -> String {
        let (RGBColor(red, green, blue), shape) = (self.colour, self.shape);
        format!(
            r##"<path d="{shape}" transform="translate({x} {y}) scale({scale})" fill="#{red:02X}{green:02X}{blue:02X}"/>"##
        )
    }
}
