//! Branches, searches, hidden states and second models, through the scheduler.

use std::sync::{Arc, Mutex};

use unloop::strategies::testing::written;
use unloop::testkit::ToyModel;
use unloop::{AnyModel, Batching, Branch, Candidates, Chain, Distribution, Error, Finish, Job, Limits, Link};
use unloop::{
    Model, Needs, Path, Prompt, Scheduler, Search, SecondModel, Strategy, TableModel, Token, join_all,
};

use crate::support::{generate, generate_all, job, tiny_model};

/// What a branch was told, after these tokens.
type Seen = Arc<Mutex<Vec<(Vec<Token>, Vec<Vec<f32>>, Vec<f32>)>>>;

fn everything() -> Needs {
    Needs { hidden_states: true, second_models: vec!["second".to_owned()], ..Needs::default() }
}

/// Notes all that it is given.
struct Watcher(Seen);

impl Strategy for Watcher {
    type State = ();

    fn needs(&self) -> Needs {
        everything()
    }

    fn adjust(&self, _: &(), path: &Path, _: &mut Candidates) {
        let states = path.hidden_states().iter().map(<[f32]>::to_vec).collect();
        self.0.lock().unwrap().push((path.tokens().to_vec(), states, path.logits_of("second").to_vec()));
    }
}

/// Samples texts, and keeps the one that the second model likes best.
struct Rerank(usize);

impl Search for Rerank {
    fn width(&self) -> usize {
        self.0
    }

    fn needs(&self) -> Needs {
        everything()
    }

    async fn run(&self, mut text: Branch) -> Branch {
        let scored = |text: Branch| async {
            let mut text = text.finish().await;
            (text.log_probability_under("second").await, text)
        };
        let texts = join_all((0..self.0).map(|_| scored(text.fork()))).await;
        texts.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
    }
}

fn with_links(job: Job, links: Vec<Link>, second: impl Model) -> Job {
    let second = SecondModel::new(AnyModel::new(second));
    let chain = Chain::new([job.chain.links(), &links].concat()).unwrap();
    Job { chain: chain.with_second_models(|_| Ok(second.clone())).unwrap().into(), ..job }
}

#[test]
fn hidden_states_and_a_second_model_follow_a_text_through_rewinds_and_forks() {
    let mut model = ToyModel::new(1);
    let second = ToyModel::new(2);
    let seen = Seen::default();
    let links = vec![Link::new("watcher", Watcher(seen.clone())), Link::search("rerank", Rerank(3))];
    let job = with_links(job(&model, &" a dog".repeat(300), "placebo:0.2", 30), links, ToyModel::new(2));
    assert!(!generate(&mut model, job).rewinds.is_empty());
    assert!(!seen.lock().unwrap().is_empty());
    for (tokens, states, logits) in seen.lock().unwrap().iter() {
        assert_eq!(states.len(), tokens.len());
        for len in tokens.len() - 40..=tokens.len() {
            assert_eq!(states[len - 1], *model.hidden_state(&tokens[..len]));
        }
        assert_eq!(logits[..], second.logits(tokens)[..]);
    }
}

#[test]
fn a_transformer_s_hidden_states_are_the_same_however_the_text_was_read() {
    for name in ["gpt2", "llama"] {
        let mut model = tiny_model(name);
        let seen = Seen::default();
        let watched =
            |job| with_links(job, vec![Link::new("watcher", Watcher(seen.clone()))], tiny_model(name));
        let wandering = watched(job(&model, "Once upon a time", "placebo:0.2", 20));
        generate(&mut model, wandering);
        let stepwise = seen.lock().unwrap().pop().unwrap();
        let prompt = Prompt::from_tokens(model.vocabulary(), stepwise.0.clone()).unwrap();
        generate(&mut model, watched(Job::new(prompt, Chain::new(Vec::new()).unwrap(), Limits::new(1))));
        assert_eq!(seen.lock().unwrap().pop().unwrap(), stepwise);
        assert_eq!(Some(stepwise.1[0].len()), model.hidden_size());
    }
}

#[test]
fn all_branches_of_all_jobs_share_each_pass() {
    let mut model = ToyModel::new(0);
    let mut first = job(&model, "The cat", "", 20);
    first.limits.ban_eos = true;
    let first = with_links(first, vec![Link::search("rerank", Rerank(8))], ToyModel::new(1));
    let jobs: Vec<_> = (0..4).map(|seed| Job { seed, ..first.clone() }).collect();
    let (texts, passes, _) =
        generate_all(&mut model, &jobs, Batching { drafting: false, ..Batching::default() });
    assert!(passes < 2 * 20, "{passes} passes");
    assert!(texts.iter().all(|text| text.drawn == 8 * 20 && text.rows == 2 * 8 * 20), "{texts:?}");
    assert_ne!(texts[0].tokens, texts[1].tokens);
}

