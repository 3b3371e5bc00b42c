//! llama-server's own API.
//!
//! It sends no event and no probabilities for a token that ends inside a character. Only an unstreamed
//! answer has every id, so the short requests that want top tokens are not streamed.

use serde::Deserialize;
use serde_json::{Value, json};
use unloop_core::{Continuation, Filter, Sampler, Served, Token, TopTokens, Vocabulary, mistake};

use super::api::{Api, Deliver, Description, are_distinct};
use super::endpoint::{Endpoint, Fault};
use super::split_characters::SplitCharacters;

/// A greater bias might overflow under a temperature.
const GREATEST_BIAS: f32 = 1e6;
/// A parser of replies that reads nothing. In some releases the usual one fails a request whose text starts
/// inside a character.
const NO_PARSER: &str = r#"{"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0}"#;

pub struct LlamaServer {
    split_characters: SplitCharacters,
    /// A token that is a whole character.
    letter: Token,
    vocabulary_size: usize,
}

#[derive(Deserialize)]
struct Properties {
    default_generation_settings: Settings,
    total_slots: usize,
    #[serde(default)]
    build_info: String,
    #[serde(default)]
    model_path: String,
}

#[derive(Deserialize)]
struct Settings {
    n_ctx: usize,
}

/// An event of a stream, or a whole answer.
#[derive(Deserialize)]
struct Reply {
    tokens: Vec<Token>,
    #[serde(default)]
    content: String,
    #[serde(default)]
    tokens_predicted: usize,
    #[serde(default)]
    stop: bool,
    #[serde(default)]
    completion_probabilities: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    id: Token,
    logprob: f32,
    #[serde(default)]
    top_logprobs: Vec<Listed>,
}

impl Listed {
    fn top(&self, count: usize) -> TopTokens {
        TopTokens::new(self.top_logprobs.iter().map(|listed| (listed.id, listed.logprob)).collect(), count)
    }
}

impl Api for LlamaServer {
    const SCHEME: &str = "llama-server";
    const KEY_VARIABLE: &str = "LLAMA_API_KEY";
    const TOP_TOKENS: &[usize] = &[1024];
    const BIASES: usize = usize::MAX;

    fn describe(endpoint: &Endpoint, _: Option<&str>) -> Result<Description, Fault> {
        let properties: Properties = endpoint.get("props")?;
        let models: Value = endpoint.get("v1/models")?;
        let (model, meta) = (&models["data"][0]["id"], &models["data"][0]["meta"]);
        let file = properties.model_path.rsplit(['/', '\\']).next();
        // No request can turn off the server's own grammar.
        let probe = json!({"prompt": [0], "n_predict": 1, "chat_parser": NO_PARSER});
        let settings = &endpoint.post::<Value>("completion", &probe)?["generation_settings"];
        if settings["grammar"].as_str().is_some_and(|grammar| !grammar.is_empty()) {
            return Err(Fault::Permanent(mistake!(
                "{endpoint} holds every text to a grammar; start it without one"
            )));
        }
        let adapters = endpoint.get::<Value>("lora-adapters").unwrap_or_default();
        Ok(Description {
            model: model.as_str().unwrap_or_default().to_owned(),
            weights: json!([model, file, meta["n_params"], meta["size"], adapters]).to_string(),
            source: None,
            context: properties.default_generation_settings.n_ctx,
            slots: Some(properties.total_slots.max(1)),
            version: properties.build_info,
        })
    }

    fn new(vocabulary: &Vocabulary, _: &Description) -> Self {
        let letter = (0..vocabulary.size() as Token).find(|&token| vocabulary.bytes(token) == b"a");
        Self {
            split_characters: SplitCharacters::new(vocabulary),
            letter: letter.unwrap_or(0),
            vocabulary_size: vocabulary.size(),
        }
    }

    fn has_filters(filters: &[Filter]) -> bool {
        are_distinct(filters)
    }

    fn tokenize(&self, endpoint: &Endpoint, text: &str) -> Result<Vec<Token>, Fault> {
        let body = json!({"content": text, "add_special": false, "parse_special": true});
        Ok(endpoint.post::<Reply>("tokenize", &body)?.tokens)
    }

