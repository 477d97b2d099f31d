fn main() -> std::process::ExitCode {
    coven_agent::main()
}
