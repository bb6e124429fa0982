//! The `oarlock` binary.

mod cli;
mod operator;
mod output;

fn main() -> std::process::ExitCode {
    cli::main()
}
