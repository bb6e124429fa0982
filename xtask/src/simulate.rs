//! `cargo xtask simulate`: builds the simulation with optimisations, and hands it the arguments.

use anyhow::Result;

use crate::process;

#[derive(clap::Args)]
pub struct Options {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let build = ["run", "--profile", "simulation", "--package", "oarlock-testkit", "--bin", "simulate", "--"];
    process::run(process::cargo().args(build).args(&options.arguments))
}
