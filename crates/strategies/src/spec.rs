use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use unloop_core::{Chain, Link, Result, Scope, Vocabulary, mistake, require, suggest};
use xxhash_rust::xxh3::xxh3_128;

use crate::keys::Kind;
use crate::{Entry, Files, Items, Key};

/// A strategy's name with a checked value for each of its keys.
#[derive(Clone)]
pub struct Spec {
    entry: &'static Entry,
    values: Map<String, Value>,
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
        let mut parts = split(text, ':');
        let entry = Entry::named(parts.next().unwrap_or("").trim())?;
        let keys = entry.keys();
        let item = |(index, part): (usize, &str)| {
            let is_key = keys
                .iter()
                .any(|key| key.name == part && !matches!(key.kind, Kind::Text { .. } | Kind::List(_)));
            let (key, text) = match (part.split_once('='), keys.first()) {
                (Some((name, text)), _) => (find(&keys, name.trim())?, text),
                (None, Some(main)) if index == 0 && !is_key => (main, part),
                (None, _) => {
                    let key = find(&keys, part.trim())?;
                    require!(matches!(key.kind, Kind::Flag), "`{part}` needs a value: {}", key.kind);
                    (key, "true")
                }
            };
            Ok((key.name.clone(), key.read(text)?))
        };
        let items = parts.filter(|part| !part.is_empty()).enumerate().map(item).collect::<Result<_>>();
        items.and_then(|items| Self::new(entry, &keys, items)).map_err(|error| error.within(entry.name))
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
        let entry = Entry::named(name)?;
        let item = |(key, value): (&String, &toml::Value)| match serde_json::to_value(value) {
            Ok(json) if !json.is_null() => (key.clone(), json),
            // JSON has no NaN or infinity. As text, they are refused by name.
            _ => (key.clone(), value.to_string().into()),
        };
        let items = table.iter().filter(|(key, _)| *key != "use").map(item).collect();
        Self::new(entry, &entry.keys(), items).map_err(|error| error.within(name))
    }

    fn new(entry: &'static Entry, keys: &[Key], mut items: Items) -> Result<Self> {
        for (name, value) in &mut items {
            let kind = &find(keys, name)?.kind;
            require!(kind.accepts(value), "`{name}` takes {kind}, not {value}");
            // `1` and `1.0` are one setting, so they must have one fingerprint.
            if let Kind::Number { whole: false, .. } = kind {
                *value = value.as_f64().into();
            }
        }
        let defaults = keys.iter().map(|key| (key.name.clone(), key.default.clone()));
        Ok(Self { entry, values: defaults.chain((entry.expand)(items)).collect() })
    }

    pub fn name(&self) -> &'static str {
        self.entry.name
    }

    /// Every key with its value, defaults included, in the table form.
    pub fn resolved(&self) -> Value {
        let set = self.values.clone().into_iter().filter(|(_, value)| !value.is_null());
        [("use".to_owned(), self.name().into())].into_iter().chain(set).collect()
    }

    fn build(&self, files: &mut Files, vocabulary: Option<&Vocabulary>) -> Result<Link> {
        (self.entry.build)(self.name(), &self.values, files, vocabulary)
            .map_err(|error| error.within(self.name()))
    }
}

fn find<'a>(keys: &'a [Key], name: &str) -> Result<&'a Key> {
    let unknown =
        || mistake!("there is no key `{name}`; {}", suggest(name, keys.iter().map(|key| key.name.as_str())));
    keys.iter().find(|key| key.name == name).ok_or_else(unknown)
}

/// Splits at each `separator` that is not escaped, and leaves the escapes in.
pub(crate) fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut escaped = false;
    text.split(move |character| {
        let splits = character == separator && !escaped;
        escaped = character == '\\' && !escaped;
        splits
    })
}

/// What a pair of quotation marks holds, if they are round all of `text` and no other is inside.
pub(crate) fn unquoted(text: &str) -> Option<&str> {
    let inside = |(open, close)| {
        text.strip_prefix(open)?.strip_suffix(close).filter(|inside: &&str| !inside.contains(close))
    };
    [('"', '"'), ('\'', '\''), ('“', '”')].into_iter().find_map(inside)
}

/// Any other backslash stays, for the sake of regexes.
pub(crate) fn unescape(text: &str) -> String {
    let plain = |part: &str| part.replace("\\n", "\n").replace("\\:", ":").replace("\\,", ",");
    text.split("\\\\").map(plain).collect::<Vec<_>>().join("\\")
}

/// A chain, checked as far as it can be without a model.
#[derive(Clone)]
pub struct Recipe {
    specs: Vec<Spec>,
    folder: PathBuf,
    files: Vec<u128>,
}

impl Recipe {
    /// Files that the strategies name are looked for from `folder`. `fields` are the names that a
    /// `scope` may use.
    pub fn new(specs: Vec<Spec>, folder: &Path, fields: &[&str]) -> Result<Self> {
        for spec in &specs {
            if let Some(Scope::Field(field)) =
                spec.values.get("scope").and_then(Value::as_str).map(|s| s.to_owned().into())
            {
                let remedy = suggest(&field, ["all", "output"].into_iter().chain(fields.iter().copied()));
                require!(
                    fields.contains(&&*field),
                    "{}: `scope` is `{field}`, which no template has; {remedy}",
                    spec.name()
                );
            }
        }
        let mut recipe = Self { specs, folder: folder.to_owned(), files: Vec::new() };
        recipe.files = recipe.assemble(None)?.1;
        Ok(recipe)
    }

