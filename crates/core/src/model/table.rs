//! A model written out as a table of logits, for tests and exact sums.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use imbl::Vector;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128;

use super::{Capacity, Extend, Extended, Model, Provenance};
use crate::error::Result;
use crate::sampling::Logits;
use crate::text::{Piece, Token, Tokenizer, Vocabulary};
use crate::{failure, mistake, require};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    pieces: Vec<WrittenPiece>,
    #[serde(default)]
    eos: Vec<Token>,
    logits: BTreeMap<String, Vec<Option<f32>>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a piece is a string, or {\"hex\": \"e7\"}")]
enum WrittenPiece {
    Text(String),
    Bytes { hex: String },
}

impl WrittenPiece {
    fn into_bytes(self) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.into_bytes()),
            Self::Bytes { hex } => {
                let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
                let bytes: Option<_> = (0..hex.len()).step_by(2).map(byte).collect();
                bytes.ok_or_else(|| mistake!("`{hex}` is not a string of hexadecimal bytes"))
            }
        }
    }
}

/// A small model written out in JSON. The longest key that ends the history gives the next logits.
pub struct TableModel {
    vocabulary: Arc<Vocabulary>,
    rows: HashMap<Vec<Token>, Logits>,
    longest_key: usize,
    digest: u128,
}

impl TableModel {
    /// Reads a table with the keys `pieces`, `logits` and optionally `eos`.
    pub fn from_json(json: &str) -> Result<Self> {
        let written: Written =
            serde_json::from_str(json).map_err(|error| mistake!("not a table model: {error}"))?;
        let pieces: Vec<Vec<u8>> =
            written.pieces.into_iter().map(WrittenPiece::into_bytes).collect::<Result<_>>()?;
        require!(!pieces.is_empty(), "`pieces` is empty");
        let vocabulary = Arc::new(vocabulary_of(pieces, written.eos)?);

        let mut rows = HashMap::default();
        for (key, row) in written.logits {
            let tokens: Result<Vec<Token>, _> = key.split_whitespace().map(str::parse).collect();
            let tokens =
                tokens.map_err(|_| mistake!("the key \"{key}\" is not token ids separated by spaces"))?;
            vocabulary.check(&tokens).map_err(|error| error.within(format!("the key \"{key}\"")))?;
            let (found, wanted) = (row.len(), vocabulary.size());
            require!(found == wanted, "the key \"{key}\" has {found} logits for {wanted} pieces");
            rows.insert(tokens, row.into_iter().map(|logit| logit.unwrap_or(f32::NEG_INFINITY)).collect());
        }
        Ok(Self {
            vocabulary,
            longest_key: rows.keys().map(Vec::len).max().unwrap_or(0),
            rows,
            digest: xxh3_128(json.as_bytes()),
        })
    }

    /// The row whose key is the longest ending of `history`.
    pub fn logits(&self, history: &[Token]) -> Result<Logits> {
        let tail = &history[history.len().saturating_sub(self.longest_key)..];
        let row = (0..=tail.len()).find_map(|start| self.rows.get(&tail[start..]));
        row.cloned().ok_or_else(|| {
            failure!("no key of the table fits a history that ends {tail:?}; add the key \"\"")
        })
    }
}

/// A vocabulary that splits text by longest piece.
pub(crate) fn vocabulary_of(pieces: Vec<Vec<u8>>, end_tokens: Vec<Token>) -> Result<Vocabulary> {
    let plain = pieces.iter().map(|bytes| Piece { bytes: bytes.clone(), special: false }).collect();
    Vocabulary::new(plain, end_tokens, None, LongestPiece(pieces))
}

struct LongestPiece(Vec<Vec<u8>>);

impl Tokenizer for LongestPiece {
    fn encode(&self, text: &str) -> Result<Vec<Token>> {
        let (mut rest, mut tokens) = (text.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let fitting =
                self.0.iter().enumerate().filter(|(_, piece)| !piece.is_empty() && rest.starts_with(piece));
            let Some((token, piece)) = fitting.rev().max_by_key(|(_, piece)| piece.len()) else {
                return Err(mistake!(
                    "no piece of the table model spells {:?}",
                    bstr::BStr::new(&rest[..rest.len().min(20)])
                ));
            };
            tokens.push(token as Token);
            rest = &rest[piece.len()..];
        }
        Ok(tokens)
    }
}

impl Model for TableModel {
    /// The tokens so far, in a list whose copies share their memory.
    type Snapshot = Vector<Token>;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    fn capacity(&self) -> Capacity {
        Capacity::default()
    }

    fn provenance(&self) -> Result<Provenance> {
        Ok([("digest".to_owned(), format!("{:032x}", self.digest))].into())
    }

    fn empty(&self) -> Self::Snapshot {
        Vector::new()
    }

    fn prefix(&self, of: &Self::Snapshot, len: usize) -> Self::Snapshot {
        let mut prefix = of.clone();
        prefix.truncate(len);
        prefix
    }

    fn extend(&mut self, batch: &[Extend<Self::Snapshot>]) -> Result<Vec<Extended<Self::Snapshot>>> {
        let extend = |request: &Extend<Self::Snapshot>| {
            let mut snapshot = request.snapshot.clone();
            snapshot.extend(request.tokens.iter().copied());
            let logits_after = |len: usize| {
                let tail = (len.saturating_sub(self.longest_key)..len).map(|position| snapshot[position]);
                self.logits(&tail.collect::<Vec<_>>())
            };
            let lengths = snapshot.len() + 1 - request.logits..=snapshot.len();
            let logits = lengths.map(logits_after).collect::<Result<_>>()?;
            Ok(Extended { snapshot, logits })
        };
        batch.iter().map(extend).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = r#"{"pieces": [" a", " ab", {"hex": "e7"}],
        "logits": {"": [0, 0, null], "0": [1, 1, 1], "1 0": [2, 2, 2]}}"#;

    #[test]
    fn the_longest_key_and_the_longest_piece_win() {
        let model = TableModel::from_json(TABLE).unwrap();
        assert_eq!(
            [&[1][..], &[0, 0], &[0, 1, 0]].map(|history| model.logits(history).unwrap()[0]),
            [0.0, 1.0, 2.0]
        );
        assert_eq!(model.vocabulary().tokenizer().encode(" ab a").unwrap(), [1, 0]);
    }

    #[test]
    fn a_bad_table_names_its_fault() {
        let faults = [
            ("e7", "e", "hexadecimal"),
            ("1 0", "1 9", "no token 9"),
            ("[1, 1, 1]", "[1]", "1 logits for 3"),
        ];
        for (good, bad, message) in faults {
            let error = TableModel::from_json(&TABLE.replace(good, bad)).err().unwrap();
            assert!(error.to_string().contains(message), "{error}");
        }
    }

    #[test]
    fn it_passes_the_model_test() {
        crate::testkit::check_model(&mut TableModel::from_json(TABLE).unwrap(), 0.0);
    }
}
