//! A run's rewinds as preference rows, in the fields that Antidoom's FTPO trainer reads.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashSet;
use serde::Serialize;
use unloop_core::{AnyModel, Error, Finish, Model, Rewind, Token, TopTokens, Vocabulary};
use unloop_core::{Result, likeliest, require, suggest};

use crate::hash::digest;
use crate::host::Host;
use crate::identity;
use crate::model_name::from_run_folder;
use crate::store::{ArmFacts, Record, View};

/// As in Antidoom: a chosen token has at least this share of the best one's probability.
const LEAST_SHARE: f32 = 0.01;

/// The settings of `unloop pairs`.
pub struct PairOptions {
    /// Unless it is empty, the arms to take rewinds from.
    pub arms: Vec<String>,
    /// Where the run's model is now, if it has to be said.
    pub model: Option<String>,
}

/// A token that a rewind took back, and others that could stand in its place.
#[derive(Serialize)]
pub struct Pair {
    /// The prompt, and the output up to the rejected token.
    pub context_with_chat_template: String,
    /// The first token of the discarded text that the kept text does not have.
    pub rejected_decoded: String,
    /// The token that was kept, and the model's other likely ones. The least likely comes first.
    pub multi_chosen_decoded: Vec<String>,
    /// The plain prompt, or in a chat the user's last message.
    pub source_prompt: String,
    /// The dataset's id for it.
    pub prompt_id: String,
    /// The model that wrote the text.
    pub model: String,
    /// Its arm.
    pub arm: String,
    /// The strategy that went back.
    pub strategy: String,
    /// All that it took back.
    pub discarded: String,
}

/// Gives `write` each row. One that several arms or seeds share comes once.
pub fn pairs<E: From<Error>>(
    host: &dyn Host,
    run: &Path,
    options: &PairOptions,
    mut write: impl FnMut(Pair) -> Result<(), E>,
) -> Result<(), E> {
    let view = View::open(run)?;
    let arms = || view.manifest.settings.arms.iter();
    for name in &options.arms {
        let remedy = suggest(name, arms().map(|arm| arm.name.as_str()));
        require!(
            arms().any(|arm| [&arm.name, &arm.family].contains(&name)),
            "there is no arm `{name}`; {remedy}"
        );
    }
    let is_named = |name| options.arms.is_empty() || options.arms.contains(name);
    // The first token of a text that is started again is not what went wrong.
    let has_cuts = |arm: &&ArmFacts| arm.strategies.iter().all(|strategy| strategy["cut"] != "all");
    let named = arms().filter(|arm| is_named(&arm.name) || is_named(&arm.family));
    let wanted: HashSet<&str> = named.filter(has_cuts).map(|arm| &*arm.name).collect();
    let models = &view.manifest.models;
    require!(options.model.is_none() || models.len() == 1, "--model is for a run of one model");

    let mut seen = HashSet::default();
    for (index, facts) in models.iter().enumerate() {
        let mut records = Vec::new();
        view.generations(|record| {
            if record.model == facts.name
                && wanted.contains(&*record.arm)
                && !record.generation.rewinds.is_empty()
            {
                records.push(record);
            }
            Ok(())
        })?;
        if records.is_empty() {
            continue;
        }
        let mut model = load(host, &view, index, options.model.as_deref())?;
        for (done, record) in records.iter().enumerate() {
            for pair in pairs_of(&mut model, record)? {
                if seen.insert(digest(&(index, &pair.context_with_chat_template, &pair.rejected_decoded))) {
                    write(pair)?;
                }
            }
            host.progress(&facts.name, done as u64 + 1, records.len() as u64);
        }
    }
    Ok(())
}

fn load(host: &dyn Host, view: &View, index: usize, given: Option<&str>) -> Result<AnyModel> {
    let (facts, precision) = (&view.manifest.models[index], view.manifest.settings.precision);
    let model = match given {
        Some(location) => host.load(location, precision)?,
        None => from_run_folder(view.model_location(index))
            .and_then(|location| host.load(location, precision))
            .map_err(|error| error.within("the chosen tokens need the run's model; give it with --model"))?,
    };
    require!(
        identity::of_vocabulary(model.vocabulary()) == facts.tokenizer,
        "this model has another tokenizer than the run's, {}; give that with --model",
        facts.name
    );
    Ok(model)
}

