fn main() -> std::process::ExitCode {
    forge::main()
}
