//! A chain as users write it, ready to be built for any model.

use std::path::{Path, PathBuf};

use unloop_core::{Chain, Result, Role, Scope, Vocabulary, require, suggest};
use xxhash_rust::xxh3::xxh3_128;

use crate::files::Files;
use crate::spec::Spec;

/// A chain, checked as far as it can be without a model.
#[derive(Clone)]
pub struct Recipe {
    specs: Vec<Spec>,
    folder: PathBuf,
    /// Of each file that its parts read.
    file_digests: Vec<u128>,
}

impl Recipe {
    /// Files that the strategies name are looked for from `folder`. `fields` are the names that a
    /// `scope` may use.
    pub fn new(specs: Vec<Spec>, folder: &Path, fields: &[&str]) -> Result<Self> {
        for spec in &specs {
            let scope = spec.resolved()["scope"].as_str().map(|name| Scope::from(name.to_owned()));
            if let Some(Scope::Field(field)) = scope {
                let remedy = suggest(&field, ["all", "output"].into_iter().chain(fields.iter().copied()));
                require!(
                    fields.contains(&&*field),
                    "{}: `scope` is `{field}`, which no template has; {remedy}",
                    spec.name()
                );
            }
        }
        let mut recipe = Self { specs, folder: folder.to_owned(), file_digests: Vec::new() };
        let (_, file_digests) = recipe.assemble(None)?;
        recipe.file_digests = file_digests;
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

    /// Its links, in order.
    pub fn specs(&self) -> &[Spec] {
        &self.specs
    }

    /// The chain, for a model with this vocabulary.
    pub fn build(&self, vocabulary: &Vocabulary) -> Result<Chain> {
        let (chain, file_digests) = self.assemble(Some(vocabulary))?;
        require!(
            file_digests == self.file_digests,
            "a file that a strategy reads has changed since the start; run again"
        );
        Ok(chain)
    }

    /// Whether some link says how the token is taken, as `greedy` and the searches do.
    pub fn chooses_token(&self) -> Result<bool> {
        let (chain, _) = self.assemble(None)?;
        Ok(chain.links().iter().any(|link| matches!(link.role(), Role::Draws(_))))
    }

    fn assemble(&self, vocabulary: Option<&Vocabulary>) -> Result<(Chain, Vec<u128>)> {
        let mut files = Files::new(&self.folder);
        let links =
            self.specs.iter().map(|spec| spec.build(&mut files, vocabulary)).collect::<Result<_>>()?;
        Ok((Chain::new(links)?, files.digests))
    }

    /// Changes whenever the settings, the files read or the strategies' own code change.
    pub fn fingerprint(&self) -> Result<u128> {
        let part = |spec: &Spec| Ok((spec.resolved().to_string(), spec.sources()?));
        let parts: Vec<_> = self.specs.iter().map(part).collect::<Result<_>>()?;
        Ok(xxh3_128(&serde_json::to_vec(&(parts, &self.file_digests)).expect("strings and numbers are JSON")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Entry;
    use crate::prelude::{Cut, Deserialize, JsonSchema, Range, Serialize, Settings};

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
            (&["paragraph:cut=line"], "one of all, cheapest, "),
            (&["paragraph:scope=outpt"], "did you mean `output`?"),
            (&["{ban=['a']}"], "{use=\"name\""),
            (&["greedy", "top_p:0.9"], "move it before `greedy`"),
            (&["paragraph:strength=1"], "`strength` is a key of `repair=soft`"),
            (&["paragraph:repair=insert"], "repair=insert: set `text`"),
            (&["paragraph:repair=soft:strength=-1"], "`strength` takes a number of 0 or more"),
            (&["cut=word"], "`cut=word` is a setting of a detector"),
            (&["beam:2", "greedy"], "keep one"),
            (&[r#"grammar:regex="[a-z]+""#], "may or may not be part of it"),
            (&[r#"grammar:{"type": "integer""#], "`json` is not JSON"),
            (&["grammar:json={type: 'integer'}"], "`json` is not JSON"),
        ];
        for (specs, message) in cases {
            match Recipe::parse(specs) {
                Err(error) if error.is_mistake() => {
                    assert!(error.to_string().contains(message), "{specs:?}: {error}")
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
            Recipe::new(vec![spec], folder.path(), &[]).unwrap().fingerprint().unwrap()
        };
        let spec = |text| Spec::parse(text).unwrap();
        let base = fingerprint(spec("phrases:file=list"), "cat");
        assert_eq!(base, fingerprint(spec("phrases:cut=start:file=list"), "cat"));
        assert_ne!(base, fingerprint(spec("phrases:cut=word:file=list"), "cat"));
        assert_ne!(base, fingerprint(spec("phrases:file=list"), "dog"));
    }

    /// Its key has the name of one of `placebo`'s.
    #[derive(Default, Serialize, Deserialize, JsonSchema)]
    struct Earlier {
        length: usize,
    }

    impl Cut for Earlier {
        fn position(&self, _: &unloop_core::Path, span: Range<usize>, _: usize) -> usize {
            span.start - self.length
        }
    }

    impl Settings for Earlier {}

    #[test]
    fn a_part_added_at_run_time_has_its_keys_and_its_code_counts() {
        let fingerprint = |code| {
            Entry::cut::<Earlier>("earlier").with("", &[code]).add().unwrap();
            Recipe::parse(&["placebo:cut=earlier:length=2:cut_length=3"]).unwrap().fingerprint().unwrap()
        };
        assert_ne!(fingerprint("first"), fingerprint("edited"));
        let recited = |spec| crate::testing::recited(" a| b| c| d", &[spec]).text;
        assert_eq!(recited("phrases:ban=c:cut=earlier:length=1"), " aX");
        assert_eq!(recited("placebo:1:length=1:cut=earlier:cut_length=0:repair=stop"), "");
        assert!(Entry::cut::<Earlier>("word").add().is_err());
    }
}