/// By position in `kept`: the rewinds whose discarded text parts from it there, each with its token.
fn partings<'a>(
    record: &'a Record,
    kept: &[Token],
    vocabulary: &Vocabulary,
) -> Result<BTreeMap<usize, Vec<(Token, &'a Rewind)>>> {
    let mut partings: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut earliest = kept.len();
    for rewind in record.generation.rewinds.iter().rev() {
        // A later rewind that went further back took this one's context with it.
        if rewind.to > earliest {
            continue;
        }
        earliest = rewind.to;
        let discarded = match &rewind.tokens[..] {
            [] => vocabulary.tokenizer().encode(&rewind.discarded)?,
            tokens => tokens.to_vec(),
        };
        vocabulary.check(&discarded)?;
        let shared = discarded.iter().zip(&kept[rewind.to..]).take_while(|(old, new)| old == new).count();
        // After a repair, the fault lay at the cut. `rewind` first goes back with none, into text that all loops.
        let is_to_blame = (shared == 0 || rewind.by == "rewind") && rewind.by != Finish::DeadEnd.name();
        // Unless the text ended for want of this token, its end says nothing against it.
        let is_replaced =
            rewind.to + shared < kept.len() || matches!(record.generation.finish, Finish::Eos | Finish::Cut);
        if let Some(&rejected) = discarded.get(shared).filter(|_| is_to_blame && is_replaced) {
            partings.entry(rewind.to + shared).or_default().insert(0, (rejected, rewind));
        }
    }
    Ok(partings)
}

fn pairs_of(model: &mut AnyModel, record: &Record) -> Result<Vec<Pair>> {
    let vocabulary = model.vocabulary().clone();
    let kept = [&record.prompt_tokens[..], &record.generation.tokens].concat();
    vocabulary.check(&kept)?;
    let partings = partings(record, &kept, &vocabulary)?;
    let tops = likeliest(model, &kept, &Vec::from_iter(partings.keys().copied()))?;

    // The trainer takes text, so part of a character is of no use to it.
    let text = |tokens: &[Token]| String::from_utf8(vocabulary.decode(tokens)).ok();
    let mut pairs = Vec::new();
    for ((position, rejections), top) in partings.into_iter().zip(tops) {
        let Some(context) = text(&kept[..position]) else { continue };
        let is_inserted =
            record.generation.inserted.contains(&position.wrapping_sub(record.prompt_tokens.len()));
        let taken = kept.get(position).copied().filter(|_| !is_inserted);
        let rejected: Vec<Token> = rejections.iter().map(|rejection| rejection.0).collect();
        let chosen = chosen(&top, taken, &rejected, |token| text(&[token]));
        for (token, rewind) in rejections.into_iter().filter(|_| !chosen.is_empty()) {
            // A space may only lead to a number, which is no reason to train it away.
            let word = text(&[token]).filter(|word| !word.trim().is_empty());
            let Some(rejected_decoded) = word else { continue };
            pairs.push(Pair {
                context_with_chat_template: context.clone(),
                rejected_decoded,
                multi_chosen_decoded: chosen.clone(),
                source_prompt: record.prompt.clone(),
                prompt_id: record.prompt_id.clone(),
                model: record.model.clone(),
                arm: record.arm.clone(),
                strategy: rewind.by.clone(),
                discarded: rewind.discarded.clone(),
            });
        }
    }
    Ok(pairs)
}

/// The token `taken` and the likely ones, least likely first. None is blank, or a rejected one in another case.
fn chosen(
    top: &TopTokens,
    taken: Option<Token>,
    rejected: &[Token],
    text: impl Fn(Token) -> Option<String>,
) -> Vec<String> {
    let folded = |token| Some(text(token)?.trim().to_lowercase());
    let rejected: Vec<_> = rejected.iter().map(|&token| folded(token)).collect();
    let is_other =
        |token| folded(token).is_some_and(|word| !word.is_empty()) && !rejected.contains(&folded(token));

    let others: Vec<_> = top.listed().iter().filter(|listed| is_other(listed.0)).collect();
    let floor = others.first().map_or(0.0, |best| best.1 + LEAST_SHARE.ln());
    let mut tokens: Vec<Token> =
        others.iter().filter(|listed| listed.1 >= floor).map(|listed| listed.0).collect();
    tokens.extend(taken.filter(|&token| is_other(token) && !tokens.contains(&token)));
    tokens.into_iter().rev().filter_map(text).collect()
}
