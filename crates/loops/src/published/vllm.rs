//! vLLM's `repetition_detection`: the output ends in several adjacent copies of a block of tokens.

use std::ops::{Range, RangeInclusive};

use unloop_core::Token;

#[derive(Clone, Debug, PartialEq)]
pub struct Vllm {
    pub sizes: RangeInclusive<usize>,
    copies: usize,
    read: usize,
}

impl Vllm {
    pub fn new(sizes: RangeInclusive<usize>, copies: usize) -> Self {
        Self { sizes, copies, read: 0 }
    }

    pub fn read(&mut self, tokens: &[Token]) -> Option<Range<usize>> {
        while self.read < tokens.len() {
            self.read += 1;
            let end = self.read;
            for size in self.sizes.clone().take_while(|size| size * self.copies <= end) {
                let second_copy = end - size * (self.copies - 1);
                if (second_copy..end).rev().all(|at| tokens[at] == tokens[at - size]) {
                    return Some(second_copy..end);
                }
            }
        }
        None
    }
}

#[test]
fn it_needs_every_copy_of_a_block_of_an_allowed_size() {
    let read = |sizes, tokens: &[Token]| Vllm::new(sizes, 3).read(tokens);
    assert_eq!(read(2..=3, &[9, 1, 2, 1, 2, 1, 2, 7]), Some(3..7));
    assert_eq!(read(2..=3, &[9, 1, 2, 1, 2, 1, 7]), None);
    assert_eq!(read(3..=3, &[9, 1, 2, 1, 2, 1, 2, 7]), None);
    assert_eq!(read(2..=3, &[5; 9]), Some(2..6));
}
