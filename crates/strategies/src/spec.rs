//! One link of a chain as users write it: a name, and a checked value for each key.

use std::sync::Arc;

use serde_json::{Map, Value};
use unloop_core::{Link, Phase, Result, Rewinding, Vocabulary, mistake, require, suggest};

use crate::catalog::{Built, Entry, PartKind};
use crate::files::Files;
use crate::keys::{Key, Kind};
use crate::syntax::split_spec;

/// A strategy's or a search's name, with a checked value for each of its keys.
#[derive(Clone)]
pub struct Spec {
    entry: Arc<Entry>,
    /// A detector's cut and repair, or a search's score.
    parts: Vec<Part>,
    /// Those of its own keys, and of its parts'.
    values: Map<String, Value>,
    /// The one part of a reply that it acts in.
    during: Option<Phase>,
}

/// The key that every strategy takes.
const DURING: &str = "during";

#[derive(Clone)]
struct Part {
    entry: Arc<Entry>,
    /// Each key as the detector takes it, and as the part knows it.
    keys: Vec<(String, String)>,
}

/// A value as it was given.
enum Given<'a> {
    Text(&'a str),
    /// A key with no value, which sets a flag.
    Nothing,
    Json(Value),
}

impl Spec {
    /// From `name:key=value:flag`, or from a TOML table such as `{use="top_p", p=0.9}`.
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim_start().starts_with('{') {
            let table = text
                .trim()
                .parse()
                .map_err(|error: toml::de::Error| mistake!("`{text}`: {}", error.message()))?;
            return Self::from_toml(&table);
        }
        let mut pieces = split_spec(text).into_iter();
        let entry = Entry::named(pieces.next().unwrap_or("").trim())?;
        let keys = entry.keys();
        let mut given = Vec::new();
        for piece in pieces.filter(|piece| !piece.is_empty()) {
            let is_key =
                |key: &Key| key.name == piece && !matches!(key.kind, Kind::Text { .. } | Kind::List(_));
            given.push(match (piece.split_once('='), keys.first()) {
                (_, Some(main)) if given.is_empty() && main.is_json() && piece.starts_with('{') => {
                    (&*main.name, Given::Text(piece))
                }
                (Some((name, text)), _) => (name.trim(), Given::Text(text)),
                (None, Some(main)) if given.is_empty() && !keys.iter().any(is_key) => {
                    (&*main.name, Given::Text(piece))
                }
                (None, _) => (piece.trim(), Given::Nothing),
            });
        }
        Self::new(entry.clone(), given).map_err(|error| error.within(&entry.name))
    }

    /// From a string as for [`Self::parse`], or a table whose `use` names the strategy.
    pub fn from_toml(value: &toml::Value) -> Result<Self> {
        let (table, name) = match (value, value.get("use").and_then(toml::Value::as_str)) {
            (toml::Value::String(text), _) => return Self::parse(text),
            (toml::Value::Table(table), Some(name)) => (table, name),
            _ => {
                return Err(mistake!(
                    "{value} is not a strategy; write \"name:key=value\" or {{use=\"name\", key=value}}"
                ));
            }
        };
        let json = |value: &toml::Value| match serde_json::to_value(value) {
            Ok(json) if !json.is_null() => json,
            // JSON has no NaN or infinity. As text, they are refused by name.
            _ => value.to_string().into(),
        };
        let given = table
            .iter()
            .filter(|(key, _)| *key != "use")
            .map(|(key, value)| (&**key, Given::Json(json(value))));
        Self::new(Entry::named(name)?, given.collect()).map_err(|error| error.within(name))
    }

    fn new(entry: Arc<Entry>, given: Vec<(&str, Given)>) -> Result<Self> {
        let (owner, example) =
            if entry.kind == PartKind::Score { ("search", "smc") } else { ("detector", "loops") };
        require!(
            matches!(entry.kind, PartKind::Strategy | PartKind::Search),
            "`{0}` is a setting of a {owner}, as in `{example}:{0}`",
            entry.name
        );
        let mut keys = entry.keys();
        let parts = choose_parts(&mut keys, &given)?;
        let mut items = Vec::new();
        let mut during = None;
        for (name, value) in &given {
            match keys.iter().find(|key| key.name == *name) {
                Some(key) => items.push((key.name.clone(), value.checked(key)?)),
                None if *name == DURING => {
                    require!(
                        entry.kind == PartKind::Strategy,
                        "a search writes the whole reply, so it has no `{DURING}`"
                    );
                    during = value.phase()?;
                }
                None => check_unknown(name, &keys, &given)?,
            }
        }
        let defaults = keys.into_iter().map(|key| (key.name, key.default));
        Ok(Self { values: defaults.chain((entry.expand)(items)).collect(), parts, entry, during })
    }

    /// The strategy's or the search's.
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    /// Every key with its value, defaults included, in the table form.
    pub fn resolved(&self) -> Value {
        let set = self.values.clone().into_iter().filter(|(_, value)| !value.is_null());
        let during = self.during.map(|phase| (DURING.to_owned(), phase.name().into()));
        [("use".to_owned(), self.name().into())].into_iter().chain(set).chain(during).collect()
    }

    /// Its code, and that of its parts.
    pub(crate) fn sources(&self) -> Result<Vec<String>> {
        let mut sources = Vec::new();
        for entry in self.parts.iter().map(|part| &part.entry).chain([&self.entry]) {
            sources.extend((entry.sources)()?);
        }
        Ok(sources)
    }

    pub(crate) fn build(&self, files: &mut Files, vocabulary: Option<&Vocabulary>) -> Result<Link> {
        let mut values = self.values.clone();
        let mut parts = Vec::new();
        for Part { entry, keys } in &self.parts {
            let mut items = Vec::new();
            for (outer, inner) in keys {
                items.push((inner.clone(), values.shift_remove(outer).unwrap_or_default()));
            }
            let own_values: Map<String, Value> = (entry.expand)(items).into_iter().collect();
            let built = (entry.build)(&own_values, files, vocabulary);
            parts.push(built.map_err(|error| error.within(&entry.name).within(self.name()))?);
        }
        let built =
            (self.entry.build)(&values, files, vocabulary).map_err(|error| error.within(self.name()))?;
        let Built::Link(link) = built else { unreachable!("a spec names a strategy or a search") };

        // A detector that keeps its `Rewinding` to itself gets the parts that that names, with their defaults.
        if parts.is_empty()
            && let Some(Rewinding { cut, repair, .. }) = link.rewinding()
        {
            for name in [format!("cut={cut}"), format!("repair={repair}")] {
                let entry = Entry::named(&name)?;
                let defaults = entry.keys().into_iter().map(|key| (key.name, key.default));
                parts.push((entry.build)(&defaults.collect(), files, vocabulary)?);
            }
        }
        let link = assemble(link, parts);
        Ok(match self.during {
            Some(phase) => link.during(phase),
            None => link,
        })
    }
}

