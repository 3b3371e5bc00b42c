//! What is tried on a server before it is trusted with a text.

use unloop_core::{Continuation, Result, Sampler, Served, Token, Vocabulary, mistake, require};

use super::api::Api;
use super::endpoint::Endpoint;

/// How many words of the vocabulary the tokenizers are compared on.
const WORDS: usize = 500;
/// Log-probabilities in 16 bits may add up to a little over 1.
const ROUNDING: f32 = 0.05;

/// Tokens that are plain words. Two tokenizers of one vocabulary may split anything else differently.
fn words(vocabulary: &Vocabulary) -> Vec<Token> {
    let is_word = |&token: &Token| {
        let letters = vocabulary.bytes(token).trim_ascii_start();
        !vocabulary.is_special(token) && !letters.is_empty() && letters.iter().all(u8::is_ascii_alphabetic)
    };
    (0..vocabulary.size() as Token).filter(is_word).collect()
}

/// Refuses a server whose ids mean other things than ours: for words from all over the vocabulary, or for
/// the tokens that end a text.
pub fn check_tokenizer(api: &impl Api, endpoint: &Endpoint, vocabulary: &Vocabulary) -> Result<()> {
    let spelling =
        |&token: &Token| String::from_utf8_lossy(vocabulary.bytes(token).trim_ascii()).into_owned();
    let words = words(vocabulary);
    let sample: Vec<String> = words.iter().step_by(words.len() / WORDS + 1).map(spelling).collect();
    for text in [sample.join(" ")].into_iter().chain(vocabulary.end_tokens().iter().map(spelling)) {
        let ours = vocabulary.tokenizer().encode(&text)?;
        require!(
            ours == endpoint.once_ready(|| api.tokenize(endpoint, &text))?,
            "{endpoint} has another tokenizer, which gives other ids for `{text:.40}`; after the URL, add #NAME for the model that it serves"
        );
    }
    Ok(())
}

/// How many top tokens the server will list. Refuses one whose figures are not the model's own.
pub fn most_top_tokens<A: Api>(api: &A, endpoint: &Endpoint, vocabulary: &Vocabulary) -> Result<usize> {
    let words = words(vocabulary);
    let (first, last) = (words.first().copied().unwrap_or(0), words.last().copied().unwrap_or(0));
    let ask = |top_tokens| {
        let sampler = Sampler::greedy(vec![(last, 100.0)]);
        let request = Continuation { sampler, seed: 0, max_tokens: 1, top_tokens, prompt: vec![first] };
        let mut drawn = Vec::new();
        let mut deliver = |tokens| {
            drawn.extend(tokens);
            true
        };
        endpoint.once_ready(|| api.complete(endpoint, None, &request, &mut deliver)).map(|()| drawn)
    };

    let mut refusal = mistake!("{endpoint} lists no top tokens");
    for top_tokens in A::TOP_TOKENS.iter().map(|&count| count.min(vocabulary.size())) {
        match ask(top_tokens) {
            Ok(drawn) => return check_is_raw(endpoint, &drawn, last).map(|()| top_tokens),
            Err(error) if error.is_mistake() => refusal = error,
            Err(error) => return Err(error),
        }
    }
    Err(refusal)
}

fn check_is_raw(endpoint: &Endpoint, drawn: &[Served], forced: Token) -> Result<()> {
    let [Served { token, among: Some((own, top)) }] = drawn else {
        return Err(mistake!(
            "{endpoint} does not send a token with its top tokens; is it a recent release?"
        ));
    };
    require!(*token == forced, "{endpoint} ignores `logit_bias`, so it cannot ban a token");
    let total: f32 = top.listed().iter().map(|listed| listed.1.exp()).sum();
    require!(
        own.exp() < 1.0 - ROUNDING && total < 1.0 + ROUNDING,
        "{endpoint} does not give the model's own log-probabilities; start it without --logprobs-mode"
    );
    Ok(())
}
