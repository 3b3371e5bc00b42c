//! The test of a model: no rewind, fork or batch changes its logits.

use rand::RngExt;

use super::seeded;
use crate::model::{Extend, Model, read_logits};
use crate::sampling::Logits;
use crate::text::Token;

/// Whatever detours, forks and batches lead to a text, its logits equal those of reading it
/// straight through, to within `tolerance`; and dropped snapshots give all their memory back.
pub fn check_model<M: Model>(model: &mut M, tolerance: f32) {
    let (size, longest) = (model.vocabulary().size() as Token, model.capacity().context.min(80));
    let idle = model.bytes_in_use();
    let mut rng = seeded(0);
    let mut texts: Vec<(Vec<Token>, M::Snapshot)> = vec![(Vec::new(), model.empty()); 3];
    for round in 0..16 {
        let mut plans = Vec::new();
        for _ in 0..rng.random_range(1..=texts.len()) {
            let (tokens, snapshot) = &texts[rng.random_range(0..texts.len())];
            let kept = match rng.random_range(0..8) {
                0 => 0,
                1..4 => rng.random_range(0..=tokens.len()),
                _ => tokens.len(),
            };
            let kept = kept.min(longest - 1);
            let most = if rng.random_bool(0.5) { 1 } else { (longest - kept).min(24) };
            let added: Vec<Token> =
                (0..rng.random_range(1..=most)).map(|_| rng.random_range(0..size)).collect();
            let logits = rng.random_range(0..=added.len().min(3));
            plans.push(([&tokens[..kept], &added].concat(), model.prefix(snapshot, kept), kept, logits));
        }
        let batch = plans.iter().map(|(all, snapshot, kept, logits)| Extend {
            snapshot: snapshot.clone(),
            tokens: &all[*kept..],
            logits: *logits,
        });
        let results = model.extend(&batch.collect::<Vec<_>>()).expect("the model reads a batch");
        assert_eq!(results.len(), plans.len(), "one result for each request");

        for ((tokens, _, _, logits), result) in plans.into_iter().zip(results) {
            let mut straight: Vec<Logits> = Vec::new();
            read_logits(model, &tokens, tokens.len() + 1 - logits, |_, row| straight.push(row))
                .expect("the model reads a text");
            assert_eq!(result.logits.len(), logits, "one row for each token asked about");
            let after_detour = result.logits.iter().flat_map(|row| row.iter());
            for (ours, theirs) in after_detour.zip(straight.iter().flat_map(|row| row.iter())) {
                let same = ours.to_bits() == theirs.to_bits()
                    || (tolerance > 0.0 && (ours - theirs).abs() <= tolerance);
                assert!(
                    same,
                    "round {round}: {ours} after a detour, but {theirs} straight through {tokens:?}"
                );
            }
            let replaced = rng.random_range(0..texts.len());
            texts[replaced] = (tokens, result.snapshot);
        }
    }
    drop(texts);
    assert_eq!(model.bytes_in_use(), idle, "dropped snapshots must return their memory");
}
