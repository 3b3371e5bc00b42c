//! The scheduler and the controller with logits that stay on a device. Here that is a mock, which
//! answers as the host would, so every text must be the same to the bit.

use std::any::Any;
use std::sync::{Arc, Mutex};

use unloop::testkit::ToyModel;
use unloop::{Answer, Answers, Batching, Capacity, DeviceRows, Extend, Extended, Job, Logits, Model};
use unloop::{
    DeviceRow, Distribution, Listed, Question, Request, Response, Result, Row, Shortlist, Token, Vocabulary,
};

use crate::support::{generate_all, job, tiny_model};

/// Chains that a shortlist serves, that need whole rows at once, and that need them after the draw.
pub const CHAINS: [&str; 17] = [
    "greedy",
    "penalties:1.3:frequency=0.2:last_n=-1 + dry + no_repeat_ngram:4 + greedy",
    "penalties:1.2 + top_k:5 + penalties:presence=1 + temperature:0.7",
    "seqrep:3:flag_rewind_mode + greedy",
    "seqrep:3:flag_rewind_mode:repair=soft + top_k:3",
    "phrases:ban=a,the + top_k:250",
    "rewind:eager + greedy",
    "dry + temperature:0.6 + top_k:4 + top_p:0.9",
    "temperature:0.7 + min_p:0.05",
    "temperature:0.7 + dry + top_k:4",
    "temperature:1.5 + top_p:0.99 + temperature:0.5",
    "",
    "dry + top_p:0.8",
    "xtc + mirostat",
    "no_repeat_ngram:2 + beam:2",
    "seqrep:3:flag_rewind_mode:cut=cheapest + greedy",
    "penalties:1.1 + seqrep:3:flag_rewind_mode:repair=aprad + greedy",
];
const SERVED_BY_SHORTLISTS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Pass,
    Asked { whole_rows: usize },
    Collected,
}

type Log = Arc<Mutex<Vec<Event>>>;

/// A model whose logits stay on the mock device.
struct Remote<M> {
    model: M,
    log: Log,
}

impl<M> Remote<M> {
    fn new(model: M) -> Self {
        Self { model, log: Log::default() }
    }
}

struct RemoteRow {
    logits: Logits,
    log: Log,
}

impl DeviceRows for RemoteRow {
    fn ask(&self, questions: &[Question]) -> Answers {
        let answer = |question: &Question| {
            let mut row = (&*question.rows as &dyn Any).downcast_ref::<Self>().unwrap().logits.to_vec();
            let Some(narrowing) = &question.narrowing else { return Answer::Whole(row) };
            let (unedited, before) = (row.clone(), ranked(&row));
            for &(token, edit) in &narrowing.edits {
                row[token as usize] = edit.apply(row[token as usize]);
            }
            let listed = |(token, logit)| Listed { token, logit, unedited: unedited[token as usize] };
            let log_normaliser = |temperature: f32| {
                Distribution::new(&Vec::from_iter(row.iter().map(|logit| logit / temperature)))
                    .log_normaliser()
            };
            Answer::Narrowed(Shortlist {
                best: ranked(&row).into_iter().take(narrowing.count).map(listed).collect(),
                favourite: before[0],
                runner_up: before[1].1,
                log_normaliser: narrowing.normaliser_at.map(log_normaliser),
            })
        };
        let answers = questions.iter().map(answer).collect();
        let log = self.log.clone();
        let whole_rows = questions.iter().filter(|question| question.narrowing.is_none()).count();
        log.lock().unwrap().push(Event::Asked { whole_rows });
        Box::new(move || {
            log.lock().unwrap().push(Event::Collected);
            Ok(answers)
        })
    }
}

fn ranked(row: &[f32]) -> Vec<(Token, f32)> {
    let mut ranked: Vec<_> = (0..).zip(row.iter().copied()).collect();
    ranked.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap());
    ranked
}

