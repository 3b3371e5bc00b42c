//! A checkpoint's `tokenizer.json` and chat template, as a vocabulary.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value, json};
use tokenizers::{EncodeOptions, Override, pipeline};
use unloop_core::{Error, Message, Piece, Result, Token, Tokenizer, Vocabulary, failure, mistake, require};

use crate::chat::ChatTemplate;
use crate::checkpoint::{Checkpoint, USE_TRANSFORMERS, read_json};

const MOST_TOKENS: usize = 1 << 24;

/// The checkpoint's tokens, padded to the `size` of its output layer.
pub fn vocabulary(checkpoint: &Arc<Checkpoint>, size: usize) -> Result<Vocabulary> {
    let tokenizer = read_tokenizer(checkpoint)?;
    assemble(checkpoint, tokenizer, read_json(&checkpoint.file("config.json")?)?, size)
}

/// The same without the model, whose architecture may be any, and whose `config.json` may be missing.
pub fn vocabulary_alone(checkpoint: &Arc<Checkpoint>) -> Result<Vocabulary> {
    let tokenizer = read_tokenizer(checkpoint)?;
    let mut config = checkpoint.optional_json("config.json")?.unwrap_or_default();
    if !config.is_object() {
        let tokenizer_config = checkpoint.optional_json("tokenizer_config.json")?.unwrap_or_default();
        let end = &tokenizer_config["eos_token"];
        let end = end.as_str().or(end["content"].as_str()).and_then(|name| tokenizer.token_to_id(name));
        config = json!({"eos_token_id": end});
    }
    let logits = config["vocab_size"].as_u64().or(config["text_config"]["vocab_size"].as_u64());
    let tokens = || tokenizer.get_vocab(true).map(|(_, id)| id as usize + 1).max().unwrap_or(0);
    let size = logits.map_or_else(tokens, |logits| logits as usize);
    require!(size <= MOST_TOKENS, "its vocabulary has {size} tokens, over the limit of {MOST_TOKENS}");
    assemble(checkpoint, tokenizer, config, size)
}

fn read_tokenizer(checkpoint: &Checkpoint) -> Result<tokenizers::Tokenizer> {
    let path = checkpoint.optional("tokenizer.json")?;
    let path =
        path.ok_or_else(|| mistake!("it has no tokenizer.json; for an older tokenizer, {USE_TRANSFORMERS}"))?;
    tokenizers::from_file(&path).map_err(|error| mistake!("{}", path.display()).because(error))
}

fn assemble(
    checkpoint: &Arc<Checkpoint>,
    tokenizer: tokenizers::Tokenizer,
    config: Value,
    size: usize,
) -> Result<Vocabulary> {
    // As in transformers, the generation settings overrule the model's.
    let mut configs = vec![config["text_config"].clone(), config];
    configs.extend(checkpoint.optional_json("generation_config.json")?);
    let ids = |key: &str| -> Vec<Token> {
        let value = configs.iter().map(|config| &config[key]).rfind(|value| !value.is_null());
        let values: &[Value] = match value {
            Some(Value::Array(several)) => several.as_slice(),
            Some(one) => std::slice::from_ref(one),
            None => &[],
        };
        values.iter().filter_map(|id| Token::try_from(id.as_u64()?).ok()).collect()
    };
    let end_tokens = ids("eos_token_id");
    let start_token = ids("bos_token_id").first().copied();

    let pieces = pieces(&tokenizer, size);
    Vocabulary::new(
        pieces,
        end_tokens,
        start_token,
        HubTokenizer { tokenizer, size, checkpoint: checkpoint.clone(), chat: OnceLock::new() },
    )?
    .with_suppressed(ids("suppress_tokens"))
}

fn pieces(tokenizer: &tokenizers::Tokenizer, size: usize) -> Vec<Piece> {
    let is_byte_level = matches!(tokenizer.get_model(), pipeline::Model::BPE(bpe) if bpe.is_byte_level());
    let alphabet = byte_alphabet();
    let spell = |name: String| -> Vec<u8> {
        if is_byte_level {
            let bytes: Option<Vec<u8>> = name.chars().map(|c| alphabet.get(&c).copied()).collect();
            bytes.unwrap_or(name.into_bytes())
        } else if let Some(byte) = fallback_byte(&name) {
            vec![byte]
        } else {
            name.replace('▁', " ").into_bytes()
        }
    };
    let added: HashMap<_, _> = tokenizer.get_added_vocabulary().get_added_tokens_decoder().collect();
    let piece = |id: Token| match (added.get(&id), tokenizer.id_to_token(id)) {
        (Some(added), _) => Piece { bytes: added.content.clone().into(), special: added.special },
        (None, Some(name)) => Piece { bytes: spell(name), special: false },
        (None, None) => Piece { bytes: Vec::new(), special: true },
    };
    (0..size as Token).map(piece).collect()
}

/// The byte that a token such as `<0x0A>` stands for.
fn fallback_byte(name: &str) -> Option<u8> {
    u8::from_str_radix(name.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
}

/// Byte-level tokenizers write a printable byte as itself, and the others as characters from U+0100 on.
fn byte_alphabet() -> HashMap<char, u8> {
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=255).partition(|byte| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff));
    printable.into_iter().map(|byte| (char::from(byte), byte)).chain(('\u{100}'..).zip(others)).collect()
}

struct HubTokenizer {
    tokenizer: tokenizers::Tokenizer,
    size: usize,
    checkpoint: Arc<Checkpoint>,
    chat: OnceLock<Result<Option<ChatTemplate>>>,
}

impl HubTokenizer {
    fn template(&self) -> Result<Option<&ChatTemplate>> {
        let template = self.chat.get_or_init(|| ChatTemplate::read(&self.checkpoint));
        template.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn tokens(&self, text: &str, add_special_tokens: bool) -> Result<Vec<Token>> {
        // Some tokenizer files ask for truncation or padding, which would change a prompt unseen.
        let mut options = EncodeOptions::default();
        options.add_special_tokens = add_special_tokens;
        options.truncation = Override::Off;
        options.padding = Override::Off;
        let encoded = self
            .tokenizer
            .encode(text, &options)
            .wait()
            .map_err(|error| failure!("cannot tokenise").because(error))?;
        let tokens = encoded[0].ids().to_vec();
        require!(
            tokens.iter().all(|&token| (token as usize) < self.size),
            "the text has a token that the model lacks"
        );
        Ok(tokens)
    }
}

impl Tokenizer for HubTokenizer {
    fn encode(&self, text: &str) -> Result<Vec<Token>> {
        self.tokens(text, false)
    }

    fn encode_prompt(&self, text: &str) -> Result<Vec<Token>> {
        self.tokens(text, true)
    }

    fn render_chat(&self, messages: &[Message], arguments: &Map<String, Value>) -> Result<String> {
        self.template()?.ok_or(Error::NoChatTemplate)?.render(messages, arguments)
    }

    fn chat_format(&self) -> Result<Option<String>> {
        Ok(self.template()?.map(ChatTemplate::format))
    }
}
