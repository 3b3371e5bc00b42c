//! vLLM's completions API.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use unloop_core::{Continuation, Filter, Served, Token, TopTokens, Vocabulary};

use super::api::{Api, Deliver, Description, are_distinct};
use super::endpoint::{Endpoint, Fault};

/// It clamps a bias to this. No model's logits lie so far apart, so it serves as a ban.
const GREATEST_BIAS: f32 = 100.0;

pub struct Vllm {
    model: String,
}

#[derive(Deserialize)]
struct Models {
    data: Vec<Card>,
}

#[derive(Deserialize)]
struct Card {
    id: String,
    root: Option<String>,
    /// An adapter has none.
    max_model_len: Option<usize>,
}

#[derive(Deserialize)]
struct Tokenized {
    tokens: Vec<Token>,
}

#[derive(Deserialize)]
struct Chunk {
    choices: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    token_ids: Option<Vec<Token>>,
    logprobs: Option<LogProbabilities>,
}

#[derive(Deserialize)]
struct LogProbabilities {
    token_logprobs: Vec<f32>,
    /// By `token_id:N`. The token drawn is among them, whatever its rank.
    top_logprobs: Vec<BTreeMap<String, f32>>,
}

impl Api for Vllm {
    const SCHEME: &str = "vllm";
    const KEY_VARIABLE: &str = "VLLM_API_KEY";
    const TOP_TOKENS: &[usize] = &[256, 64, 20];
    const BIASES: usize = 1024;

    fn describe(endpoint: &Endpoint, wanted: Option<&str>) -> Result<Description, Fault> {
        let cards = endpoint.get::<Models>("v1/models")?.data;
        let base = cards.iter().find_map(|card| Some((card, card.max_model_len?)));
        let (base, context) = base.ok_or_else(|| endpoint.unexpected("no model has a max_model_len"))?;
        let card = cards.iter().find(|card| Some(&*card.id) == wanted).unwrap_or(base);
        // A gateway may pass on only the OpenAI routes.
        let version = endpoint.get::<Value>("version").unwrap_or_default();
        Ok(Description {
            model: card.id.clone(),
            weights: json!([card.id, card.root, base.root]).to_string(),
            source: base.root.clone(),
            context,
            slots: None,
            version: version["version"].as_str().unwrap_or_default().to_owned(),
        })
    }

    fn new(_: &Vocabulary, description: &Description) -> Self {
        Self { model: description.model.clone() }
    }

    /// Its order is fixed, but top-k keeps the same tokens anywhere before top-p.
    fn has_filters(filters: &[Filter]) -> bool {
        let stage = |filter: &Filter| match filter {
            Filter::Temperature(_) => Some(0),
            Filter::MinP(_) => Some(1),
            Filter::TopK(_) => None,
            Filter::TopP(_) => Some(2),
        };
        let is_allowed = |(index, filter): (usize, &Filter)| match *filter {
            Filter::Temperature(temperature) => (0.01..=2.0).contains(&temperature),
            Filter::TopP(mass) => mass > 0.0 && index + 1 == filters.len(),
            _ => true,
        };
        are_distinct(filters)
            && filters.iter().filter_map(stage).is_sorted()
            && filters.iter().enumerate().all(is_allowed)
    }

    fn tokenize(&self, endpoint: &Endpoint, text: &str) -> Result<Vec<Token>, Fault> {
        let body = json!({"model": self.model, "prompt": text, "add_special_tokens": false});
        Ok(endpoint.post::<Tokenized>("tokenize", &body)?.tokens)
    }

    fn complete(
        &self,
        endpoint: &Endpoint,
        _: Option<usize>,
        request: &Continuation,
        deliver: Deliver,
    ) -> Result<(), Fault> {
        endpoint.stream("v1/completions", &self.body(request), |chunk: Chunk| {
            let Some(choice) = chunk.choices.into_iter().next() else { return Ok(true) };
            let served = choice.served(request.top_tokens);
            Ok(deliver(served.ok_or_else(|| endpoint.unexpected("it sends no token ids"))?))
        })
    }
}

impl Vllm {
    fn body(&self, request: &Continuation) -> Value {
        let bias = |&(token, bias): &(Token, f32)| {
            (token.to_string(), bias.clamp(-GREATEST_BIAS, GREATEST_BIAS).into())
        };
        let biases: Map<String, Value> = request.sampler.biases.iter().map(bias).collect();
        let mut body = json!({
            "model": self.model,
            "prompt": request.prompt,
            "max_tokens": request.max_tokens,
            // -1 would be a random one.
            "seed": request.seed >> 1,
            "logit_bias": Some(biases).filter(|biases| !biases.is_empty()),
            "temperature": 1.0,
            "top_k": 0,
            "top_p": 1.0,
            "min_p": 0.0,
            "repetition_penalty": 1.0,
            "frequency_penalty": 0.0,
            "presence_penalty": 0.0,
            "watermarking": false,
            "stream": true,
            "return_token_ids": true,
            "return_tokens_as_token_ids": true,
            "logprobs": Some(request.top_tokens).filter(|&count| count > 0),
        });
        for filter in &request.sampler.filters {
            match *filter {
                Filter::Temperature(temperature) => body["temperature"] = temperature.into(),
                Filter::TopK(count) => body["top_k"] = count.into(),
                Filter::TopP(mass) => body["top_p"] = mass.into(),
                Filter::MinP(share) => body["min_p"] = share.into(),
            }
        }
        if request.sampler.is_greedy() {
            body["temperature"] = 0.0.into();
        }
        body
    }
}

impl Choice {
    /// `None` if it lacks something that was asked for.
    fn served(self, top_tokens: usize) -> Option<Vec<Served>> {
        let among = |index: usize| {
            let all = self.logprobs.as_ref()?;
            let listed = |(name, &value): (&String, &f32)| {
                Some((name.strip_prefix("token_id:")?.parse().ok()?, value))
            };
            let top = all.top_logprobs.get(index)?.iter().map(listed).collect::<Option<_>>()?;
            Some((*all.token_logprobs.get(index)?, TopTokens::new(top, top_tokens)))
        };
        let served = |(index, &token): (usize, &Token)| {
            Some(Served { token, among: if top_tokens > 0 { Some(among(index)?) } else { None } })
        };
        self.token_ids.as_ref()?.iter().enumerate().map(served).collect()
    }
}

#[test]
fn filters_are_taken_in_any_order_that_gives_what_its_own_would() {
    use Filter::{MinP, Temperature, TopK, TopP};
    assert!(Vllm::has_filters(&[TopK(20), Temperature(0.6), MinP(0.1), TopP(0.9)]));
    for refused in [
        [TopP(0.9), TopK(20)],
        [MinP(0.1), Temperature(0.6)],
        [TopK(9), TopK(5)],
        [Temperature(3.0), TopK(5)],
    ] {
        assert!(!Vllm::has_filters(&refused), "{refused:?}");
    }
}
