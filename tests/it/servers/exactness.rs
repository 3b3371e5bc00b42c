//! A chain gives the same texts on a server, or the same distribution of them, as on the model itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, RwLock, Weak};

use rand::RngExt;
use unloop::testkit::{ToyModel, seeded};
use unloop::{Abilities, Continuation, Seat, Served, Server, ServerModel, Sink, TopTokens};
use unloop::{Batching, Candidates, Distribution, Filter, Generation, Job, Limits, Model, Scheduler, Token};

use crate::support::{assert_has, generate, generate_all, job};

/// A toy model behind the `Server` trait, with noise of its own.
struct ToyServer {
    model: ToyModel,
    abilities: Abilities,
    requests: Mutex<Vec<Arc<Continuation>>>,
    /// While this is held, requests wait.
    pause: RwLock<()>,
}

impl Server for ToyServer {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn start(self: Arc<Self>, request: Arc<Continuation>, _: Weak<Seat>, sink: Sink) {
        self.requests.lock().unwrap().push(request.clone());
        if self.pause.try_read().is_ok() {
            return self.draw(&request, sink);
        }
        std::thread::spawn(move || {
            drop(self.pause.read());
            self.draw(&request, sink);
        });
    }
}

impl ToyServer {
    fn draw(&self, request: &Continuation, sink: Sink) {
        let Abilities { top_tokens, biases, has_filters, .. } = self.abilities;
        assert!(request.top_tokens <= top_tokens && request.sampler.biases.len() <= biases);
        assert!(has_filters(&request.sampler.filters));
        let (mut tokens, mut rng) = (request.prompt.clone(), seeded(request.seed));
        for _ in 0..request.max_tokens {
            // As from a real model, no token is impossible.
            let logits: Vec<f32> = self.model.logits(&tokens).iter().map(|logit| logit.max(-1e4)).collect();
            let mut next = Candidates::new(&logits);
            request.sampler.apply(&mut next);
            let (left, mut spin) = (next.distribution(), rng.random::<f64>());
            let drawn = left.iter().find(|&(token, _)| {
                spin -= left.log_probability(token).exp();
                spin < 0.0
            });
            let token = drawn.map(|drawn| drawn.0).or(left.best()).unwrap_or(0);

            let raw = Distribution::new(&logits);
            let listed: Vec<_> =
                raw.iter().map(|(token, _)| (token, raw.log_probability(token) as f32)).collect();
            let own = listed[token as usize].1;
            let among = (request.top_tokens > 0).then(|| (own, TopTokens::new(listed, request.top_tokens)));
            sink.push([Served { token, among }]);
            tokens.push(token);
            if self.model.vocabulary().is_end(token) {
                break;
            }
        }
        sink.finish(Ok(()));
    }
}

const AMPLE: Abilities = Abilities { texts: 8, top_tokens: 20, biases: 100, has_filters: |_| true };
/// It lists few tokens, and takes no filter after top-p.
const MEAGRE: Abilities = Abilities {
    top_tokens: 4,
    has_filters: |filters| !filters.iter().rev().skip(1).any(|filter| matches!(filter, Filter::TopP(_))),
    ..AMPLE
};

fn serve(seed: u64, abilities: Abilities) -> (ServerModel, Arc<ToyServer>) {
    let server = Arc::new(ToyServer {
        model: ToyModel::new(seed),
        abilities,
        requests: Mutex::default(),
        pause: RwLock::default(),
    });
    let vocabulary = server.model.vocabulary().clone();
    (ServerModel { server: server.clone(), vocabulary, context: 2048, provenance: [].into() }, server)
}

#[test]
fn greedy_texts_and_their_records_are_the_model_s_own() {
    let chains = [
        "greedy",
        "dry + greedy",
        "penalties:presence=2:frequency=0.5 + temperature:0.5 + dry:5 + top_p:0.5 + greedy",
        "logit_bias:6:ids=7 + lz:1:buffer=2 + greedy",
        "seqrep:3:flag_rewind_mode + greedy",
        "seqrep:3:flag_rewind_mode:cut=cheapest + greedy",
        "seqrep:3:flag_rewind_mode:repair=resample + greedy",
        "phrases:ban=cat,the mat,猫 + greedy",
        "rewind + greedy",
        "rewind:eager + loops:threshold=20:repair=insert:text=The dog + greedy",
        "loops:threshold=20:repair=stop + greedy",
        "dry + top_k:3 + penalties:presence=1 + greedy",
        "top_p:0.9:during=thinking + greedy:during=answer",
        "top_k:4 + typical:0.5 + greedy",
    ];
    for (seed, chain) in (0..6).flat_map(|seed| chains.map(|chain| (seed, chain))) {
        let mut local = ToyModel::new(seed);
        let job = job(&local, "The dog", chain, 90);
        let job = Job { limits: Limits { ban_eos: seed % 2 == 0, ..job.limits }, ..job };
        let expected = generate(&mut local, job.clone());
        for abilities in [AMPLE, MEAGRE] {
            let served = generate(&mut serve(seed, abilities).0, job.clone());
            // A token that a repair writes costs a server nothing.
            let rows = if served.inserted.is_empty() { served.rows } else { expected.rows };
            assert_eq!(Generation { rows, ..served }, expected, "{chain}, seed {seed}, {abilities:?}");
        }
    }
}

