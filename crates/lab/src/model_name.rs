//! What a model is called in records and reports, apart from where it is loaded from.

use std::path::{Path, PathBuf};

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
        let paths: Vec<PathBuf> = written.iter().map(PathBuf::from).collect();
        let model = |(written, short): (&&str, String)| {
            let beside = folder.join(written);
            Self {
                name: if Path::new(written).is_absolute() { short } else { written.to_string() },
                location: if beside.exists() { beside.display().to_string() } else { written.to_string() },
            }
        };
        written.iter().zip(short_names(&paths)).map(model).collect()
    }

    pub fn new(written: &str, folder: &Path) -> Self {
        Self::all(&[written], folder).remove(0)
    }

    /// A location that holds from any working folder.
    pub fn absolute_location(&self) -> String {
        let path = std::path::absolute(&self.location).ok().filter(|path| path.exists());
        path.map_or(self.location.clone(), |path| path.display().to_string())
    }
}
