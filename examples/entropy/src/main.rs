//! The whole `unloop` command line, with what these modules register:
//!
//! ```sh
//! cargo run --release --example entropy -- generate -m openai-community/gpt2 --prompt "Once" -s collapse -s greedy
//! ```

mod collapse;
mod doubt;
mod forget;
mod parrot;
mod stutter;
mod wander;

fn main() -> std::process::ExitCode {
    unloop::main()
}
