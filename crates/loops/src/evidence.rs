//! Our own rule: a running sum of the evidence that a text is stuck.
//!
//! Each character ends a *gram* of the last eight. A gram that keeps coming back at a steady interval adds
//! to the sum, and any other takes from it. That spares a reasoning trace, which says the same things
//! often but with no rhythm. The sum never falls below zero, so it forgets sound text, and the place where
//! it last left zero is where the loop began. This is Page's CUSUM test for a change.

use bstr::ByteSlice;
use unicode_width::UnicodeWidthChar;
use unloop_core::complete_text;
use xxhash_rust::xxh3::xxh3_64;

use crate::SharedMap;
use crate::fold::{CharacterFolder, Folded};
use crate::numbers::Numbers;

/// In columns, so four Han characters.
const GRAM: usize = 8;
/// So many repeated grams in a row make a repeat. One alone, such as ` of the `, is chance.
const SHORTEST_REPEAT: usize = 5;
/// What a new gram adds.
const NEW_GRAM: f32 = -0.5;
/// A gram adds nothing at this many beats, and 1 at the most, with the logarithm in between. Sound text says a thing twice.
const NEUTRAL_BEATS: f32 = 1.75;
const MOST_BEATS: f32 = 16.0;
/// What a number adds that is no counter, so that a table of data is no loop.
const NEW_NUMBER: f32 = -8.0;

/// A stretch at the end of the text, in which one kind of evidence has been building up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stretch {
    /// Roughly, how many characters' worth of repetition it holds. Zero if there is no such stretch.
    pub weight: f32,
    /// The offset of its first byte.
    pub start: usize,
}

impl Stretch {
    fn add(&mut self, weight: f32, start: usize) {
        if self.weight == 0.0 {
            self.start = start;
        }
        self.weight = (self.weight + weight).max(0.0);
    }

    fn start(self) -> Option<usize> {
        (self.weight > 0.0).then_some(self.start)
    }
}

/// The returns of one gram.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Rhythm {
    /// The column where it last ended, and how far that was from the time before. Zero is never.
    last: u32,
    interval: u32,
    /// Its returns, with the earlier ones discounted at each change of interval.
    beats: f32,
}

impl Rhythm {
    fn seen_at(self, column: u32) -> Self {
        if self.last == 0 {
            return Self { last: column, ..self };
        }
        let interval = column - self.last;
        let steadiness = interval.min(self.interval) as f32 / interval.max(self.interval) as f32;
        Self { last: column, interval, beats: 1.0 + self.beats * steadiness }
    }

    fn weight(self) -> f32 {
        if self.beats == 0.0 {
            return NEW_GRAM;
        }
        (self.beats.min(MOST_BEATS) / NEUTRAL_BEATS).ln() / (MOST_BEATS / NEUTRAL_BEATS).ln()
    }
}

/// What has been read of one text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// The offset of the next byte to read.
    read: usize,
    output_start: usize,
    folder: CharacterFolder,
    numbers: Numbers,
    /// The newest gram, oldest column first, and the offset where each column's character begins.
    gram: [u32; GRAM],
    offsets: [usize; GRAM],
    /// The columns read, in all and of the lead-in.
    columns: u32,
    lead_in_columns: u32,
    grams: SharedMap<Rhythm>,
    newest: Rhythm,
    looping: Stretch,
    repeating: Stretch,
    /// The unbroken run of repeated grams at the end of the text: how many, and where it starts.
    repeated_grams: usize,
    repeat_start: usize,
    lead_in_pattern: usize,
}

impl Evidence {
    /// The weight of [`looping`](Self::looping) at which a text is stuck.
    pub const THRESHOLD: f32 = 160.0;
    /// A text that is cut off has no chance to prove its loop, so this will do: about five laps of a sentence.
    const THRESHOLD_WHEN_CUT_OFF: f32 = 40.0;

