//! What a branch notes of each token of its output.

bitflags::bitflags! {
    /// The numbers of a [`TokenRecord`] to compute. Each costs a pass over the logits, so ask only for
    /// those you read. Join them with `|`.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Measures: u8 {
        /// [`TokenRecord::log_probability`]
        const LOG_PROBABILITY = 1;
        /// [`TokenRecord::entropy`]
        const ENTROPY = 1 << 1;
        /// [`TokenRecord::lead`]
        const LEAD = 1 << 2;
        /// [`TokenRecord::lead_over_unbanned`]
        const LEAD_OVER_UNBANNED = 1 << 3;
        /// [`TokenRecord::chain_logit`]
        const CHAIN_LOGIT = 1 << 4;
        /// [`TokenRecord::chain_log_probability`], and the two others that tell of the same draw
        const CHAIN_PROBABILITY = 1 << 5;
    }
}

/// What is known of one token of the output. The numbers are in nats, and reading one that no part
/// asked for in its [`Needs`](crate::Needs) panics.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenRecord {
    pub(crate) measured: Measures,
    pub(crate) log_probability: f64,
    pub(crate) entropy: f32,
    pub(crate) lead: f32,
    pub(crate) lead_over_unbanned: f32,
    pub(crate) chain_logit: f32,
    pub(crate) chain_log_odds: f64,
    /// Set where a mask was left open: the probability of the other tokens that it allows.
    pub(crate) allowed_others: Option<f64>,
    pub(crate) is_inserted: bool,
    /// Whether it completed a match that could not be rewound.
    pub(crate) is_let_through: bool,
    /// Whether an edit kept the model from going on with a word here.
    pub(crate) is_mid_word_edit: bool,
    /// Whether a text that stopped after it would end in something forbidden.
    pub(crate) is_bad_ending: bool,
}

impl TokenRecord {
    #[track_caller]
    fn read<T>(&self, measure: Measures, value: T) -> T {
        assert!(self.measured.contains(measure), "{measure:?} was read, but no part's `needs` ask for it");
        value
    }

    /// The model's log-probability of the token.
    pub fn log_probability(&self) -> f64 {
        self.read(Measures::LOG_PROBABILITY, self.log_probability)
    }

    /// The entropy of the model's prediction.
    pub fn entropy(&self) -> f32 {
        self.read(Measures::ENTROPY, self.entropy)
    }

    /// How far the model put the token above the best other one. It is negative if the model preferred another.
    pub fn lead(&self) -> f32 {
        self.read(Measures::LEAD, self.lead)
    }

    /// The same, among the tokens that were not banned at its position.
    pub fn lead_over_unbanned(&self) -> f32 {
        self.read(Measures::LEAD_OVER_UNBANNED, self.lead_over_unbanned)
    }

    /// The token's logit as the chain left it.
    pub fn chain_logit(&self) -> f32 {
        self.read(Measures::CHAIN_LOGIT, self.chain_logit)
    }

    /// The log of the odds on the token in what it was drawn from. It is exact even where the probability rounds to 1.
    pub fn chain_log_odds(&self) -> f64 {
        self.read(Measures::CHAIN_PROBABILITY, self.chain_log_odds)
    }

    /// The token's log-probability in what it was drawn from.
    pub fn chain_log_probability(&self) -> f64 {
        let odds = self.chain_log_odds();
        odds.min(0.0) - (-odds.abs()).exp().ln_1p()
    }

    /// The probability, in what it was drawn from, of all other tokens that no mask rules out.
    pub fn chain_probability_of_others(&self) -> f64 {
        self.allowed_others.unwrap_or(1.0 / (1.0 + self.chain_log_odds().exp()))
    }

    /// Whether a repair wrote the token, so that it was not drawn.
    pub fn is_inserted(&self) -> bool {
        self.is_inserted
    }
}
