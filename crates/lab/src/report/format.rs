//! Numbers and lists, as people read them.

use crate::analysis::Estimate;

/// Anything smaller is taken for zero.
const ROUNDING: f64 = 1e-12;

/// How many decimals a metric's numbers get.
#[derive(Clone, Copy)]
pub struct Format(usize);

/// The decimals that show this many of a number's digits.
fn decimals_for(value: f64, digits: i32) -> usize {
    if value.abs() < ROUNDING || !value.is_finite() {
        return 0;
    }
    (digits - 1 - value.abs().log10().floor() as i32).max(0) as usize
}

impl Format {
    /// Three digits of the largest value.
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let largest = values.map(f64::abs).fold(0.0, f64::max);
        Self(decimals_for(if largest < ROUNDING { 1.0 } else { largest }, 3))
    }

    /// With enough more decimals that only zero is written as zero.
    fn showing(self, value: f64) -> Self {
        Self(self.0.max(decimals_for(value, 1)))
    }

    fn write(self, value: f64) -> String {
        let scale = 10f64.powi(self.0 as i32);
        // Adding zero turns -0 into 0.
        format!("{:.*}", self.0, (value * scale).round() / scale + 0.0)
    }

    pub fn number(self, value: f64) -> String {
        self.showing(value).write(value)
    }

    /// Two numbers, which look alike only if they are.
    pub fn pair(self, values: [f64; 2]) -> [String; 2] {
        let format = self.showing(values[0] - values[1]);
        values.map(|value| format.number(value))
    }

    /// The value and the ends of its interval. If the interval excludes zero, neither end is rounded to zero.
    /// One with no width is left out, as it only says that no text varied.
    pub fn estimate(self, Estimate { value, interval }: Estimate) -> (String, Option<[String; 2]>) {
        let format = self.showing(value.unwrap_or(0.0));
        let ends = |[low, high]: [f64; 2]| {
            let format = format.showing(high - low);
            let leaves_out_zero = low > 0.0 || high < 0.0;
            [low, high].map(|end| if leaves_out_zero { format.number(end) } else { format.write(end) })
        };
        (
            value.map(|value| format.write(value)).unwrap_or_default(),
            interval.filter(|[low, high]| high - low > ROUNDING).map(ends),
        )
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What goes before the item at `index` of a list, such as "a, b and c".
pub fn separator(index: usize, len: usize) -> &'static str {
    match index {
        0 => "",
        _ if index + 1 == len => " and ",
        _ => ", ",
    }
}

pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    items
        .iter()
        .enumerate()
        .flat_map(|(index, item)| [separator(index, items.len()), item.as_ref()])
        .collect()
}

pub fn capitalised(text: &str) -> String {
    let (first, rest) = text.split_at(text.ceil_char_boundary(1));
    first.to_uppercase() + rest
}

#[test]
fn digits_suit_the_value() {
    let format = Format::of([0.722, 0.0004].into_iter());
    assert_eq!([0.722, 0.0004, 0.0].map(|value| format.number(value)), ["0.722", "0.0004", "0.000"]);
    assert_eq!(Format::of([1234.5].into_iter()).number(1234.4), "1234");
    assert_eq!(format.pair([0.50001, 0.50004]), ["0.50001", "0.50004"]);
    let ends =
        |interval| format.estimate(Estimate { value: Some(0.002), interval: Some(interval) }).1.unwrap();
    assert_eq!([ends([0.00003, 0.004]), ends([-0.00003, 0.004])], [["0.00003", "0.004"], ["0.000", "0.004"]]);
}
