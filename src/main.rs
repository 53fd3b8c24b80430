//! The `rattach` command.

fn main() -> std::process::ExitCode {
    rattach::cli::main(std::env::args_os().collect()).into()
}
