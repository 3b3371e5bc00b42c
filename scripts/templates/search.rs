//! A search that keeps the shortest of several texts.

use crate::prelude::*;

/// Samples several whole texts, and keeps the shortest.
///
/// This comment is the search's help, and each field is a key. docs/extending.md shows how to grow
/// branches a token at a time.
#[derive(Serialize, Deserialize, JsonSchema)]
struct MyIdea {
    /// How many texts are sampled.
    #[schemars(range(min = 1, max = 1024))]
    n: usize,
}

impl Default for MyIdea {
    fn default() -> Self {
        Self { n: 4 }
    }
}

impl Search for MyIdea {
    fn width(&self) -> usize {
        self.n
    }

    async fn run(&self, mut text: Branch) -> Branch {
        let texts = join_all((0..self.n).map(|_| text.fork().finish())).await;
        texts.into_iter().min_by_key(|text| text.len()).expect("`n` is at least 1")
    }
}

impl Settings for MyIdea {}

register_search!(my_idea: MyIdea, example "my_idea:4");

#[test]
fn of_many_texts_the_shortest_is_kept() {
    // The model recites these pieces, but at each it may write `X` and end instead.
    let mut model = crate::testing::reciter(&[" a", " b", " c"]);
    let written = crate::testing::written(&mut model, ">", &["my_idea:64"], unloop_core::Limits::new(9));
    assert_eq!(written.text, "X");
}
