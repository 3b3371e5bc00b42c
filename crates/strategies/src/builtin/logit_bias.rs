//! Logit bias: a fixed push for or against some tokens.

use crate::prelude::*;

/// Adds a constant to the logits of some tokens. Chain several for different amounts.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct LogitBias {
    /// The amount to add. A negative one is a penalty.
    bias: f32,
    /// Words that are single tokens, with or without a space before them.
    #[schemars(inner(length(min = 1)))]
    words: Vec<String>,
    /// Token ids.
    ids: Vec<Token>,
}

impl Strategy for LogitBias {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        for &token in &self.ids {
            next.edit(token, Edit::Add(self.bias));
        }
    }
}

impl Settings for LogitBias {
    fn prepare(&mut self, _: &mut Files) -> Result<()> {
        require!(
            !self.words.is_empty() || !self.ids.is_empty(),
            "there is nothing to bias; set `words` or `ids`"
        );
        Ok(())
    }

    fn bind(&mut self, vocabulary: &Vocabulary) -> Result<()> {
        vocabulary.check(&self.ids)?;
        for word in &self.words {
            let single: Vec<_> =
                vocabulary.spellings(word)?.into_iter().filter(|tokens| tokens.len() == 1).collect();
            require!(
                !single.is_empty(),
                "`words` has `{word}`, which is not one token; use `ids`, or `phrases`"
            );
            self.ids.extend(single.concat());
        }
        self.ids.sort_unstable();
        self.ids.dedup();
        Ok(())
    }
}

register!(logit_bias: LogitBias, example "logit_bias:-2:words=the,a");

#[test]
fn a_token_named_twice_is_biased_once() {
    let after = crate::testing::after(
        "logit_bias:-2:words=a:ids=0,2",
        " a",
        &[(" a", 0.0), (" b", 0.0), (" c", 1.0), ("a", 0.0)],
    );
    assert_eq!(after, [-2.0, 0.0, -1.0, -2.0].map(Some));
}
