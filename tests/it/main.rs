//! Tests of the whole: through the command line, or through the library as an outside crate sees it.
//! They are one program, because linking is what takes the time.

mod bias;
mod check;
mod controller;
mod datasets;
mod device;
mod docs;
mod endings;
mod experiments;
mod formats;
mod generate;
#[cfg(feature = "gguf")]
mod gguf;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
mod grammar;
mod hub;
mod imported;
mod keys;
mod layout;
mod memory;
mod methods;
mod outside;
mod pairs;
mod report;
mod resume;
mod rewind;
mod scan;
mod search;
mod servers;
#[cfg(unix)]
mod slurm;
mod store;
mod support;
mod targets;
mod thinking;
mod tune;
