//! How far 8-bit weights move a model's predictions from those in f32, for ours and for GGUF files.
//!
//! `just bench-divergence TEXT CHECKPOINT [GGUF]...` reads the text's first stretches of 512 tokens.

use unloop::models::{Options, load};
use unloop::{Distribution, Logits, Model, Precision, Result, Token, read_logits};

const STRETCHES: usize = 4;
const STRETCH_TOKENS: usize = 512;

fn rows(model: &mut impl Model, tokens: &[Token]) -> Result<Vec<Logits>> {
    let mut rows = Vec::new();
    for stretch in tokens.chunks(STRETCH_TOKENS) {
        read_logits(model, stretch, 1, |_, row| rows.push(row))?;
    }
    Ok(rows)
}

/// Kullback and Leibler's, in nats.
fn divergence(exact: &Distribution, other: &Distribution) -> f64 {
    let term = |(token, _)| {
        let log_probability = exact.log_probability(token);
        log_probability.exp() * (log_probability - other.log_probability(token))
    };
    exact.iter().map(term).sum()
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let [text, checkpoint, files @ ..] = &arguments[..] else {
        return Err(unloop::mistake!("give a text file, a checkpoint, and any GGUF files of it"));
    };
    let with = |precision| Options { precision, ..Options::default() };
    let mut model = load(checkpoint, with(Precision::F32))?;
    let mut tokens = model.vocabulary().tokenizer().encode(&unloop::read_text(text.as_ref(), 1 << 30)?)?;
    tokens.truncate(STRETCHES * STRETCH_TOKENS);
    let exact = rows(&mut model, &tokens)?;
    drop(model);

    println!("| Model | Precision | Mean KL, nats | Same best token |\n|:--|:--|--:|--:|");
    let rivals = files.iter().map(|file| (file, Precision::Checkpoint));
    for (name, precision) in [(checkpoint, Precision::Int8)].into_iter().chain(rivals) {
        let (mut total, mut agreed) = (0.0, 0.0);
        for (exact, other) in exact.iter().zip(rows(&mut load(name, with(precision))?, &tokens)?) {
            let (exact, other) = (Distribution::new(exact), Distribution::new(&other));
            total += divergence(&exact, &other);
            agreed += f64::from(exact.best() == other.best());
        }
        let count = exact.len() as f64;
        println!("| {name} | {precision:?} | {:.5} | {:.1}% |", total / count, 100.0 * agreed / count);
    }
    Ok(())
}