fn assemble(mut link: Link, parts: Vec<Built>) -> Link {
    let (mut cut, mut repair) = (None, None);
    for part in parts {
        match part {
            Built::Cut(built) => cut = Some(built),
            Built::Repair(built) => repair = Some(built),
            Built::Score(give_to) => link = give_to(link),
            Built::Link(_) => unreachable!("no key names a strategy or a search"),
        }
    }
    match cut.zip(repair) {
        Some((cut, repair)) => link.answered_by(cut, repair),
        None => link,
    }
}

impl Given<'_> {
    /// `always`, the default, is there for sweeps.
    fn phase(&self) -> Result<Option<Phase>> {
        let phases = [Phase::Thinking, Phase::Answer];
        let names = ["always"].into_iter().chain(phases.map(Phase::name)).map(str::to_owned).collect();
        let kind = Kind::Choice(names);
        let key =
            Key { name: DURING.to_owned(), help: String::new(), default: Value::Null, kind, format: None };
        let name = self.checked(&key)?;
        Ok(phases.into_iter().find(|phase| name == phase.name()))
    }

    fn checked(&self, key: &Key) -> Result<Value> {
        let (name, kind) = (&key.name, &key.kind);
        let value = match self {
            Self::Text(text) => key.read(text)?,
            Self::Json(value @ Value::Object(_)) if key.is_json() => value.to_string().into(),
            Self::Json(value) => value.clone(),
            Self::Nothing => {
                require!(matches!(kind, Kind::Flag), "`{name}` needs a value: {kind}");
                true.into()
            }
        };
        let is_too_large = matches!(kind, Kind::Number { whole: true, max: None, .. })
            && value.as_u64().is_some_and(|number| i32::try_from(number).is_err());
        require!(!is_too_large, "`{name}` takes at most {}, not {value}", i32::MAX);
        require!(kind.accepts(&value), "`{name}` takes {kind}, not {value}");
        // `1` and `1.0` are one setting, so they must have one fingerprint.
        Ok(if let Kind::Number { whole: false, .. } = kind { value.as_f64().into() } else { value })
    }
}

