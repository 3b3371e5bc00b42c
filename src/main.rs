//! The `unloop` program.

/// The system's allocator hands large buffers back at once, and every pass would fault them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    unloop::main()
}
