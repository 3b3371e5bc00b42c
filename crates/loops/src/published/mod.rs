//! Other projects' rules, as baselines. Each fires on the shortest start of a text that the original would flag.

mod antidoom;
mod exllama;
mod gemini;
mod ngram;
mod vllm;

pub use antidoom::Antidoom;
pub use exllama::Exllama;
pub use gemini::Gemini;
pub use ngram::Ngram;
use unloop_core::Token;
pub use vllm::Vllm;

fn hash(tokens: &[Token]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(tokens))
}
