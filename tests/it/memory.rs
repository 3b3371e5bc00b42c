//! Long texts in little memory.

use std::sync::Arc;

use unloop::strategies::testing::written;
use unloop::{
    AnyModel, Batching, Capacity, Extend, Extended, Job, Limits, Model, Request, Response, Result, Vocabulary,
};

use crate::support::{generate_all, job, tiny_model};

#[test]
fn a_tenth_of_the_worst_case_gives_the_same_texts_within_its_limit() {
    let chains =
        ["", "seqrep:2:flag_rewind_mode + temperature:0.3", "rewind:eager + greedy", "beam:2", "fsd:vector"];
    let mut model = tiny_model("llama");
    let prompts = (1..9).map(|words| "The ferry ".repeat(words));
    let mut jobs: Vec<Job> =
        prompts.flat_map(|prompt| chains.map(|chain| job(&model, &prompt, chain, 440))).collect();
    for job in &mut jobs {
        job.limits.ban_eos = true;
    }
    let batching = Batching { drafting: false, ..Batching::default() };
    let (expected, _, rows_with_room) = generate_all(&mut model, &jobs, batching);

    let capacity = model.capacity();
    let limit = jobs.len() * capacity.context / capacity.page_tokens * capacity.page_bytes / 10;
    let mut watched = Watched::new(tiny_model("llama"));
    let (texts, _, rows) = generate_all(&mut watched, &jobs, Batching { kv_memory: Some(limit), ..batching });
    assert_eq!(texts, expected);
    assert!(rows > rows_with_room, "no text was read again");
    assert!(watched.most_bytes <= limit, "{} of {limit} bytes", watched.most_bytes);
    assert!(watched.widest_pass > jobs.len() / 10, "texts were let in by their worst case");
}

#[test]
fn branches_that_are_read_again_share_their_prompt_again() {
    let mut watched = Watched::new(tiny_model("llama"));
    let mut jobs = ["a", "b", "c"].map(|letter| job(&watched, &letter.repeat(160), "best_of:8", 340));
    for job in &mut jobs {
        job.limits.ban_eos = true;
    }
    // Room for two jobs to begin, and for one to end.
    let limit = 170 * watched.capacity().page_bytes;
    let (expected, _, rows_with_room) = generate_all(&mut tiny_model("llama"), &jobs, Batching::default());
    let (texts, _, rows) =
        generate_all(&mut watched, &jobs, Batching { kv_memory: Some(limit), ..Batching::default() });
    assert_eq!(texts, expected);
    let most_to_read_again = 2 * (161 + 8 * 340);
    assert!(
        (rows_with_room + 1..rows_with_room + most_to_read_again).contains(&rows),
        "{rows} after {rows_with_room}"
    );
    assert!(watched.most_bytes <= limit);
}

#[test]
fn particles_share_the_cache_of_the_tokens_that_they_have_in_common() {
    let most_pages = |prompt_words: usize, chain: &[&str]| {
        let mut model = Watched::new(tiny_model("llama"));
        written(&mut model, &" the".repeat(prompt_words), chain, Limits { ban_eos: true, ..Limits::new(60) });
        model.most_bytes / model.capacity().page_bytes
    };
    // A prompt that is longer by ten pages costs ten pages, and not ten for each particle.
    let apart = ["smc:16:threshold=0"];
    assert_eq!(most_pages(352, &apart), most_pages(32, &apart) + 10);
    assert!(most_pages(32, &apart) > 32);
    // Particles that all write the same text hold it once.
    assert!(most_pages(32, &["top_k:1", "smc:16:threshold=0"]) <= 4);
}

/// A model that notes the most that it held, and the most texts in a pass.
struct Watched {
    model: AnyModel,
    most_bytes: usize,
    widest_pass: usize,
}

impl Watched {
    fn new(model: AnyModel) -> Self {
        Self { model, most_bytes: 0, widest_pass: 0 }
    }
}

impl Model for Watched {
    type Snapshot = <AnyModel as Model>::Snapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        self.model.vocabulary()
    }

    fn capacity(&self) -> Capacity {
        self.model.capacity()
    }

    fn empty(&self) -> Self::Snapshot {
        self.model.empty()
    }

    fn prefix(&self, of: &Self::Snapshot, len: usize) -> Self::Snapshot {
        self.model.prefix(of, len)
    }

    fn extend(&mut self, batch: &[Extend<Self::Snapshot>]) -> Result<Vec<Extended<Self::Snapshot>>> {
        self.extend_by_forward(batch)
    }

    fn forward(&mut self, batch: &[Request<Self::Snapshot>]) -> Result<Vec<Response<Self::Snapshot>>> {
        let responses = self.model.forward(batch);
        self.most_bytes = self.most_bytes.max(self.model.bytes_in_use());
        self.widest_pass = self.widest_pass.max(batch.len());
        responses
    }

    fn hidden_size(&self) -> Option<usize> {
        self.model.hidden_size()
    }
}
