//! The repair that writes for the model.

use crate::prelude::*;

/// Writes a given text at the cut, and goes on after it.
///
/// Its tokens count towards `max_tokens` and `max_draws`, and every strategy hears them. They are marked in
/// the record and the report. A match that one of them completes is ignored, unless it is a banned phrase.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Insert {
    /// What to write, with the space or line end that it should begin with. It may hold special tokens.
    #[schemars(length(min = 1))]
    text: Option<String>,
    #[serde(skip)]
    tokens: Vec<Token>,
}

impl Repair for Insert {
    fn apply(&self, _: &Path, site: &mut Site) {
        site.insert(&self.tokens);
    }
}

impl Settings for Insert {
    fn prepare(&mut self, _: &mut Files) -> Result<()> {
        require!(self.text.is_some(), "set `text`, which is what to write at the cut");
        Ok(())
    }

    fn bind(&mut self, vocabulary: &Vocabulary) -> Result<()> {
        self.tokens = vocabulary.tokenizer().encode(self.text.as_deref().unwrap_or_default())?;
        Ok(())
    }
}

register_repair!(insert: Insert, example r"loops:threshold=20:repair=insert:text=.\n\nThe");

#[cfg(test)]
mod tests {
    use unloop_core::Finish;

    use crate::testing::recited;

    #[test]
    fn the_text_stands_at_the_cut_and_its_tokens_are_marked() {
        let text = recited(" a| b| c", &["phrases:ban=b:repair=insert:text= c a"]);
        assert_eq!((&*text.text, text.inserted, text.finish), (" a c a", vec![1, 2], Finish::Eos));
    }

    #[test]
    fn a_repeat_in_it_is_left_but_a_banned_phrase_is_not() {
        let text = recited(" a| b| a| b", &["seqrep:2:flag_rewind_mode:repair=insert:text= a b a"]);
        assert_eq!((&*text.text, text.rewinds.len()), (" a b a b a", 1));
        let text = recited(" a| b| c", &["phrases:ban=b:repair=insert:text= b c"]);
        assert_eq!((&*text.text, text.finish), (" a", Finish::Budget));
    }
}