/// Pearson's statistic for whether two samples are alike, less its mean, in standard deviations.
fn disagreement(samples: [Vec<Generation>; 2]) -> f64 {
    let mut counts: HashMap<Vec<Token>, [f64; 2]> = HashMap::new();
    for (side, texts) in samples.into_iter().enumerate() {
        for text in texts {
            counts.entry(text.tokens).or_default()[side] += 1.0;
        }
    }
    let common: Vec<_> = counts.into_values().filter(|[ours, theirs]| ours + theirs >= 10.0).collect();
    let statistic: f64 = common.iter().map(|[ours, theirs]| (ours - theirs).powi(2) / (ours + theirs)).sum();
    (statistic - common.len() as f64) / (2.0 * common.len() as f64).sqrt()
}

#[test]
fn sampled_texts_have_the_chain_s_own_distribution() {
    let sample = |mut model: unloop::AnyModel, chain: &str, first_seed: u64| {
        let job = job(&model, "The dog sat on the mat. the dog sat", chain, 4);
        let jobs: Vec<Job> =
            (first_seed..first_seed + 4000).map(|seed| Job { seed, ..job.clone() }).collect();
        generate_all(&mut model, &jobs, Batching::default()).0
    };
    let local = |chain| sample(unloop::AnyModel::new(ToyModel::new(3)), chain, 0);
    let chains = [
        "penalties:frequency=1.5 + temperature:1.5 + top_k:3 + top_p:0.9",
        "temperature:2 + dry:2:allowed_length=1 + top_k:3",
        "dry:2:allowed_length=1 + top_p:0.8",
        "penalties:frequency=1 + top_k:3 + top_p:0.9 + temperature:3",
        "temperature:3 + top_k:3 + penalties:frequency=2",
        "seqrep:2:flag_rewind_mode:repair=soft + temperature:2 + top_k:3",
        "phrases:ban=on,the:repair=hotter:t=3 + top_k:3",
    ];
    for chain in chains {
        for abilities in [AMPLE, MEAGRE] {
            let served = sample(unloop::AnyModel::new(serve(3, abilities).0), chain, 5000);
            let deviations = disagreement([local(chain), served]);
            assert!(deviations < 4.0, "{chain}, {abilities:?}: {deviations}");
        }
    }
    // The test can tell two chains apart.
    assert!(
        disagreement([local(chains[0]), local(&chains[0].replace("frequency=1.5", "frequency=1.2"))]) > 4.0
    );
}

#[test]
fn arms_share_one_request_without_top_tokens_until_one_of_them_acts() {
    let (mut model, server) = serve(0, AMPLE);
    let chains = ["", "loops + ", "rewind + ", "phrases:ban=unicorn + "];
    let jobs = chains.map(|chain| job(&model, "The dog", &format!("{chain}temperature:3 + top_p:0.99"), 12));
    let mut scheduler = Scheduler::new(&mut model, Batching::default());
    let pause = server.pause.write();
    for job in jobs {
        scheduler.submit((), job, Default::default());
    }
    drop(pause);
    let mut texts = Vec::new();
    while !scheduler.is_idle() {
        texts.extend(scheduler.step().into_iter().map(|finished| finished.generation.tokens));
    }
    assert!(texts.len() == 4 && texts.iter().all(|text| text.len() == 12 && *text == texts[0]));
    let requests = server.requests.lock().unwrap();
    assert_eq!(
        requests.iter().map(|request| (request.max_tokens, request.top_tokens)).collect::<Vec<_>>(),
        [(12, 0)]
    );
}

#[test]
fn what_a_server_cannot_do_is_refused_by_name_before_any_request() {
    let refused = [
        ("loops + typical + top_k:3", "`typical`", "`top_k`"),
        ("top_p:0.9 + temperature:2", "`temperature`", "only its 4 likeliest"),
        ("top_p:0.9 + rewind", "`rewind`", "`top_k`"),
        ("top_k:5 + xtc", "`xtc`", "`top_k`"),
        ("phrases:ban=unicorn:repair=hotter + greedy", "`phrases`", "`top_k`"),
        ("penalties:1.2:scope=output:during=thinking", "`penalties`", "divides"),
        ("grammar:regex=[a-z ]+", "`grammar`", "whole rows"),
        ("top_k:3:during=thinking + typical", "`typical`", "`top_k`"),
        ("dry + beam", "`beam`", "whole rows"),
        ("top_k:3 + best_of", "`best_of`", "whole rows"),
        ("contrastive", "`contrastive`", "hidden states"),
    ];
    for (chain, name, reason) in refused {
        let (mut model, server) = serve(0, MEAGRE);
        let job = job(&model, "The dog", chain, 8);
        let error = Scheduler::<()>::new(&mut model, Batching::default()).check(&job).unwrap_err();
        assert!(error.is_mistake() && error.to_string().starts_with(name), "{chain}: {error}");
        assert_has(&error.to_string(), reason);
        assert!(server.requests.lock().unwrap().is_empty());
    }
}