    fn complete(
        &self,
        endpoint: &Endpoint,
        slot: Option<usize>,
        request: &Continuation,
        deliver: Deliver,
    ) -> Result<(), Fault> {
        if request.top_tokens > 0 {
            deliver(self.with_top_tokens(endpoint, slot, request)?);
            return Ok(());
        }

        let mut prompt = request.prompt.clone();
        let mut lost = 0;
        endpoint.stream("completion", &body(slot, request, true), |event: Reply| {
            let drawn = prompt.len() - request.prompt.len() + event.tokens.len();
            let skipped = event.tokens_predicted.saturating_sub(drawn);
            let spellings = self.split_characters.spellings(&event.content, skipped, &event.tokens);
            // Where chance played no part, the ids can be had for certain.
            if spellings.is_empty() || (spellings.len() > 1 && request.sampler.is_greedy()) {
                lost = skipped + event.tokens.len();
                return Ok(false);
            }
            prompt.extend(&spellings[0]);
            Ok(deliver(plain(&spellings[0])) && spellings.len() == 1 && !event.stop)
        })?;
        if lost > 0 {
            let seed = request.seed.wrapping_add(1);
            let again = Continuation { prompt, max_tokens: lost, seed, ..request.clone() };
            deliver(plain(&endpoint.post::<Reply>("completion", &body(slot, &again, false))?.tokens));
        }
        Ok(())
    }
}

impl LlamaServer {
    /// The request's tokens, up to the first that ends inside a character.
    fn with_top_tokens(
        &self,
        endpoint: &Endpoint,
        slot: Option<usize>,
        request: &Continuation,
    ) -> Result<Vec<Served>, Fault> {
        let reply: Reply = endpoint.post("completion", &body(slot, request, false))?;
        let mut served = Vec::new();
        for (index, &token) in reply.tokens.iter().enumerate() {
            let Some(listed) = reply.completion_probabilities.get(index).filter(|listed| listed.id == token)
            else {
                let prompt = [&request.prompt, &reply.tokens[..index]].concat();
                let among = self.look_up(endpoint, slot, prompt, token, request.top_tokens)?;
                served.push(Served { token, among: Some(among) });
                break;
            };
            served.push(Served { token, among: Some((listed.logprob, listed.top(request.top_tokens))) });
        }
        Ok(served)
    }

    /// What should have come with `token`. It comes with a letter that the server is made to draw instead.
    fn look_up(
        &self,
        endpoint: &Endpoint,
        slot: Option<usize>,
        prompt: Vec<Token>,
        token: Token,
        top_tokens: usize,
    ) -> Result<(f32, TopTokens), Fault> {
        let sampler = Sampler::greedy(vec![(self.letter, GREATEST_BIAS)]);
        let mut request = Continuation { sampler, seed: 0, max_tokens: 1, top_tokens, prompt };
        loop {
            let reply: Reply = endpoint.post("completion", &body(slot, &request, false))?;
            let listed = reply.completion_probabilities.first();
            let listed = listed.ok_or_else(|| endpoint.unexpected("it sends no probabilities"))?;
            match listed.top_logprobs.iter().find(|other| other.id == token) {
                Some(own) => return Ok((own.logprob, listed.top(top_tokens))),
                None if request.top_tokens < self.vocabulary_size => request.top_tokens *= 16,
                None => return Err(endpoint.unexpected("it never lists the token that it drew")),
            }
        }
    }
}

fn plain(tokens: &[Token]) -> Vec<Served> {
    tokens.iter().map(|&token| Served { token, among: None }).collect()
}

fn body(slot: Option<usize>, request: &Continuation, is_streamed: bool) -> Value {
    let bias = |&(token, bias): &(Token, f32)| match bias {
        f32::NEG_INFINITY => json!([token, false]),
        bias => json!([token, bias.clamp(-GREATEST_BIAS, GREATEST_BIAS)]),
    };
    let mut body = json!({
        "prompt": request.prompt,
        "n_predict": request.max_tokens,
        // It has 32 bits, and all ones would be a random one.
        "seed": request.seed & 0x7fff_ffff,
        "logit_bias": Vec::from_iter(request.sampler.biases.iter().map(bias)),
        "temperature": 1.0,
        "top_k": 0,
        "top_p": 1.0,
        "min_p": 0.0,
        "repeat_penalty": 1.0,
        // Its other samplers run only if `samplers` names them, but these act whatever that says.
        "mirostat": 0,
        "dynatemp_range": 0.0,
        "min_keep": 0,
        "ignore_eos": false,
        "reasoning_budget_tokens": -1,
        "backend_sampling": false,
        "n_probs": request.top_tokens,
        "post_sampling_probs": false,
        "id_slot": slot.map_or(-1, |slot| slot as i64),
        "cache_prompt": true,
        "n_cache_reuse": 0,
        "stream": is_streamed,
        "return_tokens": true,
        "chat_parser": NO_PARSER,
        "response_fields": ["tokens", "tokens_predicted", "stop", "completion_probabilities"],
    });
    let mut samplers = Vec::new();
    for filter in &request.sampler.filters {
        let (name, value) = match *filter {
            Filter::Temperature(temperature) => ("temperature", json!(temperature)),
            Filter::TopK(count) => ("top_k", json!(count)),
            Filter::TopP(mass) => ("top_p", json!(mass)),
            Filter::MinP(share) => ("min_p", json!(share)),
        };
        body[name] = value;
        samplers.push(name);
    }
    body["samplers"] = samplers.into();
    body
}
