//! A running vLLM or llama-server as the model, named `SCHEME:URL[,URL...][#TOKENIZER]`.

mod address;
mod api;
mod checks;
mod endpoint;
mod llama;
mod pool;
mod slots;
mod split_characters;
mod vllm;

use std::sync::Arc;

use unloop_core::{AnyModel, Provenance, Result, ServerModel, Vocabulary, mistake, require};
use xxhash_rust::xxh3::xxh3_128;

use self::address::Address;
pub use self::address::may_hold_secret;
use self::api::{Api, Description};
use self::endpoint::Endpoint;
use self::llama::LlamaServer;
use self::pool::ServerPool;
use self::vllm::Vllm;
use crate::checkpoint::Checkpoint;
use crate::options::Options;
use crate::{Loader, Registration, tokenizer};

inventory::submit!(Registration(loader::<LlamaServer>));
inventory::submit!(Registration(loader::<Vllm>));

fn loader<A: Api>() -> Loader {
    Loader::new(A::SCHEME, load::<A>).with_outline(|name| {
        let deployment = Deployment::connect::<A>(name)?;
        Ok((deployment.vocabulary.clone(), deployment.context()))
    })
}

/// The servers that a name lists, and what they say of their model.
struct Deployment {
    servers: Vec<(Endpoint, Description)>,
    vocabulary: Arc<Vocabulary>,
}

impl Deployment {
    fn connect<A: Api>(name: &str) -> Result<Self> {
        let Address { urls, tokenizer } = Address::parse(name, A::KEY_VARIABLE)?;
        let mut servers: Vec<(Endpoint, Description)> = Vec::new();
        for url in urls {
            let endpoint = Endpoint::new(url, A::KEY_VARIABLE)?;
            let description = endpoint.once_ready(|| A::describe(&endpoint, tokenizer))?;
            if let Some((first, known)) = servers.first() {
                require!(
                    known.weights == description.weights,
                    "{first} and {endpoint} serve different models; to compare them, list two models"
                );
            }
            servers.push((endpoint, description));
        }

        let remedy = "after the URL, add #NAME for the Hub model or the folder that has its tokenizer";
        let checkpoint = match (tokenizer, &servers[0].1.source) {
            (Some(name), _) => Checkpoint::open(name).map_err(|error| error.within(format!("#{name}")))?,
            (None, Some(source)) => {
                Checkpoint::open(source).map_err(|error| mistake!("{remedy}").because(error))?
            }
            (None, None) => return Err(mistake!("{remedy}")),
        };
        Ok(Self { servers, vocabulary: Arc::new(tokenizer::vocabulary_alone(&Arc::new(checkpoint))?) })
    }

    fn context(&self) -> usize {
        self.servers.iter().map(|(_, description)| description.context).min().unwrap_or(0)
    }

    /// The URLs are left out, so that a run can go on with the same model at another address.
    fn provenance(&self, scheme: &str) -> Provenance {
        let description = &self.servers[0].1;
        let identity = format!("{} {}", description.weights, self.context());
        let facts = [
            ("server", scheme.to_owned()),
            ("digest", format!("{:032x}", xxh3_128(identity.as_bytes()))),
            ("kernels", format!("{scheme} {}", description.version).trim_end().to_owned()),
        ];
        facts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

fn load<A: Api>(name: &str, options: Options) -> Result<AnyModel> {
    options.refuse_int8("a server")?;
    let deployment = Deployment::connect::<A>(name)?;
    let (context, provenance) = (deployment.context(), deployment.provenance(A::SCHEME));
    let Deployment { servers, vocabulary } = deployment;
    let api = A::new(&vocabulary, &servers[0].1);
    let mut top_tokens = usize::MAX;
    for (endpoint, _) in &servers {
        checks::check_tokenizer(&api, endpoint, &vocabulary)?;
        top_tokens = top_tokens.min(checks::most_top_tokens(&api, endpoint, &vocabulary)?);
    }
    let server = Arc::new(ServerPool::new(api, servers, vocabulary.clone(), top_tokens));
    Ok(AnyModel::new(ServerModel { server, vocabulary, context, provenance }))
}
