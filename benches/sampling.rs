//! Times the strategies alone, on GPT-2's logits. `just bench-sampling` runs it beside llama.cpp's chain.

use std::hint::black_box;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use unloop::testkit::Bench;
use unloop::{Logits, Model, Piece, Prompt, Recipe, Token, Tokenizer, Vocabulary, read_logits};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROWS: usize = 64;
const STEPS: usize = 512;
const ROUNDS: usize = 5;
const SHORT_HISTORY: usize = 512;
const LONG_HISTORY: usize = 32_768;

/// `sampling.cpp` has the same chains, in the same order.
const CHAINS: [&str; 4] = [
    "greedy",
    "top_p:0.95",
    "top_k:40 top_p:0.95 min_p:0.05",
    "penalties:1.1 dry:0.8 top_k:40 top_p:0.95 min_p:0.05",
];

/// Those that read the history, each with its window over all of it.
const WINDOWED: [&str; 11] = [
    "rewind",
    "rewind:eager",
    "penalties:1.1:frequency=0.1:last_n=-1",
    "dry",
    "no_repeat_ngram:4",
    "seqrep:3:last_n=-1:length_penalty=0.2",
    "seqrep:3:last_n=-1:length_penalty=0.2:tolerance=1:tolerance_match_credit=0.25",
    "seqrep:5:last_n=-1:flag_rewind_mode",
    "seqrep:5:last_n=-1:flag_rewind_mode:tolerance=1",
    "paragraph",
    "phrases:stock",
];

fn main() -> Result<()> {
    let peer = std::env::args().nth(1).ok_or("run this through `just bench-sampling`")?;
    let mut model = unloop::models::load("openai-community/gpt2", Default::default())?;
    let vocabulary = model.vocabulary().clone();
    let prose = vocabulary.tokenizer().encode(&prose()?)?;
    assert!(prose.len() >= LONG_HISTORY + STEPS, "only {} tokens of prose", prose.len());
    let mut rows = Vec::new();
    read_logits(&mut model, &prose[..SHORT_HISTORY + ROWS - 1], SHORT_HISTORY, |_, row| rows.push(row))?;

    println!("| Chain | Tokens | unloop, µs | llama.cpp, µs | Ratio |\n|:--|--:|--:|--:|--:|");
    for size in [vocabulary.size(), 262_144] {
        let rows: Vec<Logits> = rows.iter().map(|row| widened(row, size)).collect();
        beside_peer(&peer, &padded(&vocabulary, size)?, &rows, &prose[..SHORT_HISTORY + STEPS])?;
    }

    let mut snapshot = model.empty();
    for tokens in prose[..1000].chunks(500) {
        snapshot = model.extend(&[unloop::Extend { snapshot, tokens, logits: 0 }])?.remove(0).snapshot;
    }
    let started = Instant::now();
    for len in 0..1000 {
        drop(black_box(model.prefix(&snapshot, len)));
    }
    println!("\nA prefix of a snapshot of 1,000 tokens takes {:?}.", started.elapsed() / 1000);

    println!("\n| Before `greedy` | Prose, µs | Loop, µs | One token repeated, µs |\n|:--|--:|--:|--:|");
    let repeated =
        |period: usize| prose[..period].iter().copied().cycle().take(LONG_HISTORY + STEPS).collect();
    let texts = [prose[..LONG_HISTORY + STEPS].to_vec(), repeated(12), repeated(1)];
    let list = tempfile::NamedTempFile::new()?;
    std::fs::write(&list, phrase_list(&vocabulary))?;
    let phrases = format!("phrases:file={}", list.path().display());
    for (name, strategy) in
        [("nothing", ""), ("10,000 phrases", &phrases)].into_iter().chain(WINDOWED.map(|s| (s, s)))
    {
        print!("| {name} |");
        for text in &texts {
            let times = time(&format!("{strategy} greedy"), &vocabulary, &rows, text)?;
            print!(" {:.1} |", times.iter().sum::<f64>() / STEPS as f64);
        }
        println!();
    }
    Ok(())
}

