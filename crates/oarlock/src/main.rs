//! The `oarlock` binary.

mod cli;
mod output;

fn main() -> std::process::ExitCode {
    cli::main()
}
