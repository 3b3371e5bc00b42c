//! Cargo does not see the files that `include_dir!` reads.

// It is only there for its features; see Cargo.toml.
use syn as _;

fn main() {
    println!("cargo::rerun-if-changed=src/report/page");
    println!("cargo::rerun-if-changed=src/report/templates");
}