/// The microseconds of each of the last `STEPS` tokens of `text`: shaping, drawing and hearing.
fn time(chain: &str, vocabulary: &Arc<Vocabulary>, rows: &[Logits], text: &[Token]) -> Result<Vec<f64>> {
    let chain = Recipe::parse(&chain.split_whitespace().collect::<Vec<_>>())?.build(vocabulary)?;
    let (history, following) = text.split_at(text.len() - STEPS);
    let mut bench = Bench::new(vocabulary, chain, Prompt::from_tokens(vocabulary, history.to_vec())?);
    let step = |(&token, row): (&Token, &Logits)| {
        // A model has just written its logits, so they are in the cache.
        let row = row.to_vec().into();
        let started = Instant::now();
        let mut next = bench.next(row);
        black_box(bench.draw(&mut next));
        black_box(bench.push(&mut next, token));
        started.elapsed().as_secs_f64() * 1e6
    };
    Ok(following.iter().zip(rows.iter().cycle()).map(step).collect())
}

fn beside_peer(peer: &str, vocabulary: &Arc<Vocabulary>, rows: &[Logits], text: &[Token]) -> Result<()> {
    let input = tempfile::NamedTempFile::new()?;
    let sizes = [vocabulary.size(), rows.len(), text.len(), STEPS].map(|size| size as u32);
    let logits = rows.iter().flat_map(|row| row.iter().map(|logit| logit.to_bits()));
    let words = sizes.into_iter().chain(text.iter().copied()).chain(logits);
    std::fs::write(&input, words.flat_map(u32::to_ne_bytes).collect::<Vec<_>>())?;
    for (index, chain) in CHAINS.iter().enumerate() {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(median(time(chain, vocabulary, rows, text)?));
            let output = Command::new(peer).arg(input.path()).arg(index.to_string()).output()?;
            theirs.push(str::from_utf8(&output.stdout)?.trim().parse()?);
        }
        let [ours, theirs] = [ours, theirs].map(median);
        println!("| {chain} | {} | {ours:.1} | {theirs:.1} | {:.1} |", vocabulary.size(), theirs / ours);
    }
    Ok(())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The project's own prompts, manual and licence.
fn prose() -> Result<String> {
    let mut text = String::new();
    for name in ["stories", "articles", "chat"] {
        for line in std::fs::read_to_string(format!("datasets/{name}.jsonl"))?.lines() {
            text.extend([line.parse::<serde_json::Value>()?["prompt"].as_str().unwrap_or(""), "\n\n"]);
        }
    }
    let mut pages: Vec<_> = std::fs::read_dir("docs")?.flatten().map(|entry| entry.path()).collect();
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.sort();
    for page in pages.iter().chain([&"LICENSE-APACHE".into()]) {
        text += &std::fs::read_to_string(page)?;
    }
    Ok(text)
}

/// Pairs of common words, so that the text keeps ending with part of a phrase.
fn phrase_list(vocabulary: &Vocabulary) -> String {
    let pieces =
        (0..vocabulary.size() as Token).filter_map(|token| str::from_utf8(vocabulary.bytes(token)).ok());
    let words: Vec<_> = pieces.filter(|piece| piece.len() > 3 && piece.starts_with(' ')).take(1000).collect();
    (0..10_000).flat_map(|index| [words[index % 1000], words[(index / 10 + index) % 1000], "\n"]).collect()
}

/// A larger vocabulary has a longer tail: the row again, each time much less likely.
fn widened(row: &[f32], size: usize) -> Logits {
    (0..size).map(|token| row[token % row.len()] - 5.0 * (token / row.len()) as f32).collect()
}

fn padded(vocabulary: &Vocabulary, size: usize) -> Result<Arc<Vocabulary>> {
    struct Unused;
    impl Tokenizer for Unused {
        fn encode(&self, _: &str) -> unloop::Result<Vec<Token>> {
            Err(unloop::failure!("these chains name no words"))
        }
    }
    let piece = |token| Piece {
        bytes: vocabulary.bytes((token % vocabulary.size()) as Token).to_vec(),
        special: false,
    };
    Ok(Arc::new(Vocabulary::new((0..size).map(piece).collect(), Vec::new(), None, Unused)?))
}
