//! What a model is called in records and reports, apart from where it is loaded from.

use std::path::{Path, PathBuf};

use unloop_core::{Result, require};

use crate::names::short_names;

#[derive(Clone, Debug)]
pub struct ModelName {
    /// As the user wrote it, however the experiment file was reached. Of an absolute path, only its end.
    pub name: String,
    pub location: String,
}

impl ModelName {
    /// Each is looked for from `folder`, and failing that stands as it is.
    pub fn all(written: &[&str], folder: &Path) -> Vec<Self> {
        let paths: Vec<PathBuf> = written.iter().map(|written| split(written).1.into()).collect();
        let model = |(written, short): (&&str, String)| {
            let (scheme, path) = split(written);
            let beside = folder.join(path);
            Self {
                name: if Path::new(path).is_absolute() {
                    format!("{scheme}{short}")
                } else {
                    written.to_string()
                },
                location: if beside.exists() {
                    format!("{scheme}{}", beside.display())
                } else {
                    written.to_string()
                },
            }
        };
        written.iter().zip(short_names(&paths)).map(model).collect()
    }

    pub fn new(written: &str, folder: &Path) -> Self {
        Self::all(&[written], folder).remove(0)
    }

    /// A location that holds from any working folder.
    pub fn absolute_location(&self) -> String {
        let (scheme, path) = split(&self.location);
        let path = std::path::absolute(path).ok().filter(|path| path.exists());
        path.map_or(self.location.clone(), |path| format!("{scheme}{}", path.display()))
    }
}

/// What comes before the part of a name that may be a path, and that part.
fn split(name: &str) -> (&str, &str) {
    const SCHEME: &str = "transformers:";
    // A server's tokenizer.
    if let Some(mark) = name.find('#').filter(|&mark| name[..mark].contains("://") && mark + 1 < name.len()) {
        return name.split_at(mark + 1);
    }
    name.strip_prefix(SCHEME).map_or(("", name), |path| (SCHEME, path))
}

/// A location that a run folder names. That may come from anyone, so no server in it is sent the user's key.
pub fn from_run_folder(location: &str) -> Result<&str> {
    require!(!location.contains("://"), "the run used the server {location}, and only you can name a server");
    Ok(location)
}

#[test]
fn a_server_s_tokenizer_is_a_path_like_any_other() {
    let crate_folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let beside = ModelName::new("vllm:http://a:1#src", crate_folder);
    assert_eq!(beside.location, format!("vllm:http://a:1#{}", crate_folder.join("src").display()));
    assert_eq!(ModelName::new(&beside.location, Path::new("")).name, beside.name);
}
