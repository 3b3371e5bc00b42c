//! The list of metrics. Each file registers its own.

mod broken_words;
mod coherence;
mod compression;
mod copying;
mod correct;
mod cost;
mod distinct;
mod fu;
mod harm;
mod judge;
mod loop_rate;
mod mauve;
mod near_rep;
mod paragraph_rep;
mod phrase_rate;
mod run_on;
mod self_bleu;
mod self_repetition;
mod seq_rep;
mod simctg;
mod stuck_rate;
mod thinking;
mod zipf;
