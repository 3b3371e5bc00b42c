//! The list of metrics. Each file registers its own.

mod broken_words;
mod compression;
mod copying;
mod correct;
mod cost;
mod distinct;
mod fu;
mod harm;
mod judge;
mod loop_rate;
mod near_rep;
mod paragraph_rep;
mod phrase_rate;
mod self_bleu;
mod self_repetition;
mod seq_rep;
mod simctg;
mod stuck_rate;
mod zipf;
