//! Decoding with backtracking for language models, and a lab that measures whether it helps.
//!
//! To generate a text:
//!
//! ```
//! use unloop::{Batching, Error, Job, Limits, Model, Prompt, Recipe, TableModel};
//!
//! // Or `unloop::models::load("openai-community/gpt2", Default::default())?`.
//! let mut model = TableModel::from_json(r#"{"pieces": [" a", " b"], "logits": {"": [1, 0]}}"#)?;
//! let chain = Recipe::parse(&["phrases:ban=a a", "greedy"])?.build(model.vocabulary())?;
//! let job = Job::new(Prompt::from_text(model.vocabulary(), " b")?, chain, Limits::new(3));
//! let generation = unloop::generate(&mut model, job, Batching::default(), |_| Ok::<_, Error>(()))?;
//! assert_eq!(generation.text, " b b a");
//! # Ok::<_, Error>(())
//! ```
//!
//! To add a part from a crate of your own, implement its trait, register it, and call [`main()`] for the
//! whole command line.
//!
//! | To say | Implement | Register with |
//! |---|---|---|
//! | How the next token is shaped, or what text is bad | [`Strategy`] | [`register!`] |
//! | Back to where | [`Cut`] | [`register_cut!`] |
//! | What changes there | [`Repair`] | [`register_repair!`] |
//! | Which branches are grown, and which is kept | [`Search`], on [`Branch`] | [`register_search!`] |
//! | Which texts a search prefers | [`Score`] | [`register_score!`] |
//! | How texts are measured | A function that returns [`metrics::Metric`]s | [`register_metric!`] |
//! | Where logits come from | [`Model`] | [`register_model!`] |

pub use unloop_cli::main;
pub use unloop_core::*;
pub use unloop_metrics::register_metric;
pub use unloop_models::register_model;
pub use unloop_strategies::{
    Recipe, register, register_cut, register_repair, register_score, register_search,
};
pub use {
    unloop_lab as lab, unloop_loops as loops, unloop_metrics as metrics, unloop_models as models,
    unloop_strategies as strategies,
};