    /// Starts on an output that begins at the offset `output_start`, and follows on from `lead_in`.
    pub fn new(lead_in: &[u8], output_start: usize) -> Self {
        let mut evidence = Self::default();
        evidence.read(lead_in);
        let is_stuck = evidence.looping.weight >= Self::THRESHOLD;
        let pattern_start = evidence.repeating.start().filter(|_| !is_stuck);
        Self {
            read: output_start,
            output_start,
            offsets: [output_start; GRAM],
            // However stuck the lead-in is, the output has to go on with its loop to be blamed.
            looping: Stretch {
                weight: evidence.looping.weight.min(Self::THRESHOLD / 2.0),
                start: output_start,
            },
            repeating: Stretch::default(),
            repeated_grams: 0,
            lead_in_columns: evidence.columns,
            lead_in_pattern: pattern_start.map_or(0, |start| lead_in.len() - start),
            ..evidence
        }
    }

    /// Reads on to the end of `text`, which is the same text each time, grown.
    pub fn read(&mut self, text: &[u8]) {
        self.read_until(text, f32::INFINITY);
    }

    /// As [`read`](Self::read), but stops as soon as `looping` weighs `threshold`. Returns the offset there.
    pub fn read_until(&mut self, text: &[u8], threshold: f32) -> Option<usize> {
        let from = self.read;
        for (start, end, character) in complete_text(&text[from..]).char_indices() {
            self.push(character, from + start);
            self.read = from + end;
            if self.looping.weight >= threshold {
                return Some(self.read);
            }
        }
        None
    }

    /// The stretch that keeps saying the same things in the same rhythm. Only a loop makes it heavy.
    pub fn looping(&self) -> Stretch {
        self.looping
    }

    /// The stretch that mostly says what has been said before, if only once. Sound text has these too.
    pub fn repeating(&self) -> Stretch {
        self.repeating
    }

    /// Where the text began to repeat itself, if it still does.
    pub fn onset(&self) -> Option<usize> {
        [self.looping.start(), self.repeating.start()].into_iter().flatten().min()
    }

    /// Where the text's last unbroken repeat starts, if it ends in one.
    pub fn repeat_start(&self) -> Option<usize> {
        (self.repeated_grams >= SHORTEST_REPEAT).then_some(self.repeat_start)
    }

    /// Whether a text that is cut off here was in the middle of a loop.
    pub fn is_mid_loop(&self) -> bool {
        self.looping.weight.min(self.repeating.weight) >= Self::THRESHOLD_WHEN_CUT_OFF
    }

    /// For how many bytes the lead-in had been repeating itself at its end, unless it was stuck already.
    pub fn lead_in_pattern(&self) -> usize {
        self.lead_in_pattern
    }

    fn push(&mut self, character: char, offset: usize) {
        let folded = self.folder.fold(character);
        if let Folded::Number | Folded::Digit = folded {
            self.numbers.push_digit(character);
        } else if self.numbers.ends_unforeseen() {
            self.looping.add(NEW_NUMBER, offset);
        }
        match folded {
            Folded::Character(character) => {
                for _ in 0..character.width().unwrap_or(1).max(1) {
                    self.push_column(character, offset);
                }
            }
            Folded::Number => self.push_column('0', offset),
            Folded::Digit => self.weigh(),
            Folded::Padding => {}
        }
    }

    fn push_column(&mut self, character: char, offset: usize) {
        self.gram.rotate_left(1);
        self.gram[GRAM - 1] = character.into();
        self.offsets.rotate_left(1);
        self.offsets[GRAM - 1] = offset;

        let key = xxh3_64(self.gram.map(u32::to_le_bytes).as_flattened());
        self.columns += 1;
        let rhythm = self.grams.entry(key).or_default();
        let before = *rhythm;
        *rhythm = before.seen_at(self.columns);
        self.newest = *rhythm;

        // To quote the lead-in once is no repeat.
        let is_repeated = before.last > self.lead_in_columns || before.interval > 0;
        self.repeated_grams = if is_repeated { self.repeated_grams + 1 } else { 0 };
        if self.repeated_grams == 1 {
            self.repeat_start = self.offsets[0];
        }
        self.weigh();
    }

    fn weigh(&mut self) {
        self.looping.add(self.newest.weight(), self.offsets[0]);
        let weight = if self.repeat_start().is_some() { 1.0 } else { -self.new_gram_penalty() };
        self.repeating.add(weight, self.repeat_start);
    }

