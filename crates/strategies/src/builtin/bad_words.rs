//! Bad words: bans on token sequences.

use crate::prelude::*;

/// Bans the last token of a token sequence whenever the rest ends the text, as in transformers.
///
/// The prompt counts. The model can still spell the word another way; `phrases` bans the text itself.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct BadWords {
    /// Texts to ban, each as the tokenizer splits it, with and without a space before it.
    #[schemars(inner(length(min = 1)))]
    words: Vec<String>,
    /// Token sequences to ban, such as `ids=464 3290,13`.
    ids: Vec<Vec<Token>>,
}

impl Strategy for BadWords {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        for (&last, rest) in self.ids.iter().filter_map(|sequence| sequence.split_last()) {
            if path.tokens().ends_with(rest) {
                next.ban(last);
            }
        }
    }
}

impl Settings for BadWords {
    fn prepare(&mut self, _: &mut Files) -> Result<()> {
        require!(
            !self.words.is_empty() || !self.ids.is_empty(),
            "there is nothing to ban; set `words` or `ids`"
        );
        require!(self.ids.iter().all(|ids| !ids.is_empty()), "`ids` has an empty sequence; remove it");
        Ok(())
    }

    fn bind(&mut self, vocabulary: &Vocabulary) -> Result<()> {
        vocabulary.check(&self.ids.concat())?;
        for word in &self.words {
            self.ids.extend(vocabulary.spellings(word)?);
        }
        Ok(())
    }
}

register!(bad_words: BadWords, example "bad_words:words=cat,the dog");

#[test]
fn only_the_last_token_is_banned() {
    let after = |spec, prompt| crate::testing::after(spec, prompt, &[(" a", 0.0), (" b", 0.0)]);
    for spec in ["bad_words:words=a b", "bad_words:ids=0 1"] {
        assert_eq!(after(spec, " a"), [Some(0.0), None]);
        assert_eq!(after(spec, " b"), [Some(0.0), Some(0.0)]);
    }
}
