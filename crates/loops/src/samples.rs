//! Texts for the tests.

use rand::RngExt;
use unloop_core::testkit::seeded;

/// `len` bytes of words that repeat nothing.
pub fn prose(seed: u64, len: usize) -> String {
    let mut rng = seeded(seed);
    (0..len).map(|at| if at % 6 == 5 { ' ' } else { rng.random_range('a'..='z') }).collect()
}

/// Stretches of few letters that come up to a dozen times, some with a flaw: the edge cases of an exact rule.
pub fn near_loops(seed: u64) -> String {
    let mut rng = seeded(seed);
    let mut text = String::new();
    let letters = ['a', 'b', ' ', 'é', '猫', '🌊'];
    for _ in 0..6 {
        let period = [1, 3, 17, 40, 90][rng.random_range(0..5)];
        let lap: String = (0..period).map(|_| letters[rng.random_range(0..letters.len())]).collect();
        for _ in 0..rng.random_range(1..[4, 13][seed as usize % 2]) {
            text += &lap;
            text.extend(rng.random_bool(0.2).then(|| rng.random_range('c'..='k')));
        }
    }
    text
}
