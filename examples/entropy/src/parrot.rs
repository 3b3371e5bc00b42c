//! `--model parrot:a,b,c` is a model of those words that grows surer of itself as it repeats.

use std::sync::Arc;

use unloop::{
    Capacity, Extend, Extended, Logits, Model, Piece, Result, Token, Tokenizer, Vocabulary, mistake,
};

struct Parrot(Arc<Vocabulary>);

struct Words(Vec<String>);

impl Tokenizer for Words {
    fn encode(&self, text: &str) -> Result<Vec<Token>> {
        let id = |word| self.0.iter().position(|known| known == word).ok_or(mistake!("no word `{word}`"));
        text.split_whitespace().map(|word| Ok(id(word)? as Token)).collect()
    }
}

fn load(words: &str) -> Result<Parrot> {
    let words: Vec<String> = words.split(',').map(str::to_owned).collect();
    let pieces = words.iter().map(|word| Piece { bytes: format!(" {word}").into(), special: false });
    Ok(Parrot(Arc::new(Vocabulary::new(pieces.collect(), Vec::new(), None, Words(words))?)))
}

unloop::register_model!("parrot", load);

impl Parrot {
    fn logits(&self, history: &[Token]) -> Logits {
        let streak = |token| history.iter().rev().take_while(|&&earlier| earlier == token).count() as f32;
        (0..self.0.size() as Token).map(streak).collect()
    }
}

impl Model for Parrot {
    /// It has no cache, so the tokens themselves will do.
    type Snapshot = Vec<Token>;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.0
    }

    fn capacity(&self) -> Capacity {
        Capacity::default()
    }

    fn empty(&self) -> Vec<Token> {
        Vec::new()
    }

    fn prefix(&self, of: &Vec<Token>, len: usize) -> Vec<Token> {
        of[..len].to_vec()
    }

    fn extend(&mut self, batch: &[Extend<Vec<Token>>]) -> Result<Vec<Extended<Vec<Token>>>> {
        batch.iter().map(|request| request.by_rereading(|history| Ok(self.logits(history)))).collect()
    }
}

#[test]
fn it_passes_the_model_test() {
    unloop::testkit::check_model(&mut load("a,b,c").unwrap(), 0.0);
}