    /// From the command line's form, with files looked for from the working folder.
    pub fn parse(specs: &[impl AsRef<str>]) -> Result<Self> {
        Self::new(
            specs.iter().map(|spec| Spec::parse(spec.as_ref())).collect::<Result<_>>()?,
            Path::new(""),
            &[],
        )
    }

    pub fn specs(&self) -> &[Spec] {
        &self.specs
    }

    pub fn build(&self, vocabulary: &Vocabulary) -> Result<Chain> {
        let (chain, files) = self.assemble(Some(vocabulary))?;
        require!(files == self.files, "a file that a strategy reads has changed since the start; run again");
        Ok(chain)
    }

    fn assemble(&self, vocabulary: Option<&Vocabulary>) -> Result<(Chain, Vec<u128>)> {
        let mut files = Files::new(&self.folder);
        let links =
            self.specs.iter().map(|spec| spec.build(&mut files, vocabulary)).collect::<Result<_>>()?;
        Ok((Chain::new(links)?, files.digests))
    }

    /// Changes whenever the settings, the files read or the strategies' own code change.
    pub fn fingerprint(&self) -> u128 {
        let parts: Vec<_> =
            self.specs.iter().map(|spec| (spec.resolved().to_string(), spec.entry.sources)).collect();
        xxh3_128(&serde_json::to_vec(&(parts, &self.files)).expect("strings and numbers are JSON"))
    }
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
    fn mistakes_name_the_key_and_the_remedy() {
        let cases: &[(&[&str], &str)] = &[
            (&["seqrap"], "did you mean `seqrep`?"),
            (&["seqrep:min_lenght=3"], "no key `min_lenght`; did you mean `min_length`?"),
            (&["seqrep:min_length=three"], "`min_length` takes a whole number from 1"),
            (&["seqrep:length_penalty=1"], "set `min_length`"),
            (&["seqrep:3:cut=paragraph"], "add `flag_rewind_mode`"),
            (&["min_p:1.5"], "`p` takes a number from 0 to 1, not 1.5"),
            (&["temperature:NaN"], "`t` takes a number of 0 or more"),
            (&["{use='temperature', t=nan}"], "`t` takes a number of 0 or more, not \"nan\""),
            (&["temperature:1e300"], "`t` takes a number"),
            (&["top_k:2.5"], "`k` takes a whole number"),
            (&["top_k:k"], "`k` needs a value"),
            (&["greedy:1"], "no key `1`"),
            (&["{use='phrases', ban='cat'}"], "`ban` takes a list [...]"),
            (&["phrases:regex=(a"], "`regex` (a: unclosed group"),
            (&["phrases:ban=[red,blue]"], "write ban=a,b or ban=["),
            (&[r#"phrases:ban="red",blue"#], "write ban=a,b or ban=["),
            (&[r#"phrases:ban=["a: b"]"#], "write ban=a,b or ban=["),
            (&["phrases:regex=a*"], "matches empty text"),
            (&["phrases:file=absent.txt"], "cannot read absent.txt"),
            (&["paragraph:cut=line"], "one of start, word, sentence, paragraph, cheapest"),
            (&["paragraph:scope=outpt"], "did you mean `output`?"),
            (&["{ban=['a']}"], "{use=\"name\""),
            (&["greedy", "top_p:0.9"], "move it before `greedy`"),
            (&["paragraph", "beam:2"], "`paragraph` rewinds, which cannot happen inside `beam`"),
            (&["beam:2", "greedy"], "keep one"),
        ];
        for (specs, message) in cases {
            match Recipe::parse(specs) {
                Err(unloop_core::Error::Input(error)) => {
                    assert!(error.contains(message), "{specs:?}: {error}")
                }
                _ => panic!("{specs:?} was not refused as a mistake"),
            }
        }
    }

    #[test]
    fn the_fingerprint_follows_settings_files_and_code() {
        let folder = tempfile::tempdir().unwrap();
        let fingerprint = |spec: Spec, phrases: &str| {
            std::fs::write(folder.path().join("list"), phrases).unwrap();
            Recipe::new(vec![spec], folder.path(), &[]).unwrap().fingerprint()
        };
        let spec = |text| Spec::parse(text).unwrap();
        let base = fingerprint(spec("phrases:file=list"), "cat");
        assert_eq!(base, fingerprint(spec("phrases:cut=start:file=list"), "cat"));
        assert_ne!(base, fingerprint(spec("phrases:cut=word:file=list"), "cat"));
        assert_ne!(base, fingerprint(spec("phrases:file=list"), "dog"));

        let original = spec("phrases:file=list");
        assert!(original.entry.sources[0].contains("register!(phrases"));
        let entry = Box::leak(Box::new(Entry { sources: &["edited"], ..*original.entry }));
        assert_ne!(base, fingerprint(Spec { entry, ..original }, "cat"));
    }
}
