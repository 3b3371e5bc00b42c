//! The list of strategies. Each file registers its own.

mod bad_words;
mod dry;
mod greedy;
mod logit_bias;
mod loops;
mod min_p;
mod min_tokens;
mod mirostat;
mod no_repeat_ngram;
mod paragraph;
mod penalties;
mod phrases;
mod placebo;
mod rewind;
mod seqrep;
mod tail_free;
mod temperature;
mod top_k;
mod top_n_sigma;
mod top_p;
mod typical;
mod xtc;