    /// A long text repeats more of itself by chance, so there a new gram outweighs more repeated ones.
    fn new_gram_penalty(&self) -> f32 {
        ((self.read - self.output_start) as f32 / 2000.0).clamp(0.25, 3.0)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use unloop_core::testkit::seeded;

    use super::*;
    use crate::samples::prose;

    /// The onset, and where the rule fires.
    fn find(lead_in: &str, text: &str) -> Option<(usize, usize)> {
        let mut evidence = Evidence::new(lead_in.as_bytes(), 0);
        let detected = evidence.read_until(text.as_bytes(), Evidence::THRESHOLD)?;
        Some((evidence.onset().unwrap(), detected))
    }

    #[test]
    fn an_exact_loop_of_any_period_is_traced_to_its_second_copy() {
        for (seed, period) in [3, 10, 40, 150, 700, 3000, 20_000].into_iter().enumerate() {
            let (before, lap) = (prose(seed as u64, 500), prose(100 + seed as u64, period));
            let text = before.clone() + &lap.repeat(5.max(2000 / period));
            let (onset, detected) = find("", &text).unwrap();
            assert!(onset.abs_diff(before.len() + period) <= GRAM, "period {period}: onset {onset}");
            assert!(detected - onset <= 3 * period + 700, "period {period}: detected at {detected}");
        }
    }

    #[test]
    fn counting_drifting_and_junk_are_loops_in_any_script() {
        let lines = |line: &dyn Fn(usize) -> String| (1..200).map(line).collect::<String>();
        let loops = [
            lines(&|n| format!("{n}. Cotton\n")),
            lines(&|n| format!("{}, ", 5 * n)),
            lines(&|n| format!("Глава {n}. Он вернулся.\n")),
            lines(&|n| format!("第{n}章 我很好。")),
            lines(&|n| format!("We are ever so eager to know about the {}.\n", prose(n as u64, 5))),
            lines(&|n| ["We Must", "WE  MUST", "we must"][n % 3].to_owned()),
            lines(&|n| "^".repeat(70 + n % 9) + "!!"),
            "🎉".repeat(400),
            "\n".repeat(400),
            "7".repeat(400),
        ];
        for text in loops {
            assert!(find("", &text).is_some_and(|(onset, _)| onset < 120), "{text:.80}");
        }
    }

    #[test]
    fn tables_of_data_refrains_and_long_texts_are_not() {
        let mut rng = seeded(0);
        let mut row = |n: u64| format!("| {:30} | {:<20} |\n", prose(n, 8), rng.random_range(0..100_000));
        let table: String = (0..300).map(&mut row).collect();
        let song: String = (1..5).map(|verse| prose(verse, 200) + &prose(0, 150)).collect();
        let digits: String = (0..5000).map(|_| rng.random_range('0'..='9')).collect();
        for text in [table, song, digits, prose(0, 200_000)] {
            assert_eq!(find("", &text), None, "{text:.80}");
        }
    }

    #[test]
    fn a_trace_that_dithers_between_the_same_phrases_is_not() {
        let mut rng = seeded(0);
        let step = |n: u64| prose(rng.random_range(0..25), 30) + &prose(100 + n, rng.random_range(0..12));
        assert_eq!(find("", &(0..500).map(step).collect::<String>()), None);
    }

    #[test]
    fn a_loop_begun_in_the_lead_in_is_found_sooner_but_only_if_it_goes_on() {
        let lap = "I do not know what to say. ";
        let (lead_in, text) = (lap.repeat(50), lap.repeat(50));
        let [alone, begun] = ["", &lead_in].map(|lead_in| find(lead_in, &text).unwrap());
        assert_eq!(begun.0, 0);
        assert!(begun.1 < alone.1 / 2);
        assert_eq!(find(&lead_in, &(lap.to_owned() + &prose(0, 2000))), None);
    }

    #[test]
    fn it_makes_no_difference_how_the_text_arrives() {
        let text = prose(0, 100) + &"12 猫 é  ".repeat(30);
        let (mut whole, mut by_byte) = (Evidence::default(), Evidence::default());
        whole.read(text.as_bytes());
        for len in 0..=text.len() {
            by_byte.read(&text.as_bytes()[..len]);
        }
        assert_eq!(whole, by_byte);
    }
}
