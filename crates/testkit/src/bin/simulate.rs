//! What `cargo xtask simulate` runs.

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use oarlock_testkit::scenario::ALL;
use oarlock_testkit::sim::{Failure, Simulation};

/// How many seeds pass between two lines of progress.
const BATCH: u64 = 5_000;

/// Runs the operator's logic against a misbehaving server, once for each seed.
#[derive(Parser)]
#[command(bin_name = "cargo xtask simulate")]
struct Options {
    /// Only this scenario [default: each in turn]
    #[arg(long, value_parser = PossibleValuesParser::new(ALL.iter().map(|simulation| simulation.name)))]
    scenario: Option<String>,
    /// How many seeds, shared among the scenarios
    #[arg(long, default_value_t = 100_000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run this one seed, and print every step
    #[arg(long, value_name = "SEED", requires = "scenario")]
    replay: Option<u64>,
}

fn simulate(simulation: &Simulation, seeds: u64, options: &Options) -> Result<(), Failure> {
    if let Some(seed) = options.replay {
        return simulation.run(seed, true).map(drop);
    }
    let (start, end) = (Instant::now(), options.from.saturating_add(seeds));
    for first in (options.from..end).step_by(BATCH as usize) {
        let last = end.min(first.saturating_add(BATCH));
        simulation.sweep(first..last)?;
        println!("{}: {} seeds without a violation, in {:.0?}", simulation.name, last - options.from, start.elapsed());
    }
    Ok(())
}

fn main() -> ExitCode {
    let options = Options::parse();
    let chosen: Vec<_> =
        ALL.iter().filter(|simulation| options.scenario.as_ref().is_none_or(|name| name == simulation.name)).collect();
    let each = options.seeds.div_ceil(chosen.len() as u64);
    match chosen.into_iter().try_for_each(|simulation| simulate(simulation, each, &options)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
    }
}