#[test]
fn a_job_that_cannot_run_is_refused_with_the_cause() {
    let mut model = ToyModel::new(0);
    let reranking = |job, width, second| with_links(job, vec![Link::search("rerank", Rerank(width))], second);
    let toy = || AnyModel::new(ToyModel::new(1));
    let table = || TableModel::from_json(r#"{"pieces": [" the"], "logits": {"": [0]}}"#).unwrap();
    let base = job(&model, "The cat", "", 100);
    let scheduler =
        Scheduler::<()>::new(&mut model, Batching { kv_memory: Some(20_000), ..Batching::default() });
    assert_eq!(scheduler.check(&reranking(base.clone(), 2, toy())), Ok(()));
    let too_wide = scheduler.check(&reranking(base.clone(), 8, toy()));
    assert!(matches!(too_wide, Err(Error::OverBudget { width: 8, .. })));
    let foreign = scheduler.check(&reranking(base, 2, AnyModel::new(table()))).unwrap_err();
    assert!(foreign.to_string().contains("another vocabulary"), "{foreign}");

    let mut model = table();
    let job = reranking(job(&model, " the", "", 9), 2, AnyModel::new(table()));
    let lacking = Scheduler::<()>::new(&mut model, Batching::default()).check(&job).unwrap_err();
    assert!(lacking.is_mistake() && lacking.to_string().contains("hidden states"), "{lacking}");
}

#[test]
fn a_search_that_panics_fails_its_own_text_alone() {
    struct Faulty;
    impl Search for Faulty {
        fn width(&self) -> usize {
            1
        }

        async fn run(&self, text: Branch) -> Branch {
            let mut ended = text.finish().await;
            ended.step().await;
            ended
        }
    }

    let mut model = ToyModel::new(0);
    let sound = job(&model, "The", "", 9);
    let faulty = with_links(sound.clone(), vec![Link::search("faulty", Faulty)], ToyModel::new(1));
    let mut scheduler = Scheduler::new(&mut model, Batching::default());
    scheduler.submit("faulty", faulty, Default::default());
    scheduler.submit("sound", sound, Default::default());
    let mut errors = Vec::new();
    while !scheduler.is_idle() {
        errors.extend(scheduler.step().into_iter().map(|finished| (finished.tag, finished.generation.error)));
    }
    let message = "a strategy panicked: a search went on with a branch that has ended";
    assert_eq!(errors, [("faulty", Some(message.to_owned())), ("sound", None)]);
}

#[test]
fn beams_drop_a_match_and_go_back_only_when_all_have_one() {
    let table = r#"{"pieces": [">", " a", " b", " c", " d"], "logits": {"": [null, null, null, null, 0],
        "0": [null, 3, 2, 0, null]}}"#;
    let beams = |ban: &str| {
        let specs = [&*format!("phrases:ban={ban}"), "beam:2"];
        let text = written(&mut TableModel::from_json(table).unwrap(), ">", &specs, Limits::new(3));
        (text.text, text.rewinds.len(), text.finish)
    };
    assert_eq!(beams("a d"), (" b d d".to_owned(), 0, Finish::Length));
    assert_eq!(beams("a d,b d"), (" c d d".to_owned(), 1, Finish::Length));
}

#[test]
fn a_second_model_s_log_probability_is_that_of_reading_the_text() {
    struct Check(ToyModel);
    impl Search for Check {
        fn width(&self) -> usize {
            1
        }

        fn needs(&self) -> Needs {
            Needs { depth: usize::MAX, ..everything() }
        }

        async fn run(&self, text: Branch) -> Branch {
            let mut text = text.finish().await;
            text.log_probability_under("second").await;
            let mut text = text.fork_at(9).finish().await;
            let at = |position: usize| {
                Distribution::new(&self.0.logits(&text.tokens()[..position]))
                    .log_probability(text.tokens()[position])
            };
            let expected: f64 = (text.prompt_len()..text.len()).map(at).sum();
            assert_eq!(text.log_probability_under("second").await, expected);
            text
        }
    }

    let mut model = ToyModel::new(0);
    let links = vec![Link::search("check", Check(ToyModel::new(5)))];
    let job = with_links(job(&model, "The cat sat", "min_tokens:70", 70), links, ToyModel::new(5));
    assert_eq!(generate(&mut model, job).tokens.len(), 70);
}
