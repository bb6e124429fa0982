//! The `oarlock` binary.

mod check;
mod cli;
mod crds;
mod manifest;
mod operator;
mod output;
mod render;
mod spark_settings;
mod workloads;

fn main() -> std::process::ExitCode {
    cli::main()
}
