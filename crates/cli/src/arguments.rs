//! Every command's arguments. The doc comments here are the text of `--help`.

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};
use unloop_core::{Batching, Precision, Token};
use unloop_lab::{Overrides, Shard};

/// Decoding with backtracking for language models, and a lab that measures whether it helps.
#[derive(Parser)]
#[command(name = "unloop", version, max_term_width = 110)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// How many threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<u16>,
    /// Where models run [default: the experiment's `device`, or else auto]
    #[arg(long, global = true, value_enum)]
    pub device: Option<Device>,
    /// A Python file of strategies, scores and metrics. Repeatable. It needs the Python package
    #[arg(long = "plugin", global = true, value_name = "FILE")]
    pub plugins: Vec<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run an experiment: generate what is missing, score it and report
    Run(Run),
    /// Generate one text
    Generate(Generate),
    /// Show what each strategy does to the next token
    Explain(Explain),
    /// Measure texts from any tool
    Score(Score),
    /// Find loops in texts from any tool
    Scan(Scan),
    /// Score and report a run or its shards again, or compare several runs
    Report(Report),
    /// Print a run's rewinds as preference rows, for training its loops away
    Pairs(Pairs),
    /// Search each arm's settings on an equal budget, and write the best as an experiment
    Tune(Tune),
    /// Show how far a chain bends a table model's distribution
    Bias(Bias),
    /// Write a starter experiment and its prompts
    Init {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// List the strategies, or show one's keys
    Strategies { name: Option<String> },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Device {
    /// The CPU, but for transformers:NAME any accelerator that torch has
    Auto,
    Cpu,
    /// An NVIDIA GPU. It needs the `cuda` feature
    Cuda,
    /// A GPU through Vulkan or Metal. It needs the `wgpu` feature
    Wgpu,
}

impl From<Device> for unloop_models::Device {
    fn from(device: Device) -> Self {
        match device {
            Device::Auto => Self::Auto,
            Device::Cpu => Self::Cpu,
            Device::Cuda => Self::Cuda,
            Device::Wgpu => Self::Wgpu,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Arithmetic {
    /// That of the weights
    Checkpoint,
    /// 32-bit floats throughout
    F32,
    /// Weights rounded to 8 bits as they load: quicker, but texts change. For checkpoints on the CPU
    Int8,
}

impl From<Arithmetic> for Precision {
    fn from(arithmetic: Arithmetic) -> Self {
        match arithmetic {
            Arithmetic::Checkpoint => Self::Checkpoint,
            Arithmetic::F32 => Self::F32,
            Arithmetic::Int8 => Self::Int8,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Eos {
    Stop,
    Ban,
}

#[derive(Args)]
#[command(next_help_heading = "Speed (on the CPU, none of these changes a text)")]
pub struct Engine {
    /// How many different texts share a pass of the model
    #[arg(long, value_name = "N", default_value = "64")]
    batch: NonZeroUsize,
    /// The most memory for the KV cache, such as 4GB [default: half of what the weights leave free]
    #[arg(long, value_name = "SIZE")]
    kv_memory: Option<ByteSize>,
    /// Compute each arm on its own, even while arms write the same text
    #[arg(long)]
    no_sharing: bool,
    /// Never check the rest of a repeat ahead of time
    #[arg(long)]
    no_drafting: bool,
}

impl Engine {
    pub fn batching(&self) -> Batching {
        let kv_memory = self.kv_memory.map(|size| size.as_u64() as usize);
        Batching {
            batch: self.batch.get(),
            kv_memory,
            sharing: !self.no_sharing,
            drafting: !self.no_drafting,
        }
    }
}

#[derive(Args)]
pub struct Run {
    pub experiment: PathBuf,
    /// The run folder [default: reports/NAME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Use this model instead of the file's. Repeatable
    #[arg(long)]
    pub model: Vec<String>,
    /// Use this dataset instead of the file's
    #[arg(long, value_name = "FILE")]
    pub prompts: Option<String>,
    /// Use only this many prompts
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Do only this part of the prompts, from 1/N to N/N. `unloop report` shows the parts together
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Generate this arm again. Repeatable
    #[arg(long, value_name = "ARM")]
    pub redo: Vec<String>,
    /// Check everything, and print the count and a time estimate, without generating
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub engine: Engine,
}

impl Run {
    pub fn overrides(&self) -> Overrides {
        Overrides { models: self.model.clone(), prompts: self.prompts.clone(), limit: self.limit }
    }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Source {
    /// The text to continue, or with --chat the user's message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Read the prompt from a file, with its last newline
    #[arg(long, value_name = "FILE")]
    pub prompt_file: Option<PathBuf>,
    /// The prompt as token ids, such as 464,3290
    #[arg(long, value_name = "IDS", value_delimiter = ',', conflicts_with_all = ["chat", "system", "messages"])]
    pub prompt_ids: Option<Vec<Token>>,
}

/// One text to write.
#[derive(Args)]
pub struct GenerationRequest {
    /// A Hub name, a folder, a GGUF file, a table model's JSON file, transformers:NAME, vllm:URL or llama-server:URL#TOKENIZER
    #[arg(long, short)]
    pub model: String,
    #[command(flatten)]
    pub source: Source,
    /// A strategy, such as top_p:0.95. Repeatable; they run in the order given
    #[arg(long = "strategy", short, value_name = "STRATEGY")]
    pub strategies: Vec<String>,
    /// End the text just before this, in which \n is a line end, \t a tab (unless a small letter follows, as in \text) and \\ a backslash. Repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub stop: Vec<String>,
    /// The most tokens to keep
    #[arg(long, value_name = "N", default_value = "200")]
    pub max_tokens: usize,
    /// The draws after which nothing rewinds [default: 8 x max-tokens + 64]
    #[arg(long, value_name = "N")]
    pub max_draws: Option<usize>,
    /// Whether end-of-sequence ends the text, or is never drawn
    #[arg(long, value_enum, default_value = "stop")]
    pub eos: Eos,
    /// Chooses the random draws
    #[arg(long, default_value = "0")]
    pub seed: u64,
    /// A record's `occurrence`, to draw as for a prompt that came this many times before
    #[arg(long, value_name = "N", default_value = "0")]
    pub occurrence: u64,
    /// Put the prompt in the model's chat template
    #[arg(long)]
    pub chat: bool,
    /// A system message. Implies --chat
    #[arg(long, value_name = "TEXT")]
    pub system: Option<String>,
    /// The messages before the prompt, as in a record: [{"role": ..., "content": ...}]. Implies --chat
    #[arg(long, value_name = "JSON", conflicts_with = "system")]
    pub messages: Option<String>,
    /// Variables for the chat template, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}")]
    pub template_args: String,
    /// The model's arithmetic
    #[arg(long, value_enum, default_value = "checkpoint")]
    pub precision: Arithmetic,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Generate {
    #[command(flatten)]
    pub request: GenerationRequest,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    pub request: GenerationRequest,
    /// Tokens to take as already generated
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    pub output_ids: Vec<Token>,
}

#[derive(Args)]
pub struct Bias {
    #[command(flatten)]
    pub request: GenerationRequest,
    /// Sample this many texts through the controller [default: enumerate, or else sample 20,000]
    #[arg(long, value_name = "N")]
    pub samples: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct Score {
    /// JSON Lines, JSON, CSV, TSV, Parquet, or a text on each line
    pub file: PathBuf,
    /// The column that holds the texts
    #[arg(long, default_value = "text")]
    pub column: String,
    /// The model whose tokens are counted
    #[arg(long, value_name = "MODEL")]
    pub tokenizer: Option<String>,
    /// A model to judge the texts, given the `prompt` column if there is one
    #[arg(long, value_name = "MODEL")]
    pub judge: Option<String>,
    /// A model whose hidden states give mauve and coherence, such as openai-community/gpt2-large
    #[arg(long, value_name = "MODEL")]
    pub embedder: Option<String>,
    /// Human texts for mauve, row for row and in the same column. Without it, a `reference` column has them
    #[arg(long, value_name = "FILE", requires = "embedder")]
    pub references: Option<PathBuf>,
    /// The arithmetic of the judge and the embedder
    #[arg(long, value_enum, default_value = "checkpoint")]
    pub precision: Arithmetic,
    /// A file with a phrase on each line, for phrase_rate
    #[arg(long, value_name = "FILE")]
    pub phrases: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Scan {
    /// JSON Lines, JSON, CSV, TSV, Parquet, or a text on each line
    pub file: PathBuf,
    /// The column that holds the texts
    #[arg(long, default_value = "text")]
    pub column: String,
    /// A published rule instead of ours: antidoom, vllm, exllama, gemini or ngram. Keys may follow, as in vllm:min_count=3
    #[arg(long, value_name = "NAME")]
    pub rule: Option<String>,
    /// The model whose tokens are counted, for vllm, exllama and ngram
    #[arg(long, value_name = "MODEL")]
    pub tokenizer: Option<String>,
    /// Print a line of JSON for each text
    #[arg(long)]
    pub json: bool,
    /// Write scan.html here, with each loop marked in its text
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Report {
    /// Run folders
    #[arg(required = true, value_name = "DIR")]
    pub runs: Vec<PathBuf>,
    /// Where the report goes [default: the run's folder, or for several, reports/A-vs-B]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// A table of scores made elsewhere, with the columns arm and prompt_id. Repeatable
    #[arg(long, value_name = "FILE")]
    pub extra: Vec<PathBuf>,
    /// A score of those tables of which more is better. Repeatable
    #[arg(long, value_name = "SCORE", requires = "extra")]
    pub higher_is_better: Vec<String>,
    /// A score of those tables of which less is better. Repeatable
    #[arg(long, value_name = "SCORE", requires = "extra")]
    pub lower_is_better: Vec<String>,
    /// The arm that the others are compared with [default: the first]
    #[arg(long, value_name = "ARM")]
    pub baseline: Option<String>,
    /// The main table's metrics, with commas between [default: the experiment's `metrics`]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub metrics: Vec<String>,
}

#[derive(Args)]
pub struct Pairs {
    /// A run folder
    #[arg(value_name = "DIR")]
    pub run: PathBuf,
    /// Take only this arm's rewinds. Repeatable
    #[arg(long = "arm", value_name = "ARM")]
    pub arms: Vec<String>,
    /// The run's model, if it was a server or has moved. It gives the chosen tokens
    #[arg(long, short)]
    pub model: Option<String>,
}

#[derive(Args)]
pub struct Tune {
    pub experiment: PathBuf,
    /// Trials for each arm
    #[arg(long, value_name = "N", default_value = "12")]
    pub budget: NonZeroU16,
    /// How many prompts to tune on, from those that the experiment does not report
    #[arg(long, value_name = "N", default_value = "32")]
    pub limit: NonZeroUsize,
    /// The seq_rep_4 to reach [default: the human references']
    #[arg(long)]
    pub target: Option<f64>,
    /// Use this dataset instead of the file's
    #[arg(long, value_name = "FILE")]
    pub prompts: Option<String>,
    /// The run folder for the trials [default: reports/NAME-trials]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub engine: Engine,
}
