//! Opening a GGUF file, and what its header says.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use llama_cpp_2::LlamaBackendDevice;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::token::LlamaToken;
use serde_json::{Map, Value, json};
use unloop_core::{Error, Message, Piece, Result, Token, Tokenizer, Vocabulary, failure, mistake};

use crate::chat::ChatTemplate;

pub static BACKEND: LazyLock<LlamaBackend> = LazyLock::new(|| {
    let mut backend = LlamaBackend::init().expect("it is started only here");
    if std::env::var_os("UNLOOP_LLAMA_LOG").is_none() {
        backend.void_logs();
    }
    backend
});

pub fn open_header(path: &Path) -> Result<Arc<LlamaModel>> {
    load(path, LlamaModelParams::default().with_vocab_only(true).with_n_gpu_layers(0))
}

pub fn open(path: &Path, gpus: &[LlamaBackendDevice]) -> Result<Arc<LlamaModel>> {
    let indices: Vec<usize> = gpus.iter().map(|gpu| gpu.index).collect();
    let parameters =
        LlamaModelParams::default().with_n_gpu_layers(if gpus.is_empty() { 0 } else { u32::MAX });
    load(path, parameters.with_devices(&indices).map_err(|error| failure!("llama.cpp failed ({error})"))?)
}

fn load(path: &Path, parameters: LlamaModelParams) -> Result<Arc<LlamaModel>> {
    let remedy = "set UNLOOP_LLAMA_LOG=1 to see which";
    LlamaModel::load_from_file(&BACKEND, path, &parameters).map(Arc::new).map_err(|_| {
        mistake!(
            "llama.cpp cannot load it: it is truncated, of an unknown architecture, or too large; {remedy}"
        )
    })
}

/// The file, or all those of a model that is split as `NAME-00001-of-00003.gguf`.
pub fn parts(path: &Path) -> Vec<PathBuf> {
    let name = path.to_string_lossy();
    if let Some((stem, end)) = name.rsplit_once("-00001-of-")
        && let Some(count) = end.get(..5).and_then(|digits| digits.parse::<u32>().ok())
    {
        return (1..=count).map(|part| PathBuf::from(format!("{stem}-{part:05}-of-{end}"))).collect();
    }
    vec![path.to_owned()]
}

/// A number from the architecture's part of the header.
pub fn number(model: &LlamaModel, key: &str) -> Option<usize> {
    let architecture = model.meta_val_str("general.architecture").ok()?;
    model.meta_val_str(&format!("{architecture}.{key}")).ok()?.parse().ok()
}

pub fn context(model: &LlamaModel) -> Result<usize> {
    number(model, "context_length")
        .ok_or_else(|| mistake!("its header has no context length; it is not a language model"))
}

pub fn vocabulary(model: &Arc<LlamaModel>) -> Result<Vocabulary> {
    let vocab = model.vocab();
    let piece =
        |token| Piece { bytes: vocab.token_to_piece(token, true, None), special: vocab.is_control(token) };
    let end_tokens =
        vocab.tokens().filter(|&token| vocab.is_eog(token)).map(|token| token.0 as Token).collect();
    let tokenizer = GgufTokenizer { model: model.clone(), chat: OnceLock::new() };
    Vocabulary::new(
        vocab.tokens().map(piece).collect(),
        end_tokens,
        vocab.bos().0.try_into().ok(),
        tokenizer,
    )?
    .with_suppressed(vocab.suppress_tokens().iter().map(|token| token.0 as Token).collect())
}

struct GgufTokenizer {
    model: Arc<LlamaModel>,
    chat: OnceLock<Result<Option<ChatTemplate>>>,
}

impl GgufTokenizer {
    fn tokens(&self, text: &str, add_special: bool) -> Vec<Token> {
        self.model
            .vocab()
            .tokenize(text.as_bytes(), add_special, true)
            .iter()
            .map(|token| token.0 as Token)
            .collect()
    }

    fn template(&self) -> Result<Option<&ChatTemplate>> {
        self.chat.get_or_init(|| self.read_template()).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn read_template(&self) -> Result<Option<ChatTemplate>> {
        let Ok(source) = self.model.meta_val_str("tokenizer.chat_template") else { return Ok(None) };
        let vocab = self.model.vocab();
        let text = |token: LlamaToken| {
            (token.0 >= 0).then(|| vocab.text(token)).flatten().map(|text| text.to_string_lossy())
        };
        ChatTemplate::new(&source, &json!({"bos_token": text(vocab.bos()), "eos_token": text(vocab.eos())}))
            .map(Some)
    }
}

impl Tokenizer for GgufTokenizer {
    fn encode(&self, text: &str) -> Result<Vec<Token>> {
        Ok(self.tokens(text, false))
    }

    fn encode_prompt(&self, text: &str) -> Result<Vec<Token>> {
        Ok(self.tokens(text, true))
    }

    fn render_chat(&self, messages: &[Message], arguments: &Map<String, Value>) -> Result<String> {
        self.template()?.ok_or(Error::NoChatTemplate)?.render(messages, arguments)
    }

    fn chat_format(&self) -> Result<Option<String>> {
        Ok(self.template()?.map(ChatTemplate::format))
    }
}
