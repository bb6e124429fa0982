//! `cargo xtask test`: every linter and every test. One failure does not hide the others.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::process::{self, cargo, checkout};

/// Tests that start JVMs. They run on their own, as they would upset those that measure time.
const REAL_SPARK: [&str; 2] = ["pods::", "airflow::"];

#[derive(clap::Args)]
pub struct Options {
    /// Run the long tests too
    #[arg(long)]
    all: bool,
    /// Run only the linters
    #[arg(long, conflicts_with = "all")]
    lint: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let mut steps = linters()?;
    if !options.lint {
        let tests = || {
            let command = with(cargo(), ["test", "--workspace", "--locked", "--no-fail-fast", "--"]);
            with(command, options.all.then_some("--include-ignored"))
        };
        steps.push(("tests", with(tests(), REAL_SPARK.iter().flat_map(|module| ["--skip", module]))));
        steps.push(("tests on real Spark", with(tests(), REAL_SPARK)));
    }

    let mut summary = Vec::new();
    for (name, mut command) in steps {
        eprintln!("==> {name}");
        let start = Instant::now();
        let outcome = process::run(command.current_dir(checkout())).inspect_err(|error| eprintln!("{error:#}"));
        summary.push((name, outcome.is_ok(), start.elapsed()));
    }
    eprintln!();
    for (name, passed, took) in &summary {
        eprintln!("{:<6} {:>4} s  {name}", if *passed { "ok" } else { "FAILED" }, took.as_secs());
    }
    ensure!(summary.iter().all(|(_, passed, _)| *passed), "not every step passed");
    Ok(())
}

fn linters() -> Result<Vec<(&'static str, Command)>> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if process::run(cargo().args([subcommand, "--version"]).stdout(Stdio::null())).is_err() {
            process::run(Command::new("rustup").args(["component", "add", component]))?;
        }
    }
    let folder = process::install("linters")?;
    let tool = |name: &str, args: &[&str]| with(Command::new(folder.join(name)), args);
    let (shell, python) = (scripts("sh", ".sh")?, scripts("python3", ".py")?);
    Ok(vec![
        ("rustfmt", with(cargo(), ["fmt", "--all", "--check"])),
        ("clippy", with(cargo(), ["clippy", "--workspace", "--all-targets", "--locked", "--", "-D", "warnings"])),
        ("shellcheck", with(tool("shellcheck", &["--external-sources"]), &shell)),
        ("ruff check", with(tool("ruff", &["check"]), &python)),
        ("ruff format", with(tool("ruff", &["format", "--diff"]), &python)),
        ("mypy", with(tool("mypy", &[]), &python)),
    ])
}

/// The project's files that have the extension, or whose `#!` line ends in the interpreter.
fn scripts(interpreter: &str, extension: &str) -> Result<Vec<String>> {
    let listing = ["ls-files", "--cached", "--others", "--exclude-standard"];
    let files = process::output(Command::new("git").args(listing).current_dir(checkout()))?;
    let is_script = |file: &&str| {
        let Ok(text) = fs::read_to_string(checkout().join(file)) else { return false };
        let first_line = text.lines().next().unwrap_or_default();
        file.ends_with(extension) || first_line.starts_with("#!/") && first_line.ends_with(interpreter)
    };
    Ok(files.lines().filter(is_script).map(str::to_owned).collect())
}

fn with(mut command: Command, args: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>) -> Command {
    command.args(args);
    command
}
