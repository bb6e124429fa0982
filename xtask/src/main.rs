//! Chores for Oarlock's developers: `cargo xtask --help`.

mod demo;
mod process;
mod simulate;
mod test;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a cluster and the operator, and run examples/spark-pi.yaml on real Spark
    Demo(demo::Options),
    /// Run the linters and every test
    Test(test::Options),
    /// Run the seeded simulation, 100,000 times unless told otherwise
    #[command(disable_help_flag = true)]
    Simulate(simulate::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Simulate(options) => simulate::run(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(if error.is::<process::Interrupted>() { 130 } else { 1 })
        }
    }
}
