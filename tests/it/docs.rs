//! The manual stays true.

use std::fmt::Write;
use std::path::Path;

use unloop::lab::{Experiment, Overrides};
use unloop::strategies::Entry;

use crate::support::{Desk, ROOT};

fn strategies_page() -> String {
    let mut page = "# Strategies\n\n<!-- Generated from the declarations by `just docs`. -->\n\n\
        [Decoding](decoding.md) says how to write a chain. A bare first value sets a strategy's first key.\n\
        `unloop strategies NAME` prints the same help.\n"
        .to_owned();
    for entry in Entry::all() {
        write!(page, "\n## {}\n\n{}\n\nExample: `{}`\n", entry.name, entry.help(), entry.example).unwrap();
        for (index, key) in entry.keys().iter().enumerate() {
            page +=
                if index == 0 { "\n| Key | Takes | Default | Meaning |\n|---|---|---|---|\n" } else { "" };
            let default = if key.default.is_null() { String::new() } else { format!("`{}`", key.default) };
            writeln!(page, "| `{}` | {} | {default} | {} |", key.name, key.takes(), key.help).unwrap();
        }
    }
    page
}

#[test]
#[ignore = "it would fail for anyone who is trying a new strategy"]
fn the_page_of_strategies_is_current() {
    let path = Path::new(ROOT).join("docs/strategies.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, strategies_page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == strategies_page(), "run `just docs`");
}

#[test]
fn the_manual_s_experiments_and_chains_are_valid_and_its_links_lead_somewhere() {
    let desk = Desk::new();
    let pages = Path::new(ROOT).join("docs").read_dir().unwrap().flatten().map(|entry| entry.path());
    let mut checked = 0;
    for page in pages
        .chain([Path::new(ROOT).join("README.md")])
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next());
        for block in blocks.filter(|block| block.contains("[[arm]]") && block.contains("model =")) {
            desk.write("a.toml", block);
            let read = Experiment::read(&desk.path("a.toml"), &Default::default());
            assert_eq!(read.err(), None, "{}", page.display());
            checked += 1;
        }
        for line in text.replace("\\\n", "").lines().filter(|line| line.starts_with("unloop generate")) {
            let words = shlex::split(line).unwrap();
            let chain: Vec<_> =
                words.windows(2).filter(|pair| pair[0] == "-s").map(|pair| &pair[1]).collect();
            assert_eq!(unloop::Recipe::parse(&chain).err(), None, "{line}");
            checked += 1;
        }
        for link in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(
                link.contains("://") || link.is_empty() || page.with_file_name(link).exists(),
                "{}: {link}",
                page.display()
            );
        }
    }
    assert!(checked > 2);
}

#[test]
fn every_experiment_file_can_be_read() {
    let folders = ["experiments", "experiments/study"].map(|folder| Path::new(ROOT).join(folder));
    let files = folders.iter().flat_map(|folder| folder.read_dir().unwrap().flatten());
    let files: Vec<_> = files.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    assert!(files.len() > 20);
    for file in files {
        // It is for the user's own model.
        let models = Vec::from_iter(file.ends_with("remedies.toml").then(|| "any".to_owned()));
        assert_eq!(Experiment::read(&file, &Overrides { models, ..Overrides::default() }).err(), None);
    }
}