impl<M: Model> Model for Remote<M> {
    type Snapshot = M::Snapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        self.model.vocabulary()
    }

    fn capacity(&self) -> Capacity {
        Capacity { is_asynchronous: true, ..self.model.capacity() }
    }

    fn empty(&self) -> M::Snapshot {
        self.model.empty()
    }

    fn prefix(&self, of: &M::Snapshot, len: usize) -> M::Snapshot {
        self.model.prefix(of, len)
    }

    fn extend(&mut self, batch: &[Extend<M::Snapshot>]) -> Result<Vec<Extended<M::Snapshot>>> {
        self.extend_by_forward(batch)
    }

    fn forward(&mut self, batch: &[Request<M::Snapshot>]) -> Result<Vec<Response<M::Snapshot>>> {
        self.log.lock().unwrap().push(Event::Pass);
        let mut responses = self.model.forward(batch)?;
        for row in responses.iter_mut().flat_map(|response| &mut response.rows) {
            let logits = Row::fetch_all(std::slice::from_ref(row))?.remove(0);
            *row = Row::Device(DeviceRow::new(Arc::new(RemoteRow { logits, log: self.log.clone() }), 0));
        }
        Ok(responses)
    }
}

/// Runs the chains on both sides, and returns what the device saw.
fn compare(chains: &[&str], seeds: u64, trace: bool) -> Vec<Event> {
    let mut host = ToyModel::new(seeds);
    let mut remote = Remote::new(ToyModel::new(seeds));
    let job =
        |seed: u64, chain| Job { seed, trace, ..job(&host, &" a dog".repeat(seed as usize + 1), chain, 50) };
    let jobs: Vec<Job> = (0..seeds)
        .flat_map(|seed| chains.iter().map(move |chain| (seed, chain)))
        .map(|(seed, chain)| job(seed, chain))
        .collect();
    assert_eq!(
        generate_all(&mut remote, &jobs, Batching { batch: 256, ..Batching::default() }).0,
        generate_all(&mut host, &jobs, Batching::default()).0
    );
    remote.log.lock().unwrap().clone()
}

#[test]
fn a_device_changes_no_text_and_no_trace() {
    for (seeds, trace) in [(1, false), (1, true), (12, false), (12, true)] {
        compare(&CHAINS, seeds, trace);
    }
}

#[test]
fn a_step_is_one_read_of_shortlists_while_the_other_half_s_pass_runs() {
    let events = compare(&CHAINS[..SERVED_BY_SHORTLISTS], 16, false);
    assert!(
        !events.iter().any(|event| matches!(event, Event::Asked { whole_rows: 1.. })),
        "a whole row came back"
    );
    let step = [Event::Asked { whole_rows: 0 }, Event::Pass, Event::Collected];
    assert_eq!(events[1..31], step.repeat(10));
}

#[test]
fn a_filter_by_probability_fetches_a_whole_row_only_where_it_keeps_many_tokens() {
    let whole_rows = |chain: &str| {
        let mut host = tiny_model("llama");
        let mut remote = Remote::new(tiny_model("llama"));
        let mut jobs = [job(&host, "The ferry", chain, 200)];
        jobs[0].limits.ban_eos = true;
        let texts = generate_all(&mut remote, &jobs, Batching::default()).0;
        assert_eq!(texts, generate_all(&mut host, &jobs, Batching::default()).0, "{chain}");
        remote.log.lock().unwrap().iter().filter(|event| **event == Event::Asked { whole_rows: 1 }).count()
    };
    for filter in ["top_p:0.9", "min_p:0.05"] {
        let [cold, _, _, hot] =
            [0.1, 0.7, 1.5, 20.0].map(|t| whole_rows(&format!("temperature:{t} + {filter}")));
        assert!(cold <= 2 && hot == 200, "{filter}: {cold} and {hot}");
    }
}

#[test]
fn a_judge_fetches_no_row_and_gives_the_same_scores() {
    let mut host = ToyModel::new(0);
    let mut remote = Remote::new(ToyModel::new(0));
    // The model never says token 17 here.
    let tokens = [8, 1, 2, 17, 3];
    fn scores<M: Model>(model: &mut M, tokens: &[Token]) -> Vec<f32> {
        let extend = Extend { snapshot: model.empty(), tokens, logits: tokens.len() };
        let rows = model.forward(&[Request { extend, wants_hidden_states: false }]).unwrap().remove(0).rows;
        let targets: Vec<_> = rows.into_iter().zip(tokens[1..].iter().copied()).collect();
        Row::log_probabilities(&targets).unwrap().into_iter().map(|score| score as f32).collect()
    }
    assert_eq!(scores(&mut remote, &tokens), scores(&mut host, &tokens));
    assert_eq!(*remote.log.lock().unwrap(), [Event::Pass, Event::Asked { whole_rows: 0 }, Event::Collected]);
}
