fn main() -> std::process::ExitCode {
    unloop::main()
}
