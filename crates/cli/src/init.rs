//! `unloop init`: writes a starter experiment and its prompts.

use std::io::Write;
use std::path::Path;

use unloop_core::{failure, require};

use crate::Outcome;

const STARTER: [(&str, &str); 2] = [
    ("experiments/starter.toml", include_str!("starter/starter.toml")),
    ("datasets/starter.txt", include_str!("starter/starter.txt")),
];

pub fn init(out: &mut impl Write, folder: &Path) -> Outcome {
    let files = STARTER.map(|(name, text)| (folder.join(name), text));
    for (path, _) in &files {
        require!(!path.exists(), "{} exists already; remove it, or give another folder", path.display());
    }
    for (path, text) in &files {
        let written = std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| std::fs::write(path, text));
        written.map_err(|error| failure!("{}", path.display()).because(error))?;
    }
    Ok(writeln!(
        out,
        "Wrote {} and {}. Next:\n\n    unloop run {0}",
        files[0].0.display(),
        files[1].0.display()
    )?)
}
