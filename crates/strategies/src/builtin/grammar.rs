//! Constrained decoding, on llguidance.

mod parser;

use llguidance::api::TopLevelGrammar;
use unloop_core::{Finish, Mask};

use self::parser::{Compiled, Parse};
use crate::prelude::*;

/// Keeps the output to a JSON schema, a regex or a Lark grammar.
///
/// The tokens that it rules out are banned before any strategy runs, wherever it stands in the chain. If the
/// other strategies leave none, the text backs out. A text that `max_tokens` or a stop string ends before the
/// grammar is complete counts as `let_through`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Grammar {
    /// A JSON schema, or the file that has one.
    #[schemars(length(min = 1), extend("format" = "json"))]
    json: Option<String>,
    /// A regex that the whole output must match.
    #[schemars(extend("format" = "regex"))]
    regex: Option<String>,
    /// A grammar in llguidance's Lark syntax, or the file that has one.
    #[schemars(length(min = 1))]
    lark: Option<String>,
    /// `mask` never draws a token that is ruled out, which is quick, but favours the texts that begin well. `exact`
    /// samples the chain's distribution given that the text is valid and complete, as CARS does. It starts again
    /// at each mistake, and may need a high `max_draws`. `aprad` lies between them.
    repair: Method,
    /// How many of the newest tokens can be taken back. Unset, it is 64 for `mask`, and otherwise all of them.
    #[schemars(range(min = 1))]
    depth: Option<usize>,
    #[serde(skip)]
    rewinding: Rewinding,
    #[serde(skip)]
    source: Option<TopLevelGrammar>,
    #[serde(skip)]
    compiled: Option<Compiled>,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Method {
    #[default]
    Mask,
    Exact,
    Aprad,
}

impl Strategy for Grammar {
    type State = Option<Parse>;

    fn role(&self) -> Role<'_> {
        Role::Detects(&self.rewinding)
    }

    fn start(&self, _: &Path) -> Option<Parse> {
        self.compiled.as_ref().map(Compiled::start)
    }

    fn mask(&self, parse: &Option<Parse>) -> Option<Mask> {
        parse.as_ref().map(|parse| parse.allowed.clone())
    }

    fn accept(&self, parse: &mut Option<Parse>, path: &Path, step: &Step) -> Option<Match> {
        let (compiled, parse) = (self.compiled.as_ref()?, parse.as_mut()?);
        let newest = path.len() - 1..path.len();
        if !parse.allowed.allows(step.token) {
            return Some(Match::forbidden(newest));
        }
        if path.ending() == Some(Finish::Eos) {
            return None;
        }
        *parse = compiled.advance(parse, step.token);
        if !path.is_ending() || parse.is_complete {
            None
        } else if self.repair == Method::Mask {
            Some(Match::unfixable(newest))
        } else {
            Some(Match::forbidden(newest))
        }
    }
}

impl Settings for Grammar {
    fn prepare(&mut self, files: &mut Files) -> Result<()> {
        self.source = Some(match (&self.json, &self.regex, &self.lark) {
            (Some(json), None, None) => {
                let schema =
                    if json.trim_start().starts_with('{') { json.clone() } else { files.read(json)? };
                let schema = schema.parse().map_err(|error| mistake!("`json` is not JSON").because(error))?;
                TopLevelGrammar::from_json_schema(schema)
            }
            (None, Some(regex), None) => TopLevelGrammar::from_regex(regex),
            // Every grammar has a rule, and a rule has a colon.
            (None, None, Some(lark)) if lark.contains(':') => TopLevelGrammar::from_lark(lark.clone()),
            (None, None, Some(file)) => TopLevelGrammar::from_lark(files.read(file)?),
            _ => return Err(mistake!("set one of `json`, `regex` and `lark`")),
        });
        let repair = match self.repair {
            Method::Mask => "ban",
            Method::Exact => "exact",
            Method::Aprad => "aprad",
        };
        self.rewinding = Rewinding {
            repair: repair.to_owned(),
            depth: self.depth,
            max_visits: None,
            ..Rewinding::default()
        };
        Ok(())
    }

    fn bind(&mut self, vocabulary: &Vocabulary) -> Result<()> {
        self.compiled = self.source.take().map(|source| Compiled::new(source, vocabulary)).transpose()?;
        Ok(())
    }
}

register!(
    grammar: Grammar,
    example r"grammar:regex=(( [a-z]+)+\.)+",
    also "grammar/parser.rs", "../cuts/start.rs", "../repairs/aprad.rs", "../repairs/ban.rs",
    "../repairs/exact.rs", "../repairs/mass.rs"
);