/// Finds the cut, repair or score that the keys name, and adds its keys to them. One whose name is taken gets
/// `cut_`, `repair_` or `score_` before it.
fn choose_parts(keys: &mut Vec<Key>, given: &[(&str, Given)]) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for index in 0..keys.len() {
        let chooser = &keys[index];
        let Some(kind) = chooser.chooses() else { continue };
        let chosen = match given.iter().rfind(|(name, _)| *name == chooser.name) {
            Some((_, value)) => value.checked(chooser)?,
            None => chooser.default.clone(),
        };
        let entry = Entry::named(&format!("{}{}", kind.prefix(), chosen.as_str().unwrap_or_default()))?;
        let mut names = Vec::new();
        for mut key in entry.keys() {
            let inner = key.name.clone();
            if keys.iter().any(|other| other.name == inner) {
                key.name = format!("{}_{inner}", keys[index].name);
            }
            names.push((key.name.clone(), inner));
            keys.push(key);
        }
        parts.push(Part { entry, keys: names });
    }
    Ok(parts)
}

/// Refuses a key that nothing in the spec takes. A sweep over repairs has to be able to set the keys of each,
/// so where a spec names its cut or its repair, the keys of the others are passed over.
fn check_unknown(name: &str, keys: &[Key], given: &[(&str, Given)]) -> Result<()> {
    for (chooser, kind) in keys.iter().filter_map(|key| Some((&key.name, key.chooses()?))) {
        let has_key =
            |entry: &Arc<Entry>| entry.kind == kind && entry.keys().iter().any(|key| key.name == name);
        if let Some(owner) = Entry::all().into_iter().find(has_key) {
            require!(
                given.iter().any(|(name, _)| name == chooser),
                "`{name}` is a key of `{}`; add that",
                owner.name
            );
            return Ok(());
        }
    }
    let known = keys.iter().map(|key| key.name.as_str()).chain([DURING]);
    Err(mistake!("there is no key `{name}`; {}", suggest(name, known)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn value(spec: &str, key: &str) -> Value {
        Spec::parse(spec).unwrap().resolved()[key].clone()
    }

    #[test]
    fn both_forms_give_the_same_settings() {
        let pairs = [
            ("top_p:.9", "{use='top_p', p=0.9}"),
            (r#"phrases:ban=["red", "b\: c"]"#, "phrases:ban=red,b\\: c"),
            (r#"phrases:ban="red",'a, b'"#, r"phrases:ban=red,a\, b"),
            ("bad_words:words=['[INST]']", "{use='bad_words', words=['[INST]']}"),
            ("phrases:regex=[a-c],[12]", "{use='phrases', regex=['[a-c]', '[12]']}"),
            ("logit_bias:1:ids=[1, 2]", "logit_bias:1:ids=1,2"),
            (r#"paragraph:separator="\n""#, r"paragraph:separator=\n"),
            (r#"dry:breakers=",*"#, r#"{use='dry', breakers=['"', '*']}"#),
            ("dry:breakers=", "{use='dry', breakers=[]}"),
            ("dry:breakers=[]", "{use='dry', breakers=[]}"),
            (r#"grammar:json={"const":"a:\n"}:depth=9"#, r#"{use="grammar", json={const="a:\n"}, depth=9}"#),
            (r#"grammar:{"const":"a=b"}"#, r#"{use="grammar", json='{"const":"a=b"}'}"#),
            ("top_p:1", "{use='top_p', p=1.0}"),
            (r"phrases:ban=a\: b,c\,\n\\n", r#"{use="phrases", ban=["a: b", "c,\n\\n"]}"#),
            ("bad_words:ids=1 2,3", "{use='bad_words', ids=[[1, 2], [3]]}"),
            ("seqrep:9:flag_rewind_mode:min_length=3", "{use='seqrep', min_length=3, flag_rewind_mode=true}"),
        ];
        for (short, table) in pairs {
            assert_eq!(Spec::parse(short).unwrap().resolved(), Spec::parse(table).unwrap().resolved());
        }
        assert_eq!(value(r"phrases:regex=\d+", "regex"), json!([r"\d+"]));
        assert_eq!(value("dry", "multiplier"), json!(0.8));
    }

    #[test]
    fn a_repair_s_keys_stand_beside_the_detector_s_and_a_sweep_may_set_another_s() {
        assert_eq!(value("loops:repair=soft", "strength"), json!(0.5));
        assert_eq!(value("loops:strength=0.1:repair=soft", "strength"), json!(0.1));
        assert_eq!(value("loops:strength=0.1:repair=stop", "strength"), json!(null));
    }
}
