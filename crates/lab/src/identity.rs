//! Names all about a model that can change its texts or its scores.

use std::sync::LazyLock;

use serde_json::{Map, Value};
use unloop_core::{Model, Result, Token, Vocabulary, source_digest};

use crate::hash::{digest, hex};
use crate::store::ModelFacts;

/// The code that every model's texts and scores pass through.
static ENGINE: LazyLock<u128> = LazyLock::new(|| {
    let own = [
        include_str!("dataset/conversation.rs"),
        include_str!("embedder.rs"),
        include_str!("judge.rs"),
        include_str!("run/generate.rs"),
    ];
    digest(&(env!("CARGO_PKG_VERSION"), source_digest(&[&unloop_core::SOURCE, &unloop_loops::SOURCE]), own))
});

pub fn of_vocabulary(vocabulary: &Vocabulary) -> String {
    let pieces: Vec<&[u8]> = (0..vocabulary.size() as Token).map(|token| vocabulary.bytes(token)).collect();
    hex(digest(&pieces))
}

/// For chats, give the vocabulary that renders them and the template's variables.
pub fn of_model(
    name: &str,
    model: &impl Model,
    chat: Option<(&Vocabulary, &Map<String, Value>)>,
) -> Result<ModelFacts> {
    let mut provenance = model.provenance().map_err(|error| error.within(name))?;
    provenance.insert("code".to_owned(), hex(digest(&(*ENGINE, provenance.get("code")))));
    if let Some((vocabulary, arguments)) = chat {
        let format = vocabulary.tokenizer().chat_format().map_err(|error| error.within(name))?;
        let template = format.map_or(NO_TEMPLATE.to_owned(), |format| hex(digest(&(format, arguments))));
        provenance.insert("template".to_owned(), template);
    }
    Ok(ModelFacts { name: name.to_owned(), tokenizer: of_vocabulary(model.vocabulary()), provenance })
}

pub const NO_TEMPLATE: &str = "none";
